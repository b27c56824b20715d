"""Bad input gets an error that names the argument and the cause."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import BACKENDS, assert_fit, import_or_mock

import fastpca as fp

pl = import_or_mock("polars")

X = np.random.default_rng(0).standard_normal((40, 20))


def with_value(value):
    spoiled = X.copy()
    spoiled[31, 17] = value
    return spoiled


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "container", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.csc_array, pd.DataFrame]
)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_located(container, value, word, backend):
    pca = fp.PCA(2, backend=backend).fit(X)
    for call in (pca.transform, pca.fit, lambda X: fp.svd(X, 2, backend=backend)):
        with pytest.raises(ValueError, match=f"X contains {word} .*at sample 31, feature 17"):
            call(container(with_value(value)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ma.masked_equal(with_value(7), 7), "masked value"),
        (
            pd.DataFrame({"a": [1, None, 3], "b": [1, 2, 4]}, dtype="Int64"),
            "NaN .* sample 1, feature 'a'",
        ),
        (pl.DataFrame({"a": [1, None, 3], "b": [1, 2, 4]}), "NaN .* sample 1, feature 'a'"),
        ([[1, None], [2, 3]], "NaN"),
        ([["1", "2"], ["3", "4"]], "X holds text"),
        (np.array([[1, "2"], [3, 4]], object), "X holds text, such as '2'"),
        (np.zeros((3, 2), "datetime64[s]"), "datetime64"),
        (pd.DataFrame({"a": [1, 2], "name": ["x", "y"]}), "not numbers: 'name'"),
        (pd.DataFrame({"a": [1, 2], "group": pd.Categorical([1, 2])}), "not numbers: 'group'"),
        (pl.DataFrame({"a": [1, 2], "name": ["x", "y"]}), "not numbers: 'name'"),
        ("data.csv", "X holds text"),
        ([[1, 2], [3]], "not a rectangular array"),
        (X[:0], "X is empty"),
        (X[:, :0], "X is empty"),
        (X[:1], "1 sample"),
        (X[0], "Reshape your data"),
        (X.reshape(10, 4, 20), "use fp.EOF"),
        (X * 1e200, "too large to square"),
        (X * 1e-200, "too little to square"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(ValueError, match=message):
        fp.PCA(1).fit(data)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_components", value) for value in (21, 0, -1, 1.0, 2.5, True, "mle", np.nan)),
        *(("tol", value) for value in (0, 1, "small")),
        *(
            ("weights", value)
            for value in (np.ones(3), -np.ones(20), np.zeros(20), X[0] * 1j, "area")
        ),
        ("solver", "arpack"),
        ("backend", "gpu"),
        ("whiten", "no"),
        ("ddof", -1),
        ("ddof", 40),
        ("random_state", -1),
    ],
)
def test_bad_options(name, value):
    with pytest.raises(ValueError, match=name):
        fp.PCA(**{name: value}).fit(X)


@pytest.mark.parametrize(
    "weights", [np.ones(3), -np.ones(40), np.full(40, np.nan), np.full(40, 1 / 40)]
)
def test_bad_sample_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        fp.PCA().fit(X, sample_weight=weights)


@pytest.mark.parametrize("container", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_column_too_faint_to_standardise_is_no_constant(container, backend):
    columns = np.c_[X[:, :2], np.full(40, 0.1), np.zeros(40), X[:, 2] * 1e-180]
    with pytest.raises(ValueError, match="in feature 4, too little to square"):
        fp.PCA(2, standardize=True, backend=backend).fit(container(columns))


def test_new_data_must_have_the_fitted_columns():
    frame = pd.DataFrame(X[:, :3])
    pca = fp.PCA(2).fit(frame)
    for data, message in [
        (frame[[2, 1, 0]], "another order"),
        (frame.rename(columns={0: "z"}), r"adds \['z'\] and it lacks \['0'\]"),
        (X, "X has 20 features, but PCA is expecting 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            pca.transform(data)
    with pytest.raises(ValueError, match="3 columns of scores, but the model has 2"):
        pca.inverse_transform(frame)


def test_a_problem_too_big_is_refused_before_any_pass():
    endless = np.broadcast_to(np.float32(1), (10**6, 10**7))
    for call in (
        lambda: fp.PCA().fit(endless),
        lambda: fp.svd(endless, 5, solver="gram"),
        lambda: fp.eigh(sparse.eye_array(10**6, format="csr")),
    ):
        with pytest.raises(MemoryError, match=r"needs about .*B of memory.*Ask for fewer"):
            call()
    with fp.config(memory="2 kB"), pytest.raises(MemoryError, match=r"2 kB fp\.config"):
        fp.PCA().fit(X)


def test_awkward_but_valid_containers():
    counts = (abs(X) * 3).astype(int)
    rows, columns = np.nonzero(counts)
    repeated = sparse.csr_array(
        (
            np.r_[counts[rows, columns] / 2].repeat(2),
            columns.repeat(2),
            np.r_[0, 2 * np.count_nonzero(counts, axis=1).cumsum()],
        )
    )
    stored = repeated.nnz
    for data in (
        repeated,
        sparse.coo_matrix(counts),
        counts.astype(object),
        pd.DataFrame(counts).astype({0: "Int64", 1: "float32", 2: object}),
        pl.DataFrame(counts).lazy(),
    ):
        assert_fit(fp.PCA(3).fit(data), counts)
    assert repeated.nnz == stored
