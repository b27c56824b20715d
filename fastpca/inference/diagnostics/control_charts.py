"""Control charts of T² and the squared prediction error (Jolliffe, Section 13.7)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, chdtri, fdtri, ndtri

from fastpca import backends, settings
from fastpca.backends import Backend
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_level
from fastpca.inference.diagnostics.distances import (
    METHODS,
    compute_t2,
    divide_by_limit,
    format_exceedances,
)
from fastpca.inference.diagnostics.held_out import (
    MIN_RESOLVED_FRACTION,
    HeldOutDistances,
    compute_held_out_distances,
)
from fastpca.inference.diagnostics.tail_model import MIN_SAMPLE_COUNT, fit_tail_model
from fastpca.inference.sample import Sample, require_real_pca, terms_of
from fastpca.inference.spectrum import Analysis
from fastpca.models.rows import place_rows

HELD_OUT_ALARM_COUNT = 30  # tall data hold out enough rows to expect this many beyond a limit
MIN_HELD_OUT_COUNT = 2000


@dataclass(frozen=True, eq=False)
class ControlChart:
    """What `control_chart` found.

    Attributes
    ----------
    t2, spe : for each sample, Hotelling's T² of its scores and its squared prediction error
    t2_limit, spe_limit : float
    alarms : whether each sample exceeds either limit
    """

    t2: Any
    spe: Any
    t2_limit: float
    spe_limit: float
    alarms: Any
    _text: str

    def summary(self) -> str:
        """The limits, and the samples furthest beyond them."""
        return f"limits: T² {self.t2_limit:.4g}, SPE {self.spe_limit:.4g}\n{self._text}"

    __repr__ = summary


def _compute_spe_quantile(left: np.ndarray, level: float) -> float:
    """A quantile of ``sum(left * z**2)``, for standard normal z."""
    if not len(left):
        return 0.0
    first, second, third = (((left / left[0]) ** power).sum() for power in (1, 2, 3))
    power = 1 - 2 * first * third / (3 * second**2)
    base = 1 + ndtri(level) * power * np.sqrt(2 * second) / first
    base += second * power * (power - 1) / first**2
    if power > 0.05 and base > 0:  # Jackson and Mudholkar's; it fails for an uneven spectrum
        return float(left[0] * first * base ** (1 / power))
    df = second**3 / third**2  # Pearson's, from three moments
    return float(left[0] * (first + (chdtri(df, 1 - level) - df) * np.sqrt(second / df)))


def _compute_classical_limits(
    analysis: Analysis, level: float, *, is_new: bool
) -> tuple[float, float]:
    count, samples = analysis.count, analysis.samples
    freedom, divisor = analysis.freedom(samples), samples - analysis.model.ddof
    spe_limit = _compute_spe_quantile(analysis.whole_spectrum().values[count:], level)
    if not is_new:
        t2_limit = divisor * freedom / samples * betaincinv(count / 2, (freedom - count) / 2, level)
        return float(t2_limit), spe_limit * divisor / samples
    inflation = divisor * (2 - freedom / samples)  # the center is an estimate too
    t2_limit = inflation * count / (freedom - count + 1) * fdtri(count, freedom - count + 1, level)
    spe_limit *= inflation * (freedom - 1) / (freedom - count) / (freedom - count - 1)
    return float(t2_limit), spe_limit


def _estimate_new_limit(
    analysis: Analysis, values: np.ndarray, training_count: float, variance: float, level: float
) -> float:
    """From held-out `values` of a statistic that sums to `variance` times the fit's divisor."""
    model, samples = analysis.model, analysis.samples
    limit = fit_tail_model(values, may_be_contaminated=False).compute_limit(
        level, is_predictive=True
    )
    # A fit to m samples moves the mean of new values by d / m, and that of its own by -d / m.
    fitted_mean = variance * (samples - model.ddof) / samples
    if len(values) == samples and min(fitted_mean, values.mean()) > 0:
        exponent = (samples - training_count) / (samples + training_count)
        limit *= (fitted_mean / values.mean()) ** exponent
    # The folds share a seasonal cycle and a trend, which have that effect too.
    shared_terms = terms_of(model) - model.center
    return float(limit * (samples + shared_terms) / (samples - shared_terms))


