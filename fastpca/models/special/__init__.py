"""PCA of special kinds of data (Jolliffe, Section 12.3 and Chapter 13)."""
