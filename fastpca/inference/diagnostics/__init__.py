"""Statistics of single samples, and the limits that regular samples stay within."""
