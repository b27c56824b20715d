"""A statistic with its uncertainty. Results have the labels of the model's own."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from fastpca import settings
from fastpca.inference.arguments import check_level
from fastpca.inference.corrections import NO_VARIANCE, Correction, LoadingCorrection
from fastpca.inference.labels import Labels, unlabelled
from fastpca.inputs.axes import Axis
from fastpca.models.base import SUMMARY_MODES
from fastpca.numerics import intervals


class Interval(NamedTuple):
    low: Any
    high: Any


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """A value for each mode, or for each loading."""

    _name: str
    _labels: Labels
    _estimate: np.ndarray
    _error: np.ndarray
    _freedom: float  # degrees, of the standard error

    def _label(self, values: np.ndarray) -> Any:
        return self._labels.by_mode(values, self._name)

    def _interval(self, ends: Any) -> Interval:
        return Interval(*map(self._label, ends))

    def _require_real(self) -> None:
        if self._estimate.dtype.kind == "c":
            raise TypeError("Complex loadings have no interval. Use their standard_error.")

    @property
    def estimate(self) -> Any:
        """The model's own."""
        return self._label(self._estimate)

    @property
    def standard_error(self) -> Any:
        return self._label(self._error)

    def interval(self, level: float = 0.95) -> Interval:
        """The estimate, less and plus a multiple of its standard error."""
        self._require_real()
        reach = stdtrit(self._freedom, (1 + check_level(level)) / 2) * self._error
        return self._interval([self._estimate - reach, self._estimate + reach])

    def __repr__(self) -> str:
        names = ", ".join(name for name in dir(self) if not name.startswith("_"))
        return f"<{self._name} of {self._labels.count} modes: {names}>"


@dataclass(frozen=True, repr=False, eq=False)
class CorrectedEstimate(Estimate):
    """An estimate whose default interval is for the population's value."""

    _correction: Correction | LoadingCorrection | None = field(default=None, kw_only=True)

    def _get_correction(self) -> Correction | LoadingCorrection:
        self._require_real()
        if self._correction is None:
            raise ValueError(
                f"{self._name} has no bias correction. For loadings, run fp.bootstrap with a level."
            )
        return self._correction

    def _compute_corrected_interval(self, level: float) -> Interval:
        limits = self._get_correction().compute_limits(level)
        return Interval(*(self._labels.by_mode(limit, self._name, np.nan) for limit in limits))

    @property
    def bias_corrected(self) -> Any:
        """The estimate of the population's value. It is NaN for a mode that has no interval."""
        return self._labels.by_mode(self._get_correction().values, self._name, np.nan)

    @property
    def reasons(self) -> list[str | None]:
        """For each mode, why its default interval is NaN, or None if it has one."""
        reasons = self._get_correction().reasons
        return [*reasons, *[NO_VARIANCE] * (self._labels.count - len(reasons))]

    def interval(self, level: float = 0.95, method: str | None = None) -> Interval:
        """The confidence interval of each value.

        Parameters
        ----------
        level : float
        method : {"corrected", "standard"}, optional
            The default, "corrected", lies around `bias_corrected` and is NaN where `reasons` says
            why. "standard" is the estimate, less and plus a multiple of its standard error.
        """
        method = method or ("standard" if self._correction is None else "corrected")
        settings.check_choice("method", method, ("corrected", "standard"))
        if method == "standard":
            return super().interval(level)
        return self._compute_corrected_interval(check_level(level))


