"""NumPy kernels: the fallback for any array, and the definition of every result.

Vectors are rows throughout. A dense matrix M is a `Shifted`, a sparse one a `Compressed`.
"""

from fastpca_kernels.reference.dense import (
    apply_gram,
    apply_matrix,
    apply_transpose,
    fill,
    gram,
    moments,
    sums_and_gram,
)
from fastpca_kernels.reference.resampling import (
    resample_counts,
    secular_offsets,
    tridiagonal_values,
)
from fastpca_kernels.reference.sparse import gather, scatter, stored_moments

__all__ = [
    "apply_gram",
    "apply_matrix",
    "apply_transpose",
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
