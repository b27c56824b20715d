"""Samples that do not fit a model's components (Jolliffe, Section 10.1)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, chdtri

from fastpca import exceptions, settings
from fastpca.backends.devices import to_host
from fastpca.inference.arguments import check_level
from fastpca.inference.diagnostics.distances import (
    METHODS,
    compute_t2,
    divide_by_limit,
    format_exceedances,
)
from fastpca.inference.diagnostics.tail_model import (
    MIN_SAMPLE_COUNT,
    expand_weighted,
    fit_tail_model,
)
from fastpca.inference.sample import rank_of
from fastpca.inputs.axes import Axis
from fastpca.inputs.counts import check_integer
from fastpca.inputs.weights import count_observations, get_repeat_counts
from fastpca.models.rows import place_rows, project_unscaled, require_linear
from fastpca.numerics.robust import orthogonal_cutoff

# With fewer samples per component, a fit underestimates its last variances by over a third.
MIN_SAMPLES_PER_COMPONENT = 25
MAX_LEVERAGE = 0.5


@dataclass(frozen=True, eq=False)
class Outliers:
    """What `outliers` found.

    Attributes
    ----------
    score_distance : of each sample from the centre within the subspace, in standard deviations
    orthogonal_distance : of each sample from the subspace
    score_cutoff, orthogonal_cutoff : float
    regular : whether each sample is within both cut-offs
    """

    score_distance: Any
    orthogonal_distance: Any
    score_cutoff: float
    orthogonal_cutoff: float
    regular: Any
    _axis: Axis
    _sizes: np.ndarray  # the larger distance over its cut-off

    def summary(self) -> str:
        """The cut-offs, and the samples furthest beyond them."""
        samples = format_exceedances(self._axis, self._sizes, "lie beyond them")
        return (
            f"cut-offs: score distance {self.score_cutoff:.4g}, orthogonal distance "
            f"{self.orthogonal_cutoff:.4g}\n{samples}"
        )

    __repr__ = summary


def _estimate_cutoff(squares: np.ndarray, level: float) -> float:
    return float(np.sqrt(fit_tail_model(squares, may_be_contaminated=True).compute_limit(level)))


def _undo_leverage(model: Any, t2: np.ndarray, spe: np.ndarray) -> np.ndarray:
    """The SPE of each sample as if the fit had excluded it, like the samples that it did exclude.

    In wide data, exclusion alone would otherwise put a sample beyond the cut-off.
    """
    if getattr(model, "method_", None) not in ("mcd", "trimmed") or len(spe) != model.n_samples_:
        return spe
    fitted_count = model.sample_weights_.sum()
    leverages = model.sample_weights_ * (1 + t2) / fitted_count
    return spe / (1 - leverages.clip(max=MAX_LEVERAGE)) ** 2


def outliers(
    model: Any,
    X: Any,
    *,
    level: float = 0.975,
    method: str = "empirical",
    sample_weight: Any = None,
    weight_type: str | None = None,
) -> Outliers:
    """Find outliers by their distances within and from the subspace of a model.

    For a preprocessed sample x with the scores z::

        score_distance = sqrt(sum(z**2 / explained_variance_))
        orthogonal_distance = norm(x - z @ components_)

    Outliers distort a `PCA`, which may hide them. Use a `RobustPCA` to avoid that.

    Parameters
    ----------
    model : estimator
        A fitted linear model.
    X : array-like of shape (n_samples, n_features)
        Samples to examine. To compare new samples with the training data, use `control_chart`.
    level : float, default=0.975
        Fraction of the regular samples that is within each cutoff.
    method : {"empirical", "classical"}, default="empirical"
        "empirical" fits the tail of each distance to the majority of `X`, so `level` also holds for
        skewed and heavy-tailed data. "classical" assumes normal samples: it finds more of the mild
        outliers in normal data, and too many in other data. It is used for fewer than 10 samples.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Weights of the rows of `X`. Required if the fit had `sample_weight`.
    weight_type : {"frequency", "sampling"} or None, default=None
        Whether `sample_weight` counts repeated observations, or weights single observations as in a
        survey. It is required with `sample_weight`.

    Returns
    -------
    Outliers
        Its `score_distance`, `orthogonal_distance` and `regular` have the shape (n_samples,). The
        cutoffs are `score_cutoff` and `orthogonal_cutoff`.

    See Also
    --------
    plot.outlier_map : Draw the result.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 10.1.
    * Hubert, Rousseeuw and Vanden Branden (2005), Technometrics 47, 64-79.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((200, 3)) * [3, 1, 1]
    >>> X[7, 2] = 20
    >>> result = fp.outliers(fp.RobustPCA(1).fit(X), X)
    >>> int(result.orthogonal_distance.argmax()), bool(result.regular[7])
    (7, False)
    """
    require_linear(model, "outliers")
    level = check_level(level)
    settings.check_choice("method", method, METHODS)
    rows = place_rows(model, X)
    t2, spe = compute_t2(model, rows), rows.residuals
    is_known = ~np.isnan(spe)
    if is_known.sum() < 3:
        raise ValueError("X needs 3 samples to estimate a cut-off. Use fp.control_chart for fewer.")
    is_robust = getattr(model, "is_robust", False)
    if is_robust and sample_weight is not None:
        raise ValueError("A RobustPCA weights the samples itself. Leave out sample_weight.")
    weights = None if is_robust else model._get_sample_weights(X, rows.axis, sample_weight)
    repeat_counts = get_repeat_counts(sample_weight, weight_type, rows.axis)
    known_t2, known_spe = t2[is_known], spe[is_known]
    if weights is not None:
        count = count_observations(weights * is_known, repeat_counts)
        known_t2 = expand_weighted(known_t2, weights[is_known], max(count, 3))
        known_spe = expand_weighted(known_spe, weights[is_known], max(count, 3))
    score_limit = float(np.sqrt(chdtri(rank_of(model), 1 - level)))
    if method == "classical" or len(known_spe) < MIN_SAMPLE_COUNT:
        orthogonal_limit = orthogonal_cutoff(np.sqrt(known_spe), level, is_robust)
    else:
        orthogonal_limit = _estimate_cutoff(_undo_leverage(model, known_t2, known_spe), level)
        # Under the model's variances, no distribution has half of its T² beyond twice the mean.
        if 2 * np.count_nonzero(known_t2 > 2 * rank_of(model)) <= len(known_t2):
            score_limit = _estimate_cutoff(known_t2, level)
    score_distance, orthogonal_distance = np.sqrt(t2), np.sqrt(spe)
    ratios = np.maximum(
        divide_by_limit(score_distance, score_limit),
        divide_by_limit(orthogonal_distance, orthogonal_limit),
    )
    return Outliers(
        rows.axis.wrap(score_distance, None, "score_distance"),
        rows.axis.wrap(orthogonal_distance, None, "orthogonal_distance"),
        score_limit,
        orthogonal_limit,
        rows.axis.wrap(~(ratios > 1), None, "regular"),
        rows.axis,
        ratios,
    )


@dataclass(frozen=True, eq=False)
class OutlierStatistics:
    """For each sample, from its scores z on the last `q` components, whose variances are l.

    Attributes
    ----------
    d1 : the root of ``sum(z**2)``
    d2 : the root of ``sum(z**2 / l)``; with all components, the Mahalanobis distance
    d3 : the root of ``sum(l * z**2)`` over all components
    d4 : the largest ``abs(z) / sqrt(l)``
    d4_p_value : the probability of a larger d4 in one regular sample
    q : int
    """

    d1: Any
    d2: Any
    d3: Any
    d4: Any
    d4_p_value: Any
    q: int


def _compute_d4_p_values(model: Any, squares: np.ndarray, q: int, method: str) -> np.ndarray:
    """`squares` are those of d4, with NaN for missing samples."""
    known = squares[~np.isnan(squares)]
    if method == "empirical" and len(known) >= MIN_SAMPLE_COUNT:
        return fit_tail_model(known, may_be_contaminated=True).compute_p_values(squares)
    fitted_count = model.n_samples_ or np.inf
    is_overfitted = len(known) != fitted_count < MIN_SAMPLES_PER_COMPONENT * rank_of(model)
    if method == "empirical" and is_overfitted:
        exceptions.warn(
            f"d4_p_value is NaN: X has fewer than {MIN_SAMPLE_COUNT} samples, and the model's "
            f"{fitted_count} underestimate the last variances. Use fp.control_chart."
        )
        return np.full(len(squares), np.nan)
    with np.errstate(divide="ignore"):
        return -np.expm1(q * np.log1p(-chdtrc(1, squares)))


def outlier_statistics(
    model: Any, X: Any, q: int | None = None, *, method: str = "empirical"
) -> OutlierStatistics:
    """Compute outlier statistics from the last components.

    They detect samples that violate the correlation structure. For the scores z on the last `q`
    components, whose variances are l::

        d1 = sqrt(sum(z**2))
        d2 = sqrt(sum(z**2 / l))
        d3 = sqrt(sum(l * z**2)), over all components
        d4 = max(abs(z) / sqrt(l))

    Parameters
    ----------
    model : estimator
        A fitted linear model with all its components. Those with zero variance are ignored.
    X : array-like of shape (n_samples, n_features)
        Samples to examine.
    q : int or None, default=None
        Number of last components. None selects those with less than the mean variance.
    method : {"empirical", "classical"}, default="empirical"
        Whether `d4_p_value` is relative to the majority of `X`, as in `outliers`, or to normal
        samples with the model's variances.

    Returns
    -------
    OutlierStatistics
        Its `d1`, `d2`, `d3`, `d4` and `d4_p_value` have the shape (n_samples,). It also has `q`.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 10.1.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> X = np.arange(20.0)[:, None] + np.sin(np.arange(40.0)).reshape(20, 2) / 10
    >>> X[7] += [-2, 2]
    >>> int(fp.outlier_statistics(fp.PCA().fit(X), X).d4.argmax())
    7
    """
    require_linear(model, "outlier_statistics")
    rank, variances = rank_of(model), to_host(model.explained_variance_)
    if model._correlations is not None or variances.sum() < (1 - 1e-6) * model.total_variance_:
        raise ValueError(
            "outlier_statistics needs the last principal components. Fit the model with "
            "n_components=None, or use fp.outliers."
        )
    variances = variances[:rank]
    settings.check_choice("method", method, METHODS)
    default_q = max(int((variances < variances.mean()).sum()), 1)
    q = check_integer(default_q if q is None else q, "q", 1, rank, "the rank")
    table = model._read_new(X)
    squares = project_unscaled(model, table)[:, :rank] ** 2
    white = squares[:, -q:] / variances[-q:]
    statistics = {
        "d1": squares[:, -q:].sum(axis=1),
        "d2": white.sum(axis=1),
        "d3": squares @ variances,
        "d4": white.max(axis=1),
    }
    p_values = _compute_d4_p_values(model, statistics["d4"], q, method)
    roots = {name: table.rows.wrap(np.sqrt(sums), None, name) for name, sums in statistics.items()}
    return OutlierStatistics(**roots, d4_p_value=table.rows.wrap(p_values, None, "d4_p_value"), q=q)
