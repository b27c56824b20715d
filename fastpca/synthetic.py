"""Made-up data whose modes are known: a sea-surface temperature field, and a plain matrix."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.signal import lfilter

from fastpca_kernels.matrices import slices

MODES = 100
NOISE = 0.3  # standard deviation in each cell, in degrees
PERSISTENCE = 0.9  # from one month to the next


def _patterns(north: np.ndarray, east: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An equatorial warm tongue, then waves that grow shorter."""
    tongue = np.exp(-((north / 0.2) ** 2) - ((east - 4.1) / 0.7) ** 2)
    numbers = np.sqrt(np.arange(1, MODES))[:, None] * rng.uniform(0.5, 2.5, (2, MODES - 1, 1))
    phases = rng.uniform(0, 2 * np.pi, (2, MODES - 1, 1))
    waves = np.cos(np.ceil(numbers[0]) * east + phases[0]) * np.cos(
        2 * numbers[1] * north + phases[1]
    )
    return np.vstack([tongue, waves])


def sea_surface(
    months: int = 1200, latitudes: int = 180, longitudes: int = 360, seed: int = 0
) -> tuple[xr.DataArray, xr.DataArray]:
    """Generate a global monthly temperature field with known modes.

    The field is a constant climatology, plus up to 100 modes, plus white noise. The modes are
    orthonormal under area weights, and their scores are uncorrelated red noise. Their variances are
    proportional to ``mode ** -1.2``. Cells on the artificial continents are NaN.

    Parameters
    ----------
    months : int, default=1200
        Number of monthly time steps, from January 1901.
    latitudes : int, default=180
        Number of latitudes.
    longitudes : int, default=360
        Number of longitudes.
    seed : int, default=0
        Seed of the random number generator.

    Returns
    -------
    field : DataArray of shape (months, latitudes, longitudes)
        Temperatures in degrees Celsius, as float32.
    modes : DataArray of shape (n_modes, latitudes, longitudes)
        The true modes, with their variances in the coordinate ``variance``.

    See Also
    --------
    fastpca.EOF : Estimate the modes from the field.

    Examples
    --------
    >>> field, modes = sea_surface(120, 18, 36)
    >>> field.dims, modes.dims
    (('time', 'lat', 'lon'), ('mode', 'lat', 'lon'))
    """
    rng = np.random.default_rng(seed)
    lat, lon = (
        (np.arange(latitudes) + 0.5) * 180 / latitudes - 90,
        (np.arange(longitudes) + 0.5) * 360 / longitudes,
    )
    north, east = (np.radians(angles).ravel() for angles in np.meshgrid(lat, lon, indexing="ij"))
    relief = (
        np.cos(east - 1)
        + 0.6 * np.sin(3 * east + 4 * north) * np.cos(north)
        + 0.4 * np.sin(2 * north)
    )
    sea = (relief < 0.75) & (north > -1.25)
    weights = np.sqrt(np.cos(north[sea]))
    modes = np.linalg.qr((_patterns(north[sea], east[sea], rng) * weights).T)[0].T[: months - 1]
    series = lfilter([1], [1, -PERSISTENCE], rng.standard_normal((months, len(modes))), axis=0)
    series = np.linalg.qr(series - series.mean(axis=0))[0] * np.sqrt(months - 1)
    variances = 0.1 * (weights**2).sum() * np.arange(1, len(modes) + 1) ** -1.2

    maps = np.full((len(modes), len(sea)), np.nan)
    maps[:, sea] = modes
    values = (series * np.sqrt(variances)).astype(np.float32) @ (
        maps / np.sqrt(np.cos(north))
    ).astype(np.float32)
    climate = (29 * np.cos(north) ** 2 - 1).astype(np.float32)
    for part in slices(months, 64):
        values[part] += climate + NOISE * rng.standard_normal(values[part].shape, np.float32)

    grid = {
        "lat": ("lat", lat, {"units": "degrees_north"}),
        "lon": ("lon", lon, {"units": "degrees_east"}),
    }
    time = (np.datetime64("1901-01") + np.arange(months)).astype("datetime64[s]")
    attrs = {"long_name": "synthetic sea-surface temperature", "units": "degC"}
    field = xr.DataArray(
        values.reshape(-1, latitudes, longitudes),
        {"time": time, **grid},
        ("time", "lat", "lon"),
        "sst",
        attrs,
    )
    labels = {"mode": np.arange(1, len(modes) + 1), "variance": ("mode", variances), **grid}
    return field, xr.DataArray(
        maps.reshape(-1, latitudes, longitudes), labels, ("mode", "lat", "lon")
    )


def power_law(samples: int, features: int, dtype: Any, order: Any = "C") -> np.ndarray:
    """150 modes whose variances fall as 1 / rank, in white noise, about a non-zero mean."""
    rng, rank = np.random.default_rng(0), min(150, features)
    patterns = rng.standard_normal((rank, features)) / np.sqrt(np.arange(1, rank + 1))[:, None]
    X = rng.standard_normal((samples, rank), dtype) @ patterns.astype(dtype)
    X += 0.5 * rng.standard_normal(X.shape, dtype) + 1
    return np.asarray(X, order=order)
