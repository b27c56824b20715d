"""The result, the choice of method and the access to data that the tests of one PCA share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastpca import backends, exceptions, settings
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.inference.sample import Prepared
from fastpca.inference.spectrum import Analysis
from fastpca.inputs.weights import weighs_samples
from fastpca.numerics.group_scatter import GroupScatter, compute_group_scatter
from fastpca.operators.baseline import SeasonalDesignMatrix

METHODS = ("auto", "robust", "normal", "classical")
MIN_DF = 4
ROW_COPIES = 5  # the most that a test holds at once


class HypothesisTestResult(NamedTuple):
    """The result of a test of one PCA.

    Attributes
    ----------
    statistic : float
        Chi-squared if there is a `df`. Otherwise in standard deviations from the null's mean.
    p_value : float
    df : int or None
        The degrees of freedom of a classical chi-squared statistic.
    criterion : float or None
        For `sphericity_test`: Mauchly's W, or the determinant of the correlation matrix.
    """

    statistic: float
    p_value: float
    df: int | None = None
    criterion: float | None = None


class Rows(NamedTuple):
    """The samples on the host, in the order of time if `is_series`."""

    values: np.ndarray
    regressors: np.ndarray  # the columns of the fitted mean, seasonal cycle and trend
    is_series: bool


def _has_scores(analysis: Analysis) -> bool:
    """Whether the model keeps scores from which its unweighted samples can be rebuilt."""
    model = analysis.model
    if getattr(model, "scores_", None) is None:
        return False
    is_weighted = model._is_weighted or weighs_samples(model.weighting_)
    return not is_weighted and analysis.spectrum().is_complete


def select_method(analysis: Analysis, method: str, n_effective: float | None) -> str:
    """Resolve "auto", which is "robust" wherever the samples are known."""
    settings.check_choice("method", method, METHODS)
    if method in ("normal", "classical"):
        return method
    if n_effective is not None:
        cause, remedy = "n_effective counts independent normal samples", "Pass X instead"
    elif analysis.sample is None and not _has_scores(analysis):
        cause, remedy = "the model does not keep its samples", "Pass X too"
    else:
        return "robust"
    if method == "robust":
        raise ValueError(f"method='robust' needs the samples, but {cause}. {remedy}.")
    exceptions.warn(
        f"{analysis.task} assumes normal data, because {cause}; with heavy tails or unknown "
        f"persistence its p-value is too small. {remedy}, or method='normal' to accept that."
    )
    return "normal"


def run_on_data[T](analysis: Analysis, compute: Callable[[Prepared], T]) -> T:
    """Call `compute` with the data that the user passed, on their backend."""
    sample = analysis.sample
    assert sample is not None
    results: list[T] = []  # which stay on the host, unlike what a job returns

    def compute_on_backend(backend: Backend) -> tuple[()]:
        results.append(compute(sample.prepare(backend)))
        return ()

    backends.run(sample.backend_name, sample.table.values, compute_on_backend)
    return results[0]


def is_series(analysis: Analysis) -> bool:
    return analysis.sample is None or analysis.sample.time_order is not None


def _build_regressors(
    model: Any, timing: SeasonalDesignMatrix | None, indices: np.ndarray
) -> np.ndarray:
    if timing is None:
        return np.ones((len(indices), int(model.center)))
    design = timing.convert_arrays(to_host).rows(indices).columns(slice(0, timing.size))
    return design[design.any(axis=1)].T


def read_rows(analysis: Analysis, prepared: Prepared) -> Rows:
    """The prepared data, in the columns that vary."""
    n_bytes = 8.0 * ROW_COPIES * len(prepared.rows) * len(prepared.columns)
    backends.resources.require_memory(n_bytes, analysis.task, "Use method='normal'.")
    baseline = prepared.data.baseline
    timing = None if baseline is None else baseline.timing
    return Rows(
        to_host(prepared.tiles.block(slice(None), slice(None))),
        _build_regressors(analysis.model, timing, prepared.rows),
        is_series(analysis),
    )


def get_score_rows(analysis: Analysis) -> Rows:
    """The scores that a model with all its modes keeps, in units of the total variance."""
    model = analysis.model
    scores = to_host(model.scores_ * model._factors(None)[1])[:, : analysis.count]
    is_present = ~np.isnan(scores[:, 0])
    order = model._rows.time_order()
    indices = np.flatnonzero(is_present) if order is None else order[is_present[order]]
    timing = None if model._calendar is None else model._calendar.timing(model._rows, is_present)
    values = scores[indices].astype(float) / np.sqrt(analysis.total)
    return Rows(values, _build_regressors(model, timing, indices), is_series=True)


def read_data(analysis: Analysis, prepared: Prepared, mode_count: int = 0) -> Rows | GroupScatter:
    """The scatter matrices of groups of rows if there are very many rows, or else the rows."""
    scatter = compute_group_scatter(
        prepared.tiles, prepared.terms, mode_count, is_series=is_series(analysis)
    )
    return read_rows(analysis, prepared) if scatter is None else scatter


def compute_normal_df(analysis: Analysis, n_effective: float | None) -> float:
    """The degrees of freedom of the most persistent mode."""
    return float(analysis.freedom(float(analysis.effective_samples(n_effective).min())))


def require_features(analysis: Analysis, n_features: int) -> None:
    if n_features < 2:
        raise ValueError(f"{analysis.task} needs at least 2 features that vary.")


def require_samples(analysis: Analysis, df: float) -> None:
    if df < MIN_DF:
        raise ValueError(
            f"{analysis.task} needs at least {MIN_DF} degrees of freedom, but the samples leave "
            f"{df:.3g} after the mean and the modes that are set aside. Use more samples."
        )
