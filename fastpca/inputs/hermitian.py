"""Square matrices and operators that must equal their own conjugate transpose."""

from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.tables import to_table
from fastpca.inputs.values import refuse_column
from fastpca.operators.base import inner
from fastpca.operators.centered import result_type
from fastpca.operators.moments import compute_moments
from fastpca.operators.square import Square
from fastpca.solvers.basis import draw_random_vectors
from fastpca_kernels.matrices import Array

MAX_ASYMMETRY = {32: 1e-4, 64: 1e-6}  # relative, by the bits of the type
ROUNDING = 32 * float(np.finfo(float).eps)  # the asymmetry that the probe itself can show


def to_square_table(S: Any, name: str) -> Table:
    if hasattr(S, "matmat"):
        table = Table(S, Axis(S.shape[:1]), Axis(S.shape[1:]))
    elif hasattr(S, "dims"):
        table = to_table(S, name, S.dims[0])
    else:
        table = to_table(S, name)
    if table.rows.size != table.columns.size:
        raise ValueError(
            f"{name} must be a square matrix, not {table.rows.size} x {table.columns.size}. "
            "For a table of data, use fp.PCA(...).fit or fp.svd."
        )
    return table


def _estimate_relative_asymmetry(probes: Array, product: Array) -> float:
    """Estimate ``|S - S*| / |S|`` in the Frobenius norm, from random vectors and their product."""
    product = product / float(abs(product).max())
    projected = to_host(inner(product, probes))
    norm = float((abs(product) ** 2).sum()) ** 0.5
    return float(abs(projected - projected.conj().T).max()) / norm


def _is_hermitian(operator: Square, probes: Array, product: Array, dtype: np.dtype) -> bool:
    precision = np.finfo(result_type(dtype))
    rounding = max(float(precision.eps), ROUNDING)
    if _estimate_relative_asymmetry(probes, product) <= rounding:
        return True
    # A few large rows would hide the asymmetry of the others, so test the equilibrated matrix.
    # The floor keeps rows that hold only rounding errors from being scaled up.
    tolerance = MAX_ASYMMETRY[precision.bits]
    row_norms = abs(product).max(axis=0)
    scale = (row_norms + rounding / tolerance * row_norms.max()) ** -0.5
    equilibrated = operator.apply(probes * scale) * scale
    return _estimate_relative_asymmetry(probes, equilibrated) <= tolerance


def check_hermitian(backend: Backend, table: Table, name: str) -> float:
    """Probe with random vectors, and return the largest magnitude in their product.

    That takes one product, and a second unless the matrix is Hermitian to working precision.
    """
    operator = Square(backend, table.values)
    probes = draw_random_vectors(
        backend.xp, np.random.default_rng(0), 4, operator.size, operator.dtype
    )
    with np.errstate(invalid="ignore", over="ignore"):
        product = operator.apply(probes)
    size = float(abs(product).max())
    if not np.isfinite(size):
        if hasattr(table.values, "matmat"):
            raise ValueError(
                f"{name} returned NaN or infinity for finite vectors. Check its matvec."
            )
        squares = compute_moments(backend, table.values, None, center=False)[1].squares
        refuse_column(table, int(backend.xp.isfinite(squares).argmin()), False, name)
    if size and not _is_hermitian(operator, probes, product, table.values.dtype):
        raise ValueError(
            f"{name} is not symmetric (or Hermitian). Fill in both triangles, or pass "
            f"({name} + {name}.conj().T) / 2."
        )
    return size
