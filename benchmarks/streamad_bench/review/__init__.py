"""Benchmarks of what analysts see: how quick the page is, and how right the reasons."""
