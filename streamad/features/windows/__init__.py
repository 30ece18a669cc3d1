"""Entity windows: what a card, a user or a host did before this record."""
