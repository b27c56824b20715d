"""The steps of an EOF study, beside xarray, xeofs and statsmodels: `make bench K=study`."""

from typing import Any

import numpy as np
import xarray as xr
from cases import Case, exact_field_variances, xeofs_eof

import fastpca as fp
from fastpca.synthetic import sea_surface


def raw_field() -> xr.DataArray:
    """With a seasonal cycle of up to 6 degrees, and a trend."""
    field = sea_surface(1200, 180, 360)[0]
    steps = xr.DataArray(np.arange(1200), dims="time")
    field += (6 * np.cos(steps * np.pi / 6) * np.sin(np.radians(field.lat)) + steps / 1200).astype(
        "f"
    )
    return field


def fastpca_anomalies(field: Any, count: Any) -> np.ndarray:
    model = fp.EOF(count, anomalies="month", detrend=True).fit(field)
    model.components(), model.scores()
    return model.explained_variance_


def xarray_anomalies(field: Any, count: Any) -> np.ndarray:
    months = field.groupby("time.month")
    anomalies = (months - months.mean()).drop_vars("month")
    line = anomalies.polyfit("time", 1, skipna=False).polyfit_coefficients
    return xeofs_eof(anomalies - xr.polyval(anomalies.time, line).astype("f"), count)


def exact_anomalies(field: Any, count: Any) -> np.ndarray:
    days = (field.time - field.time[0]).dt.days.values
    Q = np.linalg.qr(np.c_[field.time.dt.month.values[:, None] == np.arange(1, 13), days])[0]
    X = field.values.reshape(len(field), -1).astype(float)
    return exact_field_variances(field.copy(data=(X - Q @ (Q.T @ X)).reshape(field.shape)), count)


def fitted(field: xr.DataArray, count: int) -> dict[str, Any]:
    from xeofs.single import EOF

    models = {
        "fastpca": fp.EOF(count).fit(field),
        "xeofs": EOF(count, use_coslat=True, random_state=0).fit(field, dim="time"),
    }
    return {
        "field": field,
        **models,
        "scores": {name: each.scores() for name, each in models.items()},
    }


def regional_field() -> xr.DataArray:
    """Forty overlapping centres of action on 65000 points."""
    rng, (y, x) = np.random.default_rng(0), np.indices((250, 260)).reshape(2, -1)
    centres, widths = rng.uniform(0, 250, (2, 40, 1)), rng.uniform(20, 45, (40, 1))
    patterns = np.exp(-((y - centres[0]) ** 2 + (x - centres[1]) ** 2) / widths**2)
    values = rng.standard_normal((300, 40)) @ patterns + 0.3 * rng.standard_normal((300, len(x)))
    coords = {"time": np.arange(300), "lat": np.linspace(-60, 60, 250), "lon": np.arange(260.0)}
    return xr.DataArray(values.reshape(300, 250, 260), coords)


def simplicity(model: Any) -> Any:
    """The varimax criterion, with Kaiser's normalisation."""
    squares = (model.components() ** 2 * model.explained_variance()).transpose("mode", ...).values
    return (squares / squares.sum(axis=0)).reshape(len(squares), -1).var(axis=1).sum()


def xeofs_varimax(models: dict[str, Any], count: Any) -> Any:
    from xeofs.single import EOFRotator

    return EOFRotator(count, max_iter=5000).fit(models["xeofs"])


def gappy_table() -> tuple[np.ndarray, np.ndarray]:
    """Twenty modes in noise, and the same with a fifth missing."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 20)) / np.arange(1, 21) ** 0.5 @ rng.standard_normal((20, 20000))
    X += 0.5 * rng.standard_normal(X.shape)
    return X, np.where(rng.random(X.shape) < 0.2, np.nan, X)


def fill_by(filling: Any) -> Any:
    return lambda data, count: fp.PCA(count, missing=filling).fit(data[1]).fill(data[1])


def statsmodels_fill(data: Any, count: Any) -> np.ndarray:
    from statsmodels.multivariate.pca import PCA

    return PCA(
        data[1], count, standardize=False, missing="fill-em", svd_full_matrices=False
    )._adjusted_data


def error_in_gaps(found: np.ndarray, data: Any) -> float:
    return np.sqrt(np.mean((found - data[0])[np.isnan(data[1])] ** 2))


def projection_by(name: str) -> Any:
    return lambda models, _: models[name].transform(models["field"]).transpose("time", ...).values


def reconstruction_by(name: str) -> Any:
    return lambda models, _: models[name].inverse_transform(models["scores"][name])


def in_double(models: dict[str, Any]) -> Any:
    return fp.EOF(10, tol=1e-10).fit(models["field"].astype(float))


LIBRARIES = ("fastpca", "xeofs")
CASES = {
    "study: anomalies, trend and 10 EOFs of 1200 x 180 x 360": Case(
        raw_field,
        10,
        {"fastpca": fastpca_anomalies, "xarray, xeofs": xarray_anomalies},
        exact_anomalies,
    ),
    "study: varimax of 20 modes on 65000 points": Case(
        lambda: fitted(regional_field(), 20),
        20,
        {"fastpca": lambda models, _: fp.rotate(models["fastpca"]), "xeofs": xeofs_varimax},
        lambda models, _: simplicity(fp.rotate(models["fastpca"], restarts=200)),
        lambda found, best: abs(1 - simplicity(found) / best),
    ),
    "study: filling 20% of 500 x 20000": Case(
        gappy_table,
        20,
        {
            "fastpca": fill_by(fp.Filling(20)),
            "choosing the rank": fill_by("fill"),
            "statsmodels": statsmodels_fill,
        },
        lambda data, _: data,
        error_in_gaps,
        allowed=0.52,
    ),
    "study: projection of 1200 x 180 x 360": Case(
        lambda: fitted(sea_surface(1200, 180, 360)[0], 10),
        10,
        {name: projection_by(name) for name in LIBRARIES},
        lambda models, _: in_double(models).scores_,
        lambda found, exact: abs(abs(found) - abs(exact)).max() / abs(exact).max(),
    ),
    "study: reconstruction of 1200 x 180 x 360": Case(
        lambda: fitted(sea_surface(1200, 180, 360)[0], 10),
        10,
        {name: reconstruction_by(name) for name in LIBRARIES},
        lambda models, _: (model := in_double(models)).inverse_transform(model.scores()[:20]),
        lambda found, exact: float(abs(found - exact).max() / abs(exact).max()),
    ),
}
