"""Conversion between labeled containers and plain matrices."""
