"""Every model, through every option that adds state, and a record of its public outputs.

Run as a script, this saves the models of the installed fastpca in the archive of its format
version. For an old version, put a checkout of that version first on PYTHONPATH.
"""

import dataclasses
import inspect
import json
import re
import sys
import tarfile
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import xarray as xr

import fastpca as fp

ARCHIVE_DIRECTORY = Path(__file__).parent / "data/saved"
RECORDED_VALUE_COUNT = 6

# NumPy guarantees the stream of RandomState, but not that of Generator.
rng = np.random.RandomState(0)
SAMPLE_COUNT = 48
NAMES = list("abcdef")
TIMES = pd.date_range("2000-01-01", periods=SAMPLE_COUNT, freq="MS", unit="ns")
CLASSES = np.array(["u", "v", "w"])[np.arange(SAMPLE_COUNT) % 3]
FACTORS = rng.laplace(size=(SAMPLE_COUNT, 2)) + 0.7 * (CLASSES[:, None] == ["u", "v"])
LOADINGS = np.array([[1.2, 1, 0.9, 0.2, 0.1, 0.3], [0.1, 0.2, 0.1, 0.8, 0.7, 0.9]])
X = 12 + FACTORS @ LOADINGS + 0.6 * rng.standard_normal((SAMPLE_COUNT, 6))
Y = X[:, :3] @ rng.standard_normal((3, 3)) + rng.standard_normal((SAMPLE_COUNT, 3))
LANDMARKS = 5 * rng.standard_normal((4, 2)) + rng.standard_normal((SAMPLE_COUNT, 4, 2))
X_WITH_GAPS = np.where(rng.uniform(size=X.shape) < 0.04, np.nan, X)
COLUMN_WEIGHTS = np.array([1, 2, 0, 1, 0.5, 1e-6])
SAMPLE_WEIGHTS = 1.0 + np.arange(SAMPLE_COUNT) % 4
FRAME = pd.DataFrame(X, TIMES, NAMES)
POLARS_FRAME = pl.DataFrame(X, NAMES)
CATEGORIES = pd.DataFrame({"kind": CLASSES, "is_high": X[:, 0] > 12, "is_low": X[:, 3] < 12})
MIXED_FRAME = CATEGORIES.assign(a=X[:, 1], b=X[:, 4])


def make_field(values, name):
    """Three latitudes, of which one is the pole, and one masked cell."""
    values = np.c_[values, values[::-1, :3]].reshape(SAMPLE_COUNT, 3, 3)
    values[:, 0, 0] = np.nan
    coords = {"time": TIMES, "lat": [0.0, 45, 90], "lon": [0.0, 120, 240], "height": 2.0}
    return xr.DataArray(values, coords, ("time", "lat", "lon"), name, {"units": "K"})


FIELD = make_field(X, "tas")
OTHER_FIELD = make_field(np.roll(X, 1, axis=0) + rng.standard_normal(X.shape), "tos")
FIELD_WITH_GAPS = make_field(X_WITH_GAPS, "tas")
DATASET = xr.Dataset({"tas": FIELD, "tos": OTHER_FIELD})
CFTIME_FIELD = FIELD.assign_coords(
    time=xr.date_range("0001-01-01", periods=SAMPLE_COUNT, freq="MS", calendar="360_day")
)
ANOMALIES = {"anomalies": "month", "detrend": True}
FORMAT_VERSION = sys.modules[fp.save.__module__].VERSION
APPROXIMATE = {"approximate": True} if FORMAT_VERSION >= 4 else {}


class Case(NamedTuple):
    build: Callable
    X: object
    y: object = None
    first_version: int = 3


def fit_case(name, X, y=None, *, first_version=3, fit_options=None, **parameters):
    def build():
        arguments = (X,) if y is None else (X, y)
        return getattr(fp, name)(**parameters).fit(*arguments, **(fit_options or {}))

    return Case(build, X, y, first_version)


def pca_case(name, X, first_version, **parameters):
    return fit_case(name, X, first_version=first_version, n_components=3, **parameters)


def rotation_case(case, method="varimax", **options):
    return case._replace(
        build=lambda: fp.rotate(case.build(), method, **options),
        first_version=max(case.first_version, 2),
    )


