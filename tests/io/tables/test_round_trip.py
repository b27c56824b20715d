"""Random tables, saved in random ways, are read back exactly."""

import csv

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import fastpca as fp


def make_frame(rng, row_count, column_count):
    values = rng.standard_normal((row_count, column_count)) * 10.0 ** rng.integers(
        0, 5, column_count
    )
    frame = pd.DataFrame(values.round(2)).add_prefix("v")
    frame.iloc[2:] = frame.iloc[2:].mask(rng.random((row_count - 2, column_count)) < 0.05)
    frame["count"] = rng.integers(0, 5000, row_count)
    return frame


@pytest.mark.parametrize("seed", range(60))
def test_a_random_table_is_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def choose(*choices):
        return choices[rng.integers(len(choices))]

    expected = make_frame(rng, choose(4, 9, 40, 900), choose(1, 2, 5, 70))
    if has_labels := choose(True, False):
        labels = [
            choose("s{}", "#{}", "a, b {}", "\xe9;{}", 'x "{}"', "l\n{}").format(i)
            for i in expected.index
        ]
        expected.insert(0, "key", labels)
    separator, decimal = choose(",.", ",,", ";,", ";.", "\t.", "\t,", "|.")
    marks = str.maketrans(",.", ".,") if decimal == "," else {}
    notation = choose("{:.2f}", "{:,.2f}")
    body = expected.to_csv(
        index=False,
        sep=separator,
        float_format=lambda value: notation.format(value).translate(marks),
        na_rep=choose("", "NA", "#N/A"),
        quoting=choose(csv.QUOTE_MINIMAL, csv.QUOTE_ALL),
        lineterminator="\n",
    )
    title = choose("", "Results\n", "Results of 2020\n\n", "# a\n# b, c\n")
    footer = choose(
        "", "\n\n", "\nSource: survey\n", separator * (len(expected.columns) - 1) + "\n"
    )
    encoding = choose("utf-8", "utf-8-sig", "utf-16", "cp1252")
    path = tmp_path / "t.csv"
    path.write_text(title + body + footer, encoding, newline=choose("\n", "\r\n"))
    actual = fp.read_table(path)
    if has_labels:
        actual["key"] = actual.key.str.replace("\r", "")
    assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize("decimal", ".,")
def test_a_long_file_that_the_parser_types_in_parts(tmp_path, decimal):
    expected = make_frame(np.random.default_rng(0), 300_000, 3)
    expected.iloc[-2, 0] = np.nan
    text = expected.to_csv(index=False, sep=";", decimal=decimal, lineterminator="\n")
    (path := tmp_path / "t.csv").write_text(f"Title\n{text}Total;1;2;3\nSource: survey\n")
    assert_frame_equal(fp.read_table(path), expected, check_exact=True)
