"""The page of a whole study."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from numpy.testing import assert_allclose
from support import HERE

import fastpca as fp
from fastpca.reporting.dependencies import find_dependencies


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def planted():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.standard_normal((300, 2)), [4, 3], axis=1) + 0.4 * rng.standard_normal(
        (300, 7)
    )
    return pd.DataFrame(X, columns=list("abcdefg"))


def test_the_steps_come_in_order_on_a_page_that_stands_alone(tmp_path):
    found = fp.report(HERE / "data/USArrests.csv", tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert re.findall(r"<h2[^>]*>\d. (\w+)", found.html) == [
        "Diagnosis",
        "Covariance",
        "How",
        "Loadings",
        "Do",
    ]
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert "Assault alone has 96% of the variance" in page.text
    assert found.scores.index[0] == "Alabama"
    assert found._repr_html_().startswith("<iframe srcdoc=")


def test_clean_data_get_a_clean_bill():
    found = fp.report(planted(), standardize=True)
    assert found.n_components == 2
    for words in (
        "No value is missing",
        "No variable is strongly",
        "similar spreads",
        "persist on the cov",
    ):
        assert words in found.summary()


def test_each_planted_fault_is_found():
    X = planted()
    X["a"] = np.exp(X.a)
    X.loc[X.e > 1, "b"] = np.nan
    X.loc[:9, ["c", "g"]] += [60, -60]
    found = fp.report(X, n_components=2)
    text = found.summary()
    assert re.search(r"gaps in b go with the values of [ef]", text)
    assert re.search(r"log scale: a\b", text)
    assert not found.outliers.regular[:10].any()
    assert re.search(r"PC1.* changes? without the outliers", text)
    assert found.diagnosis.missing["b"] == X.b.isna().sum()
    assert found.diagnosis.skewness["a"] == pytest.approx(X.a.skew(), rel=0.02)


@pytest.mark.filterwarnings("ignore:.*dropped for")
@pytest.mark.parametrize("shape", [(3, 2), (5, 9), (12, 150), (400, 2)])
@pytest.mark.parametrize("missing", ["fill", "drop_samples"])
def test_any_shape(shape, missing):
    X = np.random.default_rng(0).integers(0, 4, shape) + np.eye(*shape)
    X[-1, 0] = np.nan if shape[0] > 3 else 9
    assert "nan" not in Page(fp.report(X, missing=missing).html).text.split()


def test_names_stay_text():
    evil = '<script>alert("x")</script>'
    X = (
        planted()
        .rename(columns={"a": evil})
        .assign(name=[f'"><img src={i}>' for i in range(300)], kind=["<b>", "$"] * 150)
    )
    found = fp.report(X, title=evil)
    page = Page(found.html)
    assert not page.tags & {"script", "b"}
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert evil in page.text
    assert Page(found._repr_html_()).tags == {"iframe"}


def read_loading_table(html):
    """The first table of loadings, with its headers as columns."""
    table = BeautifulSoup(html, "html.parser").select_one("table:has(th.loading)")
    headers, *rows = ([cell.text for cell in row.find_all(["th", "td"])] for row in table("tr"))
    assert {len(row) for row in rows} == {len(headers)}
    return pd.DataFrame(rows, columns=headers)


def test_loadings_and_intervals_are_under_their_headers():
    X = planted()
    table = read_loading_table(fp.report(X, n_components=2).html)
    model = fp.PCA(2).fit(X)
    lower, upper = fp.bootstrap(model, X, 200).components.interval()
    assert_allclose(table[["PC1", "PC2"]].astype(float).T, model.components_, atol=0.005)
    limits = [[text.split(" to ") for text in row] for row in table["95% interval"].to_numpy()]
    assert_allclose(np.array(limits, float).T, [lower, upper], atol=0.005)


def test_a_short_table_has_no_intervals():
    result = fp.report(planted()[:8])
    assert "95% interval" not in read_loading_table(result.html)
    assert "too few rows" in result.summary()


def test_decathlon_has_a_derived_variable_and_unlike_scales():
    result = fp.report(HERE / "data/decathlon.csv")
    assert re.search(r"Points is almost exactly a linear function of .*Discus", result.summary())
    assert re.search(r"correlation matrix is recommended.*High.jump.*Points", result.summary())
    assert "Each ellipse would hold 95% of its group" in Page(result.html).text


def test_dependencies_match_least_squares():
    X = planted()
    X["total"] = X.a + 2 * X.e + np.random.default_rng(1).normal(0, 0.05, len(X))
    X["copy"] = -3 * X.g
    copy, total = find_dependencies(X)
    assert (copy.variable, copy.predictors) == ("copy", ["g"])
    assert (total.variable, total.predictors) == ("total", ["e", "a"])
    residual_squares = np.linalg.lstsq(planted().assign(intercept=1), X.total)[1][0]
    assert 1 - total.r_squared == pytest.approx(residual_squares / 292 / X.total.var(), rel=1e-5)


def test_independent_variables_get_no_recommendation():
    text = fp.report(planted()).summary()
    assert "No variable is nearly a linear function" in text
    assert "recommended, because" not in text


@pytest.mark.parametrize("n_components", [1, 3])
def test_no_plural_is_in_parentheses(n_components):
    X = planted()
    X.iloc[0, 0], X.iloc[1], X.iloc[2, 3] = np.nan, np.nan, 90
    text = Page(fp.report(X, n_components=n_components).html).text
    assert "(s)" not in text
    assert "1 gap in 1 sample and 1 feature" in text


def test_a_component_without_intervals_is_named_with_the_reason():
    result = fp.report(planted(), n_components=3)
    assert re.search(r"No intervals for PC3: \w+", result.summary())
    assert list(read_loading_table(result.html)).count("95% interval") == 2
