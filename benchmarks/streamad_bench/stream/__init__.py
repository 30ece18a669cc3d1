"""`streamad bench stream`: the whole learning loop, with a simulated analyst."""
