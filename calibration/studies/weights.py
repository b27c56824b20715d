"""Coverage of the bootstrap under the two meanings of `sample_weight`."""

import numpy as np

import fastpca as fp
from calibration.designs import Design, Matrix, build_grid, compute_eigensystem, draw_sample
from calibration.simulation import COVERAGE, Study

RESAMPLE_COUNT = 50
SURVEY_WEIGHT_RANGE = (200, 1800)
MEAN_FREQUENCY = 4


def measure_coverage(X: Matrix, weights: np.ndarray, weight_type: str, eigenvalue: float) -> float:
    model = fp.PCA(1).fit(X, sample_weight=weights)
    result = fp.bootstrap(model, X, RESAMPLE_COUNT, sample_weight=weights, weight_type=weight_type)
    lower, upper = result.explained_variance.interval()
    return np.nan if np.isnan(lower[0]) else float(lower[0] <= eigenvalue <= upper[0])


def measure_weight_types(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Frequencies count draws from a discrete population, whose values are the rows of X."""
    X = draw_sample(design, rng)
    survey_weights = rng.integers(*SURVEY_WEIGHT_RANGE, len(X))
    counts = rng.multinomial(MEAN_FREQUENCY * len(X), np.full(len(X), 1 / len(X)))
    discrete_eigenvalue = np.linalg.norm(X - X.mean(axis=0), 2) ** 2 / len(X)
    return {
        "`bootstrap`: eigenvalue, sampling weights": measure_coverage(
            X, survey_weights, "sampling", compute_eigensystem(design).eigenvalues[0]
        ),
        "`bootstrap`: eigenvalue, frequencies": measure_coverage(
            X, counts, "frequency", discrete_eigenvalue
        ),
    }


STUDIES = [
    Study(
        "sample_weights",
        measure_weight_types,
        {
            "`bootstrap`: eigenvalue, sampling weights": COVERAGE,
            "`bootstrap`: eigenvalue, frequencies": COVERAGE,
        },
        [
            *build_grid([(800, 8), (100, 100), (50, 1500)], ["gaussian"]),
            *build_grid([(200, 20)], ["heavy_tailed", "counts"]),
            Design(80, 400, "heteroscedastic"),
        ],
        [Design(200, 20, "counts")],
        trial_count=200,
        quick_trial_count=80,
    )
]
