import numpy as np
import pytest

from calibration.designs import NOISES, Design, build_population, draw_sample
from calibration.simulation import COVERAGE, Measurement


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("modes", ["separated", "absent"])
@pytest.mark.parametrize("autocorrelation", [0.0, 0.6])
def test_samples_have_the_population_covariance(noise, modes, autocorrelation):
    design = Design(100_000, 6, noise, modes, autocorrelation)
    actual = np.cov(draw_sample(design, np.random.default_rng(0)).T)
    expected = build_population(design).covariance
    deviations = np.sqrt(np.diag(expected))
    assert np.abs((actual - expected) / np.outer(deviations, deviations)).max() < 0.04


@pytest.mark.parametrize(
    ("rate", "expected"), [(0.87, False), (0.91, True), (0.95, True), (1.0, False)]
)
def test_a_rate_fails_only_beyond_monte_carlo_error(rate, expected):
    measurement = Measurement("interval", COVERAGE, Design(10, 2), rate, 400, 0)
    assert measurement.is_calibrated is expected
