"""The PCA of a table as a whole study, and its page."""
