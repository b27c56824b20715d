"""Derived quantities use the weights and metrics of the fit."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import sigmoid_kernel
from support import make_field

import fastpca as fp

rng = np.random.default_rng(0)
X = rng.gamma(3, [5, 3, 2, 1, 1], (60, 5))
COUNTS = rng.integers(1, 5, 60)
COLUMN = X[:, 0] + rng.standard_normal(60)


def test_sample_weights_are_repeated_rows():
    weighted = fp.PCA(2).fit(X, sample_weight=COUNTS)
    repeated = np.repeat(X, COUNTS, axis=0)
    plain = fp.PCA(2).fit(repeated)
    actual = fp.interpret(weighted, X, supplementary=COLUMN, sample_weight=COUNTS)
    squares = plain.transform(repeated) ** 2
    expected = np.add.reduceat(squares / squares.sum(axis=0), COUNTS.cumsum() - COUNTS)
    assert_allclose(actual.row_contributions, expected)
    correlations = np.corrcoef(np.repeat(COLUMN, COUNTS), plain.transform(repeated).T)[0, 1:]
    assert_allclose(actual.supplementary_correlations[0], correlations)
    for method in ("empirical", "classical"):
        options = {"sample_weight": COUNTS, "weight_type": "frequency", "method": method}
        cutoff = fp.outliers(weighted, X, **options).orthogonal_cutoff
        expected_cutoff = fp.outliers(plain, repeated, method=method).orthogonal_cutoff
        assert cutoff == pytest.approx(expected_cutoff)


@pytest.mark.parametrize("function", [fp.interpret, fp.outliers, fp.bootstrap, fp.leave_one_out])
def test_missing_weights_are_refused(function, tmp_path):
    weights = COUNTS / COUNTS.mean()
    pca = fp.PCA(2).fit(X, sample_weight=weights)
    streamed = fp.PCA(2).partial_fit(X[:30], sample_weight=weights[:30]).partial_fit(X[30:])
    for model in [pca, streamed, fp.rotate(pca), fp.GeneralizedPCA(2).fit(X, row_metric=weights)]:
        fp.save(model, tmp_path / "model")
        with pytest.raises(ValueError, match=r"fitted with weights of the samples.*sample_weight"):
            function(fp.load(tmp_path / "model"), X)
    assert_allclose(fp.interpret(pca.fit(X), X).row_contributions.sum(axis=0), 1)
    with pytest.raises(ValueError, match="depend on cell_weights"):
        fp.biplot(fp.WeightedPCA(2).fit(X, cell_weights=X), X)


@pytest.mark.parametrize("metric", [np.diag(1 / X.var(axis=0)), np.eye(5) + 0.5])
def test_metrics(metric):
    weights = COUNTS / COUNTS.sum()
    model = fp.GeneralizedPCA(2, metric=metric).fit(X, row_metric=weights)
    actual = fp.interpret(model, X, sample_weight=weights)
    root = scipy.linalg.sqrtm(metric)
    image = (X - weights @ X) @ root
    left, _, right = np.linalg.svd(image * weights[:, None] ** 0.5, full_matrices=False)
    assert_allclose(actual.row_contributions, left[:, :2] ** 2)
    assert_allclose(actual.row_cos2, (image @ right[:2].T) ** 2 / (image**2).sum(axis=1)[:, None])
    assert_allclose(actual.contributions, (root @ right[:2].T) * np.linalg.solve(root, right[:2].T))
    result = fp.outliers(model, X, sample_weight=weights, weight_type="sampling")
    distances = result.orthogonal_distance
    assert_allclose(distances, np.linalg.norm(image @ right[2:].T, axis=1))


def test_curves_are_measured_by_their_integrals():
    grid = np.array([0, 1, 2, 5, 9.0])
    actual = fp.interpret(fp.FunctionalPCA(2, grid=grid).fit(X), X)
    squares = np.trapezoid((X - X.mean(axis=0)) ** 2, grid)
    assert_allclose(actual.row_cos2, actual.scores**2 / squares[:, None])


def test_t_mode_areas():
    field = make_field(lat=(-60, -30, 0, 30, 60)).fillna(280)
    eof = fp.EOF(2).fit(field, dim=["lat", "lon"])
    squares = eof.scores() ** 2 * np.cos(np.radians(field.lat.astype(float)))
    expected = squares / squares.sum(["lat", "lon"])
    assert_allclose(fp.interpret(eof, field).row_contributions, expected)
    assert_allclose(fp.interpret(eof, field[:, :2]).row_contributions, expected[:2])
    simple = fp.SCoT(2, psi=0, weights="auto").fit(field, dim=["lat", "lon"])
    assert_allclose(simple.explained_variance_, eof.explained_variance_)
    with pytest.raises(ValueError, match=r"areas.*weights=None"):
        fp.EOT(2).fit(field, dim=["lat", "lon"])
    with pytest.raises(ValueError, match="areas in T-mode"):
        fp.leave_one_out(fp.rotate(eof), field)


@pytest.mark.parametrize(
    "model",
    [fp.PPCA(2), fp.RobustPCA(2), fp.PooledPCA(2), fp.FactorAnalysis(2, method="principal")],
    ids=repr,
)
def test_row_contributions_are_shares_of_one(model):
    actual = fp.interpret(model.fit(X, COUNTS), X)
    assert_allclose(actual.row_contributions.sum(axis=0), 1)
    weights = getattr(model, "sample_weights_", np.ones(60))
    assert not actual.row_contributions[weights == 0].any()


def test_ppca_has_the_geometry_of_pca():
    actual, expected = (fp.interpret(model.fit(X), X) for model in (fp.PPCA(2), fp.PCA(2)))
    assert_allclose(actual.row_cos2, expected.row_cos2)


@pytest.mark.parametrize("sample_count", [60, 1100])
def test_ratios_of_an_indefinite_kernel(sample_count, monkeypatch):
    data = np.random.default_rng(0).standard_normal((sample_count, 5))
    centering = np.eye(sample_count) - 1 / sample_count
    values = np.linalg.eigvalsh(centering @ sigmoid_kernel(data) @ centering)[::-1]
    expected = values / values.clip(0).sum()
    model = fp.KernelPCA(5, kernel="sigmoid")
    assert_allclose(model.fit(data).explained_variance_ratio_, expected[:5])
    if sample_count > 1000:
        monkeypatch.setattr("fastpca.models.embedding.INDEFINITE_WHOLE_UP_TO", 1000)
        assert np.isnan(model.fit(data).explained_variance_ratio_).all()
        assert "fit with solver='full'" in model.summary()
    else:
        model.set_params(n_components=0.9).fit(data)
        assert model.n_components_ == (expected.clip(0).cumsum() < 0.9).sum() + 1


@pytest.mark.filterwarnings("ignore:S has a negative eigenvalue")
@pytest.mark.parametrize("n_components", [2, None, 0.99])
def test_ratios_of_an_indefinite_covariance_matrix(n_components):
    S = np.array([[1, 0.9, 0.9], [0.9, 1, -0.8], [0.9, -0.8, 1]])
    values = np.linalg.eigvalsh(S)[:0:-1]
    pca = fp.PCA(n_components).fit_covariance(S)
    assert_allclose(pca.explained_variance_ratio_[:2], values / values.sum())
