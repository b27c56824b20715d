"""Multitaper frequency-domain SVD (Jolliffe, Section 12.2.4; Mann and Park 1999)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from fastpca.backends.devices import move_argument_to_host, place_like, to_host
from fastpca.docstrings import FIXED_SOLVER_ENTRIES, PCA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import check_integer, limit_default
from fastpca.inputs.records import record_of
from fastpca.models.fitting import Fit
from fastpca.models.linear import LinearModel
from fastpca.models.prepared import MODES, Result
from fastpca.models.recipe import Recipe
from fastpca.models.series.base import SeriesModel
from fastpca.models.spans import Span
from fastpca.numerics import spectra

PADDING = 2  # frequencies for each independent one


@dataclass(frozen=True)
class Band:
    """Keeps the part of each mode's series that lies near its frequency, as a complex signal."""

    frequencies: np.ndarray
    bandwidth: float
    count: int

    def tapers(self, times: int) -> np.ndarray:
        if times <= 4 * self.bandwidth + 4:
            raise ValueError(
                f"X has {times} time step(s), too few for bandwidth={self.bandwidth:g}. It needs "
                f"more than {4 * self.bandwidth + 4:g}."
            )
        return spectra.slepians(times, self.bandwidth, self.count)

    def carriers(self, times: int) -> np.ndarray:
        return np.exp(2j * np.pi * np.arange(times)[:, None] * self.frequencies)

    def __call__(self, scores: np.ndarray, rows: Axis) -> np.ndarray:
        record, signal = record_of(rows, np.isnan(scores[:, 0])), scores.astype(complex)
        tapers, carriers = self.tapers(record.shape[1]), self.carriers(record.shape[1])
        signal[record] = 2 * carriers * (tapers.T @ (tapers @ (signal[record] / carriers)))
        return signal


