"""The leading shares of variance in tables of unrelated variables: resamples by modes.

Resamples are drawn on the host, each or each fixed batch from its own stream, so a seed means the
same on every backend and with any number of threads.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.limits import require_within_limit
from fastpca_kernels.matrices import Array, slices

Generators = list[np.random.Generator]

EXACT_UP_TO = 2**22  # multiplications in a resample's Gram matrix
EXACT_CORRELATION_ORDER = 16
EXACT_CORRELATION_CELLS = 1024
BATCH_SIZE = 128
BATCH_ELEMENTS = 2**18


@dataclass(frozen=True)
class Simulation:
    backend: Backend
    key: int
    size: int

    def run(self, solve: Callable[[Generators], Array], elements: int) -> np.ndarray:
        """`elements` is the size of one resample."""
        backend, found = self.backend, {}
        backend.require_memory(32 * elements, "Simulating this null", "Use null='normal'.")
        step = int(
            np.clip(backend.tile_elements // 2 // elements, 1, 64 if backend.xp is np else 4096)
        )

        def work(part: slice) -> None:
            streams = [np.random.default_rng([self.key, i]) for i in range(part.start, part.stop)]
            found[part.start] = to_host(solve(streams))
            backend.progress.advance(len(streams))

        backend.progress.begin(self.size, "simulations")
        backend.map_reduce(work, slices(self.size, step), 32 * step * elements)
        return np.concatenate([found[start] for start in sorted(found)])

    def run_batches(
        self, solve: Callable[[np.random.Generator, int], Array], batch_size: int, elements: int
    ) -> np.ndarray:
        """``solve(rng, count)`` draws `count` resamples from one stream. `elements` is its size."""
        backend, results = self.backend, {}
        backend.require_memory(32 * elements, "Simulating this null", "Use fewer features.")

        def solve_batch(batch: slice) -> None:
            rng, count = np.random.default_rng([self.key, batch.start]), batch.stop - batch.start
            results[batch.start] = to_host(solve(rng, count))
            backend.progress.advance(count)

        backend.progress.begin(self.size, "simulations")
        backend.map_reduce(solve_batch, slices(self.size, batch_size), 32 * elements)
        return np.concatenate([results[start] for start in sorted(results)])

    def shares(self, tables: np.ndarray) -> Array:
        """All of them, for a batch of centred tables."""
        tables = self.backend.asarray(tables)
        tables = tables if tables.shape[1] >= tables.shape[2] else tables.mT
        return self.backend.compute_gram_shares(tables.mT @ tables)


class Wishart(NamedTuple):
    """`factor` times a Wishart matrix of `columns` degrees of freedom, plus `shift` times I."""

    columns: int
    factor: float = 1.0
    shift: float = 0.0
    rest: float = 0.0  # of the trace


def _matching_wishart(variances: np.ndarray, freedom: int) -> Wishart:
    """The one whose spectrum ends where that of noise with unequal variances does, and as steeply.

    It matches the R-transform and two derivatives at the edge (El Karoui 2007).
    """
    from scipy.optimize import brentq

    def terms(point: float) -> np.ndarray:
        return variances / (1 - variances * point)

    point = brentq(lambda at: ((terms(at) * at) ** 2).sum() - freedom, 0, 1 - 1e-9)
    first, second, third = ((terms(point) ** power).sum() for power in (1, 2, 3))
    columns = max(round(second**3 / third**2), 1)
    term = math.sqrt(second / columns)
    factor = term / (1 + term * point)
    rest = freedom * (variances.sum() - factor * columns)
    return Wishart(columns, factor, first - columns * term, rest)


def _bidiagonal(
    simulation: Simulation, count: int, freedom: int, wishart: Wishart, standardised: bool
) -> np.ndarray:
    """A Wishart matrix has the spectrum of a bidiagonal one of chi variables (Silverstein 1985)."""
    backend, (short, long) = simulation.backend, sorted([freedom, wishart.columns])
    # Eigenvector k decays exponentially after about 2.8 * (k**2 * short)**(1/3) entries.
    order = min(short, math.ceil((4 * count ** (2 / 3) + 6) * short ** (1 / 3)))
    degrees = np.stack([long - np.arange(order), short - np.arange(order)]) / 2
    degrees = np.append(degrees, (short - order) * (long - order + 1) / 2)

    def solve(rng: np.random.Generator, size: int) -> np.ndarray:
        chi_squares = 2 * rng.standard_gamma(degrees, (size, len(degrees)))
        chi_squares[:, order] = 0
        main, beside = chi_squares[:, :order], chi_squares[:, order:-1]
        bound = 2.01 * (main.max(axis=1) + beside.max(axis=1))[:, None]
        diagonals, squares = (main + beside) / bound, np.roll(main, 1, axis=1) * beside / bound**2
        values = backend.tridiagonal_values(
            backend.asarray(diagonals), backend.asarray(squares), count
        )
        values, trace = to_host(values) * bound, chi_squares.sum(axis=1, keepdims=True)
        if standardised:
            # Columns of a fixed length draw the spectrum in, by 1 + slack - shares to first order.
            # This rational form also matches simulated 95% quantiles down to 5 samples.
            slack = 1 / short + 1 / long
            shares, trace = values / trace, np.full_like(trace, short * long)
            values = trace * shares * (1 + 3 * slack) / (1 + 2 * slack + shares)
        values = wishart.factor * values + wishart.shift
        return values / (wishart.factor * trace + wishart.rest)

    return simulation.run_batches(solve, BATCH_SIZE, 2 * order * BATCH_SIZE)


def _bartlett(
    simulation: Simulation, freedom: int, variances: np.ndarray, standardised: bool
) -> np.ndarray:
    """Noise has the Gram matrix of a triangle of normal variables with chi on its diagonal."""
    shape = len(variances), min(len(variances), freedom)
    require_within_limit(
        "repeated_order", shape[1], "The normal null with very uneven weights", "pass weights=None"
    )
    is_below, diagonal = np.tri(*shape, -1, bool), np.arange(shape[1])
    below = int(is_below.sum())

    def solve(rng: np.random.Generator, size: int) -> Array:
        factors = np.zeros((size, *shape))
        factors[:, is_below] = rng.standard_normal((size, below))
        factors[:, diagonal, diagonal] = np.sqrt(
            rng.chisquare(freedom - diagonal, (size, shape[1]))
        )
        squares = np.vecdot(factors, factors) if standardised else 1
        factors *= np.sqrt(variances / squares)[..., None]
        return simulation.shares(factors)

    batch_size = int(np.clip(BATCH_ELEMENTS // math.prod(shape), 1, BATCH_SIZE))
    return simulation.run_batches(solve, batch_size, batch_size * math.prod(shape))


def normal(
    simulation: Simulation, count: int, freedom: int, weights: np.ndarray, standardised: bool
) -> np.ndarray:
    """At least `count` shares, for normal noise of one variance that is then weighted.

    They are exact, except for a large table that is standardised or weighted.
    """
    variances, features = (weights / weights.max()) ** 2, len(weights)
    short, is_even = min(freedom, features), variances.min() > 1 - 1e-12
    if is_even and not standardised:
        return _bidiagonal(simulation, count, freedom, Wishart(features), False)
    if features * short**2 > EXACT_UP_TO and short >= 16:
        wishart = Wishart(features) if is_even else _matching_wishart(variances, freedom)
        if is_even or wishart.columns >= max(8 * count, 100):
            return _bidiagonal(simulation, count, freedom, wishart, standardised)
    return _bartlett(simulation, freedom, variances, standardised)


def simulate_correlation_shares(
    simulation: Simulation, count: int, freedom: int, n_columns: int
) -> np.ndarray:
    """The leading `count` shares of the correlation matrix of independent normal columns."""
    rank = min(freedom, n_columns)
    if rank <= EXACT_CORRELATION_ORDER and n_columns * rank <= EXACT_CORRELATION_CELLS:
        shares = _bartlett(simulation, freedom, np.ones(n_columns), True)[:, :count]
    else:
        shares = _bidiagonal(simulation, min(count, rank), freedom, Wishart(n_columns), True)
    return np.pad(shares, [(0, 0), (0, count - shares.shape[1])])


def red(simulation: Simulation, table: np.ndarray) -> np.ndarray:
    """Each column is a first-order autoregression with its own variance and lag-one correlation."""
    samples, squares = len(table), (table * table).sum(axis=0)
    correlations = (table[1:] * table[:-1]).sum(axis=0) / squares
    bias = -(1 + 4 * correlations) / samples
    correlations = np.clip(correlations - bias, -0.999, 0.999)

    def solve(streams: Generators) -> Array:
        noise = np.stack([rng.standard_normal(table.shape) for rng in streams])
        noise[:, 0] /= np.sqrt(1 - correlations**2)
        for time in range(1, samples):
            noise[:, time] += correlations * noise[:, time - 1]
        noise -= noise.mean(axis=1, keepdims=True)
        noise *= np.sqrt(squares / np.einsum("bij,bij->bj", noise, noise))[:, None]
        return simulation.shares(noise)

    return simulation.run(solve, table.size)
