"""The least-squares terms of a baseline."""

from dataclasses import replace

from fastpca.backends.devices import to_host
from fastpca.operators.baseline import SeasonalDesignMatrix
from fastpca.operators.centered import CenteredMatrix
from fastpca_kernels.matrices import Array, slices

TERMS_A_PASS = 16


def _sums(data: CenteredMatrix, vectors: Array) -> Array:
    """``vectors @ C``. The days of a fortnight need only their own rows."""
    used = data.backend.xp.flatnonzero(vectors.any(axis=0))
    if not len(used):
        return 0
    if 8 * len(used) > vectors.shape[1]:
        return data.combine_rows(vectors)
    return replace(data, values=data.values[to_host(used)]).combine_rows(vectors[:, used])


def fit_terms(data: CenteredMatrix, timing: SeasonalDesignMatrix, squares: Array) -> Array:
    """`squares` are those of the design's columns, over all rows if these are only some."""
    terms = data.backend.xp.empty((timing.size, len(data.scale)), data.shift.dtype)
    for part in slices(timing.size, TERMS_A_PASS):
        vectors = timing.columns(part) / squares[part, None]
        terms[part] = _sums(data, vectors if data.weights is None else vectors * data.weights)
    return terms
