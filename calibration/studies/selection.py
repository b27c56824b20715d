"""How often the rules for the number of components, and North's rule, are right."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import fastpca as fp
from calibration.designs import (
    NOISES,
    RED_NOISE_AUTOCORRELATION,
    SHAPES,
    Design,
    Matrix,
    build_grid,
    compute_eigensystem,
    draw_sample,
)
from calibration.simulation import ACCURACY, COVERAGE, MAX_SIZE, POWER, Study

MODE_COUNT = 5
RESAMPLE_COUNT = 200
# With fewer samples of red or elliptical noise, variances of 30 and 10 often cannot be told apart.
MIN_SAMPLES_FOR_POWER = 80


def _cover_grid(modes: str, offset: int = 0) -> list[Design]:
    """Each shape with Gaussian noise and two others, and as red noise with one."""
    designs = []
    for index, shape in enumerate(SHAPES, offset):
        noises = [NOISES[0], NOISES[1 + index % 2], NOISES[3 + index // 2 % 2]]
        designs += build_grid([shape], noises, [modes])
        designs.append(
            Design(*shape, NOISES[index % len(NOISES)], modes, RED_NOISE_AUTOCORRELATION)
        )
    return designs


@cache
def _get_dates(count: int) -> pd.DatetimeIndex:
    return pd.date_range("2000", periods=count)


def _draw_table(design: Design, rng: np.random.Generator) -> Any:
    X = draw_sample(design, rng)
    return pd.DataFrame(X, _get_dates(len(X))) if design.autocorrelation else X


def run_parallel_analysis(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Half of the trials are standardized. `choose_components` recommends this count."""
    count = fp.parallel_analysis(
        _draw_table(design, rng),
        standardize=bool(rng.integers(2)),
        n_resamples=RESAMPLE_COUNT,
        n_modes=MODE_COUNT + 1,
        random_state=rng,
    ).n_components
    if not design.rank:
        return {"`parallel_analysis`: no mode": count > 0}
    return {
        "`parallel_analysis`: weakest mode": count >= design.rank,
        "`parallel_analysis`: rank": count == design.rank,
    }


def run_recommendation(design: Design, rng: np.random.Generator) -> dict[str, float]:
    X = _draw_table(design, rng)
    model = fp.PCA(MODE_COUNT, standardize=bool(rng.integers(2))).fit(X)
    counts = fp.choose_components(model, X, random_state=rng).n_components
    return {"`choose_components`: recommended": counts["recommended"] == design.rank}


def run_cross_validation(design: Design, rng: np.random.Generator) -> dict[str, float]:
    X = _draw_table(design, rng)
    model = fp.PCA(MODE_COUNT, standardize=bool(rng.integers(2))).fit(X)
    count = fp.cross_validate(model, X).n_components
    outcomes: dict[str, float] = {"`cross_validate`: too many": count > design.rank}
    if design.rank:
        outcomes["`cross_validate`: two strongest modes"] = count >= 2
    return outcomes


def _compute_coverage(interval: Any, expected: Matrix) -> float:
    low, high = (np.asarray(limit)[: len(expected)] for limit in interval)
    is_covered = ((low <= expected) & (expected <= high))[~np.isnan(low)]
    return float(is_covered.mean()) if len(is_covered) else np.nan


def _draw_tied_table(design: Design, rng: np.random.Generator) -> Any:
    """Close modes, with the first shrunk to exactly the variance of the second."""
    X, eigensystem = _draw_table(design, rng), compute_eigensystem(design)
    first, second = eigensystem.eigenvalues[:2]
    axis = eigensystem.eigenvectors[0]
    return X - (1 - np.sqrt(second / first)) * np.outer(X @ axis, axis)


def run_north(design: Design, rng: np.random.Generator) -> dict[str, float]:
    X = _draw_tied_table(design, rng) if design.modes == "close" else _draw_table(design, rng)
    result = fp.north(fp.PCA(MODE_COUNT).fit(X), X)
    is_separated = bool(np.asarray(result.separated)[0])
    if design.modes != "separated":
        return {"`north`: tied or noise mode separated": is_separated}
    eigenvalues = compute_eigensystem(design).eigenvalues[:2]
    coverage = _compute_coverage(result.explained_variance.interval(), eigenvalues)
    if design.n_samples < MIN_SAMPLES_FOR_POWER:
        return {"`north`: eigenvalue": coverage}
    return {"`north`: eigenvalue": coverage, "`north`: distinct mode separated": is_separated}


STUDIES = [
    Study(
        "selection_parallel_size",
        run_parallel_analysis,
        {"`parallel_analysis`: no mode": MAX_SIZE},
        _cover_grid("absent"),
        [Design(200, 20, "counts", "absent"), Design(100, 60, "heavy_tailed", "absent", 0.6)],
        trial_count=200,
    ),
    Study(
        "selection_parallel_rank",
        run_parallel_analysis,
        {"`parallel_analysis`: rank": ACCURACY, "`parallel_analysis`: weakest mode": POWER},
        _cover_grid("separated", 1) + _cover_grid("close", 2)[1::2],
        [Design(800, 8, "heteroscedastic"), Design(80, 400, "elliptical", "close", 0.6)],
        trial_count=60,
        quick_trial_count=30,
    ),
    Study(
        "selection_recommended",
        run_recommendation,
        {"`choose_components`: recommended": ACCURACY},
        _cover_grid("separated")[3::5] + _cover_grid("absent", 3)[1::6],
        [Design(200, 20, "counts")],
        trial_count=60,
        quick_trial_count=10,
    ),
    Study(
        "selection_cross_validation",
        run_cross_validation,
        {"`cross_validate`: too many": MAX_SIZE, "`cross_validate`: two strongest modes": POWER},
        _cover_grid("separated", 1)[1::2] + _cover_grid("absent", 2)[1::2],
        [Design(100, 60, "gaussian", "absent", 0.6)],
        trial_count=60,
        quick_trial_count=30,
    ),
    Study(
        "selection_north",
        run_north,
        {
            "`north`: eigenvalue": COVERAGE,
            "`north`: distinct mode separated": POWER,
            "`north`: tied or noise mode separated": MAX_SIZE,
        },
        _cover_grid("separated")
        + _cover_grid("close", 1)[1::2]
        + build_grid(SHAPES[::2], ["elliptical"], ["absent"], [0.0, RED_NOISE_AUTOCORRELATION]),
        [Design(100, 100), Design(200, 20, "gaussian", "close")],
        trial_count=150,
    ),
]
