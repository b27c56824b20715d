"""Populations with a known covariance matrix, and samples from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import signal, special, stats

type Matrix = NDArray[np.float64]

# (n_samples, n_features), for p/n from 0.01 to 30.
SHAPES = ((800, 8), (200, 20), (100, 60), (100, 100), (80, 400), (50, 1500))
NOISES = ("gaussian", "heavy_tailed", "elliptical", "counts", "heteroscedastic")
# Variances of the modes, in multiples of `Design.detection_scale`.
MODE_STRENGTHS = {"separated": (30.0, 10.0, 3.5), "close": (12.0, 11.0, 3.5), "absent": ()}
RED_NOISE_AUTOCORRELATION = 0.6
# The smallest integers for which a t distribution has a finite kurtosis and a moderate one.
HEAVY_TAIL_DEGREES = 5
ELLIPTICAL_DEGREES = 8
COUNT_BASE_RATE = 2.0
COUNT_SCORE_SHAPE = 6.0


@dataclass(frozen=True)
class Design:
    """One cell of the grid.

    `noise` is `"gaussian"`; `"heavy_tailed"`, independent t scores and cells; `"elliptical"`,
    multivariate t rows; `"counts"`, Poisson cells whose rates vary with the scores; or
    `"heteroscedastic"`, Gaussian with variances that span a factor of ten. `autocorrelation` is
    the lag-one correlation of the Gaussian series from which scores and noise are made.
    """

    n_samples: int
    n_features: int
    noise: str = "gaussian"
    modes: str = "separated"
    autocorrelation: float = 0.0

    def __str__(self) -> str:
        dependence = f" r={self.autocorrelation}" if self.autocorrelation else ""
        return f"{self.n_samples}x{self.n_features} {self.noise} {self.modes}{dependence}"

    @property
    def rank(self) -> int:
        return len(MODE_STRENGTHS[self.modes])

    @property
    def detection_scale(self) -> float:
        """Roughly the distance from the noise variance to the edge of the noise's eigenvalues."""
        inflation = (1 + self.autocorrelation) / (1 - self.autocorrelation)
        ratio = inflation * self.n_features / self.n_samples
        return float(max(1.0, np.sqrt(ratio) + ratio / 2))


@dataclass(frozen=True)
class Population:
    """The covariance matrix is `loadings.T @ loadings + diag(noise_variances)`."""

    loadings: Matrix
    noise_variances: Matrix

    @property
    def covariance(self) -> Matrix:
        return self.loadings.T @ self.loadings + np.diag(self.noise_variances)


@dataclass(frozen=True)
class Eigensystem:
    """Eigenvalues in descending order, and the leading eigenvectors as rows."""

    eigenvalues: Matrix
    eigenvectors: Matrix


def build_grid(
    shapes: Iterable[tuple[int, int]] = SHAPES,
    noises: Iterable[str] = NOISES,
    modes: Iterable[str] = ("separated",),
    autocorrelations: Iterable[float] = (0.0,),
) -> list[Design]:
    cells = product(shapes, noises, modes, autocorrelations)
    return [Design(*shape, noise, mode, lag_one) for shape, noise, mode, lag_one in cells]


@cache
def build_population(design: Design) -> Population:
    rng = np.random.default_rng(design.n_features)
    n_features, rank = design.n_features, design.rank
    deviations = np.sqrt(design.detection_scale * np.array(MODE_STRENGTHS[design.modes]))[:, None]
    if design.noise == "counts":
        # Rates must be positive, so the patterns are positive on disjoint features.
        is_member = np.arange(n_features) % max(rank, 1) == np.arange(rank)[:, None]
        patterns = is_member * rng.uniform(0.5, 1.5, (rank, n_features))
        patterns /= np.linalg.norm(patterns, axis=1, keepdims=True)
        loadings = np.sqrt(2 * COUNT_BASE_RATE) * deviations * patterns
        base_rates = COUNT_BASE_RATE * np.geomspace(0.3, 2.0, n_features)
        return Population(loadings, base_rates + np.sqrt(COUNT_SCORE_SHAPE) * loadings.sum(axis=0))
    patterns = np.linalg.qr(rng.standard_normal((n_features, rank)))[0].T
    noise_variances = np.ones(n_features)
    if design.noise == "heteroscedastic":
        noise_variances = np.geomspace(0.1, 1.0, n_features)
        noise_variances /= noise_variances.mean()
    return Population(deviations * patterns, noise_variances)


@cache
def compute_eigensystem(design: Design, *, standardize: bool = False) -> Eigensystem:
    """The population's eigenvalues and first ten eigenvectors, of correlations if `standardize`."""
    matrix = build_population(design).covariance
    if standardize:
        deviations = np.sqrt(np.diag(matrix))
        matrix = matrix / np.outer(deviations, deviations)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return Eigensystem(eigenvalues[::-1].copy(), eigenvectors.T[::-1][:10].copy())


def draw_red_noise(
    rng: np.random.Generator, shape: tuple[int, int], autocorrelation: float
) -> Matrix:
    """Columns that are stationary first-order autoregressions of variance 1."""
    innovations = rng.standard_normal(shape)
    if not autocorrelation:
        return innovations
    innovations[1:] *= np.sqrt(1 - autocorrelation**2)
    return np.asarray(signal.lfilter([1.0], [1.0, -autocorrelation], innovations, axis=0))


def _draw_t_scales(rng: np.random.Generator, degrees: int, shape: tuple[int, int]) -> Matrix:
    """Factors that turn standard normal values into t values of variance 1."""
    return np.sqrt((degrees - 2) / rng.chisquare(degrees, shape))


def draw_sample(design: Design, rng: np.random.Generator) -> Matrix:
    """A matrix of samples by features whose rows have exactly the population's covariance."""
    population = build_population(design)
    n_samples, rank = design.n_samples, design.rank
    shape = (n_samples, rank + design.n_features)
    latent = draw_red_noise(rng, shape, design.autocorrelation)
    if design.noise == "counts":
        scores = stats.gamma.ppf(special.ndtr(latent[:, :rank]), COUNT_SCORE_SHAPE)
        standard_scores = (scores - COUNT_SCORE_SHAPE) / np.sqrt(COUNT_SCORE_SHAPE)
        rates = population.noise_variances + standard_scores @ population.loadings
        return rng.poisson(rates).astype(np.float64)
    if design.noise == "heavy_tailed":
        latent *= _draw_t_scales(rng, HEAVY_TAIL_DEGREES, shape)
    elif design.noise == "elliptical":
        latent *= _draw_t_scales(rng, ELLIPTICAL_DEGREES, (n_samples, 1))
    noise = latent[:, rank:] * np.sqrt(population.noise_variances)
    return latent[:, :rank] @ population.loadings + noise
