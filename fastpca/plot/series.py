"""The usual figure of each space-time method."""

from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fastpca.backends.devices import to_host
from fastpca.inference.labels import unlabelled
from fastpca.inputs.labelling import as_fields, named_fields
from fastpca.plot.drawing import (
    COLD,
    LITERAL,
    WARM,
    draw,
    draw_series,
    geography_of,
    limit_of,
    shape_of,
    units_of,
)
from fastpca.plot.fields import WIDTH

MOST_FRAMES = 4
TITLE: dict[str, Any] = {"loc": "left", "size": 10, **LITERAL}


def _get_fields(model: Any, values: Any, *dims: str) -> dict[str, xr.DataArray]:
    """Return each field by the suffix of its titles, which is empty unless fields are combined."""
    fields = named_fields(model, values, *dims)
    return {name and f", {name}": field for name, field in fields.items()}


def grid(rows: int, columns: int, like: Any, width: float = WIDTH) -> tuple[Figure, Any]:
    """Panels that are high enough for the maps among some fields."""
    height = width * max(map(shape_of, like)) + 0.65
    figure = Figure(figsize=((width + 1.3) * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _share(model: Any, mode: int) -> str:
    return f"{float(model.explained_variance_ratio_[mode]):.1%}"


def waves(model: Any, count: int) -> Figure:
    """The amplitude and the phase of each complex mode, beside its score."""
    fields = _get_fields(model, model.components("regression"), "mode", "feature")
    scores = as_fields(model.scores(normalized=True), "sample", "mode")[""]
    is_shown = (
        to_host(getattr(model, "eigenvalues_", np.zeros(model.n_components_))).imag >= 0
    )  # one of a pair
    shown, periods = np.flatnonzero(is_shown)[:count], to_host(getattr(model, "periods_", None))
    figure, panels = grid(len(shown) * len(fields), 3, fields.values())
    for (mode, name), (left, middle, right) in zip(product(shown, fields), panels, strict=True):
        pattern, score = fields[name].isel(mode=mode), scores.isel(mode=mode)
        note = draw(left, pattern.copy(data=abs(pattern.values)), 2, style="size")
        what = (
            _share(model, mode)
            if periods is None
            else f"period {periods[mode]:.3g}".replace("period inf", "decaying")
        )
        left.set_title(f"Mode {mode + 1}, {what}: amplitude{name}{note}", **TITLE)
        angles = pattern.copy(data=np.degrees(np.angle(pattern.values))).assign_attrs(
            units="degrees"
        )
        draw(middle, angles, 2, style="angle")
        middle.set_title("Phase", **TITLE)
        note = draw_series(right, {"real": score.real, "imaginary": score.imag})
        right.set_title(f"Score{note}", **TITLE)
    return figure


def sequences(model: Any, count: int) -> Figure:
    """A few of each mode's lags or phases, on one colour scale, beside its score."""
    along = getattr(model, "_lag_name", "phase")
    values = model.components("regression") if hasattr(model, "window_") else model.components()
    fields = _get_fields(model, values, "mode", along, "feature")
    scores = as_fields(model.scores(), "sample", "mode")[""].real
    frame_count = next(iter(fields.values())).sizes[along]
    frames = np.unique(np.linspace(0, frame_count, MOST_FRAMES, endpoint=False).astype(int))
    is_map = any(maps.ndim > 3 or geography_of(maps)[0] is not None for maps in fields.values())
    column_count, width = (len(frames) + 1, 2.9) if is_map else (2, WIDTH)
    figure, panels = grid(count * len(fields), column_count, fields.values(), width)
    for (mode, name), (*left, right) in zip(product(range(count), fields), panels, strict=True):
        maps = fields[name].real
        pattern, title = maps.isel(mode=mode), f"Mode {mode + 1}, {_share(model, mode)}{name}"
        for axes, frame in zip(left, frames, strict=False):
            if not is_map:
                axes.set_title(title + draw(axes, pattern, 2), **TITLE)
                continue
            draw(
                axes,
                pattern.isel({along: frame}),
                2,
                limit=limit_of(pattern),
                has_bar=axes is left[-1],
            )
            axes.set_title(
                f"{title}, " * (not frame) + f"{along} {maps[along].values[frame]}", **TITLE
            )
        right.set_title(f"Score{draw(right, scores.isel(mode=mode), 1)}", **TITLE)
    return figure


def decomposition(model: Any, groups: Any = None) -> Figure:
    """Plot the variances, w-correlations and reconstructed series of an SSA.

    For several series or a field, each panel shows the feature at which the group is strongest.

    Parameters
    ----------
    model : SSA, ExtendedEOF or CyclostationaryEOF
        A fitted model.
    groups : list of list of int, or None, default=None
        Groups of modes to reconstruct, counted from 1. None selects the first four of
        ``model.groups()``.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    See Also
    --------
    fastpca.SSA.decompose : The reconstructed series.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> ssa = fp.SSA(2, window=24).fit(np.sin(np.arange(119) * np.pi / 6))
    >>> fp.plot.decomposition(ssa).axes[0].get_ylabel()
    'variance'
    """
    if not hasattr(model, "w_correlations"):
        raise TypeError(f"model must be a fitted fp.SSA, not a {type(model).__name__}.")
    groups = [np.atleast_1d(modes) for modes in (model.groups()[:4] if groups is None else groups)]
    periods = unlabelled(model.periods())
    series = [
        (modes, name, suffix, field)
        for modes, (name, part) in zip(groups, model.decompose(groups).items(), strict=True)
        for suffix, field in _get_fields(model, part, "sample", "feature").items()
    ]
    figure = Figure(figsize=(9, 3.2 + 1.5 * len(series)), layout="constrained")
    halves: Any = figure.subfigures(2, height_ratios=[3.2, 1.5 * len(series)])
    top, bottom = halves
    left, right = top.subplots(1, 2)
    numbers = np.arange(1, model.n_components_ + 1)
    left.semilogy(
        numbers, to_host(model.explained_variance_).clip(1e-300), "o", color=COLD, markersize=4
    )
    left.set(xlabel="mode", ylabel="variance")
    shown = right.pcolormesh(
        numbers, numbers, abs(unlabelled(model.w_correlations())), cmap="Greys", vmin=0, vmax=1
    )
    right.set(aspect=1, xlabel="mode", ylabel="mode")
    top.colorbar(shown, ax=right, label="w-correlation")
    for axis in (left.xaxis, right.xaxis, right.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    panels = bottom.subplots(len(series), squeeze=False)[:, 0]
    for axes, (modes, name, suffix, field) in zip(panels, series, strict=True):
        period = periods[modes[0] - 1]
        note = draw_series(axes, {"": field})
        share = float(to_host(model.explained_variance_ratio_)[np.array(modes) - 1].sum())
        kind = f"period {period:.3g}" if period < 2 * model.window_ else "slow"
        axes.set_title(f"{name}: {share:.1%}, {kind}{suffix}{note}", **TITLE)
        axes.set_ylabel(units_of(field), **LITERAL)
    return figure


def spectrum(source: Any) -> Figure:
    """Plot the spectrum of a model or of a Monte Carlo test against frequency.

    Parameters
    ----------
    source : FrequencyPCA, MultitaperSVD or result of monte_carlo
        A fitted model, or a test result, which adds the range of the noise and marks the
        significant values.

    Returns
    -------
    matplotlib.figure.Figure
        The figure. No window is opened.

    See Also
    --------
    fastpca.monte_carlo : Test the spectrum against red noise.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((128, 3))
    >>> fp.plot.spectrum(fp.FrequencyPCA(2).fit(X)).axes[0].get_ylabel()
    'spectral density'
    """
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    if hasattr(source, "adjusted_p_values"):
        x, observed, is_lagged = (
            source.frequencies,
            unlabelled(source.observed),
            source.name == "variance",
        )
        low, high = unlabelled(source.lower), unlabelled(source.threshold)
        label = f"{1 - source.quantile:.0%} to {source.quantile:.0%} of the noise"
        axes.fill_between(x, low, high, color="0.82", linewidth=0, label=label)
        axes.plot(x, observed, "." if is_lagged else "-", color=COLD, linewidth=0.9, label="data")
        is_clear = unlabelled(source.adjusted_p_values) <= 1 - source.quantile
        axes.plot(
            x[is_clear],
            observed[is_clear],
            "o",
            color=WARM,
            markersize=4,
            label="significant among all",
        )
        axes.set(ylabel=source.name, yscale="log" if is_lagged else "linear")
    elif hasattr(source, "spectra_"):
        x = to_host(source.frequencies_)
        axes.semilogy(x, to_host(source.total_spectrum_), color="0.6", label="total")
        for mode, values in enumerate(to_host(source.spectra_).T[:8], 1):
            axes.semilogy(x, values, linewidth=1, label=f"mode {mode}")
        axes.set_ylabel("spectral density")
    elif hasattr(source, "local_fractional_variance_"):
        x, shares = to_host(source.frequencies_), to_host(source.local_fractional_variance_)
        axes.plot(x, shares, color=COLD, linewidth=0.9)
        peaks = 1 / to_host(source.periods_)
        axes.plot(peaks, np.interp(peaks, x, shares), "o", color=WARM, markersize=4, label="modes")
        axes.set_ylabel("local fractional variance")
    else:
        raise TypeError(
            "source must be a fitted FrequencyPCA or MultitaperSVD, or the result of "
            f"fp.monte_carlo, not a {type(source).__name__}."
        )
    axes.set(xlabel="cycles a time step", xlim=(0, x.max()))
    axes.legend(frameon=False)
    return figure
