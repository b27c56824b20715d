"""The default intervals of a PCA, the stippling that follows from them, and the `mixed` flag."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import fastpca as fp
from calibration.designs import Design, Matrix, compute_eigensystem, draw_sample
from calibration.simulation import ACCURACY, COVERAGE, MAX_SIZE, POWER, SIZE, Study

MODE_COUNT = 3
# The default intervals and `mixed` of a PCA do not depend on n_resamples, so the minimum will do.
RESAMPLE_COUNT = 2
FUNCTIONS = ("bootstrap", "leave_one_out", "normal_theory")
RED = 0.6


@dataclass(frozen=True)
class CorrelationDesign(Design):
    def __str__(self) -> str:
        return f"{super().__str__()} standardized"


def _average_answers(is_covered: np.ndarray, lower_limits: Matrix) -> float:
    has_interval = ~np.isnan(lower_limits)
    return float(is_covered[has_interval].mean()) if has_interval.any() else np.nan


def measure_coverage(statistic: Any, expected: np.ndarray, **options: Any) -> float:
    """The fraction of the intervals that contain `expected`; NaN if there is none."""
    lower, upper = statistic.interval(**options)
    return _average_answers((lower <= expected) & (expected <= upper), lower)


def measure_loading_coverage(loadings: Any, expected: Matrix) -> float:
    signs = np.sign(np.vecdot(loadings.estimate, expected))
    return measure_coverage(loadings, signs[:, None] * expected)


def _fit_model(design: Design, X: Matrix, n_components: int = MODE_COUNT) -> Any:
    model_type = fp.EOF if design.autocorrelation else fp.PCA
    return model_type(n_components, standardize=isinstance(design, CorrelationDesign)).fit(X)


def _run_bootstrap(design: Design, X: Matrix, rng: np.random.Generator) -> Any:
    return fp.bootstrap(_fit_model(design, X), X, RESAMPLE_COUNT, random_state=rng)


def _run_coverage_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    X, standardize = draw_sample(design, rng), isinstance(design, CorrelationDesign)
    model, truth = _fit_model(design, X), compute_eigensystem(design, standardize=standardize)
    results = {
        "bootstrap": fp.bootstrap(model, X, RESAMPLE_COUNT, random_state=rng),
        "leave_one_out": fp.leave_one_out(model, X),
    }
    if not standardize:
        results["normal_theory"] = fp.normal_theory(model, X)
    variances, outcomes = truth.eigenvalues[:MODE_COUNT], {}
    for name, result in results.items():
        outcomes[f"`{name}`: eigenvalue"] = measure_coverage(result.explained_variance, variances)
        outcomes[f"`{name}`: share"] = measure_coverage(
            result.explained_variance_ratio, variances / truth.eigenvalues.sum()
        )
        outcomes[f"`{name}`: loading"] = measure_loading_coverage(
            result.components, truth.eigenvectors[:MODE_COUNT]
        )
    return outcomes


def _run_flag_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    result = _run_bootstrap(design, draw_sample(design, rng), rng)
    has_interval = not np.isnan(result.explained_variance.interval().low[0])
    if design.modes == "absent":
        return {"`bootstrap`: interval for noise": has_interval}
    if design.modes == "close":
        return {"`mixed`: close modes": result.mixed[:2].all()}
    return {
        "`mixed`: separated mode 1 is not": not result.mixed[0],
        "`bootstrap`: interval for mode 1": has_interval,
    }


def _run_stippling_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """The second half of the features is noise, so its loadings are zero."""
    half = replace(design, n_features=design.n_features // 2)
    X = np.hstack([draw_sample(half, rng), draw_sample(replace(half, modes="absent"), rng)])
    lower, upper = _run_bootstrap(design, X, rng).components.interval()
    is_stippled = (lower > 0) | (upper < 0)
    is_zero = np.arange(design.n_features) >= half.n_features
    magnitudes = np.pad(abs(compute_eigensystem(half).eigenvectors[0]), (0, half.n_features))
    is_large = magnitudes >= np.quantile(magnitudes, 0.9)
    return {
        "stippling: zero loading": _average_answers(is_stippled[:, is_zero], lower[:, is_zero]),
        "stippling: large loading": _average_answers(is_stippled[0, is_large], lower[0, is_large]),
    }


def _run_residual_trial(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """The default interval is for the population, and the basic one for the sample's signal."""
    truth = compute_eigensystem(design)
    noise = draw_sample(replace(design, modes="absent"), rng)
    signal_variances = truth.eigenvalues[:MODE_COUNT] - truth.eigenvalues[MODE_COUNT]
    scores = rng.standard_normal((design.n_samples, MODE_COUNT)) * np.sqrt(signal_variances)
    X = scores @ truth.eigenvectors[:MODE_COUNT] + noise
    model = _fit_model(design, X)
    result = fp.bootstrap(model, X, 100, method="residual", level=None, random_state=rng)
    return {
        "residual `bootstrap`: eigenvalue": measure_coverage(
            result.explained_variance, truth.eigenvalues[:MODE_COUNT]
        ),
        "residual `bootstrap`, basic: fixed signal": measure_coverage(
            result.explained_variance, np.linalg.eigvalsh(np.cov(scores.T))[::-1], method="basic"
        ),
    }


