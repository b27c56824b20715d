"""Direct solvers, which form a dense square matrix and decompose it with LAPACK."""

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.operators.base import inner, project_out
from fastpca.operators.gram import GramOperator
from fastpca.operators.tiles import widen
from fastpca.solvers.basis import complete_basis, orthonormalize
from fastpca.solvers.problem import EPS, EigenProblem, EighResult
from fastpca_kernels.matrices import Array


def _deflate_dense(problem: EigenProblem, locked_values: np.ndarray) -> tuple[Array, Array]:
    """A basis of the complement of the locked vectors, and the operator's matrix in that basis.

    The locked vectors are exact only to the rounding of the first Gram matrix. The second one
    measures their coupling to the complement, by which they are corrected in place.
    """
    operator = problem.operator
    xp = operator.backend.xp
    n_locked = len(locked_values)
    completed = complete_basis(xp, problem.locked_vectors, operator.size, None, problem.get_rng)
    complement = completed[len(problem.locked_vectors) :]
    locked = problem.locked_vectors[-n_locked:]
    basis = xp.concatenate([locked, complement])
    matrix = operator.to_dense(basis)
    coupling = matrix[:n_locked, n_locked:].T / xp.asarray(locked_values)
    correction = coupling.conj().T @ complement
    complement = complement - coupling @ locked
    locked += correction
    if not abs(coupling).max() > EPS**0.5:  # the second-order terms are below rounding
        return complement, matrix[n_locked:, n_locked:] - matrix[n_locked:, :n_locked] @ coupling.T
    rotated = xp.concatenate([locked, complement])
    rotated = orthonormalize(xp, rotated, operator.null, problem.get_rng)
    locked[:] = rotated[:n_locked]
    complement = rotated[n_locked:]
    coordinates = inner(complement, basis)
    return complement, coordinates.conj() @ matrix @ coordinates.T


def solve_dense(problem: EigenProblem, locked_values: np.ndarray) -> EighResult:
    """Decompose the operator's dense matrix. `locked_values` are of the last locked vectors."""
    operator = problem.operator
    if len(locked_values):
        complement, matrix = _deflate_dense(problem, locked_values)
        values, coordinates = operator.backend.eigh(matrix, problem.n_pairs)
        vectors = coordinates @ complement
    else:
        values, vectors = operator.backend.eigh(operator.to_dense(), problem.n_pairs)
        vectors = project_out(vectors, operator.null)
    return EighResult(values, vectors, problem.estimate_residual_floor(values))


def compute_full_svd(gram: GramOperator, *, with_long: bool) -> tuple[EighResult, Array | None]:
    """All eigenpairs of `gram` from an SVD of the data, without squaring its condition number.

    Data longer than one tile are first reduced by a tiled QR factorization. The singular vectors of
    the long axis are returned if `with_long` and that reduction was not needed.
    """
    xp = gram.backend.xp
    with_long = with_long and gram.matrix.length <= gram.tile_height
    if with_long:
        reduced = next(gram.iterate_images(xp.eye(gram.size, dtype=gram.dtype))).T
    else:
        reduced = gram.triangle()
    # LAPACK would leave errors of eps * singular[0] / singular in the rows that are zero.
    indices = gram.long_indices if with_long else None
    left, singular, right = xp.linalg.svd(
        reduced if indices is None else reduced[indices], full_matrices=False
    )
    singular = to_host(singular)
    pairs = EighResult(singular**2, right.conj(), EPS * singular[0] * singular)
    if not with_long:
        return pairs, None
    return pairs, left.T if indices is None else widen(left.T, indices, len(reduced))
