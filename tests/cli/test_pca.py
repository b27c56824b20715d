"""`fastpca pca`, and tables as people save them."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from support import HERE

import fastpca as fp

pytestmark = pytest.mark.filterwarnings("default:The standard deviations differ")

STATES = pd.read_csv(HERE / "data/USArrests.csv", index_col=0).rename_axis("state")
EXPECTED = fp.PCA(standardize=True).fit_transform(STATES)
TEXT = STATES.to_csv()


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame([["Read me"], ["Rates per 100000"]]).to_excel(
            book, sheet_name="about", header=False, index=False
        )
        pd.DataFrame([["Arrests in 1973"]]).to_excel(
            book, sheet_name="data", header=False, index=False
        )
        STATES.to_excel(book, sheet_name="data", startrow=2, startcol=1)


def text(content):
    return lambda path: Path(path).write_bytes(content.encode())


SAVED = {
    "plain.csv": text(TEXT),
    "tabs.tsv": text(TEXT.replace(",", "\t")),
    "german.CSV": text(
        "\ufeffFestnahmen 1973;;;;\r\n;;;;\r\n"
        + STATES.to_csv(sep=";", decimal=",", lineterminator="\r\n")
    ),
    "totals.csv": text(TEXT + "Total,389.4,8538,3277,1061.6\n\nSource: World Almanac,,,,\n"),
    "numbered.csv": text(STATES.reset_index().to_csv()),
    "identified.csv": text(STATES.assign(StateID=np.arange(50) * 7 % 53, year=1973).to_csv()),
    "years.csv": text(STATES.set_axis([1970, 1980, 1990, 2000], axis=1).to_csv()),
    "book.xlsx": workbook,
    "windows.csv": lambda path: Path(path).write_text(f"Gr\xf6\xdfe\n{TEXT}", encoding="cp1252"),
    "columns.parquet": STATES.to_parquet,
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(run, name):
    SAVED[name](name)
    code, printed, errors = run(f"pca {name} --standardize")
    assert (code, errors) == (0, "")
    assert "4 variables: " in printed
    assert "row labels: state" in printed
    assert "62.0%" in printed
    scores, loadings = (
        pd.read_csv(f"{Path(name).stem}-{kind}.csv", index_col=0) for kind in ("scores", "loadings")
    )
    pd.testing.assert_frame_equal(scores, EXPECTED)
    assert loadings.shape == (4, 4)


def test_the_options(run):
    code, printed, errors = run(
        f"pca {HERE}/data/iris.csv --components 2 --exclude sepal.width --scores s.tsv --loadings "
        "l.parquet --report page.html --plot biplot.pdf --save model"
    )
    assert (code, errors) == (0, "")
    assert "groups: Species" in printed
    assert "not used: Sepal.Width" in printed
    assert list(pd.read_csv("s.tsv", sep="\t")) == ["row", "PC1", "PC2"]
    assert_allclose(pd.read_parquet("l.parquet").T, fp.load("model").components_)
    assert "Principal components of iris.csv" in Path("page.html").read_text(encoding="utf-8")
    assert Path("biplot.pdf").exists()


def test_gaps_are_filled_and_uneven_scales_noticed(run):
    code, printed, errors = run(
        f"pca {HERE}/data/airquality.csv --columns Ozone,Solar.R --columns Wind"
    )
    assert code == 0
    assert "44 gaps in 42 samples" in printed
    assert "Solar.R alone has" in errors
    assert pd.read_csv("airquality-scores.csv").notna().all(axis=None)


def test_labels_stay_text(run):
    STATES.rename(index={"Alaska": "=1+1"}, columns={"Rape": "@SUM(A1)\x1b[2J"}).to_csv("t.csv")
    assert "\x1b" not in run("pca t.csv")[1]
    assert pd.read_csv("t-scores.csv").state[1] == "'=1+1"
    assert pd.read_csv("t-loadings.csv").variable[3].startswith("'@")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("t.csv --columns Murdr", "--columns names 'Murdr', but the table has: state, Murder"),
        ("t.csv --columns state", "holds no numbers"),
        ("t.csv --scores t.csv", "is the input file"),
        ("t.csv --scores s.xlsx", "End its name in .csv"),
        ("t.csv --scores s.csv.gz", "would be no .gz file"),
        ("t.csv --components 9", "at most 4"),
        ("t.csv --sheet one", "is no workbook"),
        ("mine.csv", "mine-scores.csv exists and differs from these results"),
        ("two.xlsx", "tables in the sheets one, two"),
        ("two.xlsx --sheet three", "only: one, two"),
        ("bad.xlsx", "is no workbook, or is damaged"),
        ("bad.parquet", "is no Parquet file"),
        ("typo.csv", "holds numbers but also"),
        (f"{HERE}/data/farms.csv", "it has no row of numbers"),
    ],
)
def test_errors(run, line, message):
    for name in ("t.csv", "mine.csv", "mine-scores.csv", "bad.xlsx", "bad.parquet"):
        Path(name).write_text(TEXT)
    Path("typo.csv").write_text(TEXT.replace("13.2", "l3.2", 1))
    with pd.ExcelWriter("two.xlsx") as book:
        for name in ("one", "two"):
            STATES.to_excel(book, sheet_name=name)
    code, _, errors = run(f"pca {line}")
    assert code == 1
    assert message in errors
    assert Path("mine-scores.csv").read_text() == TEXT
    assert run("pca two.xlsx --sheet TWO --standardize")[0] == 0


def test_every_row_and_column_is_listed(run):
    frame = STATES.assign(region=["a", "b"] * 25, note="x", year=1973, blank=np.nan, area_id=7)
    frame.loc["Alaska", list(STATES)] = np.nan
    Path("t.csv").write_text(f"Arrests\n{frame.to_csv()}Mean,8,171,66,21\nSource: Almanac\n")
    code, printed, _ = run("pca t.csv --standardize --exclude rape --report page.html")
    assert code == 0
    expected = [
        "3 variables: Murder, Assault, UrbanPop",
        "row labels: state",
        "groups: region",
        "not used: note (text)",
        "not used: area_id (identifier)",
        "not used: Rape (excluded)",
        "not used: year (constant)",
        "left out: sample Alaska (no values)",
        "left out: row 1 (above the data: 'Arrests')",
        "left out: row 54 (footer: 'Source: Almanac')",
        "left out: row 53 (summary: 'Mean')",
        "not used: blank (empty)",
    ]
    assert printed.splitlines()[: len(expected)] == expected
    page = html.unescape(Path("page.html").read_text(encoding="utf-8"))
    assert all(line in page for line in expected)


@pytest.mark.parametrize(
    "option", ["--exclude code", "--label code", "--columns Murder,Assault,UrbanPop,Rape"]
)
def test_a_stray_word_matters_only_in_a_variable(run, option):
    STATES.assign(code=["A/5", *range(49)]).to_csv("t.csv")
    assert "'A/5' in row 2" in run("pca t.csv")[2]
    assert run(f"pca t.csv --standardize {option}")[0] == 0
    assert_allclose(pd.read_csv("t-scores.csv", index_col=0), EXPECTED)


def test_the_reading_options_reach_every_command(run):
    text = STATES.rename(columns={"Rape": "\u0416"}).to_csv(sep=":", decimal=",")
    Path("t.csv").write_text(f"1:2:3:4:5\n{text}end:1:2:3:4\n", encoding="cp1251")
    options = "--header-row 2 --skip-footer 1 --separator : --decimal , --encoding cp1251"
    assert run(f"pca t.csv {options} --standardize --save model")[0] == 0
    assert run(f"project model t.csv {options} --scores projected.csv")[0] == 0
    for name in ("t-scores.csv", "projected.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(name, index_col=0), EXPECTED)
    assert "UrbanPop, \u0416" in run(f"bench t.csv {options} --seconds 0 --method scikit-learn")[1]
    assert "Alabama" in run(f"ssa t.csv {options} --var murder")[2]


def test_project_matches_columns_by_name(run):
    fp.save(fp.PCA(standardize=True).fit(STATES), "model")
    STATES.iloc[:2, ::-1].rename(columns=str.upper).assign(extra=[1.5, 2]).to_csv("new.csv")
    assert run("project model new.csv --scores s.csv")[0] == 0
    pd.testing.assert_frame_equal(pd.read_csv("s.csv", index_col=0), EXPECTED[:2])
    STATES.drop(columns="Rape").to_csv("new.csv")
    assert "The model names 'Rape', but the table has" in run("project model new.csv")[2]


@pytest.mark.parametrize("name", ["x.npy", "dense.npz", "sparse.npz"])
def test_numpy_files(run, name):
    values = STATES.to_numpy()
    np.save("x.npy", values)
    np.savez("dense.npz", values)
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(values))
    assert run(f"pca {name} --standardize --scores s.csv")[0] == 0
    assert_allclose(pd.read_csv("s.csv", index_col=0), EXPECTED)
    code, printed, _ = run(f"bench {name} --components 2 --seconds 0 --method scikit-learn")
    assert (code, "sparse" in printed) == (0, name == "sparse.npz")


def test_names_are_not_typeset_as_mathematics(run):
    STATES.rename(columns={"Rape": r"$\frac$"}, index={"Florida": "$a_$"}).to_csv("t.csv")
    assert run("pca t.csv --standardize --plot biplot.svg --report page.html")[0] == 0
    assert r"\frac" in Path("biplot.svg").read_text(encoding="utf-8")
