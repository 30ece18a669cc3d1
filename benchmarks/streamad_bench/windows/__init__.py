"""What entity windows gain in accuracy, and what they cost."""
