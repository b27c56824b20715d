"""Checks at the public edge, and labels taken off the data and put back on the results."""
