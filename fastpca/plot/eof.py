"""The maps and time series of an EOF analysis."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fastpca.backends.devices import to_host
from fastpca.inference.outcomes import require_bootstrap_of
from fastpca.inputs.counts import check_integer
from fastpca.inputs.fields import time_dims
from fastpca.inputs.labelling import as_fields, named_fields
from fastpca.models.prepared import MAPS
from fastpca.models.series.ssa import SSA
from fastpca.plot.drawing import LITERAL, draw, draw_series, geography_of, shape_of
from fastpca.plot.fields import MOST_PANELS, WIDTH
from fastpca.plot.series import TITLE, decomposition, grid, sequences, spectrum, waves


def _significant(model: Any, loadings: Any) -> dict[str, Any]:
    """By field, where a loading's interval leaves out zero."""
    low, high = (named_fields(model, end, *MAPS) for end in loadings.interval())
    return {name: (low[name] > 0) | (high[name] < 0) for name in low}


def _describe_missing_interval(loadings: Any, mode: int) -> str:
    """A title's suffix, so that a map without stippling is not read as insignificant."""
    reason = None if loadings is None else loadings.reasons[mode]
    return "" if reason is None else f"\nno stippling: {reason}"


def _usual_kind(model: Any) -> str:
    """With correlated scores, a regression map mixes the patterns that the rotation separated."""
    if model._correlations is None:
        return "regression"
    return (
        "regression"
        if abs(to_host(model._correlations) - np.eye(model.n_components_)).max() < 1e-6
        else "unit"
    )


def _pairs(model: Any, count: int, kind: str | None, errors: Any) -> Figure:
    patterns = model.homogeneous_patterns(kind or "regression")
    columns = []  # the title, the maps and the stippling of each field
    for index, (side, side_name) in enumerate(zip(model._sides(), "Xy", strict=True)):
        marks = {} if errors is None else _significant(side, errors.components[index])
        for name, maps in named_fields(side, patterns[index], *MAPS).items():
            title = str(name or getattr(side._columns, "name", None) or side_name)
            columns.append((title, maps, marks.get(name)))
    scores = [as_fields(each, "sample", "mode")[""] for each in model.scores(normalized=True)]
    figure, panels = grid(count, len(columns) + 1, [maps for _, maps, _ in columns])
    for mode, (*left, right) in enumerate(panels):
        prefix = f"Mode {mode + 1}, {float(model.squared_covariance_fraction_[mode]):.1%}: "
        for axes, (title, maps, mask) in zip(left, columns, strict=True):
            if maps.ndim == 1:  # an index has no map
                axes.set_axis_off()
                continue
            note = draw(
                axes, maps.isel(mode=mode), 2, None if mask is None else mask.isel(mode=mode)
            )
            if prefix:
                note += _describe_missing_interval(errors and errors.components[0], mode)
            axes.set_title(prefix + title + note, **TITLE)
            prefix = ""
        note = draw_series(
            right, {name: each.isel(mode=mode) for name, each in zip("Xy", scores, strict=True)}
        )
        right.set_title(f"Correlation {float(model.correlations_[mode]):.2f}{note}", **TITLE)
    return figure


def modes(model: Any, n_modes: int = 4, *, kind: str | None = None, errors: Any = None) -> Figure:
    """Plot the map of each leading mode next to its scores, scaled to unit variance.

    The color scale is centered on zero, and masked cells are gray. Of a field with further
    dimensions, the first level is drawn.

    Complex modes are drawn as amplitude and phase, coupled fields as both maps, and extended and
    cyclostationary modes as sequences of maps. An `SSA` is passed to `decomposition`, and a
    `FrequencyPCA` to `spectrum`.

    Parameters
    ----------
    model : estimator
        A fitted model of a field, such as `EOF`.
    n_modes : int, default=4
        Maximum number of modes to plot, up to 24.
    kind : {"regression", "unit", "correlation", "explained_variance"} or None, default=None
        Kind of map, as in `EOF.components`. None selects "regression", or "unit" if the scores are
        correlated.
    errors : result object or None, default=None
        Result of `bootstrap`. Cells whose interval excludes zero are stippled. A mode that is not
        separated has no intervals, which its title states.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    See Also
    --------
    maps : Any maps, with a common color scale.

    Examples
    --------
    >>> import fastpca as fp
    >>> from fastpca.synthetic import sea_surface
    >>> field, _ = sea_surface(24, 9, 18)
    >>> fp.plot.modes(fp.EOF(1).fit(field)).axes[1].get_title("left")
    'PC 1'
    """
    if not (getattr(model, "_is_for_fields", False) or hasattr(model, "x_")):
        raise TypeError(f"model must be a fitted fp.EOF, not a {type(model).__name__}.")
    model._require_fit()
    count = min(check_integer(n_modes, "n_modes", 1, MOST_PANELS), model.n_components_)
    if errors is not None:
        require_bootstrap_of(model, errors, "errors")
    if hasattr(model, "x_"):
        return _pairs(model, count, kind, errors)
    if isinstance(model, SSA):
        return decomposition(model, model.groups()[:count])
    if hasattr(model, "spectra_"):
        return spectrum(model)
    if not hasattr(model, "amplitude"):
        return sequences(model, count)
    if model.components_.dtype.kind == "c":
        return waves(model, count)
    scores = as_fields(model.scores(normalized=True), "sample", "mode")[""]
    fields = named_fields(model, model.components(kind or _usual_kind(model)), *MAPS)
    marks = {} if errors is None else _significant(model, errors.components)
    count, is_t_mode = (
        min(count, model.n_components_),
        geography_of(scores)[0] is not None and not time_dims(scores),
    )
    height = WIDTH * max(map(shape_of, [scores] if is_t_mode else fields.values())) + 0.65
    figure = Figure(
        figsize=((WIDTH + 1.4) * (len(fields) + 1), height * count), layout="constrained"
    )
    prefix = "Rotated " * hasattr(model, "rotation_")
    word, series = (
        ("EOF", "PC") if prefix or hasattr(model, "fit_covariance") else ("Mode", "Score")
    )
    for mode, (*left, right) in enumerate(figure.subplots(count, len(fields) + 1, squeeze=False)):
        share = float(model.explained_variance_ratio_[mode])
        title = f"{prefix}{word} {mode + 1}: {share:.1%} of the variance"
        suffix = _describe_missing_interval(errors and errors.components, mode)
        for axes, (name, field) in zip(left, fields.items(), strict=True):
            marked = marks[name].isel(mode=mode) if marks else None
            note = draw(axes, field.isel(mode=mode), 2, marked)
            text = ", ".join(filter(None, [title if axes is left[0] else "", name]))
            axes.set_title(text + note + suffix * (axes is left[0]), loc="left", size=10, **LITERAL)
        note = draw(right, scores.isel(mode=mode), 2 if is_t_mode else 1)
        right.set_title(f"{prefix}{series} {mode + 1}{note}", loc="left", size=10, **LITERAL)
        right.set_ylabel("" if is_t_mode else "standard deviations")
    return figure
