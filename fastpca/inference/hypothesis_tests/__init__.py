"""Tests of hypotheses about eigenvalues, eigenvectors, subspaces and coupled modes."""
