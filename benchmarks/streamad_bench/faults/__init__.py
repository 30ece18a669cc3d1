"""`streamad bench faults` and `soak`: workers under faults, and over time."""
