"""Encodings, compression, workbooks, Parquet and NumPy files."""

import datetime
import decimal
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyarrow
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import fastpca as fp

FRAME = pd.DataFrame(
    {
        "name": ["Z\xfcrich", "Bern", "Gen\xe8ve", "Sion"],
        "T (\xb0C)": [1.5, 2.438, -3, 4],
        "n": [4, 1, 9, 2],
    }
)
TEXT = FRAME.to_csv(index=False, lineterminator="\n")


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("suffix", ["", ".gz", ".GZ", ".bz2", ".zst"])
def test_encodings_and_compression(tmp_path, encoding, suffix):
    codec = {"": None, ".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}[suffix.lower()]
    with pyarrow.output_stream(path := tmp_path / f"t.csv{suffix}", compression=codec) as file:
        file.write(TEXT.encode(encoding))
    assert_frame_equal(fp.read_table(path), FRAME)


def test_random_names_survive_each_detected_encoding(tmp_path):
    words = [
        *"\xb5\xb0\xb2\xbd\xd7\xe9\xd8\u20ac\u2030\u2122\u2103\u2116\u2705",
        "\u83b7\u624d",
        "\U0001f469",
        "ab",
    ]
    rng = np.random.default_rng(0)
    for encoding in ["utf-8", "utf-16", "cp1252"] * 25:
        name = " ".join(["x", *rng.choice(words, 3)]).encode(encoding, "ignore").decode(encoding)
        name = " ".join(name.split())
        (path := tmp_path / "t.csv").write_text(f"{name},b\n1.5,2\n3,4\n", encoding=encoding)
        assert fp.read_table(path).columns[0] == name


def test_the_last_byte_can_decide_the_encoding(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("a,b,name\n" + "1.5,2,x\n" * 10000 + "3,4,caf\xe9", encoding="cp1252")
    assert fp.read_table(path)["name"].iloc[-1] == "caf\xe9"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", b"\x89HDF\r\n\x1a\n\x81\x8d\x00", "not text.* Set encoding"),
        ("t.csv.gz", gzip.compress(TEXT.encode())[:-20], "damaged"),
        ("t.csv.gz", TEXT.encode(), "damaged"),
        ("t.npz", TEXT.encode(), "damaged"),
    ],
    ids=range(4),
)
def test_damaged_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        fp.read_table(tmp_path / name)


@pytest.mark.parametrize(
    "options",
    [
        {"header_row": -1},
        {"skip_footer": 1.5},
        {"decimal": ";"},
        {"separator": ";;"},
        {"encoding": "x"},
    ],
    ids=str,
)
def test_invalid_options_are_named(read_text, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} .* must"):
        read_text(TEXT, **options)


def test_typed_numbers_of_a_workbook_ignore_the_decimal_mark_of_its_text(tmp_path):
    rows = [["x", 2019, 2020], ["A", 2.438, "1,5"], [17, "2,25", 3], ["C", 1.0, None], ["D", 7, 1]]
    frame = fp.read_table(write_workbook(tmp_path / "t.xlsx", rows))
    assert frame.x.tolist() == ["A", "17", "C", "D"]
    assert_array_equal(frame[["2019", "2020"]], [[2.438, 1.5], [2.25, 3], [1, np.nan], [7, 1]])


@pytest.mark.parametrize("error_count", [1, 4])
def test_error_cells_of_a_workbook_are_refused_unless_declared(tmp_path, error_count):
    cells = ["#REF!"] * error_count + [1.5] * (4 - error_count)
    rows = [
        ["a", "b", "c"],
        *([index + 0.5, "#N/A" if index else 2, cells[index]] for index in range(4)),
    ]
    path = write_workbook(tmp_path / "t.xlsx", rows)
    with pytest.raises(ValueError, match="column 'c' has the spreadsheet error '#REF!' in row 2"):
        fp.read_table(path)
    frame = fp.read_table(path, na_values="#REF!")
    assert frame.count().tolist() == ([4, 1, 3] if error_count == 1 else [4, 1])
    assert frame.attrs["notes"] == ([] if error_count == 1 else ["not used: c (empty)"])


def test_rows_of_a_workbook_have_the_spreadsheet_numbers(tmp_path):
    rows = [[], [None, "Title"], [None, "day", "a", "b"]]
    rows += [[None, datetime.date(2024, 1, day), day / 2, day] for day in (1, 2, 3)] + [
        [None, "End"]
    ]
    frame = fp.read_table(write_workbook(tmp_path / "t.xlsx", rows))
    assert frame.iloc[0].tolist() == ["2024-01-01", 0.5, 1]
    assert frame.attrs["notes"] == [
        "left out: row 2 (above the data: 'Title')",
        "left out: row 7 (footer: 'End')",
    ]


def test_parquet_decimals_and_lists(tmp_path):
    decimals = [decimal.Decimal(f"{value:.3f}") for value in FRAME.iloc[:, 1]]
    FRAME.assign(exact=decimals, tags=[["x", "y"]] * 4).to_parquet(path := tmp_path / "t.parquet")
    assert_array_equal(fp.read_table(path).exact, FRAME.iloc[:, 1])
    assert "not used: tags (nested values)" in fp.report(path).html


def test_a_parquet_directory_is_read_and_protected(tmp_path):
    FRAME.assign(kind=list("uuvv")).to_parquet(path := tmp_path / "t", partition_cols=["kind"])
    frame = fp.read_table(path)
    assert_frame_equal(frame[list(FRAME)], FRAME)
    assert frame.kind.tolist() == list("uuvv")
    with pytest.raises(ValueError, match="is the input file"):
        fp.report(frame, next(path.rglob("*.parquet")))


def test_an_archive_of_several_arrays_needs_a_name(tmp_path):
    np.savez(
        path := tmp_path / "t.npz", X=np.eye(3, dtype=">f8"), y=np.ones(3), z=np.ones((2, 2, 2))
    )
    with pytest.raises(ValueError, match=r"the arrays X, y, z\. Choose one with sheet"):
        fp.read_table(path)
    with pytest.raises(ValueError, match=r"shape \(2, 2, 2\)"):
        fp.read_table(path, "z")
    assert_array_equal(fp.read_table(path, "X"), np.eye(3))
    assert fp.report(path, read_options={"sheet": "X"}).scores.shape[0] == 3
