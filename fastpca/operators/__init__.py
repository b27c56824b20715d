"""Matrices as the solvers see them: shifted, scaled and masked, but never copied.

Vectors are the rows of an array throughout.
"""
