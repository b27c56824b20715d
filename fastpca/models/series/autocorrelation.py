"""Maximum autocorrelation factors (Jolliffe, Section 12.4.4)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastpca.backends.devices import place_like, to_host
from fastpca.docstrings import PCA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import check_integer, to_goal
from fastpca.models.linear import LinearModel
from fastpca.models.prepared import MODES, Result
from fastpca.models.series.base import SeriesModel, usable_scores


@add_shared_entries(PCA_ENTRIES)
@dataclass(repr=False, eq=False)
class MaxAutocorrelation(SeriesModel, LinearModel):
    """Maximum autocorrelation factors: uncorrelated series, ordered by smoothness.

    Each score z is the combination of the leading EOFs that minimizes
    ``mean((z[t + lag] - z[t])**2) / var(z)``.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        Number of factors. "auto" is at most 3, and None is all.
    n_pcs : int, float, "auto" or None, default="auto"
        Number of EOFs to combine, or the fraction of the variance that they must explain. None is
        all. "auto" is all if ``n_samples >= 2 * n_features``, and otherwise about
        ``sqrt(n_samples)``.
    lag : int, default=1
        Lag of the autocorrelation, in time steps.

    Attributes
    ----------
    autocorrelations_ : ndarray of shape (n_components,)
        One minus half the minimized ratio, in decreasing order.
    components_ : ndarray of shape (n_components, n_features)
        Pattern of each factor, of unit norm.
    n_pcs_ : int
        Number of EOFs that were combined.
    scores_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_components_, n_samples_
    n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 12.4.4 and 12.4.5.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> slow = np.sin(np.arange(500) / 20)
    >>> noise = 5 * np.random.default_rng(0).standard_normal(500)
    >>> model = fp.MaxAutocorrelation(1).fit(np.c_[noise + slow, noise - slow])
    >>> model.autocorrelations_.round(2)
    array([1.])
    """

    _default_n_components = 3
    _: KW_ONLY
    n_pcs: Any = "auto"
    lag: int = 1

    def _analyse(self, table: Table) -> None:
        principal = self._principal(table, self.n_pcs)
        scores, record = usable_scores(principal, table.rows)
        lag, rank = check_integer(self.lag, "lag", 1, max(record.shape[1] - 2, 1)), scores.shape[1]
        count = to_goal(
            self._get_n_components(), rank, f"{rank} principal components are searched"
        ).count
        if 2 * rank > record.size + 1 and rank > 1:
            raise ValueError(
                f"{rank} principal components of {record.size} samples can imitate any series. Use "
                f"n_pcs of at most {record.size // 2}."
            )
        changes = scores[record[:, lag:].ravel()] - scores[record[:, :-lag].ravel()]
        values, vectors = np.linalg.eigh(changes.T @ changes / len(changes))
        spreads = to_host(principal.explained_variance_)[:rank] ** 0.5
        patterns = vectors.T[:count] * spreads
        lengths = np.linalg.norm(patterns, axis=1, keepdims=True)
        self._derive(
            principal, np.arange(rank), patterns / lengths, vectors.T[:count] / spreads * lengths
        )
        self.autocorrelations_, self.n_pcs_ = (
            place_like(1 - values[:count] / 2, self.components_),
            rank,
        )
        self._fix_signs()

    def autocorrelations(self) -> Any:
        """Return the autocorrelation of each factor at `lag`.

        Returns
        -------
        array-like of shape (n_components,)
            `autocorrelations_`, labeled by mode if the training data had labels.
        """
        return self._by_mode("autocorrelations", "1")

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return {"autocorrelation": (to_host(self.autocorrelations_), ".3f"), **super()._table()}

    def _results(self) -> Iterator[Result]:
        yield from super()._results()
        yield (
            "autocorrelations",
            f"autocorrelation at lag {self.lag}",
            self.autocorrelations(),
            MODES,
        )
