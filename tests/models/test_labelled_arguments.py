"""Every labelled argument is matched by label: reordering it changes no result."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from support import make_field

import fastpca as fp

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.gamma(4, size=(40, 4)), [f"row {i}" for i in range(40)], list("abcd"))
ROW_VALUES = pd.Series(rng.uniform(1, 3, 40), X.index)
COLUMN_VALUES = pd.Series([1.0, 2, 4, 7], X.columns)
CELL_VALUES = pd.DataFrame(rng.uniform(1, 3, X.shape), X.index, X.columns)
GROUPS = pd.Series(np.where(X.a + X.b > 8, "high", "low"), X.index)
ROW_METRIC = pd.DataFrame(np.eye(40) + np.outer(ROW_VALUES, ROW_VALUES), X.index, X.index)
COVARIATES = CELL_VALUES[["a", "b"]]
PCA = fp.PCA(2).fit(X)

CASES = {
    "sample_weight": (ROW_VALUES, lambda X, w: fp.PCA(2).fit(X, sample_weight=w).components_),
    "weights": (COLUMN_VALUES, lambda X, w: fp.PCA(2, weights=w).fit(X).components_),
    "response": (ROW_VALUES, lambda X, y: fp.PCR(2).fit(X, y).coef_),
    "response of score": (ROW_VALUES, lambda X, y: fp.PLS(2).fit(X, ROW_VALUES).score(X, y, y)),
    "responses of score": (COVARIATES, lambda X, y: fp.Ridge().fit(X, COVARIATES).score(X, y)),
    "groups": (GROUPS, lambda X, y: fp.PooledPCA(2).fit(X, y).components_),
    "groups of score": (GROUPS, lambda X, y: fp.CanonicalVariates().fit(X, GROUPS).score(X, y)),
    "priors": (
        pd.Series([0.2, 0.8], ["high", "low"]),
        lambda X, priors: fp.CanonicalVariates(priors=priors).fit(X, GROUPS).predict_proba(X),
    ),
    "cell_weights": (
        CELL_VALUES,
        lambda X, w: fp.WeightedPCA(1).fit(X, cell_weights=w).components_,
    ),
    "metric": (CELL_VALUES.cov(), lambda X, Q: fp.GeneralizedPCA(2, metric=Q).fit(X).components_),
    "row_metric": (ROW_VALUES, lambda X, D: fp.GeneralizedPCA(2).fit(X, row_metric=D).components_),
    "full row_metric": (ROW_METRIC, lambda X, D: fp.GeneralizedPCA(2).fit(X, row_metric=D).mean_),
    "orthogonal_to": (
        CELL_VALUES[:1],
        lambda X, vectors: fp.ConstrainedPCA(2, orthogonal_to=vectors).fit(X).components_,
    ),
    "covariates": (COVARIATES, lambda X, y: fp.PartialPCA(2).fit(X, COVARIATES).transform(X, y)),
    "categorical covariates": (GROUPS, lambda X, y: fp.PartialPCA(2).fit(X, y).coef_),
    "grid": (COLUMN_VALUES, lambda X, grid: fp.FunctionalPCA(2, grid=grid).fit(X).components_),
    "errors": (
        pd.Series([1.0, 2, 3, 4, 5], list("abcdy")),
        lambda X, errors: fp.TotalLeastSquares(errors=errors).fit(X, ROW_VALUES.rename("y")).coef_,
    ),
    "supplementary": (
        ROW_VALUES,
        lambda X, column: fp.interpret(PCA, X, supplementary=column).supplementary_correlations,
    ),
    "supplementary counts": (
        CELL_VALUES[["a"]],
        lambda X, counts: fp.CorrespondenceAnalysis(2).fit(X).column_coordinates(X, counts),
    ),
    "index": (
        ROW_VALUES + 9 * X.a,
        lambda X, index: fp.EOF(4).fit(X).oriented(index=index).components_,
    ),
    "B": (
        CELL_VALUES.cov(),
        lambda X, B: fp.eigh(pd.DataFrame(np.cov(X.T), list("abcd"), list("abcd")), B=B)[0],
    ),
}


def reverse(values):
    return values.iloc[::-1] if values.ndim == 1 else values.iloc[::-1, ::-1]


def to_data_array(values):
    dims = {"row": "sample", "a": "feature"}
    names = [dims.get(min(axis).split()[0], "other") for axis in values.axes]
    return xr.DataArray(
        values, dims=names if len(set(names)) == len(names) else ["other", names[0]]
    )


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("convert_data", [pd.DataFrame, to_data_array])
@pytest.mark.parametrize(
    "convert_argument", [lambda values: values, to_data_array], ids=["pandas", "xarray"]
)
def test_order_does_not_matter(name, convert_data, convert_argument):
    argument, compute = CASES[name]
    expected = compute(X, argument.to_numpy())
    actual = compute(convert_data(X), convert_argument(reverse(argument)))
    assert_allclose(np.asarray(actual), np.asarray(expected), rtol=1e-7)


def test_other_labels_are_refused_and_a_default_index_goes_by_position():
    with pytest.raises(ValueError, match=r"sample_weight has no entry for 'row 0'.*NumPy array"):
        fp.PCA(2).fit(X, sample_weight=ROW_VALUES.add_prefix("x"))
    with pytest.raises(ValueError, match="y has several entries for 'row 1'"):
        fp.PCR(2).fit(X, ROW_VALUES.rename({"row 0": "row 1"}))
    actual = fp.PCR(2).fit(X, ROW_VALUES.reset_index(drop=True)).coef_
    assert_allclose(actual, fp.PCR(2).fit(X, ROW_VALUES.to_numpy()).coef_)


def test_values_by_mode():
    counts = pd.Series([1, 3], ["PC2", "PC1"])
    components = fp.SparsePCA(2, n_nonzero=counts).fit(X).components_
    assert np.count_nonzero(components, axis=1).tolist() == [3, 1]
    changes = xr.DataArray([0.1, 0.3], {"mode": [2, 1]})
    assert_allclose(fp.sensitivity(PCA, X, changes), fp.sensitivity(PCA, X, [0.3, 0.1]))


def test_fields():
    field = make_field()
    eof = fp.EOF(2).fit(field)
    flipped = fp.EOF(2).fit(field.isel(lat=slice(None, None, -1)).transpose("time", "lon", "lat"))
    assert_allclose(fp.compare_subspaces(eof, flipped).angles, 0, atol=1e-4)

    weights = (1 + field.lat / 100).to_series()
    expected = fp.EOF(2, weights=weights.to_numpy()[:, None]).fit(field).components_
    assert_allclose(fp.EOF(2, weights=weights[::-1]).fit(field).components_, expected)

    fields = [field, (field**2).rename("square")]
    combined = fp.EOF(2).fit(fields)
    assert_allclose(combined.transform(fields[::-1]), combined.scores(), atol=1e-6)


def test_new_data_in_another_container():
    expected = PCA.transform(X)
    assert_allclose(PCA.transform(to_data_array(X.iloc[:, ::-1])), expected)
    assert_allclose(fp.PCA(2).fit(to_data_array(X)).transform(X.iloc[:, ::-1]), expected)
