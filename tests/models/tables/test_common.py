"""What every relative of PCA for tables keeps to."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone

import fastpca as fp

rng = np.random.default_rng(0)
X = np.exp(
    (
        rng.standard_normal((90, 2)) @ rng.uniform(0.5, 1, (2, 8)) * [1, 1, 1, -1, -1, 1, 1, 1]
        + rng.standard_normal((90, 8))
    )
    / 4
)
X[:, :4] *= np.exp(rng.standard_normal((90, 1)) / 3)
FRAME = pd.DataFrame(X, [f"row {i}" for i in range(90)]).add_prefix("x")
MODELS = [
    fp.PrincipalCoordinates(2),
    fp.PrincipalCoordinates(2, metric="cityblock"),
    fp.CorrespondenceAnalysis(2),
    fp.MixedPCA(2),
    fp.FactorAnalysis(2, rotation="promax"),
    fp.FactorAnalysis(2, method="principal_axis"),
    fp.RobustPCA(2),
    fp.RobustPCA(2, method="pursuit"),
    fp.SparsePCA(2),
    fp.SCoTLASS(2),
    fp.SCoT(2),
    fp.EOT(2),
    fp.CompositionalPCA(2),
    fp.ShapePCA(2),
    fp.RankPCA(2),
    fp.InteractionPCA(2),
    fp.FunctionalPCA(2, smoothing=1e-4),
    fp.GeneralizedPCA(2),
    fp.ConstrainedPCA(2),
    fp.WeightedPCA(2),
    fp.KernelPCA(2),
    fp.ICA(2),
    fp.Tucker(2),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


@each_model
def test_scores_and_exports_are_labelled_by_mode(model, tmp_path):
    fitted = clone(model).fit(FRAME)
    scores = fitted.transform(FRAME)
    assert scores.index.equals(FRAME.index)
    assert list(scores) == ["PC1", "PC2"]
    fp.to_netcdf(fitted, tmp_path / "results.nc")
    assert xr.load_dataset(tmp_path / "results.nc").sizes["mode"] == 2


@each_model
def test_too_many_components_are_refused(model):
    with pytest.raises(ValueError, match="n_components=500 is too many"):
        clone(model).set_params(n_components=500).fit(X)


@each_model
def test_figures_and_resampling(model):
    fitted = clone(model).fit(X)
    assert fp.plot.scores(fitted, X).axes
    if hasattr(fitted, "components_"):
        assert fp.plot.scree(fitted).axes
        assert fp.plot.biplot(fitted, X).axes
        assert (fp.interpret(fitted, X).communalities <= 1 + 1e-9).all()
        assert fp.outliers(fitted, X).regular.mean() > 0.8
    if fitted.resampling_unit:
        assert (fp.bootstrap(fitted, X, 3, level=None).explained_variance.standard_error > 0).all()
