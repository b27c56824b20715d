"""Every public function gives the same numbers for device arrays as for NumPy arrays."""

from importlib.util import find_spec
from numbers import Number

import cupy
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fastpca as fp
from benchmarks.calls import CALLS, Study
from fastpca.backends.devices import to_host
from fastpca.solvers.options import SolverInfo

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("ignore:Heywood case"),
]

SHAPES = {"tall": (120, 8), "wide": (96, 130)}
NOT_FUNCTIONS_OF_DATA = {"ConvergenceError", "Filling", "GpuError", "config", "plot"}
EXTRA_CALLS = {
    "compare": lambda study: fp.compare(study.X, 2, methods="fastpca cupy", seconds=0).data,
    "plot.maps": lambda study: len(fp.plot.maps(study.eof.components()).axes),
}
# Arrays as options. `to` converts a list to an array on the side of the data.
OPTION_CALLS = {
    "Ridge alpha": lambda s, to: fp.Ridge(alpha=to([0.1, 10])).fit(s.X, s.y),
    "Discriminant priors": lambda s, to: fp.Discriminant(2, priors=to([1, 2, 3])).fit(
        s.X, s.groups
    ),
    "TotalLeastSquares errors": lambda s, to: fp.TotalLeastSquares(errors=to([1, 2, 3])).fit(
        s.X[:, :2], s.y
    ),
    "FunctionalPCA grid": lambda s, to: fp.FunctionalPCA(2, grid=to([0, 1, 3, 4, 6, 9])).fit(
        s.X[:, :6]
    ),
    "MultitaperSVD periods": lambda s, to: fp.MultitaperSVD(periods=to([6, 12])).fit(s.X),
    "SparsePCA n_nonzero": lambda s, to: fp.SparsePCA(2, n_nonzero=to([2, 3])).fit(s.narrow),
    "GeneralizedPCA diagonal": lambda s, to: fp.GeneralizedPCA(2, metric=s.cells[0]).fit(
        s.X, row_metric=s.cells[:, 0]
    ),
    "GeneralizedPCA matrix": lambda s, to: fp.GeneralizedPCA(2, metric=s.S).fit(s.narrow),
    "ConstrainedPCA vector": lambda s, to: fp.ConstrainedPCA(2, orthogonal_to=s.X[0]).fit(s.X),
    "ConstrainedPCA covariate": lambda s, to: fp.ConstrainedPCA(2).fit(s.X, s.y),
    "PrincipalCoordinates condensed": lambda s, to: fp.PrincipalCoordinates(
        2, metric="precomputed"
    ).fit(to([3.0, 4, 5])),
    "PCA.fit_covariance mean": lambda s, to: fp.PCA(2).fit_covariance(s.S, mean=s.narrow[0]),
    "PCR.predict": lambda s, to: fp.PCR(2).fit(s.X, s.y).predict(s.X),
    "PCR.score": lambda s, to: fp.PCR(2).fit(s.X, s.y).score(s.X, s.y),
    "Discriminant.score": lambda s, to: fp.Discriminant(2).fit(s.X, s.groups).score(s.X, s.groups),
    "EOF.oriented": lambda s, to: s.eof.oriented(index=s.y, modes=to([1, 2])),
    "compare_subspaces arrays": lambda s, to: fp.compare_subspaces(s.X[:2], s.X[2:4]),
    "sensitivity change": lambda s, to: fp.sensitivity(s.pca, s.X, to([0.1, 0.2, 0.3])),
    "interpret supplementary": lambda s, to: fp.interpret(s.pca, s.X, supplementary=s.y),
    "bootstrap indices": lambda s, to: fp.bootstrap(
        s.pca, s.X, indices=to(np.random.default_rng(0).integers(len(s.X), size=(5, len(s.X))))
    ),
}
ALL_CALLS = CALLS | EXTRA_CALLS
_studies = {}


@pytest.fixture(scope="module", autouse=True)
def _close_studies():
    yield
    while _studies:
        _studies.popitem()[1].close()


def get_study(shape, convert):
    """Not a module fixture, because the stand-in is connected for each test."""
    if (shape, convert) not in _studies:
        _studies[shape, convert] = Study(*shape, convert)
    return _studies[shape, convert]


def collect_numbers(value, path="result"):
    """Yield (path, host array) for the public numeric content of a result."""
    value = to_host(value.data if isinstance(value, xr.DataArray) else value)
    if isinstance(value, pd.DataFrame):
        value = value.select_dtypes("number")
    if isinstance(value, np.ndarray | Number | pd.DataFrame | pd.Series):
        if np.asarray(value).dtype.kind in "biufc":
            yield path, np.asarray(value)
        return
    if isinstance(value, tuple | list):
        members = dict(enumerate(value))
    elif isinstance(value, dict | xr.Dataset):
        members = dict(value)
    elif type(value).__module__.startswith("fastpca") and not isinstance(value, SolverInfo):
        members = {key: item for key, item in vars(value).items() if not key.startswith("_")}
    else:
        return
    for key, member in members.items():
        yield from collect_numbers(member, f"{path}.{key}")


def test_every_public_name_is_called():
    public_names = {*fp.__all__, *(f"plot.{name}" for name in fp.plot.__all__)}
    assert public_names - {name.split()[0] for name in ALL_CALLS} == NOT_FUNCTIONS_OF_DATA


def assert_same_on_both_sides(call):
    expected, actual = (dict(collect_numbers(call(to))) for to in (np.asarray, cupy.asarray))
    assert actual.keys() == expected.keys()
    for path, values in expected.items():
        scale = abs(np.nan_to_num(values.astype(complex), posinf=0, neginf=0)).max(initial=0)
        np.testing.assert_allclose(
            actual[path], values, rtol=0, atol=1e-5 * scale + 1e-12, err_msg=path
        )


@pytest.mark.parametrize("name", ALL_CALLS)
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_device_results_match_host_results(shape, name):
    module = {"to_netcdf": "netCDF4", "read_table": "bs4"}.get(name)
    if module and not find_spec(module):
        pytest.skip(f"needs {module}")
    assert_same_on_both_sides(lambda to: ALL_CALLS[name](get_study(shape, to)))


@pytest.mark.parametrize("name", OPTION_CALLS)
def test_options_may_be_device_arrays(name):
    assert_same_on_both_sides(lambda to: OPTION_CALLS[name](get_study(SHAPES["tall"], to), to))
