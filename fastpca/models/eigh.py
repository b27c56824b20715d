"""A few eigenpairs of a symmetric or Hermitian matrix, operator or pencil."""

import math
from typing import Any

import numpy as np

from fastpca import backends, settings
from fastpca.backends import Backend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.alignment import align_square
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import to_goal
from fastpca.inputs.hermitian import check_hermitian, to_square_table
from fastpca.models.result import Result
from fastpca.operators.centered import result_type
from fastpca.operators.square import Pencil, Square
from fastpca.solvers.eigh import compute_eigh, require_eigh_memory
from fastpca.solvers.options import SolverInfo, SolverOptions
from fastpca.solvers.problem import compute_relative_residuals
from fastpca.solvers.signs import fix_signs
from fastpca_kernels.matrices import Array, double


def _unit(engine: Backend, table: Table, name: str) -> float:
    """A power of four near the size of a matrix, which is checked on the way."""
    return 4.0 ** (math.frexp(check_hermitian(engine, table, name))[1] // 2)


def _cholesky(engine: Backend, metric: Table, unit: float) -> Array:
    try:
        return engine.xp.linalg.cholesky(Square(engine, metric.values, 1 / unit).to_dense())
    except np.linalg.LinAlgError:
        raise ValueError(
            "B is not positive definite. Drop the variables that depend on others, or add a "
            "small multiple of the identity."
        ) from None


def eigenpairs_of(
    engine: Backend,
    table: Table,
    metric: Table | None,
    count: int,
    which: str,
    options: SolverOptions,
    dtype: np.dtype,
) -> tuple[np.ndarray, Array, SolverInfo]:
    """The eigenvalues, on the host, and their vectors as rows of type `dtype`."""
    copies = 0 if metric is None else 3
    require_eigh_memory(
        engine, table.rows.size, count, options.solver, double(dtype).itemsize, copies
    )
    table, routes = table.loaded(engine), list[str]()
    unit = _unit(engine, table, "S") * (1 if which == "largest" else -1)
    square = Square(engine, table.values, 1 / unit)
    if metric is None:
        values, vectors, residuals = compute_eigh(square, count, options, dtype, routes)
    else:
        metric = metric.loaded(engine)
        metric_unit = _unit(engine, metric, "B")
        pencil = Pencil(square, _cholesky(engine, metric, metric_unit))
        values, vectors, residuals = compute_eigh(pencil, count, options, dtype, routes)
        vectors, unit = pencil.restore(vectors) / math.sqrt(metric_unit), unit / metric_unit
    vectors = engine.xp.ascontiguousarray(vectors, dtype)
    fix_signs(engine, vectors)
    passes = round(engine.progress.passes)
    info = SolverInfo(
        tuple(routes),
        engine.name,
        double(dtype).name,
        passes,
        compute_relative_residuals(residuals, values),
    )
    return values * unit, vectors, info


@add_shared_entries()
def eigh(
    S: Any,
    n_components: int | None = None,
    *,
    which: str = "largest",
    B: Any = None,
    solver: str = "auto",
    backend: str = "auto",
    tol: float | None = None,
    random_state: Any = 0,
) -> Result:
    """Compute extreme eigenpairs of a symmetric or Hermitian matrix.

    They solve ``S @ v = value * v``, or with `B` the generalized problem ``S @ v = value * B @ v``.

    Parameters
    ----------
    S : array-like, sparse matrix or LinearOperator of shape (n_features, n_features)
        Symmetric or Hermitian matrix. It need not be definite.
    n_components : int or None, default=None
        Number of eigenpairs. None means all.
    which : {"largest", "smallest"}, default="largest"
        End of the spectrum, by signed value.
    B : array-like, sparse matrix, LinearOperator or None, default=None
        Positive definite matrix with the shape of `S`. It is factorized as a dense matrix.
    solver : {"auto", "lanczos", "power", "randomized", "gram", "full"}, default="auto"
        Algorithm; "auto" selects by estimated cost. "gram" and "full" both apply LAPACK to the
        whole matrix.

    Returns
    -------
    values : ndarray of shape (n_components,)
        Eigenvalues, the most extreme first.
    vectors : ndarray of shape (n_features, n_components)
        Eigenvectors, as columns that are orthonormal, or with `B` orthonormal in its inner product.
        The element of largest magnitude in each is real and positive.

    Notes
    -----
    The attribute `info` of the returned tuple gives the solver, backend and residuals.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 1.1 and A.1.

    Examples
    --------
    >>> import fastpca as fp
    >>> values, vectors = fp.eigh([[80, 44], [44, 80]], 1)
    >>> values.round(6), vectors.round(3).T
    (array([124.]), array([[0.707, 0.707]]))
    """
    settings.check_choice("which", which, ("largest", "smallest"))
    options, table = SolverOptions(solver, tol, random_state), to_square_table(S, "S")
    size, dtype = table.rows.size, result_type(table.values.dtype)
    count = to_goal(n_components, size, f"S is {size} x {size}").count
    metric = None if B is None else to_square_table(B, "B")
    if metric is not None:
        if metric.rows.size != size:
            raise ValueError(
                f"B must be {size} x {size} as S is, not {metric.rows.size} x {metric.rows.size}."
            )
        metric = align_square(metric, table.columns, "B")
        dtype = np.result_type(dtype, result_type(metric.values.dtype))

    def job(engine: Backend) -> tuple[Any, ...]:
        values, vectors, info = eigenpairs_of(engine, table, metric, count, which, options, dtype)
        return values.astype(np.finfo(dtype).dtype), vectors.T, info

    *pairs, info = backends.run(backend, table.values, job, count)
    return Result(pairs).with_info(info)