def fit_in_batches(model, X, batch_size, is_solved=False):
    for start in range(0, len(X), batch_size):
        model.partial_fit(X[start : start + batch_size])
    if is_solved:
        model.components()
    return model


CASES = {
    "pca": pca_case("PCA", X, 1),
    "pca_float32": pca_case("PCA", X.astype(np.float32), 1, whiten=True),
    "pca_complex": pca_case("PCA", X + 1j * X[::-1], 1),
    "pca_uncentered": pca_case("PCA", X, 1, center=False, ddof=0),
    "pca_pandas": pca_case("PCA", FRAME, 1, standardize=True),
    "pca_polars": pca_case("PCA", POLARS_FRAME, 1),
    "pca_weights": pca_case("PCA", FRAME, 1, weights=pd.Series(COLUMN_WEIGHTS, NAMES)),
    "pca_sample_weight": pca_case("PCA", X, 1, fit_options={"sample_weight": SAMPLE_WEIGHTS}),
    "pca_generator": Case(
        lambda: fp.PCA(2, random_state=np.random.default_rng(0)).fit(X), X, None, 1
    ),
    "pca_random_state": Case(
        lambda: fp.PCA(2, random_state=np.random.RandomState(0)).fit(X), X, None, 1
    ),
    "pca_set_output": Case(lambda: fp.PCA(2).set_output(transform="pandas").fit(X), X, None, 1),
    "pca_covariance": Case(lambda: fp.PCA(2).fit_covariance(FRAME.cov()), FRAME, None, 1),
    "pca_unfitted": Case(lambda: fp.PCA(0.9, whiten=True), X, None, 1),
    **{
        f"pca_{missing}": pca_case("PCA", X_WITH_GAPS, 2, missing=missing)
        for missing in ("drop_samples", "mean", "pairwise", "fill")
    },
    "pca_drop_features": pca_case("PCA", np.c_[X, X_WITH_GAPS], 2, missing="drop_features"),
    "pca_partial_fit": Case(lambda: fit_in_batches(fp.PCA(3), FRAME, 20), FRAME),
    "pca_partial_fit_solved": Case(lambda: fit_in_batches(fp.PCA(3), X, 1, is_solved=True), X),
    "pca_partial_fit_too_few": Case(lambda: fp.PCA(5).partial_fit(X[:4]), X),
    "pca_fit_then_partial_fit": Case(lambda: fp.PCA().fit(X[:30]).partial_fit(X[30:]), X),
    "pca_partial_fit_approximate": Case(
        lambda: fp.PCA(2).fit_covariance(np.cov(X.T), 30).partial_fit(X, **APPROXIMATE), X
    ),
    "eof": pca_case("EOF", FIELD, 1),
    "eof_array": pca_case("EOF", FIELD.values, 1),
    "eof_pandas": pca_case("EOF", FRAME, 1),
    "eof_polars": pca_case("EOF", POLARS_FRAME, 1),
    "eof_cftime": pca_case("EOF", CFTIME_FIELD, 1),
    "eof_stacked": pca_case("EOF", FIELD.stack(cell=["lat", "lon"]), 1, weights="coslat"),
    "eof_weights": pca_case("EOF", FIELD, 1, weights=1 + FIELD.lat / 90, whiten=True),
    "eof_anomalies": pca_case("EOF", FIELD, 2, anomalies="month"),
    "eof_members": fit_case(
        "EOF",
        xr.concat([FIELD, FIELD**2 / 300], pd.Index(["a", "b"], name="member")),
        first_version=4,
        fit_options={"dim": ["member", "time"]},
        n_components=3,
        **ANOMALIES,
    ),
    "eof_cycle": pca_case("EOF", FIELD.values, 2, anomalies=4),
    "eof_detrend": pca_case("EOF", CFTIME_FIELD, 2, detrend=True),
    "eof_fill": Case(
        lambda: fp.EOF(3, missing=fp.Filling(2), **ANOMALIES).fit(FIELD_WITH_GAPS),
        FIELD_WITH_GAPS,
        None,
        2,
    ),
    "eof_dataset": pca_case("EOF", DATASET, 2, standardize="field"),
    "eof_field_list": pca_case("EOF", [FIELD, OTHER_FIELD], 2),
    "eof_t_mode": pca_case("EOF", FIELD, 2, fit_options={"dim": ["lat", "lon"]}),
    "eof_oriented": Case(lambda: fp.EOF(3).fit(FIELD).oriented(index=-X[:, 1]), FIELD, None, 2),
    "eof_dask": Case(lambda: fp.EOF(3).fit(FIELD.chunk(time=20)), FIELD),
    "eof_partial_fit": Case(lambda: fit_in_batches(fp.EOF(3), FIELD, 20), FIELD),
    "eof_partial_fit_solved": Case(
        lambda: fit_in_batches(fp.EOF(3), FIELD[:6], 3, is_solved=True), FIELD
    ),
    "eof_unfitted": Case(lambda: fp.EOF(4, weights="coslat"), FIELD, None, 1),
    "ppca": pca_case("PPCA", FRAME, 2),
    "ppca_gaps": fit_case("PPCA", X_WITH_GAPS, first_version=2, n_components=2),
    "ppca_partial_fit": Case(lambda: fit_in_batches(fp.PPCA(2), X, 20, is_solved=True), X),
    "rotated_unfitted": Case(lambda: fp.Rotated(fp.EOF(3), "promax"), FIELD, None, 2),
    "rotated_default": fit_case("Rotated", X, first_version=2, n_modes=2),
    **{
        name.lower(): pca_case(name, FIELD, 3, **parameters)
        for name, parameters in {
            "HilbertEOF": {},
            "SSA": {},
            "ExtendedEOF": {"window": 3, "step": 2},
            "CyclostationaryEOF": {"period": 4},
            "POP": {"lag": 2},
            "CyclostationaryPOP": {"period": 4},
            "MultitaperSVD": {},
            "FrequencyPCA": {},
            "MaxAutocorrelation": {},
            "EOT": {},
        }.items()
    },
    **{
        f"{name.lower()}_fill": pca_case(name, FIELD_WITH_GAPS, 3, missing="fill", **ANOMALIES)
        for name in ("HilbertEOF", "ExtendedEOF", "POP", "MaxAutocorrelation")
    },
    "hilberteof_unpadded": pca_case("HilbertEOF", X, 3, padding=None),
    "ssa_series": pca_case("SSA", FRAME["a"], 3, window=8, detrend=True),
    "ssa_unfitted": Case(lambda: fp.SSA(4, window=8), X),
    **{
        name.lower(): fit_case(name, FIELD, OTHER_FIELD)
        for name in ("MaxCovariance", "CCA", "RDA", "SignalToNoise")
    },
    "maxcovariance_anomalies": fit_case("MaxCovariance", FIELD, OTHER_FIELD, lag=1, **ANOMALIES),
    "cca_frames": fit_case("CCA", FRAME, pd.DataFrame(Y, TIMES), n_pcs=(4, None), ridge=(0.1, 0)),
    "cca_unfitted": Case(lambda: fp.CCA(1, ridge=0.5), X, Y),
    "optimalfingerprint": fit_case(
        "OptimalFingerprint", FIELD, OTHER_FIELD[:2] - 12, n_components=4
    ),
    **{
        name.lower(): fit_case(name, FRAME, n_components=2)
        for name in (
            "CompositionalPCA",
            "CorrespondenceAnalysis",
            "FactorAnalysis",
            "FunctionalPCA",
            "GeneralizedPCA",
            "ICA",
            "InteractionPCA",
            "KernelPCA",
            "MixturePPCA",
            "PrincipalCoordinates",
            "RankPCA",
            "RobustPCA",
            "SCoT",
            "SCoTLASS",
            "ShapePCA",
            "SparsePCA",
            "Sphering",
        )
    },
    "constrainedpca": fit_case("ConstrainedPCA", X, n_components=2, orthogonal_to=np.ones(6)),
    "correspondenceanalysis_multiple": fit_case("CorrespondenceAnalysis", CATEGORIES),
    "mixedpca": fit_case("MixedPCA", MIXED_FRAME, n_components=2),
    "factoranalysis_promax": fit_case(
        "FactorAnalysis", X_WITH_GAPS, n_components=2, rotation="promax", missing="mean"
    ),
    "factoranalysis_covariance": Case(lambda: fp.FactorAnalysis(2).fit_covariance(np.cov(X.T)), X),
    "sparsepca_covariance": Case(lambda: fp.SparsePCA(2).fit_covariance(np.cov(X.T)), X),
    "functionalpca_basis": pca_case("FunctionalPCA", X, 3, basis="fourier", smoothing=1e-4),
    "generalizedpca_metrics": pca_case(
        "GeneralizedPCA", X, 3, metric=np.eye(6) + 0.2, fit_options={"row_metric": SAMPLE_WEIGHTS}
    ),
    "kernelpca_precomputed": fit_case("KernelPCA", X @ X.T, kernel="precomputed"),
    "principalcoordinates_cityblock": fit_case("PrincipalCoordinates", X, metric="cityblock"),
    "principalcoordinates_precomputed": fit_case(
        "PrincipalCoordinates", abs(X[:9, None] - X[:9]).sum(axis=2), metric="precomputed"
    ),
    "principalcurve": fit_case("PrincipalCurve", X[:, :3], standardize=True),
    **{
        f"robustpca_{method}": fit_case("RobustPCA", X, n_components=2, method=method)
        for method in ("mcd", "t", "spherical", "pursuit")
    },
    "shapepca_landmarks": pca_case("ShapePCA", LANDMARKS, 3),
    "tucker": fit_case("Tucker", X.reshape(-1, 3, 2)),
    "weightedpca": fit_case("WeightedPCA", X_WITH_GAPS),
    "partialpca": fit_case("PartialPCA", FRAME, Y[:, 0], n_components=2),
    "partialpca_categories": fit_case("PartialPCA", X, CLASSES, n_components=2),
    "responsecurves": fit_case(
        "ResponseCurves", X, CLASSES, fit_options={"time": np.arange(SAMPLE_COUNT) % 4}
    ),
    **{
        name.lower(): fit_case(name, FRAME, Y[:, 0])
        for name in ("PCR", "PLS", "Ridge", "LatentRootRegression", "TotalLeastSquares")
    },
    **{
        f"{name.lower()}_responses": fit_case(name, X, pd.DataFrame(Y, columns=list("pqr")))
        for name in ("PCR", "PLS", "Ridge")
    },
    "ridge_alphas": fit_case("Ridge", X, Y[:, 0], alpha=[0.1, 10]),
    "ridge_unfitted": Case(lambda: fp.Ridge(alpha=np.array([1.0, 2])), X),
    **{
        name.lower(): fit_case(name, FRAME, CLASSES, n_components=2)
        for name in ("CanonicalVariates", "CommonPCA", "Discriminant", "PLSDA", "PooledPCA")
    },
    "discriminant_quadratic": fit_case(
        "Discriminant", X, CLASSES, n_components=3, n_best=2, kind="quadratic", within=True
    ),
    "simca": fit_case("SIMCA", FRAME, CLASSES, n_components={"u": 1, "v": 2, "w": 2}),
}
CASES |= {
    "rotated_pca": rotation_case(CASES["pca_pandas"], scaling="inverse"),
    "rotated_eof": rotation_case(CASES["eof_fill"], "promax", modes=[1, 3]),
    "rotated_dataset": rotation_case(CASES["eof_dataset"], "oblimin"),
    "rotated_ppca": rotation_case(CASES["ppca"]),
    "rotated_partial_fit": rotation_case(CASES["pca_partial_fit"]),
    "rotated_hilberteof": rotation_case(CASES["hilberteof"]),
    "rotated_maxcovariance": rotation_case(CASES["maxcovariance_anomalies"]),
    "rotated_cca": rotation_case(CASES["cca_frames"], "promax"),
    "cca_side": Case(lambda: CASES["cca"].build().x_, FIELD),
}


