"""Principal oscillation patterns (Jolliffe, Sections 12.2.2 and 12.2.5)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastpca.backends.devices import place_like, to_host
from fastpca.docstrings import NEW_DATA_ENTRIES, PCA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import check_integer, limit_default
from fastpca.inputs.tables import to_score_table
from fastpca.models.linear import LinearModel
from fastpca.models.prepared import MODES, Prepared, Result
from fastpca.models.series.base import SeriesModel, usable_scores
from fastpca.models.series.ssa import learn_cycle
from fastpca.solvers.signs import TIE_TOLERANCE


def _propagator(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The least-squares B of ``after = before @ B``."""
    if len(before) < 2 * before.shape[1]:
        raise ValueError(
            f"{before.shape[1]} principal components are too many for {len(before)} steps in time, "
            f"which they would fit by chance. Use n_components of at most {len(before) // 2}."
        )
    return np.linalg.lstsq(before, after)[0]


def _modes(propagator: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues, the least damped first, and left eigenvectors as rows."""
    values, vectors = np.linalg.eig(propagator.T)
    order = np.lexsort((-values.imag, -abs(values).round(12)))
    if np.linalg.cond(vectors) > 1e10:
        raise ValueError(
            "The oscillation patterns are not independent, as in a series that is a polynomial. "
            "Use detrend=True, or fewer components."
        )
    return values[order].astype(complex), vectors.T[order].astype(complex)


class Oscillations(Prepared):
    """Modes whose scores are multiplied by an eigenvalue every `_steps` time steps."""

    eigenvalues_: Any
    _steps: int

    @property
    def periods_(self) -> Any:
        """Period of each mode in time steps; infinite for a mode that does not oscillate."""
        angles = abs(np.angle(to_host(self.eigenvalues_)))
        with np.errstate(divide="ignore"):
            return place_like(2 * np.pi * self._steps / angles, self.eigenvalues_)

    @property
    def damping_times_(self) -> Any:
        """E-folding time of each mode's amplitude in time steps; negative if it grows."""
        with np.errstate(divide="ignore"):
            return place_like(
                -self._steps / np.log(abs(to_host(self.eigenvalues_))), self.eigenvalues_
            )

    def eigenvalues(self) -> Any:
        """Return the eigenvalues of the propagator.

        Returns
        -------
        array-like of shape (n_components,)
            `eigenvalues_`, labeled by mode if the training data had labels.
        """
        return self._by_mode("eigenvalues", "1")

    def periods(self) -> Any:
        """Return the period of each mode, in time steps.

        Returns
        -------
        array-like of shape (n_components,)
            `periods_`, labeled by mode if the training data had labels.
        """
        return self._by_mode("periods", None)

    def damping_times(self) -> Any:
        """Return the e-folding time of each mode, in time steps.

        Returns
        -------
        array-like of shape (n_components,)
            `damping_times_`, labeled by mode if the training data had labels.
        """
        return self._by_mode("damping_times", None)

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return {
            "period": (to_host(self.periods_), ".4g"),
            "damping time": (to_host(self.damping_times_), ".4g"),
            "variance": (to_host(self.explained_variance_), ".6g"),
        }

    def _results(self) -> Iterator[Result]:
        yield from super()._results()
        yield "periods", "period in time steps", self.periods(), MODES
        yield "damping_times", "e-folding time in time steps", self.damping_times(), MODES


@add_shared_entries(PCA_ENTRIES)
@dataclass(repr=False, eq=False)
class POP(SeriesModel, LinearModel, Oscillations):
    """Principal oscillation patterns: the modes of a first-order autoregression.

    The propagator B of ``z[t + lag] = z[t] @ B + noise`` is fitted to the scores z of the leading
    EOFs. Its eigenvectors are the patterns. An oscillation is a pair of conjugate modes, of which
    the first has a score with increasing phase. In a quarter of a period, its map changes from the
    real part to minus the imaginary part. The scores are correlated, so their variances do not add
    up to the total.

    Parameters
    ----------
    n_components : int, float, "auto" or None, default="auto"
        Number of EOFs, and therefore of modes, or the fraction of the variance that the EOFs must
        explain. "auto" is at most 10, and None is all.
    lag : int, default=1
        Lag of the regression, in time steps.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Complex eigenvalues of B, the least damped first.
    periods_ : ndarray of shape (n_components,)
        ``2 * pi * lag / abs(angle(eigenvalues_))``, in time steps.
    damping_times_ : ndarray of shape (n_components,)
        E-folding times ``-lag / log(abs(eigenvalues_))``, in time steps.
    components_ : ndarray of shape (n_components, n_features)
        Complex pattern of each mode, of unit norm.
    scores_, explained_variance_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.2.2.
    * Hasselmann, K. (1988). PIPs and POPs: The reduction of complex dynamical systems using
      principal interaction and oscillation patterns. *J. Geophys. Res.*, 93, 11,015-11,021.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> t = np.arange(100)
    >>> X = 0.98 ** t[:, None] * np.c_[np.cos(t * np.pi / 10), np.sin(t * np.pi / 10)]
    >>> pop = fp.POP(2, center=False).fit(X)
    >>> pop.periods_.round(), pop.damping_times_.round(1)
    (array([20., 20.]), array([49.5, 49.5]))
    """

    _: KW_ONLY
    lag: int = 1

    _has_complex_scores = True

    def _analyse(self, table: Table) -> None:
        lag = check_integer(self.lag, "lag", 1, max(table.rows.size - 2, 1))
        count = limit_default(self._get_n_components(), (table.rows.size - lag) // 2)
        principal = self._principal(table, count, "n_components")
        scores, record = usable_scores(principal, table.rows)
        values, vectors = _modes(
            _propagator(scores[record[:, :-lag].ravel()], scores[record[:, lag:].ravel()])
        )
        patterns = vectors * to_host(principal.explained_variance_)[: len(values)] ** 0.5
        patterns /= np.linalg.norm(patterns, axis=1, keepdims=True)
        self._derive(principal, np.arange(len(values)), patterns, np.linalg.inv(patterns).conj().T)
        self.eigenvalues_, self._steps = place_like(values, self.components_), lag
        self._fix_signs()

    def _regression(self) -> Any:
        """Each mode's own contribution, as regressions would mix in its correlated partners."""
        return self._mapping().in_data_units() * (self.explained_variance_**0.5)[:, None]

    @add_shared_entries(NEW_DATA_ENTRIES)
    def predict(self, X: Any, steps: int = 1) -> Any:
        """Forecast the anomalies a number of time steps after each sample.

        Parameters
        ----------
        steps : int, default=1
            Lead time in time steps. It must be a multiple of `lag`.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The forecasts, without the mean, labeled by the time of the initial sample.
        """
        table = self._read_new(X)
        turns, rest = divmod(check_integer(steps, "steps", 0, 10**9), self._steps)
        if rest:
            raise ValueError(f"steps must be a multiple of lag={self._steps}, not {steps}.")
        scores = self._project(table)
        scores *= place_like(self.eigenvalues_, scores) ** turns
        return self.inverse_transform(self._wrap_scores(scores, table.rows), with_mean=False)


@add_shared_entries(PCA_ENTRIES)
@dataclass(repr=False, eq=False)
class CyclostationaryPOP(SeriesModel, Oscillations):
    """Principal oscillation patterns that vary with the phase of a cycle.

    One propagator is fitted for each phase: ``z[t + 1] = z[t] @ B[t % period] + noise``. The modes
    are the eigenvectors of their product over one cycle, so periods shorter than two cycles are
    aliased to longer ones. The first sample has phase 0. Remove the mean cycle with `anomalies`.

    Parameters
    ----------
    n_components : int, float, "auto" or None, default="auto"
        Number of EOFs, and therefore of modes, or the fraction of the variance that the EOFs must
        explain. "auto" is at most 4, and None is all.
    period : int, default=12
        Number of time steps in a cycle.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Complex eigenvalues of the propagator over one cycle, the least damped first.
    periods_ : ndarray of shape (n_components,)
        Period of each mode, in time steps.
    damping_times_ : ndarray of shape (n_components,)
        E-folding time of each mode, in time steps.
    growth_ : ndarray of shape (n_components, period)
        Factor by which each mode's amplitude changes from one phase to the next.
    scores_, explained_variance_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    See Also
    --------
    POP : The model with a constant propagator.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.2.5.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> t = np.arange(240)
    >>> X = 0.99 ** t[:, None] * np.c_[np.cos(t * np.pi / 20), np.sin(t * np.pi / 20)]
    >>> model = fp.CyclostationaryPOP(2, period=4, center=False).fit(X)
    >>> model.periods_.round(), model.components().shape
    (array([40., 40.]), (2, 4, 2))
    """

    _default_n_components = 4
    _has_complex_scores = True
    _: KW_ONLY
    period: int = 12

    def _analyse(self, table: Table) -> None:
        n_components = self._get_n_components()
        principal = self._principal(table, n_components, "n_components")
        scores, record = usable_scores(principal, table.rows)
        cycle = learn_cycle(self.period, record, table.rows)
        min_step_count = len(record) * ((record.shape[1] - 1) // cycle.cycle)  # from one phase
        if (lowered := limit_default(n_components, min_step_count // 2)) != n_components:
            principal = self._principal(table, lowered, "n_components")
            scores = usable_scores(principal, table.rows)[0]
        before, after, count = record[:, :-1].ravel(), record[:, 1:].ravel(), scores.shape[1]
        phases, steps = cycle.timing(table.rows).seasons[before], []
        for phase in range(cycle.cycle):
            steps.append(
                _propagator(scores[before[phases == phase]], scores[after[phases == phase]])
            )
        values, vectors = _modes(np.linalg.multi_dot([np.eye(count), *steps]))
        spreads, axes = (
            to_host(principal.explained_variance_)[:count] ** 0.5,
            to_host(principal.components_)[:count],
        )
        sizes = abs(first := vectors * spreads @ axes)
        peaks = first[
            np.arange(count),
            (sizes >= (1 - TIE_TOLERANCE) * sizes.max(axis=1, keepdims=True)).argmax(axis=1),
        ]
        vectors = vectors / (np.sign(peaks) * np.linalg.norm(vectors * spreads, axis=1))[:, None]
        patterns, growth = [], []
        for step in steps:
            patterns.append(vectors * spreads)
            vectors = vectors @ step
            growth.append(np.linalg.norm(vectors * spreads, axis=1))
            vectors /= (growth[-1] * np.exp(1j * np.angle(values) / len(steps)))[:, None]
        self._adopt(principal)
        like = self.__dict__.pop("components_")
        self._axes, self._cycle, self._mixtures, self._steps = (
            principal,
            cycle,
            np.array(patterns),
            len(steps),
        )
        self.eigenvalues_, self.growth_ = (
            place_like(values, like),
            place_like(np.transpose(growth), like),
        )
        self.n_components_, self.scores_ = count, self._unmix(principal.scores_, table.rows)
        self.explained_variance_ = place_like(
            np.nansum(abs(to_host(self.scores_)) ** 2, axis=0) / (record.size - self.ddof), like
        )
        self.explained_variance_ratio_ = self.explained_variance_ / self.total_variance_
        self.singular_values_ = (self.explained_variance_ * (record.size - self.ddof)) ** 0.5

    def _filling(self) -> Any:
        return self._axes._filling()

    def _by_phase(self, values: Any, rows: Axis, matrices: np.ndarray) -> np.ndarray:
        phases, values = self._cycle.timing(rows).seasons, to_host(values)
        out = np.empty((len(values), matrices.shape[2]), np.result_type(values.dtype, np.complex64))
        for phase, matrix in enumerate(matrices):
            out[phases == phase] = values[phases == phase, : len(matrix)] @ matrix
        return out

    def _unmix(self, scores: Any, rows: Axis) -> Any:
        return place_like(self._by_phase(scores, rows, np.linalg.inv(self._mixtures)), scores)

    def _wrap(self, scores: Any, rows: Axis) -> Any:
        return rows.wrap(scores, rows.modes(scores.shape[1]), "scores", self._units())

    def scores(self) -> Any:
        """Return the scores of the training series.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The complex scores, in the container type of the training data.
        """
        self._require_fit()
        return self._wrap(self.scores_.copy(), self._rows)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def transform(self, X: Any) -> Any:
        """Compute the scores of each sample on the patterns of its phase.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The complex scores, in the container type of `X`.
        """
        table = self._read_new(X)
        return self._wrap(self._unmix(self._axes._project(table), table.rows), table.rows)

    @add_shared_entries(PCA_ENTRIES)
    def fit_transform(self, X: Any, y: Any = None, *, dim: Any = None) -> Any:
        """Fit the model and return the scores of X.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The complex scores, in the container type of `X`.
        """
        return self.fit(X, y, dim=dim).scores()

    @add_shared_entries()
    def inverse_transform(self, X: Any, *, with_mean: bool = True) -> Any:
        """Reconstruct data, in their original units, from scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Complex scores. Labeled scores may hold any subset of the modes.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The real part of the reconstruction.
        """
        self._require_fit()
        table, modes = to_score_table(X, self.n_components_)
        scores = self._by_phase(table.values, table.rows, self._mixtures[:, modes]).real
        scores = np.pad(scores, ((0, 0), (0, self._axes.n_components_ - self.n_components_)))
        return self._axes.inverse_transform(
            self._wrap(place_like(scores, table.values), table.rows), with_mean=with_mean
        )

    def components(self) -> Any:
        """Return the pattern of each mode at each phase.

        Returns
        -------
        array-like of shape (n_components, period, n_features)
            Complex patterns of unit norm.
        """
        self._require_fit()
        axes, count = self._axes.components_, self.n_components_
        maps = place_like(self._mixtures.transpose(1, 0, 2).reshape(-1, count), axes) @ axes[:count]
        rows = self._columns.labelled(
            {"mode": np.arange(1, count + 1), "phase": np.arange(self._steps)}
        )
        return self._as_maps(maps, rows, "components", "1")

    def _results(self) -> Iterator[Result]:
        yield (
            "components",
            "patterns of unit length",
            self.components(),
            ("mode", "phase", "feature"),
        )
        yield "scores", "score of each mode", self.scores(), ("sample", "mode")
        yield from super()._results()
