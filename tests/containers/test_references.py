import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fastpca.containers.cf.references import find_referenced_variable, select_field

EDGES = pd.date_range("2000", periods=7, freq="MS")
DATASET = xr.Dataset(
    {
        "tas": (("time", "cell"), np.arange(24.0).reshape(6, 4)),
        "time_bounds": (("time", "bound"), np.c_[EDGES[:-1], EDGES[1:]]),
        "area": ("cell", [1.0, 2, 3, 4]),
    },
    {"time": EDGES[1:], "lat": ("cell", [0.0, 10, 20, 30])},
)


@pytest.fixture(params=["dataset", "file"])
def field(request, tmp_path):
    if request.param == "dataset":
        return select_field(DATASET, "tas")
    DATASET.to_netcdf(tmp_path / "tas.nc")
    return 2 * xr.load_dataset(tmp_path / "tas.nc").tas


@pytest.mark.parametrize("selection", [slice(None), slice(4, 1, -1), 3])
def test_variable_follows_the_selected_labels(field, selection):
    actual = find_referenced_variable(field.isel(time=selection), "time_bounds")
    np.testing.assert_array_equal(actual, DATASET.time_bounds[selection])


def test_variable_of_other_labels_is_not_returned(field):
    shifted = field.assign_coords(time=field.time - np.timedelta64(15, "D"))
    assert find_referenced_variable(shifted, "time_bounds") is None
    assert find_referenced_variable(field[:, ::-1], "area") is None
    assert find_referenced_variable(field[:, :2], "area") is None
    assert find_referenced_variable(field, "absent") is None


def test_selection_does_not_modify_the_dataset():
    select_field(DATASET, "tas")
    assert DATASET.tas.encoding == {}


def test_source_file_is_closed_and_read_again_after_a_change(tmp_path):
    for scale in (1, 2):
        DATASET.assign(area=scale * DATASET.area).to_netcdf(tmp_path / "tas.nc")
        field = xr.load_dataset(tmp_path / "tas.nc").tas
        assert find_referenced_variable(field, "time_bounds").shape == (6, 2)
        np.testing.assert_array_equal(find_referenced_variable(field, "area"), scale * DATASET.area)
