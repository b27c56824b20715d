"""Modes that span several time steps: their scores, and the series that those rebuild."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca import backends
from fastpca.backends import Backend, resources
from fastpca.backends.devices import namespace, place_like, to_host
from fastpca.docstrings import NEW_DATA_ENTRIES, PCA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import OWN_UNITS, Axis, Table, wrap_some
from fastpca.inputs.records import record_of
from fastpca.models.fitting import Fit
from fastpca.models.prepared import Result
from fastpca.models.projection import Mapping, project, reconstruct
from fastpca.models.series.base import SeriesModel
from fastpca.numerics.completion import Filler
from fastpca.operators.trajectory import Trajectory
from fastpca_kernels.matrices import Array

MOST_FILLING = 200  # maps


@dataclass(frozen=True)
class Windows:
    """Where the windows lie in some series, which are joined end to end."""

    rows: np.ndarray  # the position in the table of each step, or -1 for a zero of padding
    starts: np.ndarray
    length: int
    step: int = 1
    anchor: int = 0  # the lag whose label a window takes

    @staticmethod
    def of(record: np.ndarray, length: int, step: int = 1, anchor: int | None = None) -> "Windows":
        """Those that fit in the record, or with an `anchor` one for each sample."""
        if anchor is not None:
            record = np.pad(record, ((0, 0), (anchor, length - 1 - anchor)), constant_values=-1)
        count = record.shape[1] - (length - 1) * step
        if count < 1:
            raise ValueError(
                f"X has {record.shape[1]} time step(s), fewer than the window of "
                f"{(length - 1) * step + 1}. Pass a longer series."
            )
        starts = np.arange(record.size).reshape(record.shape)[:, :count]
        return Windows(record.ravel(), starts.ravel(), length, step, anchor or 0)

    @property
    def labels(self) -> np.ndarray:
        return self.rows[self.starts + self.anchor]

    def joined(self, values: np.ndarray) -> np.ndarray:
        joined = values[self.rows].astype(float, copy=False)
        joined[self.rows < 0] = 0
        return joined

    def trajectory(self, values: np.ndarray) -> Trajectory:
        return Trajectory(self.joined(values), self.length, self.step, resources.get_thread_count())

    def _placed(self, scores: np.ndarray) -> np.ndarray:
        placed = np.zeros((len(self.rows), scores.shape[1]))
        placed[self.starts] = scores
        return placed

    def cover(self) -> np.ndarray:
        """How many windows each step is in."""
        reach = self.length * self.step
        changes = np.zeros(-(-(len(self.rows) + reach) // self.step) * self.step)
        changes[self.starts] += 1
        changes[self.starts + reach] -= 1
        return changes.reshape(-1, self.step).cumsum(axis=0).ravel()[: len(self.rows)]

    def overlap(self, scores: np.ndarray, taps: np.ndarray) -> np.ndarray:
        """The sum of all windows of ``scores @ taps``, for taps of modes by lags by channels."""
        from scipy.signal import fftconvolve

        total, spread = (
            np.zeros((len(self.rows), taps.shape[2])),
            np.zeros(((self.length - 1) * self.step + 1, taps.shape[2])),
        )
        for mode in range(len(taps)):
            spread[:: self.step] = taps[mode]
            total += fftconvolve(self._placed(scores[:, mode : mode + 1]), spread, axes=0)[
                : len(total)
            ]
        return total

    def shifted(self, scores: np.ndarray) -> np.ndarray:
        """Steps by modes and lags: what each tap is multiplied by."""
        shifted = np.zeros((len(self.rows), scores.shape[1], self.length))
        for lag in range(self.length):
            shifted[self.starts + lag * self.step, :, lag] = scores
        return shifted.reshape(len(shifted), -1)


class Windowed(SeriesModel):
    """`components_` has, for each mode, the features at one lag after another."""

    _takes_series = True
    _windows: Windows
    _lag_name = "lag"

    def _keep(self, fit: Fit, table: Table, weighting: str) -> None:
        super()._keep(fit, table, weighting)
        self.components_ = fit.mapping.patterns.reshape(self.n_components_, -1)
        self._faint, self._slopes = fit.mapping.faint, fit.mapping.slopes

    def _place(self, record: np.ndarray, rows: Axis) -> Windows:
        raise NotImplementedError

    def _taps(self) -> Mapping:
        """With a pattern for each mode and lag."""
        own, taps = self._preparation(), self.components_.reshape(-1, self.n_features_in_)
        return Mapping(own, taps, taps, self._faint, self._slopes)

    def _filling(self) -> Filler:
        """Without one from the fit, the maps at all lags serve."""
        count = 0 if self.missing == "mean" else self.n_components_ * self._windows.length
        ridge = namespace(self.components_).full(
            min(count, MOST_FILLING), 1e-3 / self._windows.length
        )
        return self._filler or self._taps().filler(ridge)

    def _project(self, table: Table) -> tuple[np.ndarray, Windows]:
        """Onto every tap if the features outnumber those; otherwise the series are filtered."""
        mapping, count, xp = self._taps(), self.n_components_, namespace(self.components_)
        if mapping.preparation.policy.fills:
            mapping = mapping._replace(
                preparation=mapping.preparation._replace(filler=self._filling())
            )
        is_wide = len(mapping.filters) <= self.n_features_in_
        probes = mapping if is_wide else mapping._replace(filters=xp.diag(1.0 - self.mask_))

        def job(backend: Backend) -> tuple[Array]:
            return (
                project(backend, table.streamed(backend), probes, xp.ones(len(probes.filters))),
            )

        values = to_host(backends.run(self.backend, table.values, job)[0])
        windows = self._place(record_of(table.rows, np.isnan(values[:, 0])), table.rows)
        if not is_wide:
            scores = windows.trajectory(values).scores(to_host(self.components_).astype(float))
            return scores.T[windows.starts], windows
        lags = np.arange(windows.length)
        joined = windows.joined(values).reshape(-1, count, windows.length)
        return joined[windows.starts[:, None] + lags * windows.step, :, lags].sum(axis=1), windows

    def _wrap(self, scores: Array, windows: Windows, rows: Axis) -> Any:
        return wrap_some(
            rows, windows.labels, scores, rows.modes(self.n_components_), "scores", self._units()
        )

    @add_shared_entries(NEW_DATA_ENTRIES)
    def transform(self, X: Any) -> Any:
        """Project the windows of a series on the modes, after the preprocessing of the fit.

        Returns
        -------
        array-like of shape (n_windows, n_components)
            The scores, in the container type of `X`.
        """
        table = self._read_new(X)
        scores, windows = self._project(table)
        return self._wrap(
            place_like(scores.astype(self.scores_.dtype), table.values), windows, table.rows
        )

    @add_shared_entries(PCA_ENTRIES)
    def fit_transform(self, X: Any, y: Any = None, *, dim: Any = None) -> Any:
        """Fit the model and return the scores of X.

        Returns
        -------
        array-like of shape (n_windows, n_components)
            The scores, in the container type of `X`.
        """
        return self.fit(X, y, dim=dim).scores()

    def scores(self) -> Any:
        """Return the scores of the training series.

        Returns
        -------
        array-like of shape (n_windows, n_components)
            The scores, labeled by the first time of each window; in `FrequencyPCA`, by its center.
        """
        self._require_fit()
        return self._wrap(self.scores_.copy(), self._windows, self._rows)

    def _source(self, X: Any) -> tuple[np.ndarray, Windows, Axis]:
        self._require_fit()
        if X is None:
            return to_host(self.scores_).astype(float), self._windows, self._rows
        table = self._read_new(X)
        return *self._project(table), table.rows

    def _patterns(self, modes: np.ndarray) -> np.ndarray:
        """In the units of the data: modes by lags by features."""
        length = self._windows.length
        taps = place_like((modes[:, None] * length + np.arange(length)).ravel(), self.components_)
        return to_host(self._taps().in_data_units(taps)).reshape(len(modes), length, -1)

    def _rebuild(
        self,
        scores: np.ndarray,
        patterns: np.ndarray,
        windows: Windows,
        rows: Axis,
        with_mean: bool,
    ) -> Any:
        """Each step is the mean of the windows that it is in, or their sum if those are padded."""
        if patterns[:, :, 0].size <= self.n_features_in_:
            left, right = windows.shifted(scores), patterns.reshape(-1, self.n_features_in_)
        else:
            left, right = windows.overlap(scores, patterns), np.eye(self.n_features_in_)
        if not windows.anchor:
            left /= np.where((cover := windows.cover()) > 0, cover, np.nan)[:, None]
        whole = np.full((rows.size, left.shape[1]), np.nan, self.components_.dtype)
        whole[windows.rows[windows.rows >= 0]] = left[windows.rows >= 0]
        table, own = Table(whole, rows, Axis(whole.shape[1:])), self._preparation()
        values = backends.run(
            "numpy", whole, lambda backend: (reconstruct(backend, table, right, own, with_mean),)
        )
        return rows.wrap(place_like(values[0], self.components_), self._columns, "")

    def _by_lag(
        self, values: Array, labels: dict[str, np.ndarray], name: str, units: str | None
    ) -> Any:
        if not self._columns.shape:  # one series
            modes = self._columns.modes(self.n_components_)
            return modes.wrap(
                values.reshape(modes.size, -1),
                self._columns.labelled(labels),
                name,
                self._columns.units if units == OWN_UNITS else units,
            )
        rows = self._columns.labelled({"mode": np.arange(1, self.n_components_ + 1), **labels})
        return self._as_maps(values.reshape(-1, self.n_features_in_), rows, name, units)

    def _results(self) -> Iterator[Result]:
        yield "scores", "score of each mode", self.scores(), ("sample", "mode")
        yield from super()._results()
