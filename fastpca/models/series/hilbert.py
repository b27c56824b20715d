"""Hilbert EOFs (Jolliffe, Section 12.2.3)."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from fastpca.backends import resources
from fastpca.docstrings import PCA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import table_goal, to_goal, warn_beyond_rank
from fastpca.inputs.records import record_of
from fastpca.models.fitting import Fit
from fastpca.models.linear import LinearModel
from fastpca.models.recipe import Recipe
from fastpca.models.series.base import SeriesModel
from fastpca.models.spans import Span, leading
from fastpca.solvers.deflation import ComponentRequest


@dataclass(frozen=True)
class Analytic:
    """Adds i times the Hilbert transform to series, which are columns."""

    decay: float | None  # of the padding, as a share of the record

    def _padded(self, series: np.ndarray) -> np.ndarray:
        """Three times as long: the trend goes on, and the ends' departures from it fade."""
        assert self.decay is not None
        count = series.shape[-1]
        times = np.arange(-count, 2 * count) - (count - 1) / 2
        slopes = series @ times[count:-count] / (times[count:-count] ** 2).sum()
        padded = series.mean(axis=-1, keepdims=True) + slopes[..., None] * times
        ends = (series - padded[..., count:-count])[..., [0, -1]]
        fading = np.exp(-np.arange(count) / count / self.decay)
        padded[..., :count] += ends[..., :1] * fading[::-1]
        padded[..., -count:] += ends[..., 1:] * fading
        padded[..., count:-count] = series
        return padded

    def _quadrature(self, series: np.ndarray) -> np.ndarray:
        from scipy import fft

        if series.dtype.kind == "c":
            return self._quadrature(series.real) + 1j * self._quadrature(series.imag)
        count, threads = series.shape[-1], resources.get_thread_count()
        padded = series if self.decay is None else self._padded(series)
        turned = fft.irfft(
            -1j * fft.rfft(padded, workers=threads), padded.shape[-1], workers=threads
        )
        turned = turned if self.decay is None else turned[..., count:-count]
        return turned - turned.mean(axis=-1, keepdims=True)

    def of_record(self, values: np.ndarray, record: np.ndarray) -> np.ndarray:
        if record.shape[1] < 3:
            raise ValueError(
                f"X has {record.shape[1]} time step(s), but a Hilbert transform needs a whole "
                "series."
            )
        signal = values.astype(complex)
        signal[record] += (
            1j
            * self._quadrature(
                np.ascontiguousarray(
                    signal[record].mT if values.dtype.kind == "c" else values[record].mT
                )
            ).mT
        )
        return signal

    def __call__(self, scores: np.ndarray, rows: Axis) -> np.ndarray:
        return self.of_record(scores, record_of(rows, np.isnan(scores[:, 0])))


@add_shared_entries(PCA_ENTRIES)
@dataclass(repr=False, eq=False)
class HilbertEOF(SeriesModel, LinearModel):
    """Hilbert EOFs: complex modes that represent traveling waves.

    They are the EOFs of the analytic signal ``X + 1j * hilbert(X)``. A mode contributes
    ``real(score * component)`` to the field. The phase of a score increases with time, so a wave
    travels toward decreasing phase on its map. Variances are those of the analytic signal, about
    twice those of the field. `amplitude` and `phase` return the modes in polar form.

    Parameters
    ----------
    n_components : int, float, "auto" or None, default="auto"
        Number of modes, or the fraction of the variance that they must explain. "auto" is at most
        10, and None is all.
    padding : float or None, default=0.2
        Decay time of the padding, as a fraction of the record. Each series is extended at both ends
        by an exponential decay to its linear trend, which reduces the end effects of the Fourier
        transform. None disables the padding, for periodic series.

    Attributes
    ----------
    total_variance_ : float
        Total variance of the preprocessed analytic signal.
    var_ : ndarray of shape (n_features,)
        Twice the variance of each feature, before scaling and weighting.
    components_, scores_, explained_variance_, explained_variance_ratio_, singular_values_, mean_
    scale_, weights_, weighting_, mask_, gaps_, n_components_, n_samples_, n_features_in_
    feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.2.3.
    * Horel, J.D. (1984). Complex principal component analysis: Theory and examples. *J. Climate
      Appl. Meteorol.*, 23, 1660-1673.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> wave = np.cos(2 * np.pi * (np.arange(60)[:, None] / 12 - np.arange(8) / 8))
    >>> model = fp.HilbertEOF(1, padding=None).fit(wave)
    >>> model.explained_variance_ratio_.round(6), np.degrees(model.phase()[0, :3]).round() + 0
    (array([1.]), array([  0., -45., -90.]))
    """

    _: KW_ONLY
    padding: float | None = 0.2

    resampling_unit = "analytic rows"
    _has_complex_scores = True

    def _analyse(self, table: Table) -> None:
        if not (self.padding is None or (isinstance(self.padding, Real) and 0 < self.padding <= 1)):
            raise ValueError(f"padding must be None or a share such as 0.2, not {self.padding!r}.")
        analytic = Analytic(None if self.padding is None else float(self.padding))
        count = self._get_n_components()
        table_goal(count, table.rows.size, table.columns.size, allow_share=True)

        def work(span: Span, recipe: Recipe, record: np.ndarray) -> tuple[Fit, dict[str, Any]]:
            analysed = span.analysed
            backend = analysed.data.backend
            goal = table_goal(count, record.size, table.columns.size, allow_share=True)
            if isinstance(count, Integral):
                to_goal(count, len(span.values), f"X has the rank {len(span.values)}")
            signal = analytic.of_record(span.scores, record)
            svd_result = leading(
                signal,
                ComponentRequest(min(goal.count, signal.shape[1]), goal.variance_ratio),
                recipe.options,
            )
            scores = svd_result.left.T * svd_result.values
            scores[~np.isin(np.arange(len(scores)), record)] = np.nan
            mapping = span.mapping(svd_result.right)
            own = mapping.preparation._replace(variances=2 * mapping.preparation.variances)
            fit = Fit(
                mapping._replace(preparation=own),
                backend.asarray(svd_result.values**2 / analysed.divisor),
                svd_result.norm**2 / analysed.divisor,
                analysed.samples,
                analysed.divisor,
                span.info,
                backend.asarray(scores).astype(mapping.patterns.dtype),
                analysed.gaps,
            )
            return fit, {"_in_time": analytic}

        self._run(table, work, is_leading=True)
        self._fix_signs()
        warn_beyond_rank(count, self.explained_variance_)
