"""Figures of the samples of a table (Jolliffe, Sections 5.1, 5.3, 5.6 and 10.1)."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from fastpca.backends.devices import to_dense, to_host
from fastpca.docstrings import PLOT_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_level
from fastpca.inference.diagnostics.outliers import Outliers
from fastpca.inference.diagnostics.outliers import outliers as find_outliers
from fastpca.inference.interpretation import biplot_of
from fastpca.inference.labels import unlabelled
from fastpca.inputs.axes import Axis
from fastpca.inputs.counts import mode_positions
from fastpca.inputs.tables import in_memory, to_score_table
from fastpca.limits import require_within_limit
from fastpca.models.base import require_fitted
from fastpca.numerics.robust import squared_lengths
from fastpca.numerics.spanning import spanning_tree
from fastpca.plot.calibration import calibrated_axes, draw_scale
from fastpca.plot.planes import ACCENT, FAINT, INK, MOST_LABELS, Plane, thinned

MOST_GROUPS = 30
MOST_CURVES = 1000
LABELLED_UP_TO, EXTREMES = 60, 10
LEGEND = 150  # points
COLOURS = [
    INK,
    ACCENT,
    "#3a8f4b",
    "#e09a1c",
    "#7b52a8",
    "#2aa5b8",
    "#8a5a44",
    "#d667a8",
    "#6d6d6d",
    "#a3a82a",
]


class Group(NamedTuple):
    name: Any
    is_member: np.ndarray
    colour: Any
    marker: str


def _groups(groups: Any, rows: Axis) -> list[Group]:
    import pandas

    if groups is None:
        return [Group(None, np.ones(rows.size, bool), INK, "o")]
    values = pandas.Series(rows.arrange(groups, "groups"))
    codes, names = pandas.factorize(values, sort=True, use_na_sentinel=False)
    if len(names) > MOST_GROUPS:
        raise ValueError(
            f"groups has {len(names)} different values, but a legend holds {MOST_GROUPS}. Merge "
            "some, as with pandas.qcut."
        )
    return [
        Group("missing" if pandas.isna(name) else name, codes == i, COLOURS[i % 10], "os^"[i // 10])
        for i, name in enumerate(names)
    ]


def mode_titles(model: Any, chosen: np.ndarray) -> list[str]:
    shares = to_host(getattr(model, "explained_variance_ratio_", None))
    shares = None if shares is None or np.isnan(shares).any() else shares
    return [f"PC{i + 1}" + ("" if shares is None else f" ({shares[i]:.1%})") for i in chosen]


def two_modes(model: Any, modes: Any) -> np.ndarray:
    require_fitted(model)
    if model.n_components_ < 2 or np.size(modes) != 2:
        raise ValueError(
            f"A plane needs two modes, such as modes=(1, 2), of a model that has them; this has "
            f"{model.n_components_}. Fit more."
        )
    return mode_positions(modes, model.n_components_)


def _scores(model: Any, X: Any) -> tuple[Axis, np.ndarray]:
    require_fitted(model)
    if X is None and getattr(model, "scores_", True) is None:
        raise ValueError(f"This {type(model).__name__} has kept no scores. Pass X too.")
    table = to_score_table(
        model.scores() if X is None else model.transform(X), model.n_components_
    )[0]
    if table.values.dtype.kind == "c":
        raise TypeError("Complex scores have no place in a plane. Use fp.plot.modes.")
    return table.rows, to_host(table.values).astype(float)


def names_of(axis: Axis, chosen: np.ndarray) -> list[Any]:
    labels = getattr(axis, "labels", None)
    return [axis.describe(i) if labels is None else labels[i] for i in chosen.tolist()]


def _name_points(
    plane: Plane, points: np.ndarray, rows: Axis, labels: Any, sizes: Any = None
) -> None:
    """The most extreme first. "auto" is all of few labelled samples, and else the extremes."""
    if labels is False or labels is None:
        return
    is_auto = isinstance(labels, str) and labels == "auto"
    is_few = getattr(rows, "labels", None) is not None and rows.size <= LABELLED_UP_TO
    if sizes is None:
        sizes = squared_lengths(points / np.nanstd(points, axis=0).clip(1e-300))
    chosen = np.argsort(-np.nan_to_num(sizes, nan=-1))[
        : EXTREMES if is_auto and not is_few else MOST_LABELS
    ]
    chosen = chosen[sizes[chosen] >= 0]
    is_own = is_auto or labels is True
    plane.label(
        points[chosen], names_of(rows, chosen) if is_own else rows.arrange(labels, "labels")[chosen]
    )


def _draw_groups(plane: Plane, points: np.ndarray, groups: list[Group]) -> None:
    shown = thinned(points)
    handles = [
        plane.dots(points[shown[group.is_member[shown]]], len(shown), group.colour, group.marker)
        for group in groups
    ]
    if groups[0].name is not None:
        plane.legend(handles, [group.name for group in groups])


def _hull(points: np.ndarray) -> np.ndarray:
    from scipy.spatial import ConvexHull, QhullError

    try:
        return points[ConvexHull(points).vertices]
    except QhullError:  # they lie on a line
        return points[np.lexsort(points.T)[[0, -1]]]


def _ellipse(points: np.ndarray, level: float) -> np.ndarray:
    """It holds that share of a normal distribution with the points' mean and covariances."""
    values, vectors = np.linalg.eigh(np.cov(points.T))
    angles, radii = np.linspace(0, 2 * np.pi, 100), np.sqrt(-2 * np.log(1 - level) * values.clip(0))
    return (
        points.mean(axis=0) + np.column_stack([np.cos(angles), np.sin(angles)]) * radii @ vectors.T
    )


