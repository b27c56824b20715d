"""The truncated singular value decomposition (Jolliffe, Section 3.5)."""

from typing import Any

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.counts import table_goal, warn_beyond_rank
from fastpca.inputs.tables import to_lazy_table
from fastpca.inputs.values import survey
from fastpca.models.result import Result
from fastpca.operators.scanning import FirstPassPlan
from fastpca.solvers.options import SolverOptions
from fastpca.solvers.precision import select_gram_dtype
from fastpca.solvers.svd import compute_svd, require_svd_memory


@add_shared_entries()
def svd(
    X: Any,
    n_components: int | None = None,
    *,
    center: bool = False,
    solver: str = "auto",
    backend: str = "auto",
    tol: float | None = None,
    random_state: Any = 0,
) -> Result:
    """Compute the truncated singular value decomposition ``X ~ U * s @ Vt``.

    The product is the best approximation of X of rank `n_components` in least squares.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        An array, a sparse matrix, a data frame, a Dask array or a GPU array.
    n_components : int or None, default=None
        Number of singular triplets. None means ``min(n_samples, n_features)``.
    center : bool, default=False
        Whether to subtract the mean of each column first, which does not copy `X`.

    Returns
    -------
    U : ndarray of shape (n_samples, n_components)
        Left singular vectors, as columns.
    s : ndarray of shape (n_components,)
        Singular values in decreasing order; zero beyond the rank.
    Vt : ndarray of shape (n_components, n_features)
        Right singular vectors, as rows. The element of largest magnitude in each is real and
        positive.

    Notes
    -----
    The attribute `info` of the returned tuple gives the solver, backend and residuals.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 3.5.

    Examples
    --------
    >>> import fastpca as fp
    >>> U, s, Vt = fp.svd([[3, 0], [0, -4], [0, 0]], 1)
    >>> s, abs(Vt)
    (array([4.]), array([[0., 1.]]))
    """
    options, table = SolverOptions(solver, tol, random_state), to_lazy_table(X)
    goal = table_goal(n_components, *table.values.shape)

    def job(engine: Backend) -> tuple[Any, ...]:
        require_svd_memory(engine, table.values, goal, solver, with_left=True)
        ahead = FirstPassPlan(select_gram_dtype(table.values, goal, solver))
        data, moments, *_ = survey(engine, table.streamed(engine), center, ahead=ahead)
        svd_result = compute_svd(data, moments, center, goal, options, with_left=True)
        return (
            svd_result.left.T,
            svd_result.values.astype(np.finfo(svd_result.right.dtype).dtype),
            svd_result.right,
            svd_result.info,
        )

    *factors, info = backends.run(backend, table.values, job, goal.count)
    warn_beyond_rank(n_components, factors[1])
    return Result(factors).with_info(info)
