"""Bytes to columns: formats, fields and the inference of their kinds."""
