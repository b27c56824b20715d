"""Errors for large samples of normal data (Jolliffe, Sections 3.6, 3.7.2 and 6.1.7)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fastpca import settings
from fastpca.inference.arguments import check_level
from fastpca.inference.estimates import Estimate, Interval
from fastpca.inference.spectrum import Analysis


def require_covariance(
    analysis: Analysis, is_correlation: bool, remedy: str = "fp.bootstrap"
) -> None:
    if is_correlation:
        raise ValueError(
            f"{analysis.task} holds for a covariance matrix, but the model is of a correlation "
            f"matrix. Use {remedy}."
        )


@dataclass(frozen=True, repr=False, eq=False)
class Variances(Estimate):
    def interval(self, level: float = 0.95, method: str = "log", joint: bool = False) -> Interval:
        """From the normal law of a variance's logarithm, or with "plain" of the variance itself.

        With `joint`, the level is that of all the intervals together.
        """
        settings.check_choice("method", method, ("log", "plain"))
        level = check_level(level) ** (1 / len(self._estimate) if joint else 1)
        reach = ndtri((1 + level) / 2) * self._error / self._estimate
        if method == "log":
            return self._interval(self._estimate * np.exp([-reach, reach]))
        with np.errstate(divide="ignore"):
            return self._interval(self._estimate / np.maximum([1 + reach, 1 - reach], 0))
