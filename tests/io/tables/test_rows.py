"""Which rows of a text table are the header, samples, or neither."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

HEADER = "name,a,b,c,d\n"
ROWS = (
    "A,3.1,8.2,1.7,4.4\nB,5.9,2.3,7.1,6.8\nC,4.2,6.6,2.9,9.3\n"
    "D,7.7,1.4,5.5,2.1\nE,2.6,9.1,3.8,5.2\nF,6.3,4.7,8.4,7.9\n"
)
VALUES = np.array([row.split(",")[1:] for row in ROWS.split()], float)
BARE_ROWS = "".join(row[2:] + "\n" for row in ROWS.split())
TABLE = HEADER + ROWS


def get_values(frame):
    return frame.select_dtypes("number").to_numpy()


@pytest.mark.parametrize(
    "header",
    [
        "country,1990,2000,2010,2015",
        "x,2015,2010,2000,1990",
        "x,400.2,402.1,404.1,406.0",
        "sample,3,1,5,2",
        "x,1,2,3,4",
        "x,1990,2000,2010,Total",
        "#,a,b,c,d",
        "x,2020-01,2020-02,2020-03,2020-04",
    ],
)
@pytest.mark.parametrize("title", ["", "Title\n\n", "# a, b, c, d\n", "x,Year,Year,Year,Year\n"])
def test_a_header_is_no_sample(read_text, title, header):
    if "3,1,5" in header and "," in title:
        title = "# comment\n"
    frame = read_text(f"{title}{header}\n{ROWS}")
    assert list(frame) == header.split(",")
    assert_array_equal(get_values(frame), VALUES)


@pytest.mark.parametrize(
    "text",
    [
        "Survey, second wave\n\n" + TABLE,
        "exported,2024\nby,Ann\n\n" + TABLE,
        "sep=,\n" + TABLE,
        "# a comment, with 1, 2, 3\n" * 500 + TABLE,
        '"Two\nlines"\n' + TABLE,
        ",size,,mass,\n" + TABLE,
        HEADER + "unit,mm,kg,g,%\n" + ROWS,
        HEADER + ",(mm),(mm),(g),(g)\n" + ROWS,
        "# " + TABLE,
        TABLE.replace("\n", "\n\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace("\n", ",\r\n"),
        HEADER + ROWS.replace("\n", ",\n"),
        TABLE.replace("C,", ",,,,\n   \nC,"),
        TABLE.replace("C,", "# checked, 2020\nC,"),
        TABLE.replace("C,", HEADER + "C,"),
        TABLE + "\nSource: survey, 2020\n",
        TABLE + "Note: n = 6,,,,\nsee, the, long, list, of, other, notes\n",
        TABLE + "Mean,5.0,5.4,4.9,6.0\nSD,2.0,3.1,2.5,2.6\n",
        TABLE + "\nTOTAL,29.8,,,\n\nSource: survey\n",
        TABLE + "Max,7.7,9.1,8.4,9.3\n",
        TABLE + "World,29.8,32.3,29.4,35.7\n",
        HEADER + "All,29.8,32.3,29.4,35.7\n" + ROWS,
        "```csv\n" + TABLE + "```\n",
        TABLE.replace(",", "  \t"),
        "A title of six words here\n" + TABLE.replace(",", " ").replace(".", ","),
    ],
    ids=lambda text: None if len(text) < 10 else str(len(text)),
)
def test_other_rows_are_left_out(read_text, text):
    frame = read_text(text)
    assert list(frame) == ["name", "a", "b", "c", "d"]
    assert frame.name.tolist() == list("ABCDEF")
    assert_array_equal(get_values(frame), VALUES)


@pytest.mark.parametrize(
    "row",
    [
        "#7,1.5,2.5,3.5,9.5",
        "Z,5.5,,,",
        "Z,5.5",
        "SD,1.5,2.5,3.5,9.5",
        "Max,1.5,2.5,3.5,9.5",
        "NA,1.5,2.5,3.5,9.5",
        ",1.5,2.5,3.5,9.5",
        "Z,1990,2000,2010,2015",
    ],
)
@pytest.mark.parametrize("position", [0, 3, 6])
def test_unusual_samples_are_kept(read_text, row, position):
    rows = ROWS.split()
    rows.insert(position, row)
    frame = read_text(HEADER + "\n".join(rows) + "\n")
    label, first_value = row.split(",")[:2]
    assert (len(frame), frame.attrs["notes"]) == (7, [])
    assert (frame.name.fillna("")[position], frame.a[position]) == (label, float(first_value))


def test_a_missing_marker_may_start_a_row(read_text):
    frame = read_text("a,b,c\n#N/A,2.5,7\n1,5,2\nNA,NA,NA\n#9,9,9\n3,9,4\n")
    assert_array_equal(frame, [[np.nan, 2.5, 7], [1, 5, 2], [np.nan] * 3, [3, 9, 4]])
    assert frame.attrs["notes"] == ["left out: row 5 (comment: '#9')"]


def test_a_total_below_a_column_of_years(read_text):
    frame = read_text("year,a,b\n2001,1.5,2\n2003,2.5,7\n2004,0.5,1\nTotal,4.5,10\n")
    assert frame.to_dict("list") == {
        "year": [2001, 2003, 2004],
        "a": [1.5, 2.5, 0.5],
        "b": [2, 7, 1],
    }


def test_metadata_above_a_single_series(read_text):
    frame = read_text("station,Chur\nelevation,556\n\ndate,flow\n" + "2001-01,1.5\n" * 9)
    assert frame.to_dict("list") == {"date": ["2001-01"] * 9, "flow": [1.5] * 9}


@pytest.mark.parametrize("rows", [ROWS, BARE_ROWS, "Title\n" + BARE_ROWS, "# x\n" + BARE_ROWS])
def test_a_table_without_a_header(read_text, rows):
    frame = read_text(rows)
    assert frame.columns[0] == "column 1"
    assert_array_equal(get_values(frame), VALUES)


@pytest.mark.parametrize("separator", ",\t ")
def test_row_names_as_r_writes_them(read_text, separator):
    frame = read_text(("a,b,c,d\n" + ROWS).replace(",", separator))
    assert list(frame) == ["column 1", "a", "b", "c", "d"]
    assert_array_equal(frame[list("abcd")], VALUES)


def test_a_header_as_numpy_writes_it(read_text):
    frame = read_text(("# a,b,c,d\n" + BARE_ROWS).replace(",", " "))
    assert_array_equal(frame[list("abcd")], VALUES)


def test_repeated_names_stay_distinct(read_text):
    frame = read_text("name,a,a,a (2),\n" + ROWS)
    assert list(frame) == ["name", "a", "a (3)", "a (2)", "column 5"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,a,b,c\n" + ROWS, "row 2 has more cells than the 4 of the header"),
        ("a,b,c\n" + BARE_ROWS, "row 2 has more cells than the 3 of the header"),
        ("a,b,c,d,\n" + ROWS, "lacks the name of either the first or the last column"),
        (HEADER + BARE_ROWS, "has 5 names, but the rows have at most 4 cells"),
        (TABLE.replace("4.2", "4,2"), "row 4 has more cells"),
        (HEADER + ROWS * 300 + "G,1,2,3,4,5\n", "row 1802 has more cells"),
        (HEADER + ROWS * 300 + "G,1,2,3,4,5\n" + ROWS * 300, "Expected 5 fields in line 1802"),
        (TABLE.replace("4.2,", "").replace(",", " "), "row 4 has fewer than 5 cells"),
        (TABLE + "G,n.d.,n.d.,n.d.,n.d.\n", "'n.d.' in row 8"),
        (HEADER + "G,<1,<2,<3,<4\n" + ROWS, "'<1' in row 2"),
        ("date,flow\n2001-01,about 5\n" + "2001-02,1.5\n" * 5, "'about 5' in row 2"),
        (TABLE + "G,1.5,2", "ends after 3 of the 5 cells of a row, so it may be cut short"),
        (TABLE + "G,1.5,", "ends after 3 of the 5 cells"),
        ("a,b,c\n1,2,3\n4,6,5\n9,8,7\n3", "ends after 1 of the 3 cells"),
        ("a,b\nx,y\n", "no row of numbers"),
        *((text, "it is empty") for text in ["", "\xa0\n", "# a note\n", ",,,\n,,,\n", ";;\n"]),
    ],
    ids=lambda text: text[:30],
)
def test_misaligned_or_incomplete_rows_are_refused(read_text, text, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}"):
        read_text(text)


@pytest.mark.parametrize("last_row", ["3,1,", "3,1\n", "3,1,NA"])
def test_a_last_row_may_end_with_a_missing_value(read_text, last_row):
    frame = read_text("a,b,c\n1,2,3\n4,6,5\n9,8,7\n" + last_row)
    assert_array_equal(frame.iloc[-1], [3, 1, np.nan])


@pytest.mark.parametrize(
    ("text", "option", "row_counts"),
    [
        ("x,1043,2210,1877,950\n" + ROWS, "header_row", {0: 7, 1: 6}),
        (TABLE + "\nsurvey,2020\n", "skip_footer", {0: 7, 1: 6}),
    ],
    ids=["header", "footer"],
)
def test_an_ambiguous_row_is_refused_with_its_option(read_text, text, option, row_counts):
    with pytest.raises(ValueError, match=f"Set {option}"):
        read_text(text)
    assert {value: len(read_text(text, **{option: value})) for value in row_counts} == row_counts


@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize("footer", ["Source: a,b,c,d,e,f,2020\n", "Source: survey,2020"])
def test_the_footer_of_a_long_file(read_text, separator, footer):
    frame = read_text((HEADER + ROWS * 300 + footer).replace(",", separator))
    assert_array_equal(get_values(frame), np.tile(VALUES, (300, 1)))


def test_values_may_start_late(read_text):
    frame = read_text("date,flow\n" + "2001-01-01,NA\n" * 3000 + "2001-01-02,1.5\n" * 3)
    assert_array_equal(frame.flow, [np.nan] * 3000 + [1.5] * 3)


def test_skip_footer_turns_off_the_detection(read_text):
    assert read_text(TABLE + "Total,1,2,3,4\n", skip_footer=0).name.iloc[-1] == "Total"


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("title", ["", "Spectra; second batch\n\n"])
def test_a_row_may_be_very_long(read_text, separator, title):
    X = np.random.default_rng(0).standard_normal((5, 8000))
    text = pd.DataFrame(X, columns=400 + np.arange(8000)).to_csv(index=False, sep=separator)
    frame = read_text(title + text)
    assert list(frame.columns[:2]) == ["400", "401"]
    assert_array_equal(frame, X)
