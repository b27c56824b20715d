"""Block power iteration and randomized SVD: subspace iteration with two kinds of shifts."""

import math
from collections.abc import Iterator
from itertools import count, repeat

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.operators.base import inner, project_out
from fastpca.solvers.basis import compute_norms, draw_random_vectors, orthonormalize
from fastpca.solvers.lanczos import estimate_lower_bound
from fastpca.solvers.problem import ConvergenceMonitor, EigenProblem, EighResult

STALLED_ITERATIONS_BEFORE_WIDENING = 40


def _iterate_subspace(
    problem: EigenProblem, block_size: int, shifts: Iterator[float], monitor: ConvergenceMonitor
) -> EighResult:
    """Multiply a random block by ``operator - shift`` until its Ritz pairs converge.

    Each of `shifts` is a position from 0 to 1 in the interval of the eigenvalues not requested.
    """
    operator = problem.operator
    n_pairs = problem.n_pairs
    xp = operator.backend.xp
    lower_bound = estimate_lower_bound(problem)
    initial_block_size = block_size = min(block_size, problem.search_dimension)
    max_block_size = min(problem.search_dimension, 4 * block_size + 256)
    block = draw_random_vectors(xp, problem.get_rng(), block_size, operator.size, operator.dtype)
    while True:
        block = orthonormalize(xp, block, problem.locked_vectors, problem.get_rng)
        product = project_out(operator.apply(block), problem.locked_vectors)
        monitor.iteration_count += 1
        projected = inner(product, block)
        values, columns = np.linalg.eigh(to_host(projected))
        values = values[::-1]
        coordinates = xp.asarray(columns.conj().T[::-1].copy())
        residuals = to_host(compute_norms(xp, coordinates @ (product - projected @ block)))
        block = coordinates @ block
        # The Ritz values of the guard vectors can still increase by their residuals.
        upper_values = values[:initial_block_size].copy()
        upper_values[n_pairs:] += residuals[n_pairs:initial_block_size]
        error = float(problem.compute_error(upper_values, residuals[:n_pairs], 2 * block_size))
        # A random block can pass the criterion before any product has filtered it.
        if block_size == problem.search_dimension or (error <= 1 and monitor.iteration_count > 1):
            return EighResult(values[:n_pairs], block[:n_pairs], residuals[:n_pairs])
        monitor.record_iteration(values, residuals[:n_pairs], error, block_size)
        # A tie can extend past the block, so the shifts stay below the last requested value.
        interval = min(values[-1] - lower_bound, 0.99 * (values[n_pairs - 1] - lower_bound))
        block = coordinates @ product - float(lower_bound + next(shifts) * interval) * block
        is_stalled = monitor.stalled_iteration_count > STALLED_ITERATIONS_BEFORE_WIDENING
        if is_stalled and block_size < max_block_size:  # the block ends inside a cluster
            n_new = min(block_size, max_block_size - block_size)
            added = draw_random_vectors(xp, problem.get_rng(), n_new, operator.size, operator.dtype)
            block = xp.concatenate([block, added])
            block_size += n_new
            monitor.restart()


def _generate_chebyshev_nodes() -> Iterator[float]:
    """Zeros of Chebyshev polynomials, in an order that keeps every partial product small."""
    for index in count(1):
        digits = f"{index:b}"
        yield (1 + math.cos(math.pi * int(digits[::-1], 2) / 2 ** len(digits))) / 2


def solve_power(problem: EigenProblem, monitor: ConvergenceMonitor) -> EighResult:
    """Block power iteration with four to seven guard vectors and Chebyshev shifts."""
    block_size = (problem.n_pairs + 7) // 4 * 4
    return _iterate_subspace(problem, block_size, _generate_chebyshev_nodes(), monitor)


def solve_randomized(problem: EigenProblem, monitor: ConvergenceMonitor) -> EighResult:
    """A Gaussian sketch of at least twice the rank, refined with the best constant shift."""
    block_size = (max(2 * problem.n_pairs, problem.n_pairs + 10) + 3) // 4 * 4
    return _iterate_subspace(problem, block_size, repeat(0.5), monitor)