def _tree(model: Any, X: Any, found: np.ndarray) -> np.ndarray:
    """In all the dimensions of the data, or of the model if it has no others."""
    rows = np.flatnonzero(~np.isnan(found[:, 0]))
    require_within_limit("tree_samples", len(rows), "tree=True", "draw fewer samples")
    if X is not None and hasattr(model, "weights_") and model._calendar is None:
        table = in_memory(model._read_new(model.fill(X) if model.gaps_ else X))
        found = (to_dense(table.values) - to_host(model.mean_)) * to_host(
            model.weights_ / model.scale_
        )
        found = found[:, ~to_host(model.mask_)]
    return rows[spanning_tree(found[rows])]


@add_shared_entries(PLOT_ENTRIES)
def scores(
    model: Any,
    X: Any = None,
    modes: Any = (1, 2),
    *,
    groups: Any = None,
    hulls: bool = False,
    ellipses: bool | float = False,
    tree: bool = False,
    labels: Any = "auto",
) -> Figure:
    """Plot the samples in the plane of two modes.

    With more than 20,000 samples, only a subsample of each dense region is drawn. Isolated samples
    are always drawn.

    Parameters
    ----------
    hulls : bool, default=False
        Whether to draw the convex hull of each group.
    ellipses : bool or float, default=False
        Whether to draw the ellipse that contains 95% of each group under normality. A float sets
        another probability.
    tree : bool, default=False
        Whether to draw the minimum spanning tree of the samples, computed in all dimensions. Long
        or crossing edges show where the plane distorts distances.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    See Also
    --------
    biplot : The same plane, with the features as arrows.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 5.1.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((50, 4)) * [4, 3, 2, 1]
    >>> figure = fp.plot.scores(fp.PCA(2).fit(X), X, groups=["a", "b"] * 25, hulls=True)
    >>> len(figure.axes[0].patches)  # one hull for each group
    2
    """
    chosen, (rows, found) = two_modes(model, modes), _scores(model, X)
    points, members = found[:, chosen], _groups(groups, rows)
    level = 0.95 if isinstance(ellipses, bool) else check_level(ellipses, "ellipses")
    outlines = []
    for group in members if hulls or ellipses else []:
        own = points[group.is_member & np.isfinite(points).all(axis=1)]
        outlines += [(_hull(own), group.colour, 0.12)] if hulls and len(own) > 1 else []
        outlines += [(_ellipse(own, level), group.colour, 0)] if ellipses and len(own) > 2 else []
    plane = Plane(mode_titles(model, chosen), LEGEND * (groups is not None))
    plane.frame(np.vstack([points, *(each[0] for each in outlines)]))
    for outline, colour, fill in outlines:
        plane.axes.add_patch(
            Polygon(outline, facecolor=(colour, fill), edgecolor=colour, linewidth=0.8)
        )
    if tree:
        edges = points[_tree(model, X, found)]
        plane.axes.add_collection(
            LineCollection(list(edges), color="0.55", linewidth=0.6, zorder=1)
        )
    _draw_groups(plane, points, members)
    _name_points(plane, points, rows, labels)
    return plane.figure


