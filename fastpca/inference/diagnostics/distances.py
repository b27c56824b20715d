"""Distances along a model's subspace, and their comparison with limits."""

from typing import Any

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.inference.interpretation import score_variances
from fastpca.inputs.axes import Axis
from fastpca.models.projection import whitening
from fastpca.models.rows import Rows

METHODS = ("empirical", "classical")
MAX_LISTED_SAMPLES = 10


def compute_t2(model: Any, rows: Rows) -> np.ndarray:
    """The squared Mahalanobis distances of the scores."""
    white = rows.scores * whitening(score_variances(model) * getattr(model, "_inflation", 1))
    between = getattr(model, "phi_", model._correlations)
    inverse = white if between is None else white @ np.linalg.pinv(to_host(between), hermitian=True)
    return np.einsum("ij,ij->i", white, inverse)


def divide_by_limit(values: np.ndarray, limit: float) -> np.ndarray:
    return values / limit if limit else np.where(values > 0, np.inf, values)


def format_exceedances(axis: Axis, ratios: np.ndarray, predicate: str) -> str:
    """Name the samples whose `ratios` exceed 1, the largest first."""
    beyond = np.flatnonzero(ratios > 1)
    worst = beyond[np.argsort(-ratios[beyond], kind="stable")[:MAX_LISTED_SAMPLES]]
    names = ", ".join(axis.describe(int(index)) for index in worst)
    names += ", ..." * (len(beyond) > MAX_LISTED_SAMPLES)
    return f"{len(beyond)} of {len(ratios)} samples {predicate}" + f": {names}" * bool(len(beyond))
