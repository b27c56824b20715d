"""Thick-restart block Lanczos with full reorthogonalization, for one matrix or a batch."""

import math
from typing import Any

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.operators.base import inner, project_out
from fastpca.solvers.basis import compute_norms, draw_random_vectors, orthonormalize
from fastpca.solvers.problem import ConvergenceMonitor, EigenProblem, EighResult
from fastpca_kernels.matrices import Array, slices

STRIP_SIZE = 2**13  # long vectors are processed in strips that fit in the cache
BASIS_MEMORY_FRACTION = 0.06  # of the size of the data


def compute_max_basis_size(
    n_pairs: int, block_size: int, vector_bytes: int, stored_bytes: int
) -> int:
    """The number of basis vectors at which Lanczos restarts."""
    memory_limit = int(max(BASIS_MEMORY_FRACTION * stored_bytes, 2**21) // vector_bytes)
    return min(max(memory_limit, 2 * n_pairs + 12 * block_size), 4 * n_pairs + 24 * block_size)


class KrylovBasis:
    """Orthonormal rows Q, the projection of the operator on them, and the next residual block."""

    def __init__(self, problem: EigenProblem, block_size: int) -> None:
        operator = problem.operator
        batch, size, dtype = operator.batch, operator.size, operator.dtype
        self._problem = problem
        self._backend = operator.backend
        self._xp = xp = operator.backend.xp
        preferred_size = compute_max_basis_size(
            problem.n_pairs, block_size, size * dtype.itemsize, operator.stored_bytes
        )
        allowed_size = operator.get_max_basis_size(block_size)
        allowed_size = max(allowed_size, problem.n_pairs + 3 * block_size)
        self.max_size = int(min(preferred_size, problem.search_dimension, allowed_size))
        self.size = 0
        self._n_locked = len(problem.locked_vectors)
        self._vectors = xp.empty((*batch, self._n_locked + self.max_size, size), dtype)
        self._vectors[..., : self._n_locked, :] = problem.locked_vectors
        self._projected = np.zeros((*batch, self.max_size, self.max_size), dtype)
        start_block = draw_random_vectors(xp, problem.get_rng(), block_size, size, dtype)
        self._residual = xp.broadcast_to(start_block, (*batch, block_size, size))
        self._residual_norms: Array | None = None  # before reorthogonalization
        self._coupled_start = 0  # the first basis vector to which the residual block is coupled
        is_long = size > 4 * STRIP_SIZE and not batch and xp is np
        self._strips = slices(size, STRIP_SIZE if is_long else size)

    def _orthogonalize(self, product: Array, basis: Array) -> Array:
        """Subtract the projection on `basis` from `product`, and return its coefficients."""
        if len(self._strips) == 1:
            coefficients = inner(product, basis)
            product -= coefficients @ basis
            return coefficients

        def multiply_strip(strip: slice) -> np.ndarray:
            # Unlike `@`, `dot` releases the GIL for a small result.
            return np.dot(basis[:, strip], product[:, strip].conj().T)

        def subtract_strip(strip: slice) -> None:
            product[..., strip] -= coefficients @ basis[..., strip]

        coefficients = self._backend.map_reduce(multiply_strip, self._strips).conj().T
        self._backend.map_reduce(subtract_strip, self._strips)
        return coefficients

    def _get_vectors(self, start: int = 0) -> Array:
        """The basis from index `start` on. The locked vectors have negative indices."""
        return self._vectors[..., self._n_locked + start : self._n_locked + self.size, :]

    def expand(self) -> None:
        """Append one block, with one product of the operator."""
        n_locked = self._n_locked
        start = self.size
        block_size = min(self._residual.shape[-2], self.max_size - start)
        if block_size < self._residual.shape[-2]:  # any rows will do: they complete the space
            self._residual = self._residual[..., :block_size, :]
            self._residual_norms = None
        block = orthonormalize(
            self._xp,
            self._residual,
            self._get_vectors(-n_locked),
            self._problem.get_rng,
            self._residual_norms,
        )
        self.size += block_size
        self._get_vectors(start)[...] = block
        block = self._residual = self._get_vectors(start)  # frees two blocks before the product
        basis = self._get_vectors(-n_locked)
        product = project_out(self._problem.operator.apply(block), basis[..., :n_locked, :])
        # The first pass is the Lanczos recurrence, and the second removes its rounding errors.
        recurrence = self._orthogonalize(product, self._get_vectors(self._coupled_start))
        self._residual_norms = compute_norms(self._xp, product)
        coefficients = self._orthogonalize(product, basis)
        coefficients[..., n_locked + self._coupled_start :] += recurrence
        self._projected[..., start : self.size, : self.size] = to_host(coefficients[..., n_locked:])
        self._residual = product
        self._coupled_start = start

    def compute_ritz_pairs(
        self, n_pairs: int, batch_index: Any = ...
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All Ritz values, their vectors' coordinates as rows, and `n_pairs` residual norms."""
        xp = self._xp
        projected = self._projected[batch_index][..., : self.size, : self.size]
        values, columns = np.linalg.eigh(projected)
        values = values[..., ::-1]
        coordinates = columns.conj().mT[..., ::-1, :]
        if self.size == self._problem.search_dimension:
            return values, coordinates, np.zeros(values[..., :n_pairs].shape)
        residual = self._residual[batch_index]
        last_block = coordinates[..., :n_pairs, -residual.shape[-2] :]
        if self._problem.operator.batch:
            norms = compute_norms(xp, xp.asarray(last_block) @ residual)
            return values, coordinates, to_host(norms)
        factors = [xp.linalg.qr(residual[:, strip].T, mode="r") for strip in self._strips]
        factor = to_host(xp.concatenate(factors))
        return values, coordinates, compute_norms(np, last_block @ factor.T)

    def combine_vectors(self, coordinates: np.ndarray) -> Array:
        return self._xp.asarray(coordinates.copy()) @ self._get_vectors()

    def restart(self, values: np.ndarray, coordinates: np.ndarray) -> None:
        """Replace the basis with the Ritz vectors of `values`, in place."""
        basis = self._get_vectors()
        coordinates = self._xp.asarray(coordinates.copy())
        n_retained = values.shape[-1]

        def combine_strip(strip: slice) -> None:
            basis[..., :n_retained, strip] = coordinates @ basis[..., strip]

        strips = slices(basis.shape[-1], max(self._backend.tile_elements // 8 // n_retained, 1))
        if len(self._strips) > 1:
            self._backend.map_reduce(combine_strip, strips)
        else:
            for strip in strips:
                combine_strip(strip)
        self.size = n_retained
        self._coupled_start = 0
        self._projected[..., :n_retained, :n_retained] = values[..., None] * np.eye(n_retained)


def _should_defer_checks(problem: EigenProblem, basis_size: int, block_size: int) -> bool:
    """Whether a convergence check costs a substantial fraction of an iteration."""
    operator = problem.operator
    if operator.batch:
        return True
    if operator.is_streamed or basis_size <= 32:
        return False
    return basis_size > 96 or 1e-6 * basis_size**2 > operator.estimate_apply_seconds(block_size)


def _iterate_lanczos(
    problem: EigenProblem, block_size: int, monitor: ConvergenceMonitor
) -> EighResult:
    basis = KrylovBasis(problem, block_size)
    n_pairs = problem.n_pairs
    next_check = monitor.iteration_count + min(3, math.ceil(n_pairs / block_size))
    # A whole batch is checked only after its slowest matrix converges. Until that is known, the
    # first matrix must converge by a margin.
    slowest_index: Any = 0 if problem.operator.batch else ...
    margin = 25 if problem.operator.batch else 1
    while True:
        basis.expand()
        monitor.iteration_count += 1
        is_complete = basis.size == problem.search_dimension
        needs_restart = basis.size + block_size > basis.max_size < problem.search_dimension
        needs_full_check = is_complete or needs_restart
        if monitor.iteration_count < next_check and not needs_full_check:
            continue
        for batch_index in dict.fromkeys([...] if needs_full_check else [slowest_index, ...]):
            values, coordinates, residuals = basis.compute_ritz_pairs(n_pairs, batch_index)
            # In a small basis, a Ritz value can be below the deflation threshold and still rise.
            n_extra = 0 if problem.count_resolvable(values) == n_pairs else 2 * block_size
            errors: Any = np.inf
            if basis.size >= n_pairs + n_extra or is_complete:
                errors = problem.compute_error(values, residuals, block_size)
            if np.ndim(errors):
                slowest_index = int(np.argmax(errors))
                margin = 1
            error = float(np.max(errors)) * margin
            if error > 1:
                break
        else:
            vectors = basis.combine_vectors(coordinates[..., :n_pairs, :])
            return EighResult(values[..., :n_pairs], vectors, residuals)
        monitor.record_iteration(values, residuals, error, block_size)
        if needs_restart:
            n_retained = max(n_pairs + block_size, (n_pairs + basis.max_size) // 2 - block_size)
            basis.restart(values[..., :n_retained], coordinates[..., :n_retained, :])
        if _should_defer_checks(problem, basis.size, block_size):
            next_check = monitor.iteration_count + int(min(math.log10(error) / 1.5, 4))


def _may_miss_multiplicity(problem: EigenProblem, values: np.ndarray, block_size: int) -> bool:
    """Whether a cluster nearly fills the block, which finds at most `block_size` equal values."""
    cluster_size = block_size - block_size // 4
    smallest = values[..., -1:]
    cluster_starts = values[..., : 1 - cluster_size]
    cluster_ends = values[..., cluster_size - 1 :]
    rounding = problem.operator.estimate_rounding_error(smallest, problem.estimate_norm(values))
    # A missing copy of the smallest value would not change the result.
    is_relevant = cluster_starts > smallest + problem.tolerance.value / 4 * abs(smallest) + rounding
    max_width = min(100 * problem.tolerance.residual, 1e-3) * abs(cluster_starts)
    max_width += problem.estimate_residual_floor(values)[..., : 1 - cluster_size]
    is_cluster = is_relevant & (cluster_starts - cluster_ends <= max_width)
    return bool(is_cluster[..., : problem.count_resolvable(values)].any())


def solve_lanczos(problem: EigenProblem, monitor: ConvergenceMonitor) -> EighResult:
    """Run Lanczos, and repeat with twice the block size if an eigenvalue may have more copies."""
    block_size = min(problem.operator.block_size(problem.n_pairs), problem.search_dimension)
    while True:
        pairs = _iterate_lanczos(problem, block_size, monitor)
        if block_size >= problem.n_pairs:
            return pairs
        if not _may_miss_multiplicity(problem, pairs.values, block_size):
            return pairs
        block_size = min(2 * block_size, problem.search_dimension)
        monitor.restart()


def estimate_lower_bound(problem: EigenProblem) -> float:
    """A lower bound of the spectrum: the smallest Ritz value of a short run, minus its residual."""
    if problem.operator.lowest is not None:
        return problem.operator.lowest
    basis = KrylovBasis(problem, 1)
    while basis.size < min(basis.max_size, 30):
        basis.expand()
    values, _, residuals = basis.compute_ritz_pairs(basis.size)
    return values[-1] - residuals[-1]
