"""`sphericity_test`, `bartlett_test`, `eigenvalue_test` and `eigenvector_test`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

import fastpca as fp
from calibration import designs
from calibration.designs import RED_NOISE_AUTOCORRELATION as RED
from calibration.designs import SHAPES, Design, Matrix, build_grid
from calibration.simulation import MAX_SIZE, POWER, SIZE, Study

SPHERICAL_NOISES = ("gaussian", "heavy_tailed", "elliptical", "counts")
NORMAL = ' (`method="normal"`)'
SPHERICITY = "`sphericity_test`"
CORRELATION = "`sphericity_test`: correlation matrix"
BARTLETT = "`bartlett_test`: trailing modes"
EIGENVALUE = "`eigenvalue_test`"
EIGENVECTOR = "`eigenvector_test`"
CLOSE_EIGENVALUE = "`eigenvalue_test`: close modes"
NOISE_EIGENVALUE = "`eigenvalue_test`: mode inside the noise, refusals included"
TIE = "`bartlett_test`: two tied modes"


def label_samples(design: Design, sample: Matrix) -> Any:
    """Red noise gets dates, by which a time series is recognized."""
    if not design.autocorrelation:
        return sample
    return pd.DataFrame(sample, pd.date_range("2000-01-01", periods=len(sample)), copy=False)


def select_designs(noises: tuple[str, ...], modes: str, shapes: Any = SHAPES) -> list[Design]:
    """A third of the grid. Pairs of a shape and a noise are independent, red or omitted in turn."""
    return [
        Design(n_samples, n_features, noise, modes, RED * ((shape_index + noise_index) % 3))
        for shape_index, (n_samples, n_features) in enumerate(shapes)
        for noise_index, noise in enumerate(noises)
        if (shape_index + noise_index) % 3 < 2
    ]


def draw_spherical_noise(design: Design, rng: np.random.Generator) -> Matrix:
    """A sample whose noise has variance 1 in every feature, which the grid's counts have not."""
    if design.noise != "counts":
        return designs.draw_sample(design, rng)
    shape = (design.n_samples, design.rank + design.n_features)
    latent = designs.draw_red_noise(rng, shape, design.autocorrelation)
    thresholds = special.ndtri(stats.poisson.cdf(np.arange(18), designs.COUNT_BASE_RATE))
    counts = np.searchsorted(thresholds, latent) / np.sqrt(designs.COUNT_BASE_RATE)
    loadings = designs.build_population(replace(design, noise="gaussian")).loadings
    return counts[:, : design.rank] @ loadings + counts[:, design.rank :]