def name_arrows(plane: Plane, points: np.ndarray, columns: Axis, are_points: bool = False) -> None:
    """The longest first."""
    order = np.argsort(-np.nan_to_num(squared_lengths(points)))
    order = order[np.nan_to_num(points[order]).any(axis=1)][:2000]
    if are_points:
        plane.dots(points[order], len(order), ACCENT, "^")
    else:
        plane.arrows(points[order])
    order = order[: MOST_LABELS if len(order) <= MOST_LABELS else 25]
    plane.label(points[order], names_of(columns, order), ACCENT)


@add_shared_entries(PLOT_ENTRIES)
def biplot(
    model: Any, X: Any, alpha: Any = 0, modes: Any = (1, 2), *, groups: Any = None,
    labels: Any = "auto", calibrated: Any = (),
) -> Figure:  # fmt: skip
    """Plot the samples as points and the features as arrows.

    The coordinates are those of `fastpca.biplot`. The arrows are rescaled to the extent of the
    points, and their scale is on the top axis. A correspondence analysis is drawn as its symmetric
    map, for any `alpha`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Data to plot.
    alpha : float or pair of float, default=0
        Exponent from 0 to 1 that divides the singular values between the points and the arrows, as
        in `fastpca.biplot`.
    calibrated : list of str or int, default=()
        Features of a `PCA` that get an axis in their own units. The orthogonal projection of a
        sample on that axis is its fitted value.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 5.3.
    * Gabriel, K.R. (1971). The biplot graphic display of matrices with application to principal
      component analysis. *Biometrika*, 58, 453-467.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((50, 4)) * [4, 3, 2, 1]
    >>> figure = fp.plot.biplot(fp.PCA(2).fit(X), X)
    >>> figure.axes[0].get_xlabel()
    'PC1 (54.9%)'
    """
    two_modes(model, modes)
    rows, points, arrows, chosen = biplot_of(model, X, alpha, modes)
    axes = calibrated_axes(model, calibrated, alpha, arrows)
    plane = Plane(mode_titles(model, chosen), LEGEND * (groups is not None), top=16)
    if is_symmetric := hasattr(model, "column_coordinates"):
        points = _scores(model, X)[1][:, chosen]
        arrows, factor = unlabelled(model.column_coordinates())[:, chosen], 1.0
    else:
        factor = float(np.nanmax(abs(points)) / (np.nanmax(abs(arrows)) or 1)) * 0.85 or 1.0
        arrows = arrows.T * factor
        top = plane.axes.secondary_xaxis(
            "top", functions=(lambda x: np.divide(x, factor), lambda x: np.multiply(x, factor))
        )
        top.tick_params(colors=ACCENT, labelsize=8)
    plane.frame(np.vstack([points, arrows]))
    _draw_groups(plane, points, _groups(groups, rows))
    name_arrows(plane, arrows, model._columns, is_symmetric)
    for mean, step in axes:
        draw_scale(plane, mean, step)
    _name_points(plane, points, rows, labels)
    return plane.figure


