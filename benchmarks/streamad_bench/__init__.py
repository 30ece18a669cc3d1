"""Benchmarks, added to the program as `streamad bench`."""