def is_rejected(test: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """NaN if the test refuses the mode."""
    try:
        return float(test(*arguments, **options).p_value < 0.05)
    except ValueError as error:
        if "not separated" not in str(error) and "One sample has" not in str(error):
            raise
        return np.nan


def run_sphericity_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    sample, outcomes = label_samples(design, draw_spherical_noise(design, rng)), {}
    for procedure, standardize in ((SPHERICITY, False), (CORRELATION, True)):
        if standardize or design.noise != "heteroscedastic":
            model = fp.PCA(1, standardize=standardize).fit(sample)
            outcomes[procedure] = is_rejected(fp.sphericity_test, model, sample)
    return outcomes


def run_bartlett_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    sample = label_samples(design, draw_spherical_noise(design, rng))
    return {BARTLETT: is_rejected(fp.bartlett_test, fp.PCA(1).fit(sample), sample, first=4)}


def run_tie_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Mode 2 is stretched to the variance of mode 1."""
    eigensystem, sample = designs.compute_eigensystem(design), designs.draw_sample(design, rng)
    stretch = np.sqrt(eigensystem.eigenvalues[0] / eigensystem.eigenvalues[1]) - 1
    axis = eigensystem.eigenvectors[1]
    sample = label_samples(design, sample + stretch * np.outer(sample @ axis, axis))
    return {TIE: is_rejected(fp.bartlett_test, fp.PCA(1).fit(sample), sample, last=2)}


def run_mode_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Mode 1 or 2, drawn at random."""
    eigensystem = designs.compute_eigensystem(design)
    sample = label_samples(design, designs.draw_sample(design, rng))
    model, index = fp.PCA(4).fit(sample), int(rng.integers(2))
    value, vector = eigensystem.eigenvalues[index], eigensystem.eigenvectors[index]
    value_outcome = is_rejected(fp.eigenvalue_test, model, sample, mode=index + 1, value=value)
    value_outcomes: dict[str, dict[str, float]] = {
        "separated": {EIGENVALUE: value_outcome},
        "close": {CLOSE_EIGENVALUE: value_outcome},
        "absent": {NOISE_EIGENVALUE: value_outcome == 1},
    }
    vector_outcome = is_rejected(fp.eigenvector_test, model, sample, mode=index + 1, vector=vector)
    return value_outcomes[design.modes] | {EIGENVECTOR: vector_outcome}


def run_normal_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """The forms that a call without the data gets."""
    eigensystem = designs.compute_eigensystem(design)
    model = fp.PCA().fit(designs.draw_sample(design, rng))
    noise = rng.standard_normal((design.n_samples, design.n_features))
    calls: dict[str, tuple[Callable[..., Any], Any, dict[str, Any]]] = {
        SPHERICITY: (fp.sphericity_test, fp.PCA(standardize=bool(rng.integers(2))).fit(noise), {}),
        BARTLETT: (fp.bartlett_test, model, {"first": 4}),
        EIGENVALUE: (fp.eigenvalue_test, model, {"mode": 1, "value": eigensystem.eigenvalues[0]}),
        EIGENVECTOR: (
            fp.eigenvector_test,
            model,
            {"mode": 1, "vector": eigensystem.eigenvectors[0]},
        ),
    }
    return {
        procedure + NORMAL: is_rejected(test, fitted, method="normal", **options)
        for procedure, (test, fitted, options) in calls.items()
    }


def run_power_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Against a third mode, a fivefold eigenvalue and a vector halfway to the next mode."""
    eigensystem = designs.compute_eigensystem(design)
    sample = label_samples(design, designs.draw_sample(design, rng))
    model, vector = fp.PCA(4).fit(sample), eigensystem.eigenvectors[[0, 2]].sum(axis=0)
    value = eigensystem.eigenvalues[0] / 5
    return {
        SPHERICITY: is_rejected(fp.sphericity_test, model, sample),
        BARTLETT: is_rejected(fp.bartlett_test, model, sample, first=3),
        EIGENVALUE: is_rejected(fp.eigenvalue_test, model, sample, mode=1, value=value),
        EIGENVECTOR: is_rejected(fp.eigenvector_test, model, sample, mode=1, vector=vector),
    }


TESTS = (SPHERICITY, BARTLETT, EIGENVALUE, EIGENVECTOR)
STUDIES = [
    Study(
        "tests_sphericity",
        run_sphericity_trial,
        {SPHERICITY: SIZE, CORRELATION: SIZE},
        select_designs(designs.NOISES, "absent"),
        [Design(100, 60, "heavy_tailed", "absent"), Design(80, 400, "elliptical", "absent", RED)],
        trial_count=250,
    ),
    Study(
        "tests_bartlett",
        run_bartlett_trial,
        {BARTLETT: SIZE},
        select_designs(SPHERICAL_NOISES, "separated"),
        [Design(100, 100, "elliptical"), Design(100, 60, "gaussian", "separated", RED)],
        trial_count=250,
    ),
    Study(
        "tests_tied_modes",
        run_tie_trial,
        {TIE: SIZE},
        select_designs(("gaussian", "heavy_tailed", "counts"), "close", SHAPES[::2]),
        [Design(200, 20, "heavy_tailed", "close")],
        trial_count=250,
    ),
    Study(
        "tests_one_mode",
        run_mode_trial,
        {
            EIGENVALUE: SIZE,
            EIGENVECTOR: SIZE,
            CLOSE_EIGENVALUE: MAX_SIZE,
            NOISE_EIGENVALUE: MAX_SIZE,
        },
        select_designs(designs.NOISES, "separated")
        + select_designs(("gaussian", "heavy_tailed"), "close", SHAPES[::2])
        + build_grid(SHAPES[::2], ["gaussian"], ["absent"]),
        [Design(100, 100, "heavy_tailed"), Design(80, 400, "gaussian", "separated", RED)],
        trial_count=250,
    ),
    Study(
        "tests_normal_data",
        run_normal_trial,
        {procedure + NORMAL: SIZE for procedure in TESTS},
        build_grid(SHAPES, ["gaussian"]),
        [Design(100, 60)],
        trial_count=250,
    ),
    Study(
        "tests_power",
        run_power_trial,
        dict.fromkeys(TESTS, POWER),
        select_designs(("gaussian", "elliptical"), "separated"),
        [Design(100, 60, "elliptical")],
        trial_count=40,
        quick_trial_count=20,
    ),
]
