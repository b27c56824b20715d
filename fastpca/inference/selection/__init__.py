"""How many components to keep, and which variables."""
