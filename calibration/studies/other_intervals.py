"""The default bootstrap intervals of rotated, Hilbert, coupled and refitted models."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

import fastpca as fp
from calibration.designs import Design, Matrix, build_population, compute_eigensystem, draw_sample
from calibration.simulation import COVERAGE, Study
from calibration.studies.intervals import MODE_COUNT, measure_coverage, measure_loading_coverage

# These intervals depend on the resamples, through `mixing` or the standard error.
RESAMPLE_COUNT = 40
VALUE, LOADING = "`bootstrap`, other models: strength", "`bootstrap`, other models: loading"


@dataclass(frozen=True)
class ModelDesign(Design):
    model: str = "MaxCovariance"

    def __str__(self) -> str:
        return f"{super().__str__()} {self.model}"


@cache
def _compute_coupled_truth(design: ModelDesign) -> tuple[Matrix, Matrix, Matrix]:
    """The singular values, correlations and X patterns of the two halves of the features."""
    covariance, half = build_population(design).covariance, design.n_features // 2
    blocks = covariance[:half, :half], covariance[half:, half:]
    roots = [
        np.linalg.cholesky(block) if design.model == "CCA" else np.eye(len(block))
        for block in blocks
    ]
    inverses = [np.linalg.inv(root) for root in roots]
    left, values, right = np.linalg.svd(inverses[0] @ covariance[:half, half:] @ inverses[1].T)
    vectors = left.T[:MODE_COUNT], right[:MODE_COUNT]
    filters = [rows @ inverse for rows, inverse in zip(vectors, inverses, strict=True)]
    x_variances, y_variances = (
        np.vecdot(rows @ block, rows) for rows, block in zip(filters, blocks, strict=True)
    )
    patterns = vectors[0] @ roots[0].T
    patterns /= np.linalg.norm(patterns, axis=1, keepdims=True)
    values = values[:MODE_COUNT]
    return values, values / np.sqrt(x_variances * y_variances), patterns


def _run_coupled_trial(design: ModelDesign, X: Matrix, seed: int) -> dict[str, float]:
    data = tuple(np.split(X, [design.n_features // 2], axis=1))
    model = getattr(fp, design.model)(MODE_COUNT).fit(*data)
    method = "circular" if design.autocorrelation else "auto"
    result = fp.bootstrap(model, data, RESAMPLE_COUNT, method=method, random_state=seed)
    values, correlations, patterns = _compute_coupled_truth(design)
    return {
        VALUE: measure_coverage(result.singular_values, values),
        "`bootstrap`, coupled models: correlation": measure_coverage(
            result.correlations, correlations
        ),
        LOADING: measure_loading_coverage(result.components[0], patterns),
    }


@cache
def _fit_rotated_population(design: ModelDesign) -> Any:
    return fp.rotate(fp.PCA(MODE_COUNT).fit_covariance(build_population(design).covariance))


def _run_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    assert isinstance(design, ModelDesign)
    X, seed = draw_sample(design, rng), int(rng.integers(2**31))
    if design.model in ("MaxCovariance", "CCA"):
        return _run_coupled_trial(design, X, seed)
    truth = compute_eigensystem(design)
    variances, patterns = truth.eigenvalues[:MODE_COUNT], truth.eigenvectors[:MODE_COUNT]
    if design.model == "Rotated":
        model, population = fp.Rotated(fp.PCA(MODE_COUNT)).fit(X), _fit_rotated_population(design)
        order = linear_sum_assignment(-abs(model.components_ @ population.components_.T))[1]
        variances, patterns = population.explained_variance_[order], population.components_[order]
    else:
        model = getattr(fp, design.model)(MODE_COUNT).fit(X)
    result = fp.bootstrap(model, X, RESAMPLE_COUNT, random_state=seed)
    if design.model == "HilbertEOF":  # the analytic signal has twice the variance
        return {VALUE: measure_coverage(result.explained_variance, 2 * variances)}
    return {
        VALUE: measure_coverage(result.explained_variance, variances),
        LOADING: measure_loading_coverage(result.components, patterns),
    }


DESIGNS = [
    ModelDesign(200, 20, "heavy_tailed", model="MaxCovariance"),
    ModelDesign(80, 400, "gaussian", autocorrelation=0.6, model="MaxCovariance"),
    ModelDesign(800, 8, "gaussian", model="CCA"),
    ModelDesign(200, 20, "gaussian", autocorrelation=0.6, model="HilbertEOF"),
    ModelDesign(200, 20, "counts", model="Rotated"),
    ModelDesign(100, 60, "heteroscedastic", model="PPCA"),
]
STUDIES = [
    Study(
        "intervals_of_other_models",
        _run_trial,
        dict.fromkeys([VALUE, LOADING, "`bootstrap`, coupled models: correlation"], COVERAGE),
        DESIGNS,
        DESIGNS[2:3],
        trial_count=80,
        quick_trial_count=40,
    )
]