COVERAGE_DESIGNS = [
    Design(800, 8, "heavy_tailed"),
    Design(800, 8, "counts", autocorrelation=RED),
    Design(200, 20, "elliptical", autocorrelation=RED),
    CorrelationDesign(200, 20, "heteroscedastic"),
    CorrelationDesign(200, 20, "heavy_tailed", autocorrelation=RED),
    Design(100, 60, "counts"),
    Design(100, 60, "heteroscedastic", autocorrelation=RED),
    Design(100, 100),
    CorrelationDesign(80, 400),
    Design(80, 400, "elliptical"),
    Design(80, 400, autocorrelation=RED),
    Design(50, 1500, "heavy_tailed"),
    Design(50, 1500, "heteroscedastic"),
]
FLAG_DESIGNS = [
    Design(800, 8, modes="absent"),
    Design(100, 100, "heavy_tailed", "absent"),
    Design(80, 400, "elliptical", "absent", RED),
    Design(200, 20, "heavy_tailed", "close"),
    Design(80, 400, modes="close", autocorrelation=RED),
    Design(200, 20, "elliptical"),
    Design(80, 400),
]
STIPPLING_DESIGNS = [
    Design(200, 20, "heavy_tailed", autocorrelation=RED),
    Design(100, 100, "counts"),
    Design(80, 400, "heteroscedastic", autocorrelation=RED),
    Design(50, 1500),
]
RESIDUAL_DESIGNS = [Design(200, 20), Design(100, 60)]
STUDIES = [
    Study(
        "intervals",
        _run_coverage_trial,
        {
            f"`{name}`: {quantity}": COVERAGE
            for name in FUNCTIONS
            for quantity in ("eigenvalue", "share", "loading")
        },
        COVERAGE_DESIGNS,
        [Design(100, 100), Design(80, 400, autocorrelation=RED)],
        trial_count=200,
        quick_trial_count=60,
    ),
    Study(
        "intervals_flags",
        _run_flag_trial,
        {
            "`bootstrap`: interval for noise": MAX_SIZE,
            "`bootstrap`: interval for mode 1": POWER,
            "`mixed`: close modes": ACCURACY,
            "`mixed`: separated mode 1 is not": POWER,
        },
        FLAG_DESIGNS,
        FLAG_DESIGNS[:1] + FLAG_DESIGNS[3:4],
        trial_count=200,
    ),
    Study(
        "intervals_stippling",
        _run_stippling_trial,
        {"stippling: zero loading": SIZE, "stippling: large loading": POWER},
        STIPPLING_DESIGNS,
        STIPPLING_DESIGNS[2:3],
        trial_count=100,
        quick_trial_count=40,
    ),
    Study(
        "intervals_residual",
        _run_residual_trial,
        {
            "residual `bootstrap`: eigenvalue": COVERAGE,
            "residual `bootstrap`, basic: fixed signal": COVERAGE,
        },
        RESIDUAL_DESIGNS,
        [],
        trial_count=60,
    ),
]
