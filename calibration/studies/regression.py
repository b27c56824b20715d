"""Coverage of the standard errors of regression coefficients, and of fingerprint amplitudes."""

import numpy as np
import pandas as pd
from scipy import stats

import fastpca as fp
from calibration.designs import NOISES, SHAPES, Design, build_grid, draw_red_noise, draw_sample
from calibration.simulation import COVERAGE, POWER, SIZE, Study

N_COMPONENTS = 3
STRONG_SIGNAL_STDS = 5  # standard errors of one sample's amplitude

DESIGNS = [
    *build_grid(SHAPES, NOISES),
    *build_grid(SHAPES[1::2], ["gaussian"], ["close", "absent"]),
    *build_grid(SHAPES, ["gaussian"], autocorrelations=[0.6]),
]


def draw_errors(design: Design, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Errors of mean zero given X, with the design's persistence and kind of noise."""
    errors = draw_red_noise(rng, (len(X), 1), design.autocorrelation)[:, 0]
    if design.noise == "heavy_tailed":
        return rng.standard_t(5, len(X))
    if design.noise == "counts":
        rates = X.mean(axis=1)
        return rng.poisson(rates) - rates
    if design.noise == "elliptical":
        return errors * np.sqrt((X**2).mean(axis=1))
    if design.noise == "heteroscedastic":
        return errors * (0.3 + abs(X[:, 0]) / X[:, 0].std())
    return errors


def measure_regressions(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """The target is the coefficients' expected value: their fit to the response without errors."""
    X = draw_sample(design, rng)
    signal = 3 * X[:, 0] / X[:, 0].std()
    is_narrow = design.n_features < design.n_samples - 1
    scores = fp.PCA(N_COMPONENTS).fit_transform(X)
    errors = draw_errors(design, X, rng)
    table = pd.DataFrame(X, pd.date_range("2000", periods=len(X))) if design.autocorrelation else X

    def measure_coverage(model: fp.PCR | fp.Ridge, mean_response: np.ndarray) -> float:
        expected = model.fit(X, mean_response).coef_
        model.fit(table, mean_response + errors)
        quantile = stats.t.ppf(0.975, len(X) - 1 - model.n_components_)
        return float((abs(model.coef_ - expected) <= quantile * model.standard_error_).mean())

    model = fp.PCR(N_COMPONENTS)
    leading_signal = 3 * scores[:, 0] / scores[:, 0].std()
    outcomes = {"`PCR`: coefficient": measure_coverage(model, leading_signal)}
    quantile = stats.t.ppf(0.975, len(X) - 1 - N_COMPONENTS)
    outcomes["`PCR`: t test of a component"] = float((abs(model.t_values_[1:]) > quantile).mean())
    outcomes["`PCR`: t test of a strong component"] = abs(model.t_values_[0]) > quantile
    if is_narrow:
        outcomes["`Ridge`: coefficient"] = measure_coverage(fp.Ridge(), signal)
    return outcomes


def measure_fingerprint(design: Design, rng: np.random.Generator) -> dict[str, float]:
    control, observations = draw_sample(design, rng), draw_sample(design, rng)
    signal = 1 + rng.standard_normal(design.n_features)
    model = fp.OptimalFingerprint().fit(control, signal)
    lower, upper = model.interval(observations + signal, 0.95)
    amplitude = STRONG_SIGNAL_STDS * model.standard_error_[0]
    return {
        "`OptimalFingerprint`: amplitude": ((lower < 1) & (upper > 1)).mean(),
        "`OptimalFingerprint`: detection": (
            model.interval(observations + amplitude * signal)[0] > 0
        ).mean(),
    }


STUDIES = [
    Study(
        "regression_errors",
        measure_regressions,
        {
            "`PCR`: coefficient": COVERAGE,
            "`PCR`: t test of a component": SIZE,
            "`PCR`: t test of a strong component": POWER,
            "`Ridge`: coefficient": COVERAGE,
        },
        DESIGNS,
        [Design(200, 20, "elliptical"), Design(200, 20, autocorrelation=0.6)],
        trial_count=120,
    ),
    Study(
        "fingerprint",
        measure_fingerprint,
        {"`OptimalFingerprint`: amplitude": COVERAGE, "`OptimalFingerprint`: detection": POWER},
        DESIGNS[::3] + DESIGNS[-5::3],
        [Design(100, 60, autocorrelation=0.6)],
        trial_count=100,
    ),
]
