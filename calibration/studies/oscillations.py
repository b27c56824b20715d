"""Size and power of `monte_carlo`. Only Gaussian designs are exactly first-order red noise."""

import numpy as np

import fastpca as fp
from calibration.designs import NOISES, Design, build_grid, draw_sample
from calibration.simulation import MAX_SIZE, POWER, Study

# A Monte Carlo test is exact at 5% for any number of surrogates that is 1 below a multiple of 20.
SURROGATE_COUNT = 19
SHAPES = ((400, 4), (100, 20), (60, 60), (50, 1500))
PERIOD = 6


def build_models(design: Design) -> dict[str, fp.SSA | fp.MultitaperSVD]:
    return {
        "`SSA`": fp.SSA(1, window=min(design.n_samples // 5, 30)),
        "`MultitaperSVD`": fp.MultitaperSVD(1),
    }


def measure_size(design: Design, rng: np.random.Generator) -> dict[str, float]:
    X, outcomes = draw_sample(design, rng), {}
    for name, model in build_models(design).items():
        result = fp.monte_carlo(model.fit(X), X, SURROGATE_COUNT, random_state=rng)
        outcomes[f"`monte_carlo`: one frequency, {name}"] = (result.p_values <= 0.05).mean()
        outcomes[f"`monte_carlo`: any frequency, {name}"] = result.p_value <= 0.05
    return outcomes


def measure_power(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Each feature gains a sinusoid with half of its variance, at a random phase."""
    X = draw_sample(design, rng)
    cycles = np.arange(len(X))[:, None] / PERIOD + rng.random(design.n_features) / 4
    X += X.std(axis=0) * np.sin(2 * np.pi * cycles)
    return {
        f"`monte_carlo`: an oscillation, {name}": (
            fp.monte_carlo(model.fit(X), X, SURROGATE_COUNT, random_state=rng).p_value <= 0.05
        )
        for name, model in build_models(design).items()
    }


MODEL_NAMES = ("`SSA`", "`MultitaperSVD`")
STUDIES = [
    Study(
        "oscillation_size",
        measure_size,
        {
            f"`monte_carlo`: {scope} frequency, {name}": MAX_SIZE
            for scope in ("one", "any")
            for name in MODEL_NAMES
        },
        [
            *build_grid(SHAPES, ["gaussian"], autocorrelations=[0.6]),
            *build_grid(SHAPES[1::2], ["heteroscedastic"], ["close", "absent"], [0.6]),
            *(Design(*shape, noise) for shape, noise in zip(SHAPES, NOISES, strict=False)),
        ],
        [Design(50, 1500, autocorrelation=0.6)],
        trial_count=150,
        quick_trial_count=60,
    ),
    Study(
        "oscillation_power",
        measure_power,
        {f"`monte_carlo`: an oscillation, {name}": POWER for name in MODEL_NAMES},
        build_grid(SHAPES, ["gaussian"], autocorrelations=[0.6]),
        [Design(100, 20, autocorrelation=0.6)],
        trial_count=40,
        quick_trial_count=25,
    ),
]
