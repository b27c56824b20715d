"""The principal components of windows of a series, which SSA and its relatives share."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.backends.devices import place_like, to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.axes import OWN_UNITS, Axis, Table
from fastpca.inputs.counts import mode_positions, to_goal, warn_beyond_rank
from fastpca.models.fitting import Fit
from fastpca.models.prepared import Result
from fastpca.models.recipe import Recipe
from fastpca.models.series.windows import Windowed, Windows
from fastpca.models.spans import Span
from fastpca.numerics.spectra import dominant_periods, group_by_correlation
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.moments import Moments
from fastpca.solvers.signs import fix_signs
from fastpca.solvers.svd import SVDResult, compute_svd, require_svd_memory
from fastpca_kernels.matrices import compact


def _decompose(
    scores: np.ndarray, windows: Windows, centred: bool, recipe: Recipe
) -> tuple[SVDResult, np.ndarray]:
    """Of the trajectory matrix, and the means of its columns if they are removed."""
    trajectory, used = windows.trajectory(scores), len(windows.starts)
    (count, size), weights = trajectory.shape, np.zeros(trajectory.shape[0])
    weights[windows.starts] = 1
    reason = f"there are {used} windows of {size} independent values"
    goal = to_goal(recipe.n_components, min(used, size), reason, allow_share=True)
    means = trajectory.sums(weights[None] / used)[0] if centred else np.zeros(size)
    total = (
        windows.cover() @ np.einsum("tc,tc->t", trajectory.series, trajectory.series)
        - used * means @ means
    )
    # Only the sum of the columns' squares matters.
    moments = Moments(means, 0 * means, np.full(size, max(total, 0) / size), np.full(size, used))
    with NumpyBackend(count * size) as backend:
        data = CenteredMatrix(
            backend, trajectory, means, 0 * means, np.ones(size), None if used == count else weights
        )
        require_svd_memory(backend, trajectory, goal, recipe.options.solver, True)
        return compute_svd(data, moments, centred, goal, recipe.options, True), means


class Lagged(Windowed):
    """The principal components of windows of a series."""

    _centres_windows = True

    def _layout(self, record: np.ndarray, rows: Axis) -> tuple[Windows, dict[str, Any]]:
        """The windows of a fit, and what is needed to place them in other data."""
        raise NotImplementedError

    def _place(self, record: np.ndarray, rows: Axis) -> Windows:
        return Windows.of(record, self._windows.length, self._windows.step)

    def _analyse(self, table: Table) -> None:
        def work(span: Span, recipe: Recipe, record: np.ndarray) -> tuple[Fit, dict[str, Any]]:
            analysed = span.analysed
            (windows, attributes), backend = self._layout(record, table.rows), analysed.data.backend
            centred = self._centres_windows and recipe.center
            found, means = _decompose(span.scores, windows, centred, recipe)
            count, length = len(found.values), windows.length
            rows = np.concatenate([found.right, means[None]]) if centred else found.right
            mapping = span.mapping(rows.reshape(-1, len(span.values)))
            patterns, slopes = mapping.patterns[: count * length], mapping.slopes[: count * length]
            signs = to_host(fix_signs(backend, patterns.reshape(count, -1)))
            slopes *= backend.asarray(signs.repeat(length))[:, None]
            scores = found.left[:, compact(windows.starts)].T
            scores *= found.values * signs
            divisor = recipe.divisor(len(scores), len(scores))
            info = replace(
                found.info,
                backend=backend.name,
                passes=span.info.passes,
                precision=span.info.precision,
            )
            fit = Fit(
                mapping._replace(patterns=patterns, filters=patterns, slopes=slopes),
                backend.asarray(found.values**2 / divisor), found.norm**2 / divisor,
                analysed.samples, divisor, info,
                backend.asarray(scores).astype(patterns.dtype, copy=False), analysed.gaps,
            )  # fmt: skip
            return fit, attributes | {
                "_windows": windows,
                "_window_means": mapping.in_data_units(slice(count * length, None)),
                "_score_means": found.right @ means * signs,
            }

        self._run(table, work, is_leading=True)
        warn_beyond_rank(self._get_n_components(), self.explained_variance_)

    def _project(self, table: Table) -> tuple[np.ndarray, Windows]:
        scores, windows = super()._project(table)
        return scores - to_host(self._score_means), windows

    @property
    def window_(self) -> int:
        return self._windows.length

    def components(self, kind: str = "unit") -> Any:
        """Return each mode as a sequence of maps.

        Parameters
        ----------
        kind : {"unit", "regression"}, default="unit"
            "unit" has unit norm over all lags. "regression" is the change in the data, in their own
            units, for one standard deviation of the score.

        Returns
        -------
        array-like of shape (n_components, window, n_features)
            One map for each mode and lag. A single series has no feature dimension.
        """
        settings.check_choice("kind", kind, ("unit", "regression"))
        self._require_fit()
        lags = {self._lag_name: np.arange(self.window_) * self._windows.step}
        if kind == "unit":
            return self._by_lag(self.components_.copy(), lags, "components", "1")
        maps = self._taps().in_data_units().reshape(self.n_components_, -1)
        return self._by_lag(maps * self.explained_variance_[:, None] ** 0.5, lags, kind, OWN_UNITS)

    def _positions(self, modes: Any) -> np.ndarray:
        return (
            np.arange(self.n_components_)
            if modes is None
            else mode_positions(modes, self.n_components_)
        )

    @add_shared_entries()
    def reconstruct(self, modes: Any = None, X: Any = None, *, with_mean: bool = True) -> Any:
        """Reconstruct a series from some of the modes, by averaging over the windows.

        Parameters
        ----------
        modes : int, list of int or None, default=None
            Modes to use, counted from 1. None selects all.
        X : array-like or None, default=None
            Series with the features seen in `fit`. None selects the training series.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The reconstruction, in the units of the data. Time steps that are in no window are NaN.
        """
        (scores, windows, rows), chosen = self._source(X), self._positions(modes)
        scores, patterns = scores[:, chosen], self._patterns(chosen)
        if with_mean and len(means := to_host(self._window_means)):
            scores, patterns = (
                np.c_[scores, np.ones(len(scores))],
                np.concatenate([patterns, means[None]]),
            )
        return self._rebuild(scores, patterns, windows, rows, with_mean)

    def decompose(self, groups: Any = None, X: Any = None) -> dict[Any, Any]:
        """Reconstruct one series, without the mean, from each group of modes.

        Parameters
        ----------
        groups : dict, list or None, default=None
            Lists of modes, counted from 1, in a list or as the values of a dict. None selects the
            result of `groups`.
        X : array-like or None, default=None
            Series with the features seen in `fit`. None selects the training series.

        Returns
        -------
        dict
            An array-like of shape (n_samples, n_features) for each group. The keys are those of
            `groups`, or names such as "1+2".
        """
        (scores, windows, rows), groups = (
            self._source(X),
            self.groups() if groups is None else groups,
        )
        if not isinstance(groups, Mapping):
            groups = {"+".join(map(str, np.atleast_1d(modes))): modes for modes in groups}
        chosen = {name: self._positions(modes) for name, modes in groups.items()}
        return {
            name: self._rebuild(scores[:, modes], self._patterns(modes), windows, rows, False)
            for name, modes in chosen.items()
        }

    def _w_correlations(self) -> np.ndarray:
        scores, windows, _ = self._source(None)
        taps = to_host(self.components_).astype(float).reshape(-1, self.n_features_in_)
        if len(taps) < self.n_features_in_:  # only their products matter
            values, vectors = np.linalg.eigh(taps @ taps.T)
            taps = vectors * values.clip(0) ** 0.5
        taps, roots = (
            taps.reshape(self.n_components_, windows.length, -1),
            windows.cover().clip(1)[:, None] ** 0.5,
        )
        series = np.array(
            [(windows.overlap(scores[:, [i]], taps[[i]]) / roots).ravel() for i in range(len(taps))]
        )
        series /= np.linalg.norm(series, axis=1, keepdims=True).clip(1e-300)
        return series @ series.T

    def w_correlations(self) -> Any:
        """Return the weighted correlations between the reconstructions from single modes.

        Each time step is weighted by the number of windows that contain it. The two modes of one
        oscillation have a w-correlation near 1.

        Returns
        -------
        array-like of shape (n_components, n_components)
            The symmetric matrix of w-correlations.
        """
        correlations, numbers = self._w_correlations(), np.arange(1, self.n_components_ + 1)
        return self._columns.modes(len(numbers)).wrap(
            place_like(correlations, self.components_),
            self._columns.labelled({"other_mode": numbers}),
            "w_correlations",
        )

    def groups(self, threshold: float = 0.3) -> list[list[int]]:
        """Cluster the modes by their w-correlations.

        Parameters
        ----------
        threshold : float, default=0.3
            Smallest mean absolute w-correlation, from 0 to 1, at which two groups are merged.

        Returns
        -------
        list of list of int
            The modes of each group, counted from 1.
        """
        if not 0 <= threshold <= 1:
            raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}.")
        return group_by_correlation(self._w_correlations(), threshold)

    def _periods(self) -> np.ndarray:
        starts, scores = self._windows.starts, to_host(self.scores_)
        steps = np.diff(starts, append=starts[-1] + 1)
        first = scores[: np.argmax(np.r_[steps[:-1] != steps[0], True]) + 1]
        return dominant_periods(first, max(self.window_, round(3 * len(first) ** 0.5))) * steps[0]

    def periods(self) -> Any:
        """Return the period at which the spectrum of each mode's scores is largest.

        Returns
        -------
        array-like of shape (n_components,)
            Periods in time steps.
        """
        self._require_fit()
        return self._columns.modes(self.n_components_).wrap(
            place_like(self._periods(), self.components_), None, "periods"
        )

    def _heading(self) -> list[str]:
        title, *notes = super()._heading()
        return [f"{title}, window {self.window_}", *notes]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return super()._table() | {"period": (self._periods(), ".4g")}

    def _results(self) -> Iterator[Result]:
        dims = ("mode", self._lag_name, "feature")
        yield (
            "components",
            "components of the weighted data, of unit length",
            self.components(),
            dims,
        )
        text = "change for one standard deviation of the score"
        yield "regression", text, self.components("regression"), dims
        yield "periods", "dominant period in time steps", self.periods(), ("mode",)
        yield from super()._results()
