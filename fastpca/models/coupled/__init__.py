"""Methods for two sets of variables (Jolliffe, Sections 9.3, 12.4.3 and 14.2.2)."""
