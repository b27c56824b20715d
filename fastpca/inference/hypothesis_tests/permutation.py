"""Stepwise permutation test of the modes that couple two sets of variables."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from fastpca import settings
from fastpca.backends import Backend
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_level, check_resamples
from fastpca.inference.estimates import describe_test
from fastpca.inference.labels import Labels, unlabelled
from fastpca.inference.reduced import reduce_pair, scalings_of
from fastpca.inference.sample import terms_of
from fastpca.numerics.coupling import TOLERANCE
from fastpca.numerics.persistence import variance_inflation
from fastpca.operators.products import MIXED, Products, batches, reordering
from fastpca.solvers.batch import solve_batch
from fastpca.solvers.options import SolverOptions
from fastpca.solvers.problem import Tolerance

TIE_TOLERANCE = 1e-9
NULL_TOLERANCE = Tolerance(residual=1e-3, value=TOLERANCE.value)  # the vectors are not used
# After a mode with a larger p-value, later modes are compared with that mode's null.
MAX_STEPWISE_P_VALUE = 0.1
SHARED_SCALE_LEVEL = 0.05
MAX_DIRECT_ORDER = 64  # up to which LAPACK, without eigenvectors, is faster than Lanczos


@dataclass(frozen=True, repr=False, eq=False)
class PermutationTest:
    """The result of `permutation_test`. Each array has one entry for each mode.

    Attributes
    ----------
    observed : the singular values
    threshold : the `quantile` of the null distribution with which each was compared
    p_values : the fraction of permutations that reach each, and no less than for an earlier mode
    method, n_resamples
    """

    observed: Any
    threshold: Any
    p_values: Any
    method: str
    n_resamples: int

    def summary(self) -> str:
        """A table of the singular values beside their thresholds."""
        kind = "shifts in time" if self.method == "shift" else "shuffles"
        return describe_test(f"Test of {self.n_resamples} {kind}", self)

    __repr__ = summary


def _compute_scaled_scores(model: Any, X: Any) -> list[np.ndarray]:
    """Two matrices, the narrower first, whose cross-covariance has the model's singular values."""
    fields, rows = reduce_pair(model, X, is_whole=False)
    matrices = []
    for field, scaling in zip(fields, scalings_of(model), strict=True):
        variances = (field.scores**2).sum(axis=0) / (len(rows) - model.ddof)
        matrices.append(field.scores * scaling.factors(variances, field.model.total_variance_))
    return sorted(matrices, key=lambda matrix: matrix.shape[1])