def build_model(name):
    with warnings.catch_warnings(action="ignore"):
        return CASES[name].build()


def format_labels(labels):
    return " ".join(map(str, np.ravel(np.asarray(labels, object))))


def flatten_output(name, value):
    """Yield (name, record) pairs. A record is text, or a few of the numbers and their sum."""
    if hasattr(value, "get_params"):
        yield name, type(value).__name__
        yield from flatten_output(f"{name}.get_params()", value.get_params(deep=False))
        for attribute in ("components_", "explained_variance_"):
            if attribute in vars(value):
                yield from flatten_output(f"{name}.{attribute}", getattr(value, attribute))
    elif dataclasses.is_dataclass(value):
        yield from flatten_output(name, vars(value))
    elif isinstance(value, dict | xr.Dataset):
        for key, item in value.items():
            yield from flatten_output(f"{name}[{key}]", item)
    elif isinstance(value, list | tuple):
        yield from flatten_output(name, dict(enumerate(value)))
    elif isinstance(value, np.random.Generator | np.random.RandomState):
        yield name, type(value).__name__
    elif value is None or isinstance(value, str):
        yield name, str(value)
    else:
        yield from flatten_array(name, value)


def flatten_array(name, value):
    labels = []
    if isinstance(value, xr.DataArray):
        coords = [f"{key} {format_labels(value[key])}" for key in sorted(value.coords)]
        labels = [value.name, value.dims, value.attrs.get("units"), *coords]
    elif isinstance(value, pd.DataFrame | pd.Series):
        labels = [format_labels(axis) for axis in value.axes]
    elif isinstance(value, pl.DataFrame):
        labels = value.columns
    if labels:
        yield f"{name} labels", " | ".join(map(str, [type(value).__name__, *labels]))
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        yield name, format_labels(array)
        return
    numbers = (array.real + np.pi * array.imag).astype(float).ravel()
    step = max(len(numbers) // RECORDED_VALUE_COUNT, 1)
    checksum = np.nansum(abs(numbers) * np.linspace(1, 2, len(numbers)))
    recorded = [*array.shape, checksum, *numbers[::step][:RECORDED_VALUE_COUNT]]
    yield name, [float(f"{number:.9g}") for number in recorded]


def extract_numbers(summary):
    """The wording of a summary may change, but its numbers come from the state."""
    return " ".join(re.findall(r"\d+\.?\d*", re.sub(r"(?m)^solver .*", "", summary)))


def list_calls(model, case):
    """Yield (name, function) for each public attribute and each way to call a public method."""
    arguments = {0: (), 1: (case.X,), 2: (case.X, case.y)}
    # The solver info of a deferred solve describes today's solver, not the file.
    skipped = () if "n_components_" in vars(model) else ("info_",)
    yield "get_params()", lambda: model.get_params(deep=False)
    yield "summary()", lambda: extract_numbers(model.summary())
    yield "inverse_transform()", lambda: model.inverse_transform(model.transform(case.X))
    yield "components(regression)", lambda: model.components("regression")
    yield "components(correlation)", lambda: model.components("correlation")
    hasattr(model, "components_")  # runs a deferred solve, which creates the attributes
    for name in dir(model):
        if name.startswith(("_", "fit", "set_", "get_", "partial", "summary", "inverse", *skipped)):
            continue
        if name.endswith("_"):
            yield name, lambda name=name: getattr(model, name)
        elif inspect.isfunction(getattr(type(model), name, None)):
            for count, values in arguments.items():
                yield f"{name}/{count}", lambda n=name, v=values: getattr(model, n)(*v)
    if getattr(model, "error_bound_", None) == 0 or not hasattr(model, "components_"):
        yield "partial_fit()", lambda: model.partial_fit(case.X).explained_variance_


def record_outputs(model, case, expected=None):
    """The result of every public call that succeeds. This may modify the model.

    With an earlier record as `expected`, only its calls are made, and their errors are raised.
    """
    outputs = {}
    expected_calls = {re.match(r"[^.\[ ]+", key)[0] for key in expected or ()}
    for name, call in list_calls(model, case):
        if expected and name not in expected_calls:
            continue
        try:
            with warnings.catch_warnings(action="error"):
                value = call()
        except Exception:  # the model has no such output, or the method takes other arguments
            if expected:
                raise
            continue
        outputs |= flatten_output(name, value)
    return outputs


def get_archive_path(version):
    return ARCHIVE_DIRECTORY / f"format-{version}.tar.xz"


def write_archive():
    with (
        tempfile.TemporaryDirectory() as directory,
        tarfile.open(get_archive_path(FORMAT_VERSION), "w:xz") as archive,
    ):
        for name, case in CASES.items():
            if case.first_version <= FORMAT_VERSION:
                model = build_model(name)
                fp.save(model, Path(directory, f"{name}.fastpca"))
                Path(directory, f"{name}.json").write_text(json.dumps(record_outputs(model, case)))
        for path in sorted(Path(directory).iterdir(), key=lambda path: (path.suffix, path.name)):
            archive.add(path, path.name)
    print(f"wrote {get_archive_path(FORMAT_VERSION)} with {fp.__file__}")


if __name__ == "__main__":
    write_archive()
