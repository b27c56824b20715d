import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import fastpca as fp
from fastpca.containers.cf.decoding import decode_field
from fastpca.containers.cf.references import select_field


def make_record(frequency, label="start", has_bounds=False, seed=0, count=40, start="2000"):
    edges = pd.date_range(start, periods=count + 1, freq=frequency)
    labels = {
        "start": edges[:-1],
        "middle": edges[:-1] + (edges[1:] - edges[:-1]) / 2,
        "end": edges[1:],
    }[label]
    values = np.random.default_rng(seed).standard_normal((count, 4))
    dataset = xr.Dataset({"v": (("time", "x"), values)}, {"time": labels})
    if has_bounds:
        dataset["bounds"] = ("time", "nv"), np.c_[edges[:-1], edges[1:]]
        dataset.time.attrs["bounds"] = "bounds"
    return decode_field(select_field(dataset, "v"))


def to_series(field):
    return field[:, 0] if hasattr(field, "dims") else field[0]


CALLS = {
    "coupled": lambda X, y: fp.MaxCovariance(2).fit(X, y).singular_values_,
    "combined": lambda X, y: fp.EOF(3).fit([X, y]).explained_variance_,
    "oriented": lambda X, y: fp.EOF(4).fit(X).oriented(index=to_series(y)).components_,
    "response": lambda X, y: fp.PCR(2).fit(X, to_series(y)).coef_,
    "weights": lambda X, y: fp.EOF(2).fit(X, sample_weight=1 + to_series(y) ** 2).components_,
}
STYLES = [("start", False), ("middle", False), ("start", True), ("middle", True), ("end", True)]


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("frequency", ["D", "MS", "QS-DEC", "YS"])
def test_records_match_by_period(call, frequency):
    expected = call(make_record(frequency), make_record(frequency, seed=1))
    order = np.random.default_rng(0).permutation(40)
    for first in STYLES:
        for second in STYLES:
            if frequency in ("D", "MS") or first[1] or second[1]:
                X, y = make_record(frequency, *first), make_record(frequency, *second, seed=1)
                assert_allclose(call(X, y[order]), expected, err_msg=f"{first}, {second}")


@pytest.mark.parametrize("name", ["coupled", "oriented", "response", "weights"])
def test_frames_match_by_month(name):
    X, y = make_record("MS", "middle").to_pandas(), make_record("MS", seed=1).to_pandas()
    expected = CALLS[name](X, y.set_axis(X.index))
    for first in (X, X.to_period("M"), make_record("MS", "end", True)):
        assert_allclose(CALLS[name](first, y[::-1]), expected)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("has_bounds", [False, True])
@pytest.mark.parametrize(
    "frequencies", [("YS", "MS"), ("QS", "MS"), ("MS", "D"), ("7D", "D"), ("D", "6h"), ("6h", "h")]
)
def test_different_frequencies_are_refused(call, has_bounds, frequencies):
    coarse = make_record(frequencies[0], has_bounds=has_bounds, count=8)
    fine = make_record(frequencies[1], count=300)
    for X, y in [(coarse, fine), (fine, coarse)]:
        with pytest.raises(ValueError, match="different frequencies"):
            call(X, y)


def test_numeric_times_of_different_frequencies_are_refused():
    monthly = make_record("MS", count=96).assign_coords(time=2000 + np.arange(96) / 12)
    with pytest.raises(ValueError, match="different frequencies"):
        fp.MaxCovariance(1).fit(monthly[::12], monthly)


def test_selected_months_match_a_monthly_record():
    X, y = make_record("MS", "end", True, count=96), make_record("MS", count=96, seed=1)
    for indices in (np.arange(0, 96, 12), np.r_[0:96:12, 1:96:12], [3, 4, 9, 20, 50, 77]):
        expected = CALLS["coupled"](X.values[indices], y.values[indices])
        assert_allclose(CALLS["coupled"](X[indices], y), expected)
    model = fp.MaxCovariance(2, pair_by="month").fit(y[::12], y)
    assert_allclose(model.singular_values_, CALLS["coupled"](y.values[::12], y.values[::12]))


@pytest.mark.parametrize("name", ["coupled", "combined", "oriented"])
def test_equal_labels_that_may_mean_different_months_are_refused(name):
    with pytest.raises(ValueError, match="may mark starts or ends"):
        CALLS[name](make_record("MS", "end", True), make_record("MS", start="2000-02"))


def test_hours_match_across_time_zones():
    X, y = (make_record("h", seed=seed).to_pandas().tz_localize("UTC") for seed in (0, 1))
    for name in ("coupled", "response"):
        assert_allclose(CALLS[name](X, y.tz_convert("Asia/Tokyo")[::-1]), CALLS[name](X, y))
