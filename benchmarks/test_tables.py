"""Times the methods for tables beside their peers: `make bench K=tables`."""

import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import prince
import pytest
from cases import word_counts
from races import Race, run, unchecked
from scipy.spatial.distance import cdist
from sklearn import covariance, decomposition, manifold
from sklearn.base import BaseEstimator
from statsmodels.multivariate.factor import Factor

import fastpca as fp
from fastpca.synthetic import power_law

# It needs a scikit-learn before 1.7, and so an environment of its own.
HAS_ROBPY = bool(find_spec("robpy")) and hasattr(BaseEstimator, "_validate_data")
FOLDER = tempfile.TemporaryDirectory()


def factors(samples, features, count=5):
    rng = np.random.default_rng(0)
    loadings = rng.uniform(-0.3, 0.3, (count, features))
    loadings[np.arange(features) % count, np.arange(features)] = rng.uniform(0.5, 1.5, features)
    return (
        rng.standard_normal((samples, count)) @ loadings + rng.standard_normal((samples, features)),
    )


def distances(samples):
    X = abs(power_law(samples, 20, "float64"))
    return (cdist(X, X, "braycurtis"),)


def categories(samples, features, numbers=0):
    frame = pd.DataFrame(factors(samples, features)[0]).rename(columns=str)
    for name in frame.columns[numbers:]:
        frame[name] = pd.cut(frame[name], [-99, -1, 0, 0.5, 1.5, 99], labels=list("abcde"))
    return (frame,)


def contaminated(samples, features):
    X = factors(samples, features)[0]
    X[: samples // 10] += 8 * np.random.default_rng(1).standard_normal(features)
    return (X,)


def in_a_file(samples, features):
    pd.DataFrame(factors(samples, features)[0]).add_prefix("x").to_csv(
        path := Path(FOLDER.name, "table.csv"), index=False, float_format="%.6f"
    )
    return (path,)


def robpy(name, X):
    from robpy import pca

    getattr(pca, name)(n_components=3).fit(X)


COORDINATES = {
    "fastpca": lambda D: fp.PrincipalCoordinates(3, metric="precomputed").fit(D).eigenvalues_,
    "KernelPCA": lambda D: (
        decomposition.KernelPCA(3, kernel="precomputed").fit(D * D * -0.5).eigenvalues_
    ),
    "ClassicalMDS": lambda D: manifold.ClassicalMDS(3, metric="precomputed").fit(D).eigenvalues_,
}
COUNTS = {
    "fastpca": lambda N: fp.CorrespondenceAnalysis(5).fit(N).inertias_,
    "prince": lambda N: (
        prince.CA(5).fit(N if hasattr(N, "iloc") else pd.DataFrame(N.toarray())).eigenvalues_
    ),
}
MULTIPLE = {
    "fastpca": lambda F: fp.CorrespondenceAnalysis(4).fit(F).inertias_,
    "prince": lambda F: prince.MCA(4).fit(F).eigenvalues_,
}
MIXED = {
    "fastpca": lambda F: fp.MixedPCA(4).fit(F).explained_variance_,
    "prince": lambda F: prince.FAMD(n_components=4).fit(F).eigenvalues_,
}
LIKELIHOOD = {
    "fastpca": lambda X: fp.FactorAnalysis(5).fit(X).uniquenesses_,
    "scikit-learn": lambda X: (
        decomposition.FactorAnalysis(5).fit(X).noise_variance_ / X.var(axis=0)
    ),
    "statsmodels": lambda X: Factor(X, 5, method="ml").fit().uniqueness,
}
AXES = {
    "fastpca": lambda X: fp.FactorAnalysis(5, method="principal_axis").fit(X).uniquenesses_,
    "statsmodels": lambda X: Factor(X, 5).fit().uniqueness,
}
ROBUST = {
    "fastpca": unchecked(fp.RobustPCA(3).fit),
    "MinCovDet": unchecked(covariance.MinCovDet(random_state=0).fit),
} | ({"robpy ROBPCA": partial(robpy, "ROBPCA")} if HAS_ROBPY else {})
SPHERICAL = {
    "fastpca": unchecked(fp.RobustPCA(3, method="spherical").fit),
} | ({"robpy": partial(robpy, "PCALocantore")} if HAS_ROBPY else {})
SPARSE = {
    "fastpca": unchecked(fp.SparsePCA(5).fit),
    "scikit-learn": unchecked(decomposition.SparsePCA(5, alpha=5, random_state=0).fit),
}
ALONE = {
    "SCoTLASS": fp.SCoTLASS(3, standardize=True).fit,
    "SCoT": fp.SCoT(3, standardize=True).fit,
    "pursuit": fp.RobustPCA(3, method="pursuit").fit,
    "selection": lambda X: fp.select_variables(X, 6),
}
RACES = {
    "coordinates of 50": Race(lambda: distances(50), COORDINATES),
    "coordinates of 10000": Race(lambda: distances(10000), COORDINATES),
    "correspondence 12 x 26": Race(
        lambda: (pd.DataFrame(np.random.default_rng(0).poisson(9, (12, 26))),), COUNTS
    ),
    "correspondence, sparse 20000 x 5000": Race(lambda: (word_counts(20000, 5000, 200),), COUNTS),
    "multiple 100 x 5": Race(lambda: categories(100, 5), MULTIPLE),
    "multiple 200000 x 20": Race(lambda: categories(200000, 20), MULTIPLE),
    "mixed 100 x 6": Race(lambda: categories(100, 6, 3), MIXED),
    "mixed 200000 x 20": Race(lambda: categories(200000, 20, 10), MIXED),
    "likelihood 300 x 20": Race(lambda: factors(300, 20), LIKELIHOOD),
    "likelihood 50000 x 200": Race(lambda: factors(50000, 200), LIKELIHOOD),
    "principal axes 300 x 20": Race(lambda: factors(300, 20), AXES),
    "principal axes 50000 x 200": Race(lambda: factors(50000, 200), AXES),
    "robust 100 x 6": Race(lambda: contaminated(100, 6), ROBUST),
    "robust 10000 x 30": Race(lambda: contaminated(10000, 30), ROBUST),
    "spherical 100 x 6": Race(lambda: contaminated(100, 6), SPHERICAL),
    "spherical 50000 x 100": Race(lambda: contaminated(50000, 100), SPHERICAL),
    "sparse 200 x 20": Race(lambda: factors(200, 20), SPARSE),
    "sparse 2000 x 500": Race(lambda: factors(2000, 500), SPARSE),
    **{
        f"{name} {shape[0]} x {shape[1]}": Race(
            partial(factors, *shape), {"fastpca": unchecked(runner)}
        )
        for name, runner in ALONE.items()
        for shape in [(200, 15), (5000, 200)]
    },
    "read_table 100000 x 50": Race(
        lambda: in_a_file(100000, 50),
        {"fastpca": unchecked(fp.read_table), "pandas": unchecked(pd.read_csv)},
    ),
    "report 100000 x 50": Race(
        lambda: in_a_file(100000, 50),
        {"fastpca": unchecked(fp.report), "pandas reads it": unchecked(pd.read_csv)},
    ),
}


@pytest.mark.parametrize("name", RACES)
def test_tables(results, name):
    results[name] = run(RACES[name])
    assert results[name]["fastpca"][0] > 0
