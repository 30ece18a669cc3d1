"""Columns to a float32 matrix."""
