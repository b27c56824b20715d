"""Singular spectrum analysis and its relatives (Jolliffe, Sections 12.2.1 and 12.2.5)."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from fastpca.docstrings import PCA_ENTRIES, WINDOW_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import check_integer
from fastpca.inputs.records import record_of
from fastpca.inputs.seasons import Calendar
from fastpca.models.series.lagged import Lagged
from fastpca.models.series.windows import Windows


@add_shared_entries(PCA_ENTRIES, WINDOW_ENTRIES)
@dataclass(repr=False, eq=False)
class SSA(Lagged):
    """Singular spectrum analysis of one series, or of several (multichannel SSA).

    It computes the SVD of the trajectory matrix, whose row t is ``X[t : t + window].ravel()``,
    without forming that matrix. A trend takes one or two modes, and each oscillation takes a pair.

    Parameters
    ----------
    center : bool, default=True
        Whether to subtract the mean of each series. R's Rssa does not subtract it.
    window : int or None, default=None
        Window length in time steps. None means a quarter of the record, and at most 60 for several
        series. Periods from ``window / 5`` to `window` are resolved best.

    Attributes
    ----------
    components_, scores_, window_, explained_variance_, explained_variance_ratio_, singular_values_
    total_variance_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_components_
    n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.2.1.
    * Golyandina, N.E., Nekrutin, V.V. and Zhigljavsky, A.A. (2001). *Analysis of Time Series
      Structure. SSA and Related Techniques*. Boca Raton: Chapman and Hall.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> t = np.arange(239)
    >>> ssa = fp.SSA(4, window=60).fit(3 * np.sin(t * np.pi / 6) + np.sin(t * np.pi / 2.5))
    >>> ssa.groups(), ssa.periods().round()
    ([[1, 2], [3, 4]], array([12., 12.,  5.,  5.]))
    """

    _: KW_ONLY
    window: int | None = None

    _centres_windows = False

    def _layout(self, record: np.ndarray, rows: Axis) -> tuple[Windows, dict[str, Any]]:
        times = record.shape[1]
        window = max(times // 4, 1) if self.window is None else self.window
        return Windows.of(
            record, check_integer(window, "window", 1, times - 1, "less than the record")
        ), {}

    def _analyse(self, table: Table) -> None:
        if self.window is None and table.columns.size > 1:
            steps = record_of(table.rows, None).shape[1]
            chosen = SSA(**self.get_params() | {"window": int(np.clip(steps // 4, 1, 60))})
            chosen._analyse(table)
            return self._adopt(chosen)
        return super()._analyse(table)


@add_shared_entries(PCA_ENTRIES, WINDOW_ENTRIES)
@dataclass(repr=False, eq=False)
class ExtendedEOF(Lagged):
    """Extended EOFs, in which each mode is a sequence of maps.

    They are the EOFs of the matrix whose row t is ``X[t : t + window * step : step].ravel()``.
    Unlike in `SSA`, each lag is centered by its own mean.

    Parameters
    ----------
    window : int, default=6
        Number of maps in a sequence.
    step : int, default=1
        Number of time steps between consecutive maps.

    Attributes
    ----------
    components_, scores_, window_, explained_variance_, explained_variance_ratio_, singular_values_
    total_variance_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_components_
    n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.2.1.
    * Weare, B.C. and Nasstrom, J.S. (1982). Examples of extended empirical orthogonal function
      analyses. *Mon. Weather Rev.*, 110, 481-485.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> wave = np.cos(2 * np.pi * (np.arange(123)[:, None] / 12 - np.arange(8) / 8))
    >>> model = fp.ExtendedEOF(2, window=4).fit(wave)
    >>> model.components().shape, model.explained_variance_ratio_.round(2)
    ((2, 4, 8), array([0.5, 0.5]))
    """

    _: KW_ONLY
    window: int = 6
    step: int = 1

    def _layout(self, record: np.ndarray, rows: Axis) -> tuple[Windows, dict[str, Any]]:
        times = record.shape[1]
        step = check_integer(self.step, "step", 1, max(times - 2, 1))
        window = check_integer(
            self.window, "window", 1, (times - 2) // step + 1, "to fit in the record"
        )
        return Windows.of(record, window, step), {}


def learn_cycle(period: Any, record: np.ndarray, rows: Axis) -> Calendar:
    period = check_integer(period, "period", 1, record.shape[1] // 3, "a third of the record")
    return Calendar.learn(rows, period, False, None, pool_members=True)


@add_shared_entries(PCA_ENTRIES, WINDOW_ENTRIES)
@dataclass(repr=False, eq=False)
class CyclostationaryEOF(Lagged):
    """Periodically extended EOFs: a map for each phase of a cycle, and a score per cycle.

    They are the EOFs of the matrix whose rows are the complete cycles,
    ``X.reshape(-1, period * n_features)``. The first sample has phase 0. Unlike Kim and Wu's
    cyclostationary EOFs, the scores are constant within a cycle.

    Parameters
    ----------
    period : int, default=12
        Number of time steps in a cycle, which is the window length.

    Attributes
    ----------
    components_, scores_, window_, explained_variance_, explained_variance_ratio_, singular_values_
    total_variance_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_components_
    n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.2.5.
    * Kim, K.-Y. and Wu, Q. (1999). A comparison study of EOF techniques: analysis of nonstationary
      data with periodic statistics. *J. Climate*, 12, 185-199.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((120, 5))
    >>> model = fp.CyclostationaryEOF(2, period=12).fit(X)
    >>> model.components().shape, model.scores().shape
    ((2, 12, 5), (10, 2))
    """

    _: KW_ONLY
    period: int = 12

    _lag_name = "phase"
    _cycle = None

    def _whole_cycles(self, record: np.ndarray, rows: Axis, cycle: Any) -> Windows:
        windows = Windows.of(record, cycle.cycle)
        starts = windows.starts[cycle.timing(rows).seasons[windows.rows[windows.starts]] == 0]
        if not len(starts):
            raise ValueError(
                f"X holds no whole cycle of {cycle.cycle} steps. Pass a longer series."
            )
        return replace(windows, starts=starts)

    def _layout(self, record: np.ndarray, rows: Axis) -> tuple[Windows, dict[str, Any]]:
        cycle = learn_cycle(self.period, record, rows)
        return self._whole_cycles(record, rows, cycle), {"_cycle": cycle}

    def _place(self, record: np.ndarray, rows: Axis) -> Windows:
        return self._whole_cycles(record, rows, self._cycle)
