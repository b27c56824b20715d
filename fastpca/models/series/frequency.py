"""PCA in the frequency domain (Jolliffe, Section 12.4.1), also known as spectral POD."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastpca.backends.devices import namespace, place_like, to_host
from fastpca.docstrings import FIXED_SOLVER_ENTRIES, PCA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import check_integer, limit_default, mode_positions
from fastpca.models.fitting import Fit
from fastpca.models.prepared import Result
from fastpca.models.recipe import Recipe
from fastpca.models.series.windows import Windowed, Windows
from fastpca.models.spans import Span
from fastpca.numerics.spectra import tapered
from fastpca.solvers.signs import fix_signs

SEGMENTS = 15  # by default, so many overlap by half


def _aligned(vectors: np.ndarray) -> np.ndarray:
    """Phases that change slowly with frequency, which keeps the filters short, and real ends."""
    angles = np.angle((vectors[1:] * vectors[:-1].conj()).sum(axis=2))
    ends = np.angle((vectors[[0, -1]] ** 2).sum(axis=2)) / 2
    angles = np.concatenate([ends[:1], angles]).cumsum(axis=0)
    excess = (ends[1] - angles[-1] + np.pi / 2) % np.pi - np.pi / 2
    return (
        vectors
        * np.exp(-1j * (angles + np.linspace(0, 1, len(angles))[:, None] * excess))[:, :, None]
    )


@add_shared_entries(PCA_ENTRIES, FIXED_SOLVER_ENTRIES)
@dataclass(repr=False, eq=False)
class FrequencyPCA(Windowed):
    """PCA in the frequency domain, also known as spectral POD or dynamic PCA.

    At each frequency f it solves ``F(f) @ v = density * v``, where F is the cross-spectral matrix,
    estimated by Welch's method. The inverse Fourier transform of a mode's eigenvectors is a filter,
    whose output is a dynamic principal component. These components reconstruct lagged structure
    better than the same number of ordinary components.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Number of modes at each frequency. "auto" is at most 3.
    window : int or None, default=None
        Even length of the segments, which have a Hann taper and overlap by half. None means an
        eighth of the record.

    Attributes
    ----------
    frequencies_ : ndarray of shape (n_frequencies,)
        The ``window / 2 + 1`` frequencies, in cycles per time step.
    spectra_ : ndarray of shape (n_frequencies, n_components)
        Eigenvalues, as one-sided spectral densities.
    total_spectrum_ : ndarray of shape (n_frequencies,)
        Sum of all eigenvalues at each frequency.
    explained_variance_ : ndarray of shape (n_components,)
        Integral of each mode's spectral density.
    components_ : ndarray of shape (n_components, window * n_features)
        Filter coefficients, starting at the lag ``-window / 2``.
    total_variance_ : float
        Integral of `total_spectrum_`.
    scores_, explained_variance_ratio_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.4.1.
    * Brillinger, D.R. (1981). *Time Series: Data Analysis and Theory*. Expanded edition. San
      Francisco: Holden-Day.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> wave = np.cos(2 * np.pi * (np.arange(256)[:, None] / 8 - np.arange(4) / 4))
    >>> model = fp.FrequencyPCA(1, window=32).fit(wave)
    >>> float(model.frequencies_[model.spectra_[:, 0].argmax()])
    0.125
    """

    _default_n_components = 3
    _has_complex_scores = True
    _: KW_ONLY
    window: int | None = None

    def _place(self, record: np.ndarray, rows: Axis) -> Windows:
        return Windows.of(record, self._windows.length, anchor=self._windows.anchor)

    def _analyse(self, table: Table) -> None:
        def work(span: Span, recipe: Recipe, record: np.ndarray) -> tuple[Fit, dict[str, Any]]:
            analysed = span.analysed
            times, backend = record.shape[1], analysed.data.backend
            usual = max(times // (SEGMENTS + 1), 1) * 2
            window = check_integer(
                usual if self.window is None else self.window, "window", 2, times
            )
            if window % 2:
                raise ValueError(f"window must be even, not {window}.")
            taper = np.sin(np.pi * np.arange(window) / window) ** 2
            pieces = sliding_window_view(span.scores[record], window, axis=1)[:, :: window // 2]
            pieces = pieces.reshape(-1, *pieces.shape[2:]).mT
            reason = "the number of segments or of features"
            max_count = min(pieces.shape[::2])
            count = limit_default(self._get_n_components(), max_count)
            count = check_integer(count, "n_components", 1, max_count, reason)
            _, values, vectors = np.linalg.svd(
                tapered(pieces, taper[None], window), full_matrices=False
            )
            densities = values**2 * 2 / len(pieces) / (taper @ taper)
            densities[[0, -1]] /= 2
            taps = np.fft.irfft(_aligned(vectors[:, :count]), axis=0)
            taps = np.roll(taps, window // 2, axis=0).transpose(1, 0, 2)
            mapping, windows = (
                span.mapping(taps.reshape(count * window, -1)),
                Windows.of(record, window, anchor=window // 2),
            )
            signs = to_host(fix_signs(backend, mapping.patterns.reshape(count, -1)))
            mapping.slopes[...] *= backend.asarray(signs.repeat(window))[:, None]
            scores = (
                windows.trajectory(span.scores).scores(taps.reshape(count, -1)).T[windows.starts]
                * signs
            )
            fit = Fit(
                mapping, backend.asarray(densities[:, :count].sum(axis=0) / window),
                float(densities.sum()) / window, analysed.samples, analysed.divisor, span.info,
                backend.asarray(scores).astype(mapping.patterns.dtype), analysed.gaps,
            )  # fmt: skip
            return fit, {
                "_windows": windows,
                "frequencies_": np.fft.rfftfreq(window),
                "spectra_": densities[:, :count].copy(),
                "total_spectrum_": densities.sum(axis=1),
            }

        self._run(table, work)

    def components(self) -> Any:
        """Return the eigenvectors of the cross-spectral matrix.

        Returns
        -------
        array-like of shape (n_components, n_frequencies, n_features)
            Complex vectors of unit norm.
        """
        self._require_fit()
        taps = to_host(self.components_).reshape(self.n_components_, self._windows.length, -1)
        vectors = np.fft.rfft(np.roll(taps, -self._windows.anchor, axis=1), axis=1)
        labels = {"frequency": to_host(self.frequencies_)}
        return self._by_lag(
            place_like(np.ascontiguousarray(vectors), self.components_), labels, "components", "1"
        )

    def filters(self) -> Any:
        """Return the filter of each mode.

        Returns
        -------
        array-like of shape (n_components, window, n_features)
            Coefficients by lag. A score is the sum of their products with the preprocessed data at
            those lags.
        """
        self._require_fit()
        lags = np.arange(self._windows.length) - self._windows.anchor
        return self._by_lag(
            namespace(self.components_).copy(self.components_), {"lag": lags}, "filters", "1"
        )

    def spectra(self) -> Any:
        """Return the spectral density of each mode.

        Returns
        -------
        array-like of shape (n_frequencies, n_components)
            `spectra_`, labeled by frequency if the training data had labels.
        """
        self._require_fit()
        rows = self._columns.labelled({"frequency": to_host(self.frequencies_)})
        return rows.wrap(self.spectra_.copy(), self._columns.modes(self.n_components_), "spectra")

    @add_shared_entries()
    def reconstruct(self, modes: Any = None, X: Any = None, *, with_mean: bool = True) -> Any:
        """Reconstruct a series from some of the modes.

        Half a window at each end is less accurate, because the series is padded with zeros.

        Parameters
        ----------
        modes : int, list of int or None, default=None
            Modes to use, counted from 1. None selects all.
        X : array-like or None, default=None
            Series with the features seen in `fit`. None selects the training series.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The reconstruction, in the units of the data.
        """
        (scores, windows, rows), count = self._source(X), self.n_components_
        chosen = np.arange(count) if modes is None else mode_positions(modes, count)
        return self._rebuild(scores[:, chosen], self._patterns(chosen), windows, rows, with_mean)

    def _results(self) -> Iterator[Result]:
        text = "eigenvectors of the cross-spectral matrix"
        yield "components", text, self.components(), ("mode", "frequency", "feature")
        yield "spectra", "spectral density of the mode", self.spectra(), ("frequency", "mode")
        yield from super()._results()
