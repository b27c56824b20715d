"""Generalisations of PCA (Jolliffe, Chapter 14)."""