@add_shared_entries(PCA_ENTRIES, FIXED_SOLVER_ENTRIES)
@dataclass(repr=False, eq=False)
class MultitaperSVD(SeriesModel, LinearModel):
    """Multitaper frequency-domain SVD (MTM-SVD): narrow-band oscillations of a field.

    At each frequency, the tapered Fourier transforms form a matrix of tapers by features, with
    singular values s. The local fractional variance is ``s[0]**2 / sum(s**2)``, and the modes are
    at its peaks. A mode contributes ``real(score * component)`` to the field, as in `HilbertEOF`.
    `monte_carlo` tests the peaks.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Number of peaks. "auto" is at most 3. Periods longer than ``n_samples / bandwidth`` are
        excluded.
    periods : list of float or None, default=None
        Periods, in time steps, at which to compute the modes instead of at the peaks.
    bandwidth : float or None, default=None
        Half-width of the frequency band, in cycles per record. None means 2, or down to 1 for a
        record of 9 to 12 steps.
    n_tapers : int or None, default=None
        Number of Slepian tapers. None means ``2 * bandwidth - 1``, and at least 2.

    Attributes
    ----------
    periods_ : ndarray of shape (n_components,)
        Period of each mode, in time steps.
    frequencies_ : ndarray of shape (n_frequencies,)
        Frequency grid, in cycles per time step.
    local_fractional_variance_ : ndarray of shape (n_frequencies,)
        Fraction of the power that the leading pattern explains at each frequency.
    components_ : ndarray of shape (n_components, n_features)
        Complex pattern of each mode, of unit norm.
    scores_, explained_variance_, explained_variance_ratio_, mean_, scale_, weights_, weighting_
    mask_, gaps_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.2.4.
    * Mann, M.E. and Park, J. (1999). Oscillatory spatiotemporal signal detection in climate
      studies: A multi-taper spectral domain approach. *Adv. Geophys.*, 41, 1-131.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> wave = np.cos(2 * np.pi * (np.arange(240)[:, None] / 12 - np.arange(8) / 8))
    >>> X = wave + 0.5 * np.random.default_rng(0).standard_normal(wave.shape)
    >>> fp.MultitaperSVD(1).fit(X).periods_.round()
    array([12.])
    """

    _default_n_components = 3
    _has_complex_scores = True
    _: KW_ONLY
    periods: Any = None
    bandwidth: float | None = None
    n_tapers: int | None = None

    def _build_band(self, time_count: int) -> Band:
        bandwidth = self.bandwidth
        if bandwidth is None:
            bandwidth = min(max((time_count - 5) / 4, 1), 2)
        if not (isinstance(bandwidth, Real) and 1 <= bandwidth <= 100):
            raise ValueError(f"bandwidth must be a number from 1 to 100, not {bandwidth!r}.")
        max_tapers = int(2 * bandwidth)
        count = check_integer(
            self.n_tapers or max(max_tapers - 1, 2),
            "n_tapers",
            2,
            max_tapers,
            "twice the bandwidth",
        )
        return Band(np.empty(0), float(bandwidth), count)

    def _frequencies(
        self, shares: np.ndarray, grid: np.ndarray, times: int, bandwidth: float
    ) -> np.ndarray:
        edge = bandwidth / times
        if self.periods is not None:
            periods = np.atleast_1d(np.asarray(move_argument_to_host(self.periods), float))
            if (
                periods.ndim > 1
                or not len(periods)
                or not ((periods > 1 / (0.5 - edge)) & (periods < 1 / edge)).all()
            ):
                raise ValueError(
                    f"periods must lie between {1 / (0.5 - edge):.3g} and {1 / edge:.3g} time "
                    f"steps, not {self.periods!r}."
                )
            return 1 / periods
        count = check_integer(self._get_n_components(), "n_components", 1, len(grid))
        inner = np.where((grid > edge) & (grid < 0.5 - edge), shares, -np.inf)
        found = spectra.peaks(inner, round(2 * PADDING * bandwidth), count)
        if len(found) < limit_default(self._get_n_components(), len(found)):
            raise ValueError(
                f"n_components={count} is too many: the record has {len(found)} separate bands."
            )
        return grid[found]

    def _analyse(self, table: Table) -> None:
        def work(span: Span, recipe: Recipe, record: np.ndarray) -> tuple[Fit, dict[str, Any]]:
            analysed = span.analysed
            times, backend = record.shape[1], analysed.data.backend
            band = self._build_band(times)
            tapers = band.tapers(times)
            if len(span.values) < 2:
                raise ValueError(
                    "X has one feature that varies (n_features=1), but coherence needs several."
                )
            series, grid = span.scores[record], np.fft.rfftfreq(PADDING * times)
            coefficients = spectra.tapered(series, tapers, PADDING * times)
            shares = spectra.leading_shares(coefficients)
            frequencies = self._frequencies(shares, grid, times, band.bandwidth)
            if self.periods is None:
                frequencies = _sharpened(frequencies, series, tapers, band.bandwidth / times)
            band = Band(frequencies, band.bandwidth, band.count)
            patterns = np.array([_pattern(series, tapers, each) for each in frequencies])
            scores = span.scores @ patterns.conj().T
            scores[~np.isin(np.arange(len(scores)), record)] = np.nan
            scores, mapping = band(scores, table.rows), span.mapping(patterns)
            own = mapping.preparation._replace(variances=2 * mapping.preparation.variances)
            fit = Fit(
                mapping._replace(preparation=own),
                backend.asarray(np.nansum(abs(scores) ** 2, axis=0) / analysed.divisor),
                2 * span.found.norm**2 / analysed.divisor, analysed.samples, analysed.divisor,
                span.info, backend.asarray(scores).astype(mapping.patterns.dtype), analysed.gaps,
            )  # fmt: skip
            found = {
                "periods_": 1 / frequencies,
                "frequencies_": grid,
                "local_fractional_variance_": shares,
            }
            return fit, {"_in_time": band, **found}

        self._run(table, work)
        self._fix_signs()

    def local_fractional_variance(self) -> Any:
        """Return the fraction of the power that the leading pattern explains at each frequency.

        Returns
        -------
        array-like of shape (n_frequencies,)
            `local_fractional_variance_`, labeled by frequency if the training data had labels.
        """
        self._require_fit()
        rows = self._columns.labelled({"frequency": to_host(self.frequencies_)})
        return rows.wrap(
            self.local_fractional_variance_.copy(), None, "local_fractional_variance", "1"
        )

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        grid, shares = (
            to_host(vars(self)[name]) for name in ("frequencies_", "local_fractional_variance_")
        )
        frequencies, table = self._in_time.frequencies, super()._table()
        return {
            "period": (1 / frequencies, ".4g"),
            "local share": (np.interp(frequencies, grid, shares), ".1%"),
            "share": table["share"],
        }

    def _results(self) -> Iterator[Result]:
        yield from super()._results()
        periods = place_like(1 / self._in_time.frequencies, self.components_)
        yield (
            "periods",
            "period in time steps",
            self._columns.modes(len(periods)).wrap(periods, None, "periods"),
            MODES,
        )
        text = "share of the first pattern"
        yield "local_fractional_variance", text, self.local_fractional_variance(), ("frequency",)


def _pattern(series: np.ndarray, tapers: np.ndarray, frequency: float) -> np.ndarray:
    """The leading one at a frequency."""
    waves = tapers * np.exp(-2j * np.pi * frequency * np.arange(tapers.shape[1]))
    coefficients = (waves.real @ series + 1j * (waves.imag @ series)).reshape(-1, series.shape[2])
    return np.linalg.svd(coefficients, full_matrices=False)[2][0]


def _sharpened(
    frequencies: np.ndarray, series: np.ndarray, tapers: np.ndarray, edge: float
) -> np.ndarray:
    """A line raises the local share across its whole band. Its place is where the power peaks."""
    found, fine = [], np.fft.fftfreq(8 * tapers.shape[1])
    for frequency in frequencies:
        signal = series @ _pattern(series, tapers, frequency).conj()
        powers = (abs(np.fft.fft(signal * tapers[0], len(fine))) ** 2).sum(axis=0)
        is_near = (abs(fine - frequency) <= edge) & (fine > edge) & (fine < 0.5 - edge)
        found.append(fine[np.where(is_near, powers, -1).argmax()])
    return np.array(found)
