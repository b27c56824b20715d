"""Eigenpairs of a diagonal matrix less a rank of one, as after deleting a row or a column."""

import numpy as np

from fastpca.backends import Backend
from fastpca_kernels.matrices import Array

EPS = float(np.finfo(float).eps)


class Downdates:
    """The `count` leading pairs of ``diag(values) - outer(z, z)``, which is never negative.

    `values` are positive and falling. Ties among them, and zeros in z, are moved by an amount
    below rounding instead of being set apart.
    """

    def __init__(self, backend: Backend, values: np.ndarray, count: int) -> None:
        self._backend, self._count, self._unit = backend, count, float(values[0])
        poles = values / values[0]
        for i in range(1, len(poles)):
            poles[i] = min(poles[i], poles[i - 1] * (1 - 4 * EPS))
        poles = np.append(poles, -poles[-1])  # one of no weight bounds the last root
        self._poles = backend.xp.asarray(poles)
        self._gaps = self._poles - self._poles[: count + 1, None]
        self._least = 1e-20 * abs(self._poles) ** 0.5

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """Values and unit vectors for each row of z. They are NaN where a root was not found."""
        xp = self._backend.xp
        z = xp.concatenate([z / self._unit**0.5, xp.zeros((len(z), 1))], axis=1)
        z = xp.where(abs(z) > self._least, z, self._least)
        offsets = self._backend.secular_offsets(self._gaps, z * z)
        nearest = xp.arange(self._count) + (offsets < 0)
        vectors = self._gaps[:, :-1].take(nearest, axis=0)
        vectors += offsets[:, :, None]
        xp.divide(z[:, None, :-1], vectors, out=vectors)
        vectors *= 1 / xp.sqrt(vectors[:, :, None] @ vectors[:, :, :, None])[:, :, 0]
        return xp.maximum(self._poles[nearest] - offsets, 0) * self._unit, vectors
