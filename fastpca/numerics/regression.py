"""Coefficients for each number of components, from the cross-products of centred data."""

from collections.abc import Callable

import numpy as np

from fastpca.backends import Backend
from fastpca.numerics.secular import Downdates
from fastpca_kernels.matrices import slices

NEGLIGIBLE = 1e-13  # a sum of squares below this share of the first has no coefficient


def partial_least_squares(
    times: Callable[[np.ndarray], np.ndarray], cross: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    """NIPALS, in Dayal and MacGregor's form. `times` multiplies by X'X, and `cross` is X'Y.

    As rows: the weights, the filters that give the scores, the loadings of X and those of Y; and
    the scores' sums of squares. It ends early once Y has no covariance left with X.
    """
    weights, filters, patterns = np.zeros((3, count, len(cross)))
    slopes, squares = np.zeros((count, cross.shape[1])), np.zeros(count)
    cross, first = cross.copy(), np.linalg.norm(cross)
    for k in range(count):
        mix = np.ones(1) if cross.shape[1] == 1 else np.linalg.eigh(cross.T @ cross)[1][:, -1]
        new = cross @ mix
        new -= weights[:k] @ new @ weights[:k]
        if not (length := np.linalg.norm(new)) > 1e-14 * first:
            return tuple(each[:k] for each in (weights, filters, patterns, slopes, squares))
        weights[k] = new / length
        filters[k] = weights[k] - patterns[:k] @ weights[k] @ filters[:k]
        product = times(filters[k : k + 1])[0]
        squares[k] = product @ filters[k]
        if not squares[k] > NEGLIGIBLE**2 * squares[0]:
            return tuple(each[:k] for each in (weights, filters, patterns, slopes, squares))
        patterns[k], slopes[k] = product / squares[k], filters[k] @ cross / squares[k]
        cross -= np.outer(product, slopes[k])
    return weights, filters, patterns, slopes, squares


def inverses(squares: np.ndarray) -> np.ndarray:
    is_real = squares > NEGLIGIBLE * squares.max(axis=-1, keepdims=True)
    return np.divide(1, squares, out=np.zeros(squares.shape), where=is_real)


def left_out_terms(backend: Backend, scores: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Samples by modes by responses: what each mode of a PCR without the sample adds to its fit.

    `scores` are all the principal components, and `y` is centred. Deleting a sample takes a rank
    of one from their diagonal cross-products. Terms that rounding may spoil are NaN.
    """
    samples, squares = len(y), (scores**2).sum(axis=0)
    factor, cross = samples / (samples - 1), scores.T @ y
    downdates, terms = Downdates(backend, squares, count), np.empty((samples, count, y.shape[1]))

    def work(part: slice) -> None:
        own = scores[part]
        values, vectors = downdates(own * factor**0.5)
        along = factor * (vectors @ own[:, :, None])
        shares = np.divide(
            1, values, out=np.full(values.shape, np.nan), where=values > 1e-7 * squares[:count]
        )
        terms[part] = along * shares[:, :, None] * (vectors @ cross - along * y[part, None])

    backend.map_reduce(work, slices(samples, max(2**17 // (count * len(squares)), 8)))
    return terms
