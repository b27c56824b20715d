"""Principal response curves (Jolliffe, Section 12.4.2)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse

from fastpca.docstrings import add_shared_entries
from fastpca.inputs.companions import to_groups
from fastpca.inputs.counts import mode_positions, to_goal
from fastpca.inputs.tables import to_table
from fastpca.models.derived import Derived, EngineOptions, real_values
from fastpca.models.preparing import Preparation


def _means(values: np.ndarray, codes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    members = scipy.sparse.csr_array(
        (np.ones(len(codes)), (codes, np.arange(len(codes)))), (count, len(codes))
    )
    sizes = np.bincount(codes, minlength=count)
    return members @ values / np.maximum(sizes, 1)[:, None], sizes


@add_shared_entries()
@dataclass(repr=False, eq=False)
class ResponseCurves(EngineOptions, Derived):
    """Principal response curves: multivariate treatment effects over time.

    The mean of a treatment at a time, minus that of the control, is approximated by
    ``curves_[:, treatment, time] @ components_``. This is the redundancy analysis on the
    interaction of treatment and time, after the effect of time is removed.

    Parameters
    ----------
    n_components : int or None, default=1
        Number of components. None keeps all.
    control : label or None, default=None
        Label of the control treatment. None selects the first in sorted order.

    Attributes
    ----------
    curves_ : ndarray of shape (n_components, n_treatments, n_times)
        Mean score of each treatment minus that of the control at the same time. It is NaN where a
        treatment was not sampled.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each component's fraction of the variance that the treatments explain.
    shares_ : dict
        Fractions of the total variance, with the keys "time", "treatment" and "rest".
    treatments_ : ndarray of shape (n_treatments,)
        Sorted treatment labels.
    times_ : ndarray of shape (n_times,)
        Sorted times.
    components_, mean_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.4.2.
    * van den Brink, P.J. and ter Braak, C.J.F. (1999). Principal response curves: Analysis of
      time-dependent multivariate responses of biological community to stress. *Environ. Toxicol.
      Chem.*, 18, 138-148.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[0, 0], [0, 0], [3, 4], [6, 8]]
    >>> treatments = ["control", "control", "dose", "dose"]
    >>> fp.ResponseCurves().fit(X, treatments, time=[1, 2, 1, 2]).curves_[0, 1].round(3)
    array([ 5., 10.])
    """

    n_components: Any = 1
    _: KW_ONLY
    control: Any = None

    resampling_unit = None

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None, *, time: Any = None) -> Self:  # type: ignore[override]
        """Compute the response curves.

        Parameters
        ----------
        y : array-like of shape (n_samples,), default=None
            Treatment of each sample. Required.
        time : array-like of shape (n_samples,) or None, default=None
            Time of each sample. None puts all samples at one time.

        Returns
        -------
        self
            The fitted model.
        """
        table, name = self._check_units(to_table(X)), "ResponseCurves"
        divisor = self._divisor(table)
        values = real_values(table, name)
        treatments, kinds = to_groups(y, table.rows, name, may_be_numbers=True)
        time = np.zeros(len(values)) if time is None else time
        times, steps = to_groups(time, table.rows, name, "time", 1, may_be_numbers=True)
        if self.control is not None and self.control not in treatments.tolist():
            raise ValueError(
                f"control={self.control!r} is none of the treatments {treatments.tolist()[:20]}."
            )
        control = 0 if self.control is None else treatments.tolist().index(self.control)
        values = values - (mean := values.mean(axis=0))
        by_time, counts = _means(values, steps, len(times))
        cells, sizes = _means(values, kinds * len(times) + steps, len(treatments) * len(times))
        cells, sizes = (
            cells.reshape(len(treatments), len(times), -1) - by_time,
            sizes.reshape(-1, len(times)),
        )
        if not sizes[control].all():
            raise ValueError(
                f"The control has no sample at the time {times[sizes[control].argmin()]}. Drop "
                "that time."
            )
        most = max(min(int(np.count_nonzero(sizes)) - len(times), table.columns.size), 1)
        count = to_goal(
            self.n_components, most, f"the design and n_features={table.columns.size} allow {most}"
        ).count
        found = self._decompose(cells[sizes > 0], count, False, 1.0 * sizes[sizes > 0])[0]
        squares, ones = np.einsum("ij,ij->j", values, values), np.ones(len(mean))
        own, explained = Preparation(mean, ones, ones, ones == 0, squares / divisor), found.norm**2
        self._learn(
            table,
            own,
            (found.right, found.right),
            found.values**2 / divisor,
            explained / divisor,
            len(values),
            found.info,
        )
        curves = np.moveaxis((cells - cells[control]) @ found.right.T, 2, 0)
        self.curves_, self.treatments_, self.times_ = (
            np.where(sizes > 0, curves, np.nan),
            treatments,
            times,
        )
        shares = np.array([counts @ (by_time**2).sum(axis=1), explained]) / (squares.sum() or 1)
        self.shares_ = dict(
            zip(
                ("time", "treatment", "rest"),
                [*shares.tolist(), 1 - float(shares.sum())],
                strict=True,
            )
        )
        return self

    def curves(self, mode: int = 1) -> Any:
        """Return the curves of one mode as a data frame, whose `plot` method draws them.

        Parameters
        ----------
        mode : int, default=1
            The mode, counted from 1.

        Returns
        -------
        pandas.DataFrame of shape (n_times, n_treatments)
            The curves, indexed by time.
        """
        import pandas

        self._require_fit()
        return pandas.DataFrame(
            self.curves_[mode_positions(mode, self.n_components_)[0]].T,
            self.times_,
            self.treatments_,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
