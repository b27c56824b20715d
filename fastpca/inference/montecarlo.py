"""Oscillations against red noise: Monte Carlo SSA (Allen and Smith 1996), and peaks of MTM-SVD."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from fastpca import settings
from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_level, check_resamples
from fastpca.inference.labels import unlabelled
from fastpca.inference.reduced import reduce_series
from fastpca.limits import require_within_limit
from fastpca.models.base import require_fitted
from fastpca.models.series.multitaper import PADDING, MultitaperSVD
from fastpca.models.series.ssa import SSA, ExtendedEOF
from fastpca.numerics import spectra
from fastpca.numerics.nulls import Simulation
from fastpca.numerics.red_noise import PermutedRedNoise, RedNoise, autocovariances
from fastpca.solvers.options import SolverOptions

MOST_CHANNELS = 48
MAX_NARROW_ASPECT_RATIO = 0.25  # features per sample, up to which each PC has its own red noise


@dataclass(frozen=True, repr=False, eq=False)
class MonteCarlo:
    """What `monte_carlo` found. Each array is by frequency, in cycles a time step.

    Attributes
    ----------
    frequencies, observed : the variance along each EOF of the noise, or the local fractional one
    lower, median, threshold : of the null: the opposite of its `quantile`, its middle, and that
    p_values : for each frequency by itself. One in twenty is below 0.05 by chance.
    adjusted_p_values : allowing for the search over all frequencies
    p_value : float
        The least of those: whether there is any oscillation at all.
    """

    frequencies: np.ndarray
    observed: Any
    lower: Any
    median: Any
    threshold: Any
    p_values: Any
    adjusted_p_values: Any
    p_value: float
    quantile: float
    name: str

    def summary(self) -> str:
        """The periods that stand out most."""
        single, adjusted = unlabelled(self.p_values), unlabelled(self.adjusted_p_values)
        excess = unlabelled(self.observed) / unlabelled(self.threshold)
        rows = [
            f"{1 / max(self.frequencies[i], 1e-300):10.4g} {single[i]:8.3f} {adjusted[i]:10.3f}"
            for i in spectra.peaks(
                np.where(excess > 1, excess, -np.inf), 4 * (self.name != "variance"), 10
            )
        ]
        title = f"Against red noise, p = {self.p_value:.3g} for the strongest of all frequencies"
        return "\n".join(
            [title, *[f"{'period':>10} {'p':>8} {'adjusted':>10}"] * bool(rows), *rows]
        )

    __repr__ = summary


def _channels(series: np.ndarray, basis: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Features, not PCs: the PCs of a wide field of red noise look like oscillations."""
    if basis.shape[1] <= MOST_CHANNELS:
        return series @ basis
    variances = (series**2).sum(axis=(0, 1)) @ basis**2
    chosen = rng.choice(len(variances), MOST_CHANNELS, False, variances / variances.sum())
    return series @ (basis[:, chosen] * np.sqrt(variances.mean() / variances[chosen]))


