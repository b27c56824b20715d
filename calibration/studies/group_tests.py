"""`subspace_test`, and the tests of `CommonPCA` and `FactorAnalysis`."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

import fastpca as fp
from calibration.designs import NOISES, SHAPES, Design, compute_eigensystem, draw_sample
from calibration.designs import RED_NOISE_AUTOCORRELATION as RED
from calibration.simulation import MAX_SIZE, POWER, SIZE, Study
from calibration.studies.covariance_tests import label_samples, select_designs

RESAMPLE_COUNT = 39
SUBSPACE = "`subspace_test`"
COMMON_AXES = "`CommonPCA`: test of common axes"
FACTORS = "`FactorAnalysis`: test of the number of factors"
NORMAL_FACTORS = "`FactorAnalysis.fit_covariance`: test of the number of factors"


def draw_groups(design: Design, rng: np.random.Generator, angle: float = 0) -> tuple[Any, Any]:
    """Two groups. The second has a weaker mode 1, which is turned by `angle` towards mode 3."""
    first, second = (draw_sample(design, rng) for _ in range(2))
    axes = compute_eigensystem(design).eigenvectors[[0, 2]]
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    change = np.diag([0.9, 1]) @ rotation - np.eye(2)
    second = 2 * (second + second @ axes.T @ change @ axes)
    return label_samples(design, np.r_[first, second]), np.repeat([0, 1], design.n_samples)


def run_subspace_trial(
    design: Design, rng: np.random.Generator, angle: float = 0
) -> dict[str, float]:
    sample, groups = draw_groups(design, rng, angle)
    result = fp.subspace_test(sample, groups, 2, n_resamples=RESAMPLE_COUNT, random_state=rng)
    return {SUBSPACE: result.p_value <= 0.05}


def run_common_axes_trial(
    design: Design, rng: np.random.Generator, angle: float = 0
) -> dict[str, float]:
    try:
        model = fp.CommonPCA(tol=1e-3).fit(*draw_groups(design, rng, angle))
    except fp.ConvergenceError:
        return {COMMON_AXES: np.nan}
    return {COMMON_AXES: model.p_value_ < 0.05}


def run_factor_trial(
    design: Design, rng: np.random.Generator, factor_count: int = 3
) -> dict[str, float]:
    sample = draw_sample(design, rng)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Heywood")
        models = {FACTORS: fp.FactorAnalysis(factor_count).fit(label_samples(design, sample))}
        if design == replace(design, noise="gaussian", autocorrelation=0):
            covariance = np.cov(sample.T)
            models[NORMAL_FACTORS] = fp.FactorAnalysis(factor_count).fit_covariance(
                covariance, len(sample)
            )
    return {procedure: model.p_value_ < 0.05 for procedure, model in models.items()}


def run_power_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Against a turn of 45 degrees, and with one factor too few."""
    return (
        run_subspace_trial(design, rng, np.pi / 4)
        | run_common_axes_trial(design, rng, np.pi / 4)
        | run_factor_trial(design, rng, 2)
    )


STUDIES = [
    Study(
        "tests_subspaces",
        run_subspace_trial,
        {SUBSPACE: MAX_SIZE},
        select_designs(("gaussian", "heavy_tailed", "elliptical"), "separated", SHAPES[1::2]),
        [Design(200, 10, "heavy_tailed", "separated", RED)],
        trial_count=100,
    ),
    Study(
        "tests_common_axes",
        run_common_axes_trial,
        {COMMON_AXES: MAX_SIZE},
        select_designs(NOISES, "separated", [(800, 8), (60, 10)]),
        [Design(200, 6, "elliptical", "separated", RED)],
        trial_count=150,
    ),
    Study(
        "tests_factors",
        run_factor_trial,
        {FACTORS: SIZE, NORMAL_FACTORS: SIZE},
        select_designs(NOISES, "separated", SHAPES[:3]),
        [Design(200, 20, "elliptical")],
        trial_count=150,
    ),
    Study(
        "tests_groups_power",
        run_power_trial,
        dict.fromkeys((SUBSPACE, COMMON_AXES, FACTORS, NORMAL_FACTORS), POWER),
        [Design(300, 12), Design(300, 12, "elliptical", "separated", RED)],
        [Design(300, 12)],
        trial_count=40,
        quick_trial_count=10,
    ),
]
