"""Methods that depend on the order of the samples in time (Jolliffe, Chapter 12)."""
