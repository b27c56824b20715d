"""Reading fields, and writing models and results."""
