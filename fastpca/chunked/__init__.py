"""Matrices that are read in blocks: from files, from memory maps or from Dask."""
