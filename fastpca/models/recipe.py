"""The options that every model of a table or field shares, checked."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastpca import exceptions
from fastpca.backends.devices import namespace
from fastpca.inputs.axes import Axis
from fastpca.inputs.gaps import Policy
from fastpca.inputs.seasons import Calendar, check_anomalies
from fastpca.inputs.weights import check_weights
from fastpca.solvers.options import SolverOptions
from fastpca_kernels.matrices import Array


def check_flag(name: str, value: Any, other: str = "") -> None:
    if not isinstance(value, bool | np.bool_) and not (
        other and isinstance(value, str) and value == other
    ):
        raise ValueError(
            f"{name} must be True or False{other and f', or {other!r}'}, not {value!r}."
        )


def require_samples(samples: int) -> None:
    if samples < 2:
        raise ValueError(
            "X has 1 sample (one row), but a variance needs at least 2. Are its rows the samples?"
        )


@dataclass(frozen=True)
class Recipe:
    n_components: Any
    center: bool
    standardize: bool | str
    whiten: bool
    ddof: float
    options: SolverOptions
    is_for_fields: bool
    missing: Any
    anomalies: Any
    detrend: bool
    pool_members: bool = False

    def __post_init__(self) -> None:
        for name in ("center", "whiten", "detrend", "pool_members"):
            check_flag(name, getattr(self, name))
        check_flag("standardize", self.standardize, "field")
        if not (isinstance(self.ddof, Real) and 0 <= self.ddof < np.inf):
            raise ValueError(
                f"ddof must be a number that is not negative, such as 0 or 1, not {self.ddof!r}."
            )
        check_anomalies(self.anomalies)
        if self.has_baseline and not self.center:
            raise ValueError("anomalies and detrend remove the mean too, so they need center=True.")
        Policy.of(self.missing, self.is_for_fields)

    @property
    def policy(self) -> Policy:
        return Policy.of(self.missing, self.is_for_fields)

    @property
    def has_baseline(self) -> bool:
        return self.anomalies is not None or bool(self.detrend)

    def learn_calendar(self, rows: Axis, weights: np.ndarray | None) -> Calendar:
        return Calendar.learn(
            rows, self.anomalies, self.detrend, weights, pool_members=self.pool_members
        )

    @property
    def is_correlation(self) -> bool:
        return bool(self.standardize) and self.standardize != "field"

    def divisor(self, samples: int, total_weight: float) -> float:
        require_samples(samples)
        if total_weight <= self.ddof * (1 + 1e-12):
            raise ValueError(
                f"The samples count as {total_weight:g}, which is not more than ddof={self.ddof}. "
                "sample_weight are frequencies: if they are shares that sum to one, use ddof=0."
            )
        return total_weight - self.ddof

    def divisors(self, variances: Array, weights: Array, columns: Axis) -> Array:
        """What standardising divides each column by."""
        xp = namespace(variances)
        if self.is_correlation:
            return xp.sqrt(xp.where(variances == 0, 1, variances))
        scale = xp.ones(len(variances))
        for span, _ in columns.fields if self.standardize else []:
            scale[span] = float(variances[span] @ weights[span] ** 2) ** 0.5 or 1
        return scale

    def scales(
        self, variances: Array, weights: np.ndarray | None, mask: Array, columns: Axis
    ) -> tuple[Array, Array]:
        """The divisor and the weight of each column."""
        factors = checked_weights(weights, mask, columns)
        if self.is_correlation and (is_constant := (variances == 0) & ~mask).any():
            exceptions.warn(
                f"{int(is_constant.sum())} feature(s) are constant, the first being "
                f"{columns.describe(int(is_constant.argmax()))}. They cannot be standardised, "
                "and get zero loadings."
            )
        return self.divisors(variances, factors, columns), factors


def checked_weights(weights: np.ndarray | None, mask: Array, columns: Axis) -> Array:
    xp = namespace(mask)
    if weights is None:
        return xp.ones(len(mask))
    given = xp.asarray(weights)
    # Files often leave the area of a masked cell missing too.
    return check_weights(xp.where(mask & xp.isnan(given), 0, given), columns, "weights")
