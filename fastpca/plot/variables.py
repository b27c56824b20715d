"""Figures of the variables of a table."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from fastpca.backends.devices import to_host
from fastpca.docstrings import PLOT_ENTRIES, add_shared_entries
from fastpca.inference.interpretation import Interpretation, correlations_of
from fastpca.inference.labels import unlabelled
from fastpca.inputs.counts import mode_positions
from fastpca.inputs.tables import to_table
from fastpca.models.rows import require_linear
from fastpca.plot.drawing import COLD, LITERAL, WARM
from fastpca.plot.planes import FAINT, HEIGHT, INK, Plane, shortened
from fastpca.plot.samples import mode_titles, name_arrows, names_of, two_modes

MOST_BARS, MOST_PANELS = 40, 8


@add_shared_entries(PLOT_ENTRIES)
def loadings(model: Any, modes: Any = None) -> Figure:
    """Plot the loadings as bars, with one panel for each mode.

    With more than 40 features, the 40 with the largest loadings are shown.

    Parameters
    ----------
    modes : list of int or None, default=None
        Up to eight modes, counted from 1. None selects the first four.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    See Also
    --------
    correlation_circle : The correlations of the features with two modes.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((50, 4)) * [4, 3, 2, 1]
    >>> len(fp.plot.loadings(fp.PCA(3).fit(X)).axes)
    3
    """
    require_linear(model, "plot.loadings")
    count = model.n_components_
    chosen = np.arange(min(count, 4)) if modes is None else mode_positions(modes, count)
    if len(chosen) > MOST_PANELS:
        raise ValueError(
            f"modes has {len(chosen)} modes, but a figure holds {MOST_PANELS}. Pass fewer."
        )
    values = to_host(model.components_)[chosen]
    sizes = (abs(values) / abs(values).max(axis=1, keepdims=True)).max(axis=0)
    shown = np.sort(np.argsort(-sizes, kind="stable")[:MOST_BARS])
    figure = Figure(
        figsize=(2 + 1.5 * len(chosen), 0.9 + 0.19 * max(len(shown), 6)), layout="constrained"
    )
    panels, places = (
        figure.subplots(1, len(chosen), sharex=True, squeeze=False)[0],
        range(len(shown)),
    )
    for axes, own, title in zip(panels, values[:, shown], mode_titles(model, chosen), strict=True):
        axes.barh(places, own, color=np.where(own > 0, WARM, COLD))
        axes.axvline(0, color="0.3", linewidth=0.6)
        axes.set(yticks=[], ylim=(len(shown) - 0.4, -0.6))
        axes.set_title(title, size=10)
        axes.spines[["top", "right", "left"]].set_visible(False)
    names = [shortened(name) for name in names_of(model._columns, shown)]
    panels[0].set_yticks(places, names, size=8, **LITERAL)
    if len(shown) < len(sizes):
        figure.supxlabel(
            f"the {len(shown)} of {len(sizes)} variables with the largest loadings", size=9
        )
    return figure


@add_shared_entries(PLOT_ENTRIES)
def correlation_circle(model: Any, modes: Any = (1, 2), *, interpretation: Any = None) -> Figure:
    """Plot the correlations of each feature with the scores of two modes.

    The two modes explain most of the variance of a feature whose arrow ends near the unit circle.

    Parameters
    ----------
    interpretation : Interpretation or None, default=None
        Result of `fastpca.interpret`, whose supplementary variables are added as points.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    See Also
    --------
    fastpca.interpret : The correlations as a table.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((50, 4)) * [4, 3, 2, 1]
    >>> fp.plot.correlation_circle(fp.PCA(2).fit(X)).axes[0].get_xlabel()
    'PC1 (54.9%)'
    """
    require_linear(model, "plot.correlation_circle")
    chosen = two_modes(model, modes)
    plane = Plane(mode_titles(model, chosen), width=HEIGHT)
    plane.frame(np.array([[-1.08, -1.08], [1.08, 1.08]]))
    plane.axes.add_patch(Circle((0, 0), 1, fill=False, color=FAINT))
    name_arrows(plane, correlations_of(model)[chosen].T, model._columns)
    if interpretation is not None and not isinstance(interpretation, Interpretation):
        raise TypeError(
            f"interpretation must be the result of fp.interpret, not {interpretation!r}."
        )
    if interpretation is not None and interpretation.supplementary_correlations is not None:
        extra = interpretation.supplementary_correlations
        points = unlabelled(extra)[:, chosen]
        plane.dots(points, len(points))
        plane.label(points, names_of(to_table(extra).rows, np.arange(len(points))), INK)
    return plane.figure
