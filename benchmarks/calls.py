"""One ordinary call of every public function, on a table of any shape."""

import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import fastpca as fp
from fastpca.synthetic import power_law

K = 3


class Study:
    """The data in each form that some function takes. `convert` is applied to every array."""

    def __init__(self, samples: int, features: int, convert: Callable = np.asarray) -> None:
        rng = np.random.default_rng(0)
        self._temporary_directory = tempfile.TemporaryDirectory()
        self.directory = Path(self._temporary_directory.name)
        groups = np.arange(samples) % 3
        X = power_law(samples, features, "float64") + 2 * np.eye(3, features)[groups]
        self.X = convert(X)
        self.groups = convert(groups)
        self.times = convert(np.arange(samples) // 3 % 4)
        self.y = convert(X[:, :5].sum(axis=1) + rng.standard_normal(samples))
        self.other = convert(X[:, ::-2] + rng.standard_normal((samples, (features + 1) // 2)))
        self.positive = convert(np.exp(X / 9))
        cells = rng.random(X.shape)
        self.cells = convert(cells)
        self.gappy = convert(np.where(cells < 0.1, np.nan, X))
        narrow = np.array(X[:, : samples // 6])  # for methods that invert a covariance
        self.narrow = convert(narrow)
        self.S = convert(np.cov(narrow.T))
        self.near = self.X[:2000]
        self.pca = fp.PCA(K).fit(self.X)
        self.whole = fp.PCA().fit(self.narrow)
        self.scores = self.pca.transform(self.X)
        grid = {"lat": np.linspace(-60, 60, features // 2), "lon": [0.0, 180.0]}
        field = xr.DataArray(X.reshape(samples, -1, 2), grid, ("time", "lat", "lon"), "field")
        self.field = field.copy(data=convert(field.data))
        self.eof = fp.EOF(K).fit(self.field)
        self.ssa = fp.SSA(4, window=24).fit(self.y)
        self.bands = fp.FrequencyPCA(1).fit(self.X[:, :4])
        fp.save(self.pca, self.directory / "saved")
        self.csv = self.directory / "x.csv"
        pd.DataFrame(X).add_prefix("x").to_csv(self.csv, index=False)

    def close(self) -> None:
        self._temporary_directory.cleanup()


def _fit(name: str, *data: str, count: int | None = K, **options: Any) -> dict[str, Callable]:
    def call(study: Study) -> Any:
        model = getattr(fp, name)(count, **options)
        return model.fit(*(getattr(study, each) for each in data or ["X"]))

    return {" ".join([name, *map(str, options.values())]): call}


def _of(name: str, *data: str, **options: Any) -> dict[str, Callable]:
    def call(study: Study) -> Any:
        return getattr(fp, name)(*(getattr(study, each) for each in data), **options)

    return {" ".join([name, *map(str, options.values())]): call}


def _plot(name: str, *data: str) -> dict[str, Callable]:
    def call(study: Study) -> None:
        drawn = getattr(fp.plot, name)(*(getattr(study, each) for each in data))
        drawn.figure.savefig(io.BytesIO(), format="png")

    return {f"plot.{name}": call}


_ONE_TABLE = """PCA EOT ICA POP PPCA ConstrainedPCA CyclostationaryEOF CyclostationaryPOP
ExtendedEOF FactorAnalysis FrequencyPCA FunctionalPCA GeneralizedPCA HilbertEOF InteractionPCA
MaxAutocorrelation MixturePPCA MultitaperSVD PrincipalCoordinates RankPCA RobustPCA SCoT SCoTLASS
SparsePCA Sphering"""
_CALLS = [
    *(_fit(name) for name in _ONE_TABLE.split()),
    *(_fit(name, "X", "y") for name in ("PCR", "PLS", "Ridge", "PartialPCA")),
    *(_fit(name, "X", "other") for name in ("MaxCovariance", "CCA", "RDA")),
    *(_fit(name, "X", "groups") for name in ("PLSDA", "SIMCA", "Discriminant", "PooledPCA")),
    *(_fit(name, "narrow", "groups", count=2) for name in ("CanonicalVariates", "CommonPCA")),
    *(_fit(n, "narrow", "y", count=None) for n in ("LatentRootRegression", "TotalLeastSquares")),
    *(_fit(name, "positive") for name in ("CompositionalPCA", "CorrespondenceAnalysis")),
    *(_fit("PCA", "gappy", missing=missing) for missing in ("fill", "mean", "pairwise")),
    *(_fit("RobustPCA", method=method) for method in ("spherical", "pursuit")),
    _fit("PPCA", "gappy", standardize=True),
    _fit("MixedPCA"),
    _fit("EOF", "field"),
    _fit("SSA", "y"),
    _fit("KernelPCA", "near"),
    _fit("PrincipalCurve", count=1),
    {
        "PCA.transform": lambda s: s.pca.transform(s.X),
        "PCA.inverse_transform": lambda s: s.pca.inverse_transform(s.scores),
        "PCA.partial_fit": lambda s: fp.PCA(K).partial_fit(s.X).components_,
        "PCA.fit_covariance": lambda s: fp.PCA(K).fit_covariance(s.S),
        "Tucker": lambda s: fp.Tucker(2).fit(s.field.data),
        "ShapePCA": lambda s: fp.ShapePCA(K).fit(s.field.data + 9 * s.field.data[0]),
        "WeightedPCA": lambda s: fp.WeightedPCA(K).fit(s.X, cell_weights=s.cells),
        "SignalToNoise": lambda s: fp.SignalToNoise(K).fit(s.X, s.X[::-1] * s.cells),
        "OptimalFingerprint": lambda s: fp.OptimalFingerprint(K).fit(s.X, s.X[0]),
        "ResponseCurves": lambda s: fp.ResponseCurves().fit(s.X, s.groups, time=s.times),
        "Rotated": lambda s: fp.Rotated(fp.PCA(K)).fit(s.X),
        "rotate_loadings": lambda s: fp.rotate_loadings(s.pca.components_.T),
        "svd": lambda s: fp.svd(s.X, K),
        "eigh": lambda s: fp.eigh(s.S, K),
        "press": lambda s: fp.press(fp.PCR(K), s.X, s.y),
        "permutation_test": lambda s: fp.permutation_test(
            fp.MaxCovariance(K).fit(s.X, s.other), (s.X, s.other)
        ),
        "compare_subspaces": lambda s: fp.compare_subspaces(s.pca, fp.PCA(K).fit(s.X[::2])),
        "subspace_test": lambda s: fp.subspace_test(s.X, s.groups, K),
        "select_variables": lambda s: fp.select_variables(s.narrow, K),
        "eigenvalue_test": lambda s: fp.eigenvalue_test(s.whole, s.narrow, mode=1, value=1),
        "eigenvector_test": lambda s: fp.eigenvector_test(s.whole, s.narrow, mode=1, vector=s.S[0]),
        "monte_carlo": lambda s: fp.monte_carlo(s.ssa, s.y),
        "save": lambda s: fp.save(s.eof, s.directory / "model"),
        "load": lambda s: fp.load(s.directory / "saved"),
        "to_netcdf": lambda s: fp.to_netcdf(s.eof, s.directory / "modes.nc"),
    },
    *(
        _of(name, "pca", "X")
        for name in """biplot bootstrap choose_components control_chart cross_validate influence
        interpret leave_one_out normal_theory north outliers simplify""".split()  # noqa: SIM905
    ),
    _of("sensitivity", "whole"),
    *(_of(name, "whole", "narrow") for name in ("bartlett_test", "sphericity_test")),
    *(_of(name, "whole", "narrow") for name in ("outlier_statistics", "relations")),
    *(_of(name, "pca") for name in ("rotate", "sign_table")),
    _of("parallel_analysis", "X"),
    _of("parallel_analysis", "X", null="permutation", n_resamples=100),
    _of("kmo", "narrow"),
    _of("area_weights", "field"),
    _of("read_table", "csv"),
    _of("report", "X"),
    *(_plot(name, "pca", "X") for name in ("andrews", "biplot", "outlier_map", "scores")),
    *(_plot(name, "pca") for name in ("correlation_circle", "loadings", "scree")),
    _plot("decomposition", "ssa"),
    _plot("spectrum", "bands"),
    _plot("modes", "eof"),
]
CALLS = {name: call for each in _CALLS for name, call in each.items()}
