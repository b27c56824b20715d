"""Eigensolvers, each written once against `HermitianOperator` and an array namespace.

The entry points are `svd.compute_svd`, `eigh.compute_eigh` and `batch.solve_batch`. Vectors are
rows, and stay on the backend. Eigenvalues and projected matrices are on the host.
"""
