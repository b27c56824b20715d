"""The scree graph and the log-eigenvalue diagram (Jolliffe, Section 6.1.3)."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fastpca.backends.devices import to_host
from fastpca.docstrings import PLOT_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_level
from fastpca.inference.hypothesis_tests.permutation import PermutationTest
from fastpca.inference.labels import unlabelled
from fastpca.inference.north import north
from fastpca.inference.outcomes import require_bootstrap_of
from fastpca.inference.sample import is_plain, rank_of
from fastpca.inference.selection.parallel import ParallelAnalysis
from fastpca.inputs.counts import check_integer
from fastpca.models.base import require_fitted
from fastpca.plot.drawing import LITERAL

COLOUR = "#1f4e79"
SOURCES = {"North": "North's rule", "NormalTheory": "normal theory", "LeaveOneOut": "jackknife"}


def _require_same(name: str, theirs: Any, variances: np.ndarray, remedy: str) -> None:
    theirs = unlabelled(theirs)[: len(variances)]
    if not np.allclose(theirs, variances[: len(theirs)], rtol=1e-3, atol=0):
        raise ValueError(f"{name} comes from another analysis: its eigenvalues differ. {remedy}")


def _draw_intervals(
    axes: Any, statistic: Any, values: np.ndarray, level: float, source: str
) -> None:
    """Modes that have no interval get a hollow marker, with the reason in the legend."""
    modes = np.arange(1, len(values) + 1)
    low, high = (unlabelled(limit)[: len(values)] for limit in statistic.interval(level))
    if (has_interval := ~np.isnan(low)).any():
        limits = low[has_interval], high[has_interval]
        label = f"{100 * level:g}% interval, {source}"
        axes.vlines(modes[has_interval], *limits, COLOUR, linewidth=1.2, label=label)
    reasons = np.array(getattr(statistic, "reasons", [])[: len(values)], object)
    for reason, marker in zip(dict.fromkeys(filter(None, reasons)), cycle("osD"), strict=False):
        selected = reasons == reason
        axes.scatter(
            modes[selected], values[selected], 24, "white", marker=marker, edgecolors=COLOUR,
            zorder=3, label=f"no interval: {reason}",
        )  # fmt: skip


def _draw_errors(axes: Any, errors: Any, variances: np.ndarray, level: float) -> None:
    if not hasattr(getattr(errors, "explained_variance", None), "interval"):
        raise TypeError(
            "errors must be True, False or the result of fp.bootstrap, fp.leave_one_out, fp.north "
            f"or fp.normal_theory, not {errors!r}."
        )
    _require_same("errors", errors.explained_variance.estimate, variances, "Pass it this model.")
    source = SOURCES.get(type(errors).__name__, "bootstrap")
    _draw_intervals(axes, errors.explained_variance, variances, level, source)


def _draw_null(axes: Any, null: Any, variances: np.ndarray) -> None:
    if not isinstance(null, ParallelAnalysis):
        raise TypeError(f"null must be the result of fp.parallel_analysis, not {null!r}.")
    remedy = "Give fp.parallel_analysis the model's standardize and weights."
    _require_same("null", null.observed, variances, remedy)
    low, mean, high = (
        unlabelled(each)[: len(variances)] for each in (null.lower, null.mean, null.threshold)
    )
    modes, name = np.arange(1, len(mean) + 1), "red-noise" if null.null == "red" else null.null
    axes.fill_between(
        modes, low, high, color="#d95f02", alpha=0.25, linewidth=0, label=f"{name} null"
    )
    axes.plot(modes, mean, color="#d95f02", linewidth=0.9)


def _of_pairs(model: Any, count: int, errors: Any, null: Any, log: bool, level: float) -> Figure:
    figure, values = (
        Figure(figsize=(6.4, 4), layout="constrained"),
        to_host(model.singular_values_)[:count],
    )
    axes, modes = figure.subplots(), np.arange(1, len(values) + 1)
    axes.plot(modes, values, "o-", color=COLOUR, linewidth=0.8, markersize=4)
    if not isinstance(errors, bool | None):
        require_bootstrap_of(model, errors, "errors")
        _draw_intervals(axes, errors.singular_values, values, level, "bootstrap")
    if null is not None:
        if not isinstance(null, PermutationTest):
            raise TypeError(f"null must be the result of fp.permutation_test, not {null!r}.")
        _require_same("null", null.observed, values, "Pass it this model.")
        axes.plot(modes, unlabelled(null.threshold)[:count], color="#d95f02", label="threshold")
    axes.set(
        xlabel="mode",
        ylabel="singular value",
        **({"yscale": "log"} if log else {"ylim": (0, None)}),
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False)
    return figure


@add_shared_entries(PLOT_ENTRIES)
def scree(
    model: Any,
    n_modes: int = 20,
    *,
    errors: Any = True,
    null: Any = None,
    log: bool = False,
    level: float = 0.95,
) -> Figure:
    """Plot the variance of each mode, with confidence intervals and the range of noise.

    For a model of two fields, it plots the singular values.

    Parameters
    ----------
    n_modes : int, default=20
        Maximum number of modes to plot.
    errors : bool or result object, default=True
        Source of the intervals: the result of `bootstrap`, `leave_one_out`, `north` or
        `normal_theory`. True applies `north` where it is valid, and False draws none. A mode
        without an interval has a hollow marker.
    null : result object or None, default=None
        Result of `parallel_analysis`, or for two fields of `permutation_test`, to draw as the range
        of noise.
    log : bool, default=False
        Whether to use a logarithmic axis, on which the eigenvalues of noise tend to lie on a line.
    level : float, default=0.95
        Confidence level of the intervals.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 6.1.3.
    * Cattell, R.B. (1966). The scree test for the number of factors. *Multiv. Behav. Res.*, 1,
      245-276.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((50, 4)) * [4, 3, 2, 1]
    >>> fp.plot.scree(fp.PCA().fit(X), log=True).axes[0].get_ylabel()
    'variance'
    """
    require_fitted(model)
    if hasattr(model, "x_"):
        return _of_pairs(
            model, check_integer(n_modes, "n_modes", 1, 10**5), errors, null, log, level
        )
    count, level = (
        min(check_integer(n_modes, "n_modes", 1, 10**5), rank_of(model)),
        check_level(level),
    )
    variances = to_host(model.explained_variance_)[:count]
    if errors is True:
        is_known = is_plain(model) and model.n_samples_ and model.components_.dtype.kind != "c"
        errors = north(model) if is_known else None
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(np.arange(1, count + 1), variances, "o-", color=COLOUR, linewidth=0.8, markersize=4)
    if errors is not None and errors is not False:
        _draw_errors(axes, errors, variances, level)
    if null is not None:
        _draw_null(axes, null, variances)
    if log:
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)
    units = model._units(2) if hasattr(model, "_units") else None
    axes.set_ylabel("variance" + ("" if units in (None, "1") else f" in {units}"), **LITERAL)
    axes.set_xlabel("mode")
    axes.set_xlim(0.5, count + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    percent = 100 * float(model.explained_variance_ratio_[0]) / variances[0]
    shares = axes.secondary_yaxis("right", functions=(lambda y: y * percent, lambda y: y / percent))
    shares.set_ylabel("share of the total (%)")
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False)
    return figure