def _compute_singular_triplets(
    backend: Backend, matrices: list[np.ndarray], mode_count: int
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The singular values of ``A.T @ B``, and the singular vectors of each side as rows."""
    identity = reordering(np.arange(len(matrices[0]))[None])
    operator = Products(backend, 1, identity, *matrices)
    squares, left = solve_batch(operator, mode_count, TOLERANCE)
    right = operator.across(left)[0]
    right /= np.linalg.norm(right, axis=1, keepdims=True).clip(1e-300)
    return squares[0].clip(0) ** 0.5, [left[0], right]


def _has_shared_scale(matrices: list[np.ndarray], axes: list[np.ndarray], is_series: bool) -> bool:
    """Whether the row norms of the sets are correlated, apart from the mode along `axes`."""
    ranks = np.empty((len(matrices[0]), 2))
    for side, (matrix, axis) in enumerate(zip(matrices, axes, strict=True)):
        squares = np.vecdot(matrix, matrix)
        other_squares = squares - (matrix @ axis) ** 2
        has_others = other_squares.sum() > TIE_TOLERANCE * squares.sum()
        ranks[:, side] = (other_squares if has_others else squares).argsort().argsort()
    inflation = variance_inflation(ranks).min() if is_series else 1.0
    critical_value = -ndtri(SHARED_SCALE_LEVEL) * np.sqrt(inflation / (len(ranks) - 1))
    return bool(np.min(np.corrcoef(ranks.T)) > critical_value)


def _fix_row_norms(
    matrices: list[np.ndarray], removed_scores: list[np.ndarray]
) -> list[np.ndarray]:
    """Move the row norms of B to A, so that only the directions of B are permuted.

    Uncorrelated sets whose large samples coincide are not exchangeable, but their directions are.
    """
    scales = np.linalg.norm(matrices[1], axis=1, keepdims=True).clip(1e-300)
    # Large samples have high leverage, so the mean and the modes took a part of their norms.
    bases = [np.linalg.qr(np.c_[np.ones(len(scores)), scores])[0] for scores in removed_scores]
    leverages = [np.vecdot(basis, basis) for basis in bases]
    retained = np.sqrt((1 - np.array(leverages)).clip(1e-12).prod(axis=0))[:, None]
    return [matrices[0] * (scales / retained), matrices[1] / scales]


def _simulate_null(
    backend: Backend,
    matrices: list[np.ndarray],
    get_orders: Callable[[slice], np.ndarray],
    n_resamples: int,
) -> np.ndarray:
    """The largest singular value of ``A.T @ B`` for each permutation of the rows."""
    narrow, wide = matrices
    null = np.empty(n_resamples)

    def solve_permutations(batch: slice) -> None:
        orders = get_orders(batch)
        if narrow.shape[1] <= MAX_DIRECT_ORDER and len(orders) * narrow.size <= MIXED:
            products = narrow.take(orders, axis=0).mT @ wide
            squares = np.linalg.eigvalsh(products @ products.mT)[:, -1]
        else:
            operator = Products(backend, len(orders), reordering(orders), narrow, wide)
            squares = solve_batch(operator, 1, NULL_TOLERANCE)[0][:, 0]
        null[batch] = squares.clip(0) ** 0.5
        backend.progress.advance(len(orders))

    backend.progress.begin(n_resamples, "permutations")
    backend.map_reduce(solve_permutations, batches(n_resamples, matrices[0]))
    return null


def _compute_p_value(observed: float, null: np.ndarray) -> float:
    return float(1 + (null >= observed * (1 - TIE_TOLERANCE)).sum()) / (1 + len(null))


@add_shared_entries(INFERENCE_ENTRIES)
def permutation_test(
    model: Any,
    X: Any,
    n_resamples: int = 1000,
    *,
    method: str = "auto",
    quantile: float = 0.95,
    random_state: Any = 0,
) -> PermutationTest:
    """Test each mode of a model of two fields, given the earlier modes, by permutation.

    The null distribution of a mode is that of the largest singular value after the earlier modes
    are removed from both fields. A mode reuses the null distribution of an earlier one, which is an
    upper bound, if it exceeds all of its values or follows a p-value above both 0.1 and
    ``1 - quantile``.

    Parameters
    ----------
    model : MaxCovariance, CCA or RDA
        A fitted, unrotated model.
    X : tuple
        Training data ``(X, y)``.
    n_resamples : int, default=1000
        Number of permutations. A record has at most ``n_samples - 1`` shifts.
    method : {"auto", "shift", "rows"}, default="auto"
        "shift" shifts y circularly in time, which preserves the autocorrelation of both fields.
        "rows" shuffles the rows. "auto" shuffles only rows that are not labeled by time and show no
        autocorrelation.
    quantile : float, default=0.95
        Quantile of the null distribution that is reported as `threshold`.

    Returns
    -------
    PermutationTest
        Its `observed`, `threshold` and `p_values` have the shape (n_components,).

    References
    ----------
    * Winkler, Renaud, Smith and Nichols (2020). Permutation inference for canonical correlation
      analysis. NeuroImage 220, 117065.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 3))
    >>> y = X[:, :1] + rng.standard_normal((200, 2))
    >>> result = fp.permutation_test(fp.CCA(1).fit(X, y), (X, y))
    >>> result.p_values < 0.01
    array([ True])
    """
    settings.check_choice("method", method, ("auto", "shift", "rows"))
    if not hasattr(model, "x_") or hasattr(model, "rotation_"):
        raise TypeError(
            f"model must be a fitted, unrotated MaxCovariance, CCA or RDA, not {model!r}."
        )
    n_resamples = check_resamples(n_resamples)
    quantile = check_level(quantile, "quantile")
    key = SolverOptions("auto", None, random_state).key()
    matrices = _compute_scaled_scores(model, X)
    n_samples = len(matrices[0])
    if method == "auto":
        method = "shift" if is_ordered(model, X[0]) else "rows"
    is_series = method == "shift"
    if is_series:
        n_resamples = min(n_resamples, n_samples - 1)
    shifts = 1 + np.random.default_rng(key).permutation(n_samples - 1)

    def get_orders(batch: slice) -> np.ndarray:
        if is_series:
            return np.asarray((np.arange(n_samples) + shifts[batch, None]) % n_samples)
        orders = np.tile(np.arange(n_samples), (batch.stop - batch.start, 1))
        return np.random.default_rng([key, batch.stop]).permuted(orders, axis=1, out=orders)

    # A shuffle moves variance into the directions of time that a seasonal cycle or trend removed.
    permuted_df = n_samples - int(model.x_.center)
    observed_df = permuted_df if is_series else n_samples - min(map(terms_of, model._sides()))
    nulls: list[np.ndarray] = []
    p_values: list[float] = []
    with NumpyBackend(n_resamples * matrices[1].size) as backend:
        observed, vectors = _compute_singular_triplets(backend, matrices, model.n_components_)

        def simulate_step(mode_index: int) -> np.ndarray:
            removed = [axes[:mode_index] for axes in vectors]
            scores = [matrix @ axes.T for matrix, axes in zip(matrices, removed, strict=True)]
            residuals = [matrices[side] - scores[side] @ removed[side] for side in (0, 1)]
            # The unpermuted residuals are both nearly orthogonal to the removed scores.
            removed_df = variance_inflation(scores[0]).sum() if is_series else mode_index
            factor = np.sqrt(permuted_df / max(observed_df - removed_df, 1))
            if _has_shared_scale(residuals, [axes[mode_index] for axes in vectors], is_series):
                residuals = _fix_row_norms(residuals, scores)
            return factor * _simulate_null(backend, residuals, get_orders, n_resamples)

        null, previous_p_value = simulate_step(0), 0.0
        for mode_index, value in enumerate(observed):
            is_open = previous_p_value <= max(MAX_STEPWISE_P_VALUE, 1 - quantile)
            if mode_index and is_open and value <= null.max():
                null = simulate_step(mode_index)
            previous_p_value = max(previous_p_value, _compute_p_value(value, null))
            nulls.append(null)
            p_values.append(previous_p_value)
    labels, divisor = Labels.of(model.x_), n_samples - model.ddof
    return PermutationTest(
        labels.by_mode(observed / divisor, "observed"),
        labels.by_mode(np.quantile(nulls, quantile, axis=1) / divisor, "threshold"),
        labels.by_mode(np.array(p_values), "p_values"),
        method,
        n_resamples,
    )


def is_ordered(model: Any, X: Any) -> bool:
    """Whether the paired samples are times, by their labels or by their persistence."""
    if model.x_._read_new(X).rows.time_order() is not None:
        return True
    scores = np.concatenate([unlabelled(side.scores_)[:, :1] for side in model._sides()], axis=1)
    scores = scores[~np.isnan(scores).any(axis=1)]
    lagged = (scores[1:] * scores[:-1]).sum(axis=0) / (scores**2).sum(axis=0)
    return bool((lagged > 2 / len(scores) ** 0.5).any())