def _estimate_new_limits(analysis: Analysis, sample: Sample, level: float) -> tuple[float, float]:
    max_row_count = max(MIN_HELD_OUT_COUNT, round(HELD_OUT_ALARM_COUNT / (1 - level)))

    def hold_out(backend: Backend) -> tuple[HeldOutDistances]:
        return (compute_held_out_distances(sample.prepare(backend), analysis.count, max_row_count),)

    t2, spe, training_count = backends.run(sample.backend_name, sample.table.values, hold_out)[0]
    residual_variance = analysis.total - analysis.variances.sum(dtype=float)
    if residual_variance < MIN_RESOLVED_FRACTION**0.5 * analysis.total:
        residual_variance = 0.0  # single precision does not resolve it
    return (
        _estimate_new_limit(analysis, t2, training_count, analysis.count, level),
        _estimate_new_limit(analysis, spe, training_count, residual_variance, level),
    )


def _estimate_fitted_limit(values: np.ndarray, level: float) -> float:
    return fit_tail_model(values[~np.isnan(values)], may_be_contaminated=False).compute_limit(level)


@add_shared_entries(INFERENCE_ENTRIES)
def control_chart(
    model: Any, X: Any, new: Any = None, *, level: float = 0.99, method: str = "empirical"
) -> ControlChart:
    """Compute Hotelling's T² and the squared prediction error (SPE), with control limits.

    For a preprocessed sample x with the scores z::

        T2 = sum(z**2 / explained_variance_)
        SPE = sum((x - z @ components_)**2)

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Training data, which determine the limits.
    new : array-like of shape (n_new_samples, n_features) or None, default=None
        Samples to chart instead of `X`. Their limits differ, because they were not in the fit.
    level : float, default=0.99
        Fraction of the in-control samples that is within each limit.
    method : {"empirical", "classical"}, default="empirical"
        "empirical" fits the tail of each statistic in `X`, cross-validated if `new` is given.
        "classical" uses the beta or F limit of T² and Jackson and Mudholkar's limit of SPE, which
        need many more independent normal samples than features. It is used for fewer than 10
        samples.

    Returns
    -------
    ControlChart
        Its `t2`, `spe` and `alarms` have one value for each charted sample. The limits are
        `t2_limit` and `spe_limit`.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 13.7.
    * Jackson, J.E. and Mudholkar, G.S. (1979). Control procedures for residuals associated with
      principal component analysis. *Technometrics*, 21, 341-349.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((200, 3)) * [3, 1, 1]
    >>> chart = fp.control_chart(fp.PCA(1).fit(X), X, new=[[1, 0, 0], [0, 9, 0]])
    >>> chart.alarms
    array([False,  True])
    """
    require_real_pca(model, "control_chart")
    level = check_level(level)
    settings.check_choice("method", method, METHODS)
    analysis = Analysis(model, X, "control_chart")
    sample, samples = analysis.sample, analysis.samples
    if analysis.freedom(samples) <= analysis.count + 1:
        raise ValueError(
            f"{analysis.count} components leave {samples:g} samples no room for limits. Fit fewer."
        )
    rows = place_rows(model, X if new is None else new)
    t2, spe = compute_t2(model, rows), rows.residuals
    if method == "classical" or samples < MIN_SAMPLE_COUNT:
        t2_limit, spe_limit = _compute_classical_limits(analysis, level, is_new=new is not None)
    elif sample is None:
        raise ValueError(
            "X is None, but method='empirical' needs the data of the fit. Pass them, or use "
            "method='classical'."
        )
    elif new is None:
        sample.require_fitted_data()
        t2_limit, spe_limit = _estimate_fitted_limit(t2, level), _estimate_fitted_limit(spe, level)
    else:
        t2_limit, spe_limit = _estimate_new_limits(analysis, sample, level)
    ratios = np.maximum(divide_by_limit(t2, t2_limit), divide_by_limit(spe, spe_limit))
    return ControlChart(
        rows.axis.wrap(t2, None, "t2"),
        rows.axis.wrap(spe, None, "spe"),
        t2_limit,
        spe_limit,
        rows.axis.wrap(ratios > 1, None, "alarms"),
        format_exceedances(rows.axis, ratios, "raise an alarm"),
    )