@dataclass(frozen=True, repr=False, eq=False)
class Replicated(CorrectedEstimate):
    """A value for each mode, with its replicates."""

    _replicates: np.ndarray
    _rows: Axis
    _bias: np.ndarray

    @property
    def replicates(self) -> Any:
        """Resamples, or deleted samples, by modes."""
        return self._labels.by_row(self._replicates, self._rows, self._name)

    @property
    def bias(self) -> Any:
        """The plain resampling estimate of the bias. `bias_corrected` holds for wide data too."""
        return self._label(self._bias)


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrapped(Replicated):
    _level: float
    _accelerations: np.ndarray

    def interval(self, level: float | None = None, method: str | None = None) -> Interval:
        """The confidence interval of each mode's value.

        Parameters
        ----------
        level : float, optional
            By default the bootstrap's.
        method : {"corrected", "percentile", "basic", "bca"}, optional
            The default, "corrected", lies around `bias_corrected` and is NaN where `reasons` says
            why. The others need many more samples than features. `subspace_loss` has no
            correction, and its default is "percentile".
        """
        method = method or ("percentile" if self._correction is None else "corrected")
        settings.check_choice("method", method, ("corrected", *intervals.METHODS))
        level = self._level if level is None else check_level(level)
        if method == "corrected":
            return self._compute_corrected_interval(level)
        ordered = np.sort(self._replicates.T.copy())
        if method == "bca":
            return self._interval(
                intervals.bca(ordered, self._estimate, self._accelerations, level)
            )
        ends = intervals.percentile(ordered, level)
        return self._interval(2 * self._estimate - ends[::-1] if method == "basic" else ends)


@dataclass(frozen=True, repr=False, eq=False)
class BootstrappedLoadings(CorrectedEstimate):
    """Their replicates are not kept, so only the corrected intervals can have any level."""

    _level: float | None
    _ends: dict[str, np.ndarray]

    def interval(self, level: float | None = None, method: str | None = None) -> Interval:
        """The confidence interval of each loading. The parameters are those for a variance."""
        method = method or "corrected"
        settings.check_choice("method", method, ("corrected", *intervals.METHODS))
        self._require_real()
        if method == "corrected" and self._level is not None:
            return self._compute_corrected_interval(
                self._level if level is None else check_level(level)
            )
        if self._level is None or (level is not None and check_level(level) != self._level):
            raise ValueError(
                f"The intervals of loadings are found during the bootstrap, which had "
                f"level={self._level}. Run fp.bootstrap with level={level or 0.95}."
            )
        if method == "basic":
            return self._interval(2 * self._estimate - self._ends["percentile"][::-1])
        return self._interval(self._ends[method])


def mean_and_spread(replicates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each column. A variance of variances would leave the range of float64 first."""
    unit = np.maximum(abs(replicates).max(axis=0), 1e-300)
    scaled = replicates / unit
    return scaled.mean(axis=0) * unit, scaled.std(axis=0, ddof=1) * unit


def describe_test(title: str, result: Any) -> str:
    """A table of a result's observed values beside their thresholds."""
    columns = (result.observed, result.threshold, result.p_values)
    rows = zip(*(unlabelled(each)[:SUMMARY_MODES] for each in columns), strict=True)
    return "\n".join(
        [
            title,
            f"{'mode':>4} {'observed':>11} {'threshold':>11} {'p':>7}",
            *(f"{i:4d} {a:11.5g} {b:11.5g} {p:7.3f}" for i, (a, b, p) in enumerate(rows, 1)),
        ]
    )


def describe(
    title: str,
    variances: Estimate,
    shares: Estimate,
    notes: Any = None,
    names: tuple[str, str] = ("variance", "share"),
) -> str:
    """A table of the variances and shares with their errors, and a note for each mode."""
    low, high = map(unlabelled, variances.interval(0.95))
    correction = getattr(variances, "_correction", None)
    lines = [
        title,
        f"{'mode':>4} {names[0]:>11} {'error':>10} "
        + f"{'corrected':>11} " * (correction is not None)
        + f"{'95% interval':>24} {names[1]:>7} {'error':>7}",
    ]
    for i, value in enumerate(variances._estimate[:SUMMARY_MODES]):
        interval = f"{f'{low[i]:.5g} to {high[i]:.5g}':>24}"
        note = "" if notes is None else notes[i]
        if correction is not None and correction.reasons[i]:
            interval, note = f"{'':11} {'none':>24}", correction.reasons[i]
        elif correction is not None:
            interval = f"{correction.values[i]:11.5g} {interval}"
        lines.append(
            f"{i + 1:4d} {value:11.5g} {variances._error[i]:10.3g} {interval} "
            f"{shares._estimate[i]:7.1%} {shares._error[i]:7.2%}  {note}".rstrip()
        )
    return "\n".join(lines + [f"{'...':>4}"] * (len(variances._estimate) > SUMMARY_MODES))