def _lag_statistic(
    model: Any, noise: RedNoise
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Variances along the EOFs of the noise, which unlike the data's own do not favour the data."""
    from scipy.linalg import toeplitz

    window, step = model.window_, model._windows.step
    if window < 2:
        raise ValueError(f"The window is {window}, but the test needs at least 2. Fit another.")
    lags = np.arange(window) * step
    # A trace of persistence keeps the EOFs of white noise from being arbitrary.
    expected = noise.autocovariances(lags)
    vectors = np.linalg.eigh(toeplitz(expected / expected[0] + 1e-6 * (lags == step)))[1]
    frequencies = (np.diff(np.signbit(vectors), axis=0).sum(axis=0) + 0.5) / (2 * window * step)
    order = np.argsort(frequencies, kind="stable")
    weights = np.fft.irfft(abs(np.fft.rfft(vectors[:, order], 2 * window, axis=0)) ** 2, axis=0)[
        :window
    ]
    weights[1:] *= 2
    return frequencies[order], lambda series: autocovariances(series, lags) @ weights


def _peak_statistic(
    model: Any, times: int
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    tapers, length = model._in_time.tapers(times), PADDING * times
    return to_host(model.frequencies_), lambda series: spectra.leading_shares(
        spectra.tapered(series, tapers, length)
    )


def _residuals(model: Any, rows: Any, record: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Removes from a surrogate what the model removed from the data."""
    if model._calendar is None:
        return lambda series: series - series.mean(axis=(0, 1))
    timing = model._calendar.timing(rows, np.isin(np.arange(rows.size), record)).rows(
        record.ravel()
    )
    squares = timing.squares(None)[:, None]
    return lambda series: (
        series
        - timing.spread(timing.collect(series.reshape(record.size, -1).T).T / squares).reshape(
            series.shape
        )
    )


@add_shared_entries(INFERENCE_ENTRIES)
def monte_carlo(
    model: Any,
    X: Any,
    n_resamples: int = 1000,
    *,
    null: str = "red",
    quantile: float = 0.95,
    random_state: Any = 0,
) -> MonteCarlo:
    """Test each frequency of a series or field against red-noise surrogates.

    The statistic is the variance along each EOF of the noise, or for a `MultitaperSVD` the local
    fractional variance.

    Parameters
    ----------
    model : SSA, ExtendedEOF or MultitaperSVD
        A fitted model.
    null : {"red", "permutation"}, default="red"
        "red" simulates first-order autoregressions with the variance and autocorrelation of the
        data. "permutation" shuffles the time steps, which is valid only without autocorrelation.
    quantile : float, default=0.95
        Quantile of the null distribution that is reported as `threshold`.

    Returns
    -------
    MonteCarlo
        Its `frequencies`, `observed`, `lower`, `median`, `threshold`, `p_values` and
        `adjusted_p_values` have the shape (n_frequencies,). The last allow for the search over all
        frequencies, and their minimum is the overall `p_value`.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.2.1.
    * Allen M.R. and Smith, L.A. (1996). Monte Carlo SSA: Detecting irregular oscillations in the
      presence of colored noise. *J. Climate*, 9, 3373-3404.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> x = np.sin(np.arange(400) * np.pi / 5) + np.random.default_rng(0).standard_normal(400)
    >>> fp.monte_carlo(fp.SSA(2, window=40).fit(x), x).p_value < 0.01
    True
    """
    require_fitted(model)
    settings.check_choice("null", null, ("red", "permutation"))
    if not isinstance(model, SSA | ExtendedEOF | MultitaperSVD):
        raise TypeError(
            "model must be a fp.SSA, fp.ExtendedEOF or fp.MultitaperSVD, not a "
            f"{type(model).__name__}."
        )
    size, quantile, options = (
        check_resamples(n_resamples),
        check_level(quantile, "quantile"),
        SolverOptions("auto", None, random_state),
    )
    is_lagged = not isinstance(model, MultitaperSVD)
    if isinstance(model, SSA | ExtendedEOF):
        require_within_limit("repeated_order", model.window_, "monte_carlo", "fit a shorter window")
    field, record = reduce_series(model, X, with_basis=is_lagged)
    series, key, remove = (
        field.scores[record],
        options.key(),
        _residuals(model, model._read_new(X).rows, record),
    )
    series = remove(_channels(series, field.basis, options.rng()) if is_lagged else series)
    terms, feature_count = 1 + bool(model.detrend), len(field.columns)
    noise = RedNoise.like(series, is_joint=is_lagged, terms=terms)
    draw_surrogate = noise.draw
    if not is_lagged and feature_count > MAX_NARROW_ASPECT_RATIO * record.size:
        draw_surrogate = PermutedRedNoise.fit(series, feature_count, terms).draw
    frequencies, statistic = (
        _lag_statistic(model, noise) if is_lagged else _peak_statistic(model, record.shape[1])
    )

    def simulate(streams: list[np.random.Generator]) -> np.ndarray:
        drawn = (
            draw_surrogate(rng) if null == "red" else rng.permutation(series, axis=1)
            for rng in streams
        )
        return np.array([statistic(remove(each)) for each in drawn])

    with NumpyBackend(size * series.size) as backend:
        found = np.vstack(
            [statistic(series), Simulation(backend, key, size).run(simulate, 8 * series.size)]
        )
    lower, median, threshold = np.quantile(found[1:], [1 - quantile, 0.5, quantile], axis=0)
    # Cube roots of variances and logits of fractions are nearly normal, and so comparable.
    normal = np.cbrt(found) if is_lagged else logit(found.clip(1e-9, 1 - 1e-9))
    excess = (normal - normal.mean(axis=0)) / normal.std(axis=0).clip(1e-300)
    adjusted = (excess.max(axis=1)[:, None] >= excess[0]).mean(axis=0)
    rows = model._columns.labelled({"frequency": frequencies})
    results = {
        "observed": found[0], "lower": lower, "median": median, "threshold": threshold,
        "p_values": (found >= found[0]).mean(axis=0), "adjusted_p_values": adjusted,
    }  # fmt: skip
    return MonteCarlo(
        frequencies,
        **{name: rows.wrap(values, None, name) for name, values in results.items()},
        p_value=float(adjusted.min()),
        quantile=quantile,
        name="variance" if is_lagged else "local fractional variance",
    )
