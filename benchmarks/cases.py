"""The benchmark's data, and each way of analysing them that is timed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.decomposition import PCA as SklearnPCA
from sklearn.decomposition import IncrementalPCA

import fastpca as fp
from fastpca.comparing.peers import arpack_recipe, exact_variances, gram_recipe, scikit_learn
from fastpca.synthetic import power_law, sea_surface

# Given the data and the number of components, returns the variances that it found.
Method = Callable[[Any, int | None], np.ndarray]


def noise(samples: int, features: int, dtype: str) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((samples, features), dtype)


def word_counts(documents: int, words: int, length: int) -> Any:
    """Each document draws on one of 100 topics, over a vocabulary that follows Zipf's law."""
    rng = np.random.default_rng(0)
    topics = np.minimum(rng.exponential(25, documents).astype(int), 99)
    vocabularies = np.array([rng.permutation(words) for _ in range(100)], np.int32)
    ranks = (words ** rng.random((documents, length), np.float32)).astype(np.int32) - 1
    columns = vocabularies[topics[:, None], ranks].ravel()
    indptr = np.arange(documents + 1, dtype=np.int32) * length
    X = scipy.sparse.csr_array((np.ones(len(columns)), columns, indptr), (documents, words))
    X.sum_duplicates()
    return X.log1p()


def fastpca(X: Any, count: int | None) -> np.ndarray:
    return fp.PCA(count).fit(X).explained_variance_


def in_batches(kind: Any) -> Method:
    def method(X: Any, count: int | None) -> np.ndarray:
        model = kind(count)
        for start in range(0, len(X), 5000):
            model.partial_fit(X[start : start + 5000])
        return model.explained_variance_

    return method


def fastpca_eof(field: Any, count: int | None) -> np.ndarray:
    model = fp.EOF(count).fit(field, dim="time")
    model.components(), model.scores()
    return model.explained_variance_


def xeofs_eof(field: Any, count: int | None) -> np.ndarray:
    from xeofs.single import EOF

    model = EOF(count, use_coslat=True, random_state=0).fit(field, dim="time")
    model.components(), model.scores()
    return model.explained_variance().values


def exact_field_variances(field: Any, count: int | None) -> np.ndarray:
    X = (field * np.sqrt(np.cos(np.radians(field.lat)))).values.reshape(len(field), -1)
    return exact_variances(X[:, ~np.isnan(X[0])], count)


def with_models(X: np.ndarray) -> dict[str, Any]:
    return {
        "X": X,
        "fastpca": fp.PCA(10).fit(X),
        "scikit-learn": SklearnPCA(10, random_state=0).fit(X),
    }


def transform_by(library: str) -> Method:
    """Reports the first sample's squared scores in place of variances."""
    return lambda fitted, _: fitted[library].transform(fitted["X"])[0] ** 2


def exact_first_scores(fitted: dict[str, Any], _: int | None) -> np.ndarray:
    model = fitted["fastpca"]
    return (model.components_.astype(float) @ (fitted["X"][0] - model.mean_)) ** 2


AGAINST_ALL = {
    "fastpca": fastpca,
    "scikit-learn": scikit_learn,
    "eigsh recipe": arpack_recipe,
    "Gram recipe": gram_recipe,
}


@dataclass(frozen=True)
class Case:
    make: Callable[[], Any]
    count: int | None
    methods: dict[str, Method] = field(default_factory=lambda: AGAINST_ALL)
    exact: Method = exact_variances
    error: Callable[[Any, Any], float] = lambda found, exact: abs(found / exact - 1).max()
    allowed: float = 1e-5  # of fastpca


def _without(name: str) -> dict[str, Method]:
    return {label: method for label, method in AGAINST_ALL.items() if label != name}


def _dense(
    samples: int, features: int, dtype: str, count: int, order: str = "C"
) -> dict[str, Case]:
    name = f"{samples} x {features} {dtype}{' Fortran' * (order == 'F')}, k={count}"
    methods = _without("Gram recipe") if min(samples, features) > 4000 else AGAINST_ALL
    return {name: Case(lambda: power_law(samples, features, dtype, order), count, methods)}


_TRANSFORMS = {library: transform_by(library) for library in ("fastpca", "scikit-learn")}
_PLAIN = {"fastpca": fastpca, "scikit-learn": scikit_learn}

CASES = {
    **_dense(1000, 80000, "float64", 10),
    **_dense(1000, 80000, "float64", 10, "F"),
    **_dense(1000, 80000, "float64", 20),
    **_dense(2000, 64800, "float32", 10),
    **_dense(2000, 64800, "float32", 20, "F"),
    **_dense(8000, 8000, "float64", 10, "F"),
    **_dense(11000, 11000, "float32", 20),
    **_dense(40000, 2000, "float64", 10),
    **_dense(40000, 2000, "float64", 20, "F"),
    **_dense(50000, 2000, "float32", 50),
    **_dense(1000000, 64, "float64", 10),
    **_dense(1000000, 60, "float64", 10, "F"),
    **_dense(300000, 400, "float32", 10),
    "sparse 100000 x 20000, k=30": Case(
        lambda: word_counts(100000, 20000, 460), 30, _without("Gram recipe")
    ),
    "transform 40000 x 2000 float64, k=10": Case(
        lambda: with_models(power_law(40000, 2000, "float64")), 10, _TRANSFORMS, exact_first_scores
    ),
    "transform 2000 x 64800 float32, k=10": Case(
        lambda: with_models(power_law(2000, 64800, "float32")), 10, _TRANSFORMS, exact_first_scores
    ),
    "noise 40000 x 2000 float64, k=10": Case(lambda: noise(40000, 2000, "float64"), 10),
    "noise 2000 x 64800 float32, k=10": Case(lambda: noise(2000, 64800, "float32"), 10),
    "partial_fit 500000 x 200 float32, k=10": Case(
        lambda: power_law(500000, 200, "float32"),
        10,
        {"fastpca": in_batches(fp.PCA), "scikit-learn": in_batches(IncrementalPCA)},
    ),
    "150 x 4 float64, all": Case(lambda: power_law(150, 4, "float64"), None, _PLAIN),
    "2000 x 200 float64, all": Case(lambda: power_law(2000, 200, "float64"), None, _PLAIN),
    "EOF of masked 1200 x 180 x 360 float32, k=10": Case(
        lambda: sea_surface(1200, 180, 360)[0],
        10,
        {"fastpca": fastpca_eof, "xeofs": xeofs_eof},
        exact_field_variances,
    ),
}
