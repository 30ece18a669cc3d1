"""`streamad bench speed`: the product and its peers, side by side on the same records."""
