"""Superlinear methods refuse a problem beyond their limit, and say how to raise it."""

import math
import re

import numpy as np
import pytest
from support import HERE

import fastpca as fp
from fastpca.settings import DEFAULT_LIMITS

rng = np.random.default_rng(0)
X = rng.standard_normal((40, 3)) @ rng.standard_normal((3, 8)) + rng.standard_normal((40, 8))
S = np.cov(X.T)
GAPPY = np.where(np.eye(40, 8), np.nan, X)
PCA = fp.PCA(3).fit(X)
STANDARDIZED = fp.PCA(2, standardize=True).fit(X.T)
SSA = fp.SSA(2, window=6).fit(X[:, 0])

# The limit, the size that the call counts against it, and the call.
CALLS = [
    ("dense_order", 3, lambda: fp.PCA(3).fit(X)),
    ("dense_order", 8, lambda: fp.svd(X, 2, solver="full")),
    ("dense_order", 8, lambda: fp.eigh(S, 2, B=np.eye(8))),
    ("dense_order", 8, lambda: fp.MaxCovariance(2).fit(X, X**2)),
    ("dense_order", 8, lambda: fp.PCA(2, missing="pairwise").fit(GAPPY)),
    ("dense_order", 8, lambda: fp.GeneralizedPCA(2, metric=S).fit(X)),
    ("dense_order", 8, lambda: fp.FunctionalPCA(2, smoothing=1e-3).fit(X)),
    ("dense_order", 8, lambda: fp.kmo(X)),
    ("dense_order", 8, lambda: fp.kmo(S, covariance=True)),
    ("dense_order", 8, lambda: fp.sphericity_test(PCA, X, method="classical")),
    ("dense_order", 8, lambda: fp.press(fp.PCR(2), X, X[:, 0] ** 2)),
    ("dense_order", 3, lambda: fp.PLS(3).fit(X, X[:, 0] ** 2)),
    ("kernel_samples", 40, lambda: fp.KernelPCA().fit(X)),
    ("kernel_samples", 40, lambda: fp.PrincipalCoordinates(metric="cityblock").fit(X)),
    ("iterative_components", 3, lambda: fp.ICA(3).fit(X)),
    ("iterative_components", 3, lambda: fp.WeightedPCA(3).fit(X)),
    ("iterative_components", 2, lambda: fp.MixturePPCA(2).fit(X)),
    ("iterative_components", 2, lambda: fp.SparsePCA(2).fit(X)),
    ("iterative_components", 3, lambda: fp.PPCA(3).fit(GAPPY)),
    ("iterative_components", 3, lambda: fp.PCA(2, missing=fp.Filling(3)).fit(GAPPY)),
    ("rotation_modes", 3, lambda: fp.rotate(PCA)),
    ("rotation_modes", 2, lambda: fp.RobustPCA(2, method="pursuit").fit(X)),
    ("scot_features", 8, lambda: fp.SCoTLASS(1).fit(X)),
    ("scot_features", 8, lambda: fp.SCoT(1).fit_covariance(S)),
    ("iterative_features", 8, lambda: fp.FactorAnalysis(1).fit(X)),
    ("iterative_features", 8, lambda: fp.SparsePCA(2).fit(X)),
    ("common_features", 8, lambda: fp.CommonPCA().fit(X, np.arange(40) % 2)),
    ("robust_features", 8, lambda: fp.RobustPCA(2, method="t").fit(X)),
    ("selection_features", 8, lambda: fp.select_variables(X, 2)),
    ("selection_features", 8, lambda: fp.simplify(PCA, X, "subset")),
    ("elimination_features", 8, lambda: fp.select_variables(X, 2, "b2-iterated")),
    ("selected_variables", 3, lambda: fp.select_variables(X, 3)),
    ("exact_subsets", 28, lambda: fp.select_variables(X, 2, search="exact")),
    ("refit_samples", 40, lambda: fp.leave_one_out(fp.PPCA(2).fit(X), X)),
    ("repeated_order", 8, lambda: fp.leave_one_out(STANDARDIZED, X.T)),
    ("repeated_order", 8, lambda: fp.parallel_analysis(X, null="permutation", n_resamples=5)),
    ("repeated_order", 8, lambda: fp.press(fp.PLS(2), X, X[:, 0] ** 2)),
    ("repeated_order", 6, lambda: fp.monte_carlo(SSA, X[:, 0], 5)),
    ("tree_samples", 40, lambda: fp.plot.scores(PCA, X, tree=True)),
]


@pytest.mark.filterwarnings("ignore:Heywood")
@pytest.mark.parametrize(("name", "size", "call"), CALLS)
def test_the_limit_in_the_error_admits_the_call(name, size, call):
    remedy = re.escape(f"fp.config(limits={{{name!r}: {size}}})")
    with fp.config(limits={name: size - 1}):
        with pytest.raises(ValueError, match=f"exceeds the limit {name}={size - 1}.*{remedy}"):
            call()
        with fp.config(limits={name: size}):
            assert call() is not None


@pytest.mark.parametrize(
    ("model", "shape"), [(fp.KernelPCA(2), (2_000_000, 4)), (fp.SCoTLASS(2), (10, 100_000))]
)
def test_default_limits(model, shape):
    with pytest.raises(ValueError, match="exceeds the limit"):
        model.fit(np.broadcast_to(0.0, shape))


def test_every_limit_is_documented_and_tested():
    rows = re.findall(
        r"^\| `(\w+)` \| ([\d,]+) \|", (HERE.parent / "docs/limits.md").read_text(), re.M
    )
    assert {name: int(size.replace(",", "")) for name, size in rows} == DEFAULT_LIMITS
    assert {name for name, _, _ in CALLS} == set(DEFAULT_LIMITS)


@pytest.mark.parametrize(
    "limits", [{"kernel": 5}, {"kernel_samples": 0}, {"tree_samples": math.nan}, 5]
)
def test_bad_limits(limits):
    with pytest.raises(ValueError, match="limits"), fp.config(limits=limits):
        pass
