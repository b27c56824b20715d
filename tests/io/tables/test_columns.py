"""Which columns hold numbers, and which numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpca as fp
from fastpca.inputs.roles import assign_roles

POINTS, COMMAS, INTEGERS = ["1.5", "2.25", "0.5"], ["1,5", "2,25", "0,5"], ["1", "7", "4"]


def build_text(cells, other_cells=INTEGERS, separator=";", name="x"):
    frame = pd.DataFrame({"name": list("ABC"), name: cells, "y": other_cells})
    return frame.to_csv(index=False, sep=separator)


@pytest.mark.parametrize(
    ("cells", "other_cells", "separator", "expected"),
    [
        (["92", "2.438", "1.428"], COMMAS, ";", [92, 2438, 1428]),
        (["92", "2.438", "1.428"], POINTS, ";", [92, 2.438, 1.428]),
        (["92", "2.438", "1.428"], INTEGERS, ",", [92, 2.438, 1.428]),
        (["92", "2,438", "1,428"], INTEGERS, ",", [92, 2438, 1428]),
        (["92", "2,438", "1,428"], POINTS, "\t", [92, 2438, 1428]),
        (["92", "2,438", "1,428"], COMMAS, ",", [92, 2.438, 1.428]),
        (["1.234,5", "-2", "1.000.000"], INTEGERS, ";", [1234.5, -2, 1e6]),
        (["1\xa0234,5", "2 000", ",5"], INTEGERS, ";", [1234.5, 2000, 0.5]),
        (["1'234.5", "\u22122", "+3e+2"], INTEGERS, ";", [1234.5, -2, 300]),
        (COMMAS, POINTS, ";", [1.5, 2.25, 0.5]),
        (["4.5%", "12 %", "0"], INTEGERS, ",", [0.045, 0.12, 0]),
        (["$1,200.50", "-$3", "$-4"], INTEGERS, ",", [1200.5, -3, -4]),
        (["1,5 \u20ac", "-", "2 \u20ac"], INTEGERS, ";", [1.5, np.nan, 2]),
        (["01", "02", "12"], INTEGERS, ",", [1, 2, 12]),
    ],
)
def test_number_notations(read_text, cells, other_cells, separator, expected):
    assert_allclose(read_text(build_text(cells, other_cells, separator)).x, expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("cells", "separator", "by_point", "by_comma"),
    [
        (["92", "2.438", "1.428"], ";", [92, 2.438, 1.428], [92, 2438, 1428]),
        (["92", "2.438", "1.428"], "\t", [92, 2.438, 1.428], [92, 2438, 1428]),
        (["1,920", "2,438", "1,428"], ",", [1920, 2438, 1428], [1.92, 2.438, 1.428]),
    ],
)
def test_an_ambiguous_mark_needs_decimal(read_text, cells, separator, by_point, by_comma):
    text = build_text(cells, separator=separator)
    with pytest.raises(ValueError, match=r"decimal or a thousands mark. Set decimal \(--decimal"):
        read_text(text)
    assert read_text(text, decimal=".").x.tolist() == by_point
    assert read_text(text, decimal=",").x.tolist() == by_comma


def test_a_decimal_comma_that_appears_late_is_not_missed(read_text):
    text = "a;b\n" + "1;2\n" * 5000 + "2.438;1,5\n"
    with pytest.raises(ValueError, match="Set decimal"):
        read_text(text)
    assert read_text(text, decimal=",").iloc[-1].tolist() == [2438, 1.5]


@pytest.mark.parametrize("cell", ["l3.2", "<0.1", "(3)", "#DIV/0!", "1.2.3", "12,34,5", "n.d."])
def test_a_stray_cell_is_refused_unless_declared(read_text, cell):
    text = build_text(["1.5", cell, "2.5"])
    with pytest.raises(ValueError, match=r"column 'x' .* in row 3.*--na-values"):
        read_text(text)
    assert_array_equal(read_text(text, na_values=cell).x, [1.5, np.nan, 2.5])
    assert read_text(text, text_columns=["X"]).x.tolist() == ["1.5", cell, "2.5"]


def test_a_numeric_missing_marker(read_text):
    frame = read_text(build_text(["1.5", "-999.0", "-999"]), na_values=[-999])
    assert_array_equal(frame.x, [1.5, np.nan, np.nan])


@pytest.mark.parametrize("cells", [["5%", "0.2", "7%"], ["$5", "\u20ac2", "$7"]])
def test_mixed_units_are_refused(read_text, cells):
    with pytest.raises(ValueError, match=r"in row 3\. Write the column in one unit"):
        read_text(build_text(cells))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["00017", "00003", "120"]),
        ("zip", ["02139", "94110", "00501"]),
        ("id", ["101", "102", "102b"]),
        ("id", ["12345678901234567890", "12345678901234567891", "3"]),
        ("x", ["NA", "None", "DE"]),
        ("x", ["31.01.2024", "01.02.2024", "02.02.2024"]),
    ],
)
def test_text_stays_verbatim(read_text, name, cells):
    assert read_text(build_text(cells, name=name))[name].tolist() == cells


@pytest.mark.parametrize(
    ("name", "cells", "is_variable"),
    [
        ("NO", ["25", "82", "17"], True),
        ("No", ["25", "82", "17"], False),
        ("case", ["1", "0", "1"], True),
        ("zip", ["94110", "10001", "94110"], False),
        ("date", ["45306", "45337", "45366"], False),
        ("sales_to_date", ["45306", "45337", "45366"], True),
        ("flag", ["TRUE", "FALSE", "TRUE"], True),
    ],
)
def test_identifiers_are_no_variables(read_text, name, cells, is_variable):
    frame = read_text(build_text(cells, name=name)).assign(z=[0.5, 3, 1])
    assert (name in assign_roles(frame).variables) == is_variable
    assert name in assign_roles(frame, [name, "z"]).variables


def test_the_first_column_without_a_header_is_a_variable(read_text):
    assert assign_roles(read_text("52,7\n13,29\n38,41\n27,12\n")).variables.shape == (4, 2)


def test_summary_rows_of_a_frame_are_left_out():
    frame = pd.DataFrame(np.random.default_rng(0).random((6, 3)), list("ABCDEF"))
    roles = assign_roles(pd.concat([frame, frame.agg(["mean", "std"])]))
    pd.testing.assert_frame_equal(roles.variables, frame, check_column_type=False)
    assert roles.notes[-1] == "left out: row 8 (summary: 'std')"


def test_selecting_columns_normalizes_each_name_once(monkeypatch):
    calls = []
    monkeypatch.setattr(
        "fastpca.inputs.roles._normalize_name", lambda name: calls.append(name) or name.lower()
    )
    frame = pd.DataFrame(np.random.default_rng(0).random((4, 300))).add_prefix("c")
    selected = assign_roles(frame, ",".join(frame.columns[::2]).upper()).variables
    assert list(selected) == list(frame.columns[::2])
    assert len(calls) < 2 * frame.shape[1]


@pytest.mark.parametrize("has_id", [False, True])
@pytest.mark.parametrize("width", [5, 150])
def test_markers_and_identifiers_in_wide_and_narrow_tables(tmp_path, width, has_id):
    values = np.random.default_rng(0).integers(0, 3, (400, width)).astype(float)
    values[1::7, ::2] = values[4] = np.nan
    expected = pd.DataFrame(values, columns=[f"v{index}" for index in range(width)])
    cells = expected.map(lambda value: "NA" if np.isnan(value) else str(int(value)))
    cells.iloc[-1, 3], expected.iloc[-1, 3] = "NULL", np.nan  # a marker that the head lacks
    if has_id:
        for frame in (cells, expected):
            frame.insert(0, "id", ["NA", *(f"{index:04}" for index in range(399))])
    cells.to_csv(tmp_path / "t.csv", index=False)
    pd.testing.assert_frame_equal(fp.read_table(tmp_path / "t.csv"), expected)
