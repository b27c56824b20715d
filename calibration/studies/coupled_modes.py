"""`permutation_test` of the coupled models."""

from dataclasses import replace
from typing import Any

import numpy as np

import fastpca as fp
from calibration.designs import NOISES, SHAPES, Design, draw_sample
from calibration.designs import RED_NOISE_AUTOCORRELATION as RED
from calibration.simulation import MAX_SIZE, POWER, Study
from calibration.studies.covariance_tests import label_samples, select_designs

PERMUTATION_COUNT = 39
MODELS: tuple[tuple[Any, dict[str, Any]], ...] = (
    (fp.MaxCovariance, {}),
    (fp.CCA, {}),
    (fp.RDA, {}),
    (fp.MaxCovariance, {"n_pcs": 6}),
    (fp.CCA, {"n_pcs": 6}),
    (fp.CCA, {"ridge": 0.3}),
    (fp.RDA, {"ridge": 0.3}),
)
NULL_MODE = "`permutation_test`: first null mode"
TRUE_MODE = "`permutation_test`: first true mode"


def draw_sets(design: Design, rng: np.random.Generator) -> tuple[Any, Any]:
    """The halves of one sample, whose cross-covariance matrix has the design's rank."""
    sample = draw_sample(replace(design, n_features=2 * design.n_features), rng)
    return label_samples(design, sample[:, ::2]), label_samples(design, sample[:, 1::2])


def compute_p_values(design: Design, rng: np.random.Generator) -> np.ndarray:
    """Of one of `MODELS`, drawn at random, up to its first null mode."""
    sets = draw_sets(design, rng)
    model_class, options = MODELS[rng.integers(len(MODELS))]
    model = model_class(design.rank + 1, **options).fit(*sets)
    result = fp.permutation_test(model, sets, PERMUTATION_COUNT, random_state=rng)
    return np.asarray(result.p_values)


def run_size_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Later null modes have p-values that are at least as large."""
    return {NULL_MODE: compute_p_values(design, rng)[-1] <= 0.05}


def run_power_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    return {TRUE_MODE: compute_p_values(design, rng)[0] <= 0.05}


STUDIES = [
    Study(
        "tests_coupled_modes",
        run_size_trial,
        {NULL_MODE: MAX_SIZE},
        select_designs(NOISES, "separated", SHAPES[1::2])
        + select_designs(("gaussian", "elliptical"), "absent", SHAPES[::2]),
        [Design(100, 10), Design(100, 10, "elliptical", "separated", RED)],
        trial_count=140,
    ),
    Study(
        "tests_coupled_power",
        run_power_trial,
        {TRUE_MODE: POWER},
        select_designs(("gaussian", "heavy_tailed"), "separated", SHAPES[:5:2]),
        [Design(200, 20)],
        trial_count=40,
        quick_trial_count=20,
    ),
]
