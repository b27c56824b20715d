"""Regression on components (Jolliffe, Chapter 8)."""
