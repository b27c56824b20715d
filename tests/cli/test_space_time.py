from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import make_field

import fastpca as fp
from fastpca.io.tables.options import TableOptions
from fastpca.io.tables.series import read_series

FIELD = make_field()
OTHER = make_field(longitudes=6).roll(time=2).rename("u")
DATES = pd.date_range("2001-01-01", periods=60, freq="MS")
VALUES = (1000 + 30 * np.sin(np.arange(60)) + np.arange(60) ** 1.5).round(2)
TABLE = pd.DataFrame({"date": DATES, "flow": VALUES})


@pytest.mark.parametrize("method", ["mca", "cca", "rda"])
def test_two_fields(run, method):
    OTHER.assign_coords(time=OTHER.time + np.timedelta64(14, "D")).to_netcdf("b.nc")
    status, printed, complaints = run(
        f"mca in.nc b.nc --method {method} --modes 2 --lag 1 --region-b -30 60 0 200 --detrend "
        "--test 20 --bootstrap 5 -o out.nc --save m --plot m.png"
    )
    model = {"mca": fp.MaxCovariance, "cca": fp.CCA, "rda": fp.RDA}[method](2, lag=1, detrend=True)
    model.fit(FIELD, OTHER[:, 1:5, :4])
    assert (status, complaints) == (0, "")
    assert model.summary() in printed
    out = xr.load_dataset("out.nc")
    assert_allclose(out.y_heterogeneous, model.heterogeneous_patterns()[1])
    assert_allclose(out.y_scores, model.scores()[1])
    assert out.y_components_standard_error.dims == out.y_components.dims
    assert run("project m in.nc -o scores.nc")[0] == 0
    assert_allclose(xr.load_dataset("scores.nc").scores, model.transform(FIELD))


def test_ssa_of_a_field_and_of_a_series_in_netcdf(run):
    FIELD[:, 0, 0].to_netcdf("one.nc")
    for name, data in [("in.nc", FIELD), ("one.nc", FIELD[:, 0, 0])]:
        status, _, complaints = run(
            f"ssa {name} --modes 3 --groups 1+2,3 --test 9 -o out.nc --plot a.png --spectrum b.png "
            "--save m"
        )
        assert (status, complaints) == (0, "")
        expected = fp.SSA(3).fit(data)
        assert_allclose(
            xr.load_dataset("out.nc").group_1, expected.reconstruct([1, 2], with_mean=False)
        )
        assert run(f"project m {name}")[0] == 0


SAVED = {
    "plain": TABLE.to_csv(index=False),
    "European": TABLE.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "American": TABLE.to_csv(index=False, date_format="%m/%d/%Y", header=["Date", "FLOW"]),
    "thousands": TABLE.assign(flow=[f"{x:,.2f}" for x in VALUES]).to_csv(index=False),
    "titles": "\ufeffRiver flow, 2001-2005\n\n"
    + TABLE.to_csv(index=False, sep="\t").replace("\n", "\r\n\t\r\n"),
    "parts": pd.DataFrame({"Year": DATES.year, "Month": DATES.month, "x": VALUES}).to_csv(
        index=False, sep=" "
    ),
    "newest first": TABLE[::-1].to_csv(index=False, date_format="%Y-%m"),
    "bare": "\n".join(map(str, VALUES)),
    "one column of commas": "flow\n" + "\n".join(f"{x:.2f}".replace(".", ",") for x in VALUES),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_series_as_people_save_it(run, text):
    Path("x.csv").write_text(text, encoding="utf-8")
    assert run("ssa x.csv --modes 3 -o out.nc")[::2] == (0, "")
    assert_allclose(
        xr.load_dataset("out.nc").explained_variance, fp.SSA(3).fit(VALUES).explained_variance_
    )


def test_a_date_format_settles_ambiguous_dates(run):
    Path("x.csv").write_text(TABLE[:12].to_csv(index=False, date_format="%d/%m/%Y"))
    assert run("ssa x.csv --modes 2 --date-format %d/%m/%Y -o out.nc --save m")[0] == 0
    assert (xr.load_dataset("out.nc").group_1.time == DATES[:12]).all()
    assert run("project m x.csv --date-format %d/%m/%Y -o scores.nc")[0] == 0
    expected = fp.SSA(2).fit_transform(VALUES[:12])
    assert_allclose(xr.load_dataset("scores.nc").scores, expected)


@pytest.mark.parametrize("gap", ["", "NA", '""'])
def test_a_missing_value_keeps_its_step_in_a_series_without_times(tmp_path, gap):
    (path := tmp_path / "x.csv").write_text(f"flow\n1.5\n2.5\n{gap}\n4.5\n0.5\n\n")
    assert_allclose(read_series(path, [], TableOptions())[0], [1.5, 2.5, np.nan, 4.5, 0.5])


def test_a_series_in_a_workbook_or_a_parquet_file(run):
    TABLE.to_excel("x.xlsx", index=False)
    TABLE.to_parquet("x.parquet")
    for name in ("x.xlsx", "x.parquet"):
        assert run(f"ssa {name} --modes 3 -o out.nc")[0] == 0
        result = xr.load_dataset("out.nc")
        assert (result.group_1.time == DATES).all()
        assert_allclose(result.explained_variance, fp.SSA(3).fit(VALUES).explained_variance_)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE.assign(rain=1.5).to_csv(index=False), "", "several series: flow, rain"),
        (TABLE.to_csv(index=False), "--var rain", "which has: flow"),
        (TABLE.to_csv(index=False), "--groups 1-2", "--groups takes"),
        (TABLE.drop(7).to_csv(index=False), "", "uneven step"),
        (
            TABLE.assign(flow=[*VALUES[:9], "high", *VALUES[10:]]).to_csv(index=False),
            "",
            "also 'high'",
        ),
        (
            TABLE.assign(flow=[f"1,{x:03}" for x in range(60)]).to_csv(index=False),
            "",
            "decimal or a thousands",
        ),
        (TABLE[:12].to_csv(index=False, date_format="%d/%m/%Y"), "", "the day or the month"),
        ("", "", "it is empty"),
    ],
    ids=range(8),
)
def test_a_table_that_cannot_be_read_says_why(run, text, options, message):
    Path("x.csv").write_text(text)
    status, _, complaints = run(f"ssa x.csv {options}")
    assert (status, len(complaints.splitlines())) == (1, 1)
    assert message in complaints
