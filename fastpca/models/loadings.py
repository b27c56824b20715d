"""Rotation of any matrix of loadings (Jolliffe, Section 7.2)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca.backends.devices import place_like, to_dense
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import ROTATION_ENTRIES, add_shared_entries
from fastpca.inputs.tables import to_table
from fastpca.numerics.rotation import Criterion, find_rotation
from fastpca.solvers.options import SolverOptions
from fastpca.solvers.signs import fix_signs
from fastpca_kernels.matrices import double


def simplest(A: np.ndarray, criterion: Criterion, random_state: Any) -> np.ndarray:
    """The rotation, with the signs that the rotated columns should have."""
    options = SolverOptions("auto", None, random_state)
    with NumpyBackend(A.size) as backend:
        rotation = find_rotation(A, criterion, options.rng)
        return rotation * fix_signs(backend, rotation.T @ A.T)


@dataclass(frozen=True, eq=False)
class Rotation:
    """Result of `rotate_loadings`.

    Attributes
    ----------
    loadings : array-like of shape (n_features, n_factors)
        ``A @ rotation``, with the labels of A and in order of decreasing sum of squares.
    rotation : ndarray of shape (n_factors, n_factors)
        Rotation matrix.
    phi : ndarray of shape (n_factors, n_factors)
        Correlation matrix of the rotated factors.
    """

    loadings: Any
    rotation: np.ndarray
    phi: np.ndarray


@add_shared_entries(ROTATION_ENTRIES)
def rotate_loadings(
    A: Any,
    method: str = "varimax",
    *,
    kaiser: bool = True,
    restarts: int = 10,
    gamma: float = 0,
    power: float = 4,
    random_state: Any = 0,
) -> Rotation:
    """Rotate a matrix of loadings to simple structure.

    Parameters
    ----------
    A : array-like of shape (n_features, n_factors)
        Loadings with linearly independent columns. In a DataArray, a dimension named ``mode`` may
        be in any position. Rows that are entirely NaN are masked.

    Returns
    -------
    Rotation
        Its `loadings` are ``A @ rotation``, with the labels of `A` and in order of decreasing sum
        of squares. `rotation` and `phi`, the correlation matrix of the factors, have the shape
        (n_factors, n_factors).

    See Also
    --------
    rotate : Rotate a fitted model.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 7.2.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.rotate_loadings([[0.7, 0.7], [0.6, 0.6], [0.5, -0.5]]).loadings.round(2) + 0
    array([[0.99, 0.  ],
           [0.85, 0.  ],
           [0.  , 0.71]])
    """
    criterion, dims = Criterion(method, kaiser, restarts, gamma, power), getattr(A, "dims", ())
    if "mode" in dims:
        from fastpca.inputs.flattening import from_scores

        table = from_scores(A, "A")
    else:
        table = to_table(A, "A", dims[0] if dims else None)
    values = to_dense(table.values)
    used = values[~np.isnan(values).all(axis=1)].astype(double(values.dtype))
    if not np.isfinite(used).all():
        raise ValueError(
            "A contains NaN or infinity. Only rows that are wholly NaN can be skipped."
        )
    if not len(used) or np.linalg.matrix_rank(used) < used.shape[1]:
        raise ValueError(
            f"The {values.shape[1]} columns of A are not independent. Its rows must be the "
            "variables: transpose it, or drop the factors that have no variance."
        )
    rotation = simplest(used / abs(used).max(), criterion, random_state)
    # Orthonormal columns have equal norms, whose rounding errors must not decide the order.
    rotated = abs(used @ rotation)
    norms = np.linalg.norm(rotated, axis=0)
    rotation = rotation[:, np.lexsort([rotated.argmax(axis=0), -(norms / norms.max()).round(6)])]
    loadings = table.rows.wrap(
        place_like(values @ rotation, table.values), table.columns, "loadings"
    )
    phi = (
        np.linalg.inv(rotation.conj().T @ rotation)
        if criterion.is_oblique
        else np.eye(len(rotation))
    )
    return Rotation(loadings.transpose(*dims) if dims else loadings, rotation, phi)
