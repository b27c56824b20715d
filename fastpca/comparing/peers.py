"""Other ways to a PCA. Each takes a matrix and a count, and returns the variances."""

from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.decomposition import PCA as SklearnPCA

GRAM_UP_TO = 4000  # rows or columns, beyond which iterating is far cheaper
SQUARING_UP_TO = 1e5  # the range of variances that a Gram matrix holds to eleven digits


def scikit_learn(X: Any, count: int | None) -> np.ndarray:
    return SklearnPCA(count, random_state=0).fit(X).explained_variance_


def xeofs(X: np.ndarray, count: int) -> np.ndarray:
    import xarray as xr
    from xeofs.single import EOF

    field = xr.DataArray(X, [("time", np.arange(len(X))), ("cell", np.arange(X.shape[1]))])
    return EOF(count, random_state=0).fit(field, dim="time").explained_variance().values


def arpack_recipe(X: Any, count: Any, tol: float | None = None) -> np.ndarray:
    """SciPy's eigsh on the smaller Gram operator, centred implicitly."""
    (samples, features), mean = X.shape, np.asarray(X.mean(axis=0))

    def times(v: np.ndarray) -> np.ndarray:
        return X @ v - mean @ v

    def transposed_times(u: np.ndarray) -> np.ndarray:
        return u @ X - np.multiply.outer(u.sum(axis=-1), mean)

    size, is_tall = min(X.shape), samples >= features
    first, second = (times, transposed_times) if is_tall else (transposed_times, times)
    operator = LinearOperator((size, size), lambda v: second(first(v)), dtype=X.dtype)
    tol = tol or (1e-5 if X.dtype == np.float32 else 1e-6)
    start = np.random.default_rng(0).standard_normal(size).astype(X.dtype)
    values, vectors = eigsh(operator, count, tol=tol, v0=start)
    if not is_tall:
        transposed_times(vectors.T)  # the components
    return values[::-1] / (samples - 1)


def gram_recipe(X: np.ndarray, count: int | None) -> np.ndarray:
    """Centre, form the smaller Gram matrix, and ask LAPACK for the leading pairs only."""
    C, size = X - X.mean(axis=0), min(X.shape)
    gram = C.T @ C if len(X) >= X.shape[1] else C @ C.T
    subset = None if count is None else [size - count, size - 1]
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=subset, check_finite=False)
    if len(X) < X.shape[1]:
        vectors.T @ C  # the components
    return values[::-1] / (len(X) - 1)


def exact_variances(X: Any, count: int | None) -> np.ndarray:
    """In double precision, by LAPACK or ARPACK."""
    X, size = X.astype(float), min(X.shape)
    is_few = count is not None and count < size - 1
    if scipy.sparse.issparse(X):
        if is_few and size > 100:
            return arpack_recipe(X, count, tol=1e-12)
        X = X.toarray()
    X -= X.mean(axis=0)
    is_large = size > GRAM_UP_TO and is_few
    found = arpack_recipe(X, count, tol=1e-12) if is_large else gram_recipe(X, count)
    if found[-1] * SQUARING_UP_TO > found[0]:
        return found
    return scipy.linalg.svdvals(X, overwrite_a=True)[:count] ** 2 / (len(X) - 1)
