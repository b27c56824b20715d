"""The two operator interfaces. All vectors are rows."""

import math
from abc import ABC, abstractmethod

import numpy as np

from fastpca.backends import Backend
from fastpca_kernels.matrices import Array


class MatrixOperator(ABC):
    """M = ``scale[:, None] * (values - shift)``, of shape (`length`, `size`), never formed."""

    backend: Backend
    length: int
    size: int
    dtype: np.dtype  # of the products
    stored_bytes: int

    @abstractmethod
    def rows(self, part: slice) -> "MatrixOperator":
        """The operator of a contiguous range of rows."""

    @abstractmethod
    def apply_matrix(self, vectors: Array) -> Array:
        """``vectors @ M.T``, from shape (k, `size`) to (k, `length`)."""

    @abstractmethod
    def apply_transpose(self, vectors: Array) -> Array:
        """``vectors @ M``, from shape (k, `length`) to (k, `size`)."""

    @abstractmethod
    def apply_gram(self, vectors: Array) -> Array:
        """``vectors @ (M.conj().T @ M).T``, of shape (k, `size`), in one pass where possible."""

    @abstractmethod
    def gram(self) -> Array:
        """``M.conj().T @ M``."""

    @abstractmethod
    def block_size(self, count: int) -> int:
        """The most efficient number of vectors in a Lanczos iteration for `count` eigenpairs."""

    @abstractmethod
    def estimate_apply_gram_seconds(self, block: int) -> float:
        """The time of `apply_gram` for `block` vectors."""

    @abstractmethod
    def estimate_gram_seconds(self) -> float:
        """The time of `gram`."""


class HermitianOperator(ABC):
    """A Hermitian matrix A of order `size`, as the eigensolvers use it, in double precision.

    If `batch` is not empty, it is that many matrices, and every array has one more leading axis.
    """

    backend: Backend
    batch: tuple[int, ...] = ()
    size: int
    dtype: np.dtype  # of the vectors
    stored_bytes: int
    null: Array  # known orthonormal null vectors, which solvers exclude from their search
    lowest: float | None = None  # a lower bound of the spectrum, if one is known
    is_single = False  # products are in single precision, and could be repeated in double
    is_streamed = False  # each product is a pass over a store

    @abstractmethod
    def apply(self, vectors: Array) -> Array:
        """``vectors @ A.T``."""

    @abstractmethod
    def to_dense(self, basis: Array | None = None) -> Array:
        """A, or ``basis.conj() @ A @ basis.T`` for an orthonormal `basis`."""

    @abstractmethod
    def estimate_rounding_error(self, values: np.ndarray, norm: np.ndarray) -> np.ndarray:
        """The residual due to rounding at each eigenvalue in `values`, given the `norm` of A."""

    @abstractmethod
    def block_size(self, count: int) -> int:
        """The most efficient number of vectors in a Lanczos iteration for `count` eigenpairs."""

    @abstractmethod
    def estimate_apply_seconds(self, block: int) -> float:
        """The time of `apply` for `block` vectors."""

    @abstractmethod
    def estimate_dense_seconds(self) -> float:
        """The time of `to_dense`."""

    def get_max_basis_size(self, block: int) -> float:
        """The number of basis vectors that fit in memory beside blocks of `block` vectors."""
        return math.inf

    def estimate_alternative_seconds(self) -> float:
        """The time of the caller's fallback other than `to_dense`, such as rechunking."""
        return math.inf

    def estimate_bulk_edge(self, larger: np.ndarray) -> float | None:
        """The next eigenvalue after the `larger` ones, if all remaining ones were noise."""
        return None


def inner(first: Array, second: Array) -> Array:
    """The coefficients of each row of `first` on the orthonormal rows of `second`."""
    return (first.conj() @ second.mT).conj()


def times(vectors: Array, matrix: Array) -> Array:
    """One matrix product for a whole batch."""
    return (vectors.reshape(-1, len(matrix)) @ matrix).reshape(*vectors.shape[:-1], -1)


def project_out(vectors: Array, basis: Array) -> Array:
    return vectors - inner(vectors, basis) @ basis if basis.shape[-2] else vectors
