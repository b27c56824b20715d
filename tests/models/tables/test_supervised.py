"""What every model of a table and its responses or groups keeps to."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from support import import_or_mock

import fastpca as fp

pl = import_or_mock("polars")

rng = np.random.default_rng(0)
CODES = np.arange(90) % 3
X = rng.standard_normal((90, 6)) * [5, 3, 2, 1, 1, 1] + 3 * np.eye(3, 6)[CODES] + 10
FRAME = pd.DataFrame(X, [f"row {i}" for i in range(90)], list("abcdef"))
RESPONSE = pd.Series(X @ np.arange(6) + rng.standard_normal(90), FRAME.index, name="yield")
GROUPS = pd.Series(np.array(["oak", "ash", "elm"])[CODES], FRAME.index)
REGRESSIONS = [
    fp.PCR(3),
    fp.Ridge(alpha=[0.1, 10]),
    fp.PLS(2),
    fp.TotalLeastSquares(),
    fp.LatentRootRegression(),
]
OF_GROUPS = [
    fp.CanonicalVariates(),
    fp.Discriminant(4),
    fp.Discriminant(4, kind="quadratic", within=True, n_best=2),
    fp.PLSDA(),
    fp.SIMCA(),
    fp.PooledPCA(2),
    fp.CommonPCA(2),
    fp.ResponseCurves(),
]
OTHERS = [
    fp.PartialPCA(2),
    fp.ConstrainedPCA(2),
    fp.MixturePPCA(),
    fp.PrincipalCurve(df=3),
    fp.Sphering(),
]
each_model = pytest.mark.parametrize("model", REGRESSIONS + OF_GROUPS + OTHERS, ids=repr)


def target(model):
    return RESPONSE if is_regressor(model) else GROUPS


def output(model, data):
    if isinstance(model, fp.PartialPCA):
        return model.transform(data, GROUPS)
    if hasattr(model, "distances") or hasattr(model, "predict_proba"):
        return (getattr(model, "distances", None) or model.predict_proba)(data)
    return model.predict(data) if is_regressor(model) else model.transform(data)


@each_model
def test_labels_are_kept_and_saved(model, tmp_path):
    fitted, y = clone(model).fit(FRAME, target(model)), target(model)
    found = output(fitted, FRAME)
    assert found.index.equals(FRAME.index)
    fp.save(fitted, tmp_path / "model")
    loaded = fp.load(tmp_path / "model")
    assert loaded.summary() == fitted.summary()
    assert output(loaded, FRAME).equals(found)
    for other in (X, pl.DataFrame(X, list(FRAME)), scipy.sparse.csr_array(X)):
        assert_allclose(output(clone(model).fit(other, y.to_numpy()), other), found, atol=1e-6)
    if is_classifier(model):
        assert set(loaded.predict(FRAME)) == set(GROUPS)
        assert fitted.score(FRAME, y) > 0.45
    if is_regressor(model):
        assert found.name == "yield"
        assert fitted.coefficients().index.equals(FRAME.columns)


@pytest.mark.parametrize("model", REGRESSIONS + OF_GROUPS + OTHERS[:2], ids=repr)
def test_companions_that_do_not_match_are_refused(model):
    fitted, y = clone(model).fit(FRAME, target(model)), target(model)
    before = output(fitted, FRAME)
    for bad, message in [
        (y[1:], "89 samples, but X has 90"),
        (y.rename(str.upper), "no entry for"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted.fit(FRAME, bad)
    with pytest.raises(ValueError, match="NaN"):
        fitted.fit(FRAME, RESPONSE.round().mask(CODES == 0))
    assert_array_equal(output(fitted, FRAME), before)
