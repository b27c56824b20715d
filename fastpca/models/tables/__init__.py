"""Relatives of PCA for tables."""