@add_shared_entries(PLOT_ENTRIES)
def andrews(model: Any, X: Any = None, modes: Any = None, *, groups: Any = None) -> Figure:
    """Plot the Andrews curve of each sample's scores z.

    The curve is ``f(t) = z1 / sqrt(2) + z2 * sin(t) + z3 * cos(t) + z4 * sin(2 * t) + ...``.
    Distances between curves are proportional to those between the scores. With more than 1000
    samples, the 50 most extreme and a random subsample are drawn.

    Parameters
    ----------
    modes : list of int or None, default=None
        Modes to use, counted from 1. The first modes show clusters, and the last show outliers.
        None selects all.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 5.6.
    * Andrews, D.F. (1972). Plots of high-dimensional data. *Biometrics*, 28, 125-136.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((50, 4)) * [4, 3, 2, 1]
    >>> fp.plot.andrews(fp.PCA(3).fit(X), X).axes[0].get_ylabel()
    'f(t)'
    """
    rows, found = _scores(model, X)
    found = found if modes is None else found[:, mode_positions(modes, model.n_components_)]
    shown = np.flatnonzero(~np.isnan(found[:, 0]))
    if len(shown) > MOST_CURVES:
        extreme = shown[np.argsort(-squared_lengths(found[shown]))[:50]]
        shown = np.union1d(extreme, np.random.default_rng(0).choice(shown, MOST_CURVES - 50, False))
    angles, numbers = np.linspace(-np.pi, np.pi, 241), np.arange(found.shape[1])[:, None]
    waves = np.where(
        numbers % 2, np.sin((numbers + 1) // 2 * angles), np.cos(numbers // 2 * angles)
    )
    waves[0] = 0.5**0.5
    plane, members = Plane(["t", "f(t)"], LEGEND * (groups is not None)), _groups(groups, rows)
    for group in members:
        curves = [
            np.column_stack([angles, each]) for each in found[shown[group.is_member[shown]]] @ waves
        ]
        alpha = float(np.clip(8 / len(shown) ** 0.5, 0.2, 0.9))
        plane.axes.add_collection(
            LineCollection(curves, color=group.colour, linewidth=0.7, alpha=alpha)
        )
    plane.axes.autoscale_view()
    plane.axes.set_xlim(-np.pi, np.pi)
    if groups is not None:
        handles = [
            Line2D([], [], color=group.colour, marker="s", linestyle="") for group in members
        ]
        plane.legend(handles, [group.name for group in members])
    return plane.figure


def outlier_map(model: Any, X: Any = None, *, level: float = 0.975, labels: Any = "auto") -> Figure:
    """Plot each sample's orthogonal distance against its score distance, with the cutoffs.

    Samples on the right are extreme within the subspace of the components. Samples at the top are
    far from that subspace. Those in the upper right corner are both, and can distort an ordinary
    PCA.

    Parameters
    ----------
    model : estimator or Outliers
        A fitted model, or the result of `fastpca.outliers`.
    X : array-like of shape (n_samples, n_features) or None, default=None
        Data to plot. Required unless `model` is a result of `fastpca.outliers`.
    level : float, default=0.975
        Probability that a regular sample is below each cutoff. It is ignored for a result of
        `fastpca.outliers`.
    labels : "auto", bool or array-like of shape (n_samples,), default="auto"
        Labels of the outliers. "auto" and True use the row labels, and False draws none. "auto"
        labels only the ten most extreme, unless there are at most 60 labeled samples.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    See Also
    --------
    fastpca.outliers : The distances and cutoffs.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((50, 4)) * [4, 3, 2, 1]
    >>> fp.plot.outlier_map(fp.RobustPCA(2).fit(X), X).axes[0].get_xlabel()
    'score distance'
    """
    found = model if isinstance(model, Outliers) else find_outliers(model, X, level=level)
    points = np.column_stack(
        [unlabelled(each).ravel() for each in (found.score_distance, found.orthogonal_distance)]
    )
    plane, limits = (
        Plane(["score distance", "orthogonal distance"]),
        (found.score_cutoff, found.orthogonal_cutoff),
    )
    plane.frame(np.vstack([points, limits]), is_map=False)
    plane.axes.axvline(limits[0], color=FAINT, linestyle="--", linewidth=1)
    plane.axes.axhline(limits[1], color=FAINT, linestyle="--", linewidth=1)
    is_out = found._sizes > 1
    _draw_groups(plane, points, [Group(None, ~is_out, INK, "o"), Group(None, is_out, ACCENT, "o")])
    _name_points(plane, points, found._axis, labels, np.where(is_out, found._sizes, -1))
    return plane.figure
