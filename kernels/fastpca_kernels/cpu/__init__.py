"""Numba kernels, with the signatures and results of `fastpca_kernels.reference`.

Arrays that they cannot read in place (complex, byte-swapped, strided along both axes, or
narrower than a vector) go to the reference kernel.
"""

from fastpca_kernels.cpu.eigenvalues import MAX_BATCHED_ORDER, compute_gram_shares
from fastpca_kernels.cpu.gram import gram, sums_and_gram
from fastpca_kernels.cpu.moments import moments
from fastpca_kernels.cpu.products import apply_gram, apply_matrix, apply_transpose
from fastpca_kernels.cpu.resampling import resample_counts, secular_offsets, tridiagonal_values
from fastpca_kernels.cpu.simd import GROUP
from fastpca_kernels.cpu.sparse import gather, scatter, stored_moments
from fastpca_kernels.reference import fill

__all__ = [
    "GROUP",
    "MAX_BATCHED_ORDER",
    "apply_gram",
    "apply_matrix",
    "apply_transpose",
    "compute_gram_shares",
    "fill",
    "gather",
    "gram",
    "moments",
    "resample_counts",
    "scatter",
    "secular_offsets",
    "stored_moments",
    "sums_and_gram",
    "tridiagonal_values",
]
