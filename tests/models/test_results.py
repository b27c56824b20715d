import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import make_field

import fastpca as fp

FIELD = make_field(50)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"whiten": True}, {"ddof": 0}])
def test_maps_equal_their_definitions_even_at_the_pole(options):
    eof = fp.EOF(3, **options).fit(FIELD)
    unit, ddof = eof.scores(normalized=True), eof.ddof
    assert_allclose(unit.std("time", ddof=ddof), 1)
    assert_allclose(eof.scores(normalized=False).var("time", ddof=ddof), eof.explained_variance_)
    correlation = xr.corr(unit, FIELD, "time")
    assert_allclose(eof.components("regression"), xr.cov(unit, FIELD, "time", ddof), atol=1e-10)
    assert_allclose(eof.components("correlation"), correlation, atol=1e-10)
    assert_allclose(eof.components("explained_variance"), correlation**2, atol=1e-10)
    assert (eof.components("regression").units, unit.units) == ("K", "1")
    xr.testing.assert_allclose(eof.transform(FIELD, normalized=True), unit)
    xr.testing.assert_allclose(
        eof.inverse_transform(unit, normalized=True), eof.inverse_transform(eof.scores())
    )


def test_correlations_from_a_matrix():
    X = FIELD.values[:, 0]
    found = fp.PCA(2).fit_covariance(np.cov(X.T)).components("correlation")
    assert_allclose(found, np.corrcoef(fp.PCA(2).fit_transform(X).T, X.T)[:2, 2:])


@pytest.mark.parametrize("rotate", [False, True])
@pytest.mark.parametrize("is_complex", [False, True])
def test_signs_follow_a_region_or_an_index(rotate, is_complex):
    field = FIELD + 1j * FIELD.roll(time=3) if is_complex else FIELD
    eof = fp.EOF(4).fit(field)
    eof, box = fp.rotate(eof, "promax") if rotate else eof, {"lat": [0, 30], "lon": [315, 0, 45]}
    before, index = eof.scores(), FIELD.sel(box).mean(["lat", "lon"])
    by_region = eof.oriented({"lat": (30, 0), "lon": slice(-50, 50)})
    sums = by_region.components().sel(box).sum(["lat", "lon"])
    by_index = eof.oriented(index=-index[:9:-1])
    products = ((index[10:].mean() - index[10:]) * by_index.scores()).sum("time")
    for model, values in [(by_region, sums), (by_index, products)]:
        assert_allclose(values, abs(values))
        xr.testing.assert_allclose(model.transform(field), model.scores())
        xr.testing.assert_allclose(
            model.inverse_transform(model.scores()), eof.inverse_transform(before)
        )
        maps = (
            xr.dot(model.scores(normalized=True).conj(), field - field.mean("time"), dim="time")
            / 49
        )
        assert_allclose(model.components("regression"), maps, atol=1e-9)
    xr.testing.assert_identical(eof.scores(), before)


def test_signs_follow_columns_or_a_pattern_for_chosen_modes():
    pca = fp.PCA(3).fit(pd.DataFrame(FIELD.values[:, 0], columns=list("abcdefgh")))
    assert (pca.oriented("c").components()["c"] > 0).all()
    turned = pca.oriented(-pca.components_.sum(axis=0), modes=[1, 3])
    assert_allclose(turned.components_, pca.components_ * [[-1], [1], [-1]])


def test_the_summary_prints_and_keeps_text_as_text():
    eof = fp.EOF(25).fit(FIELD)
    assert str(eof) == eof.summary()
    assert [line.split()[0] for line in str(eof).splitlines()[-3:]] == ["20", "...", "25"]
    eof.weighting_ = "<script>"
    page = eof._repr_mimebundle_()["text/html"]
    assert page.count("<tr>") == 23
    assert "&lt;script&gt;" in page
    assert str(fp.EOF(3)) == "EOF(n_components=3)"
    assert "EOF" in fp.EOF(3)._repr_mimebundle_()["text/html"]


EOF = fp.EOF(2).fit(FIELD)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EOF.components("covariance"), "kind must be one of"),
        (lambda: EOF.oriented(), "either region or index"),
        (lambda: EOF.oriented({"depth": 5}), "the coordinates are: "),
        (lambda: EOF.oriented({"lat": (5, 10)}), "selects nothing"),
        (lambda: EOF.oriented({"lat": -30, "lon": 90}), "no feature that has data"),
        (lambda: EOF.oriented(index=FIELD[:0, 0, 0]), "does not vary"),
        (lambda: fp.PCA(1).fit(FIELD[:, 0]).scores(), "Use transform"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()
