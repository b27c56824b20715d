"""The resampling loop: solve replicates in batches, and match them to the model's modes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.inference.loadings import Expansion
from fastpca.numerics.matching import match
from fastpca.operators.tiles import Tiles
from fastpca_kernels.matrices import Array, slices


class Solved(NamedTuple):
    """Replicates by their own modes, largest first."""

    variances: np.ndarray
    shares: np.ndarray
    coordinates: Array  # of the components, which the route can expand
    cosines: np.ndarray  # with each mode of the model


class Route(ABC):
    """A way to get the modes of each replicate."""

    backend: Backend
    size: int  # how many replicates
    reference: np.ndarray  # the modes to match, in `columns`
    columns: np.ndarray
    dimension: int  # of the coordinates
    batch = 1  # the most replicates to solve together
    replicate_bytes = 0.0
    is_serial = False  # a batch uses all the threads by itself
    extra_mode_count = 0  # modes beyond `reference` that the jackknife's replicates also solve
    jackknife_start = 0  # the index of the first of those replicates

    def count_modes(self, part: slice) -> int:
        return len(self.reference) + self.extra_mode_count * (part.stop > self.jackknife_start)

    def solve(self, part: slice) -> tuple[Solved, np.ndarray] | None:
        """Some replicates, and which of them rounding may have spoilt. None refits all."""
        return None

    @abstractmethod
    def refit(self, index: int) -> Solved:
        """One replicate, by fitting the model again."""

    def expansion(self, part: slice) -> Callable[[slice], Expansion] | Tiles | None:
        """For runs of `columns`, how coordinates become loadings. None if they are loadings."""
        return None


class Replicates(NamedTuple):
    """Replicates by the model's modes. The ranked values are unmatched, and include extra modes."""

    ranks: np.ndarray
    cosines: np.ndarray
    is_turned: np.ndarray
    losses: np.ndarray
    ranked_variances: np.ndarray
    ranked_shares: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        return np.take_along_axis(self.ranked_variances, self.ranks, axis=1)

    @property
    def shares(self) -> np.ndarray:
        return np.take_along_axis(self.ranked_shares, self.ranks, axis=1)

    def get_statistics(self, *, is_ranked: bool) -> tuple[np.ndarray, np.ndarray]:
        """The variances and the shares. Unlike a match, a rank does not depend on n_components."""
        if is_ranked:
            return self.ranked_variances, self.ranked_shares
        return self.variances, self.shares


def _batches(route: Route, part: slice) -> list[slice]:
    """Of one size, and as many for each thread."""
    count, threads = part.stop - part.start, 1 if route.is_serial else route.backend.threads
    rounds = math.ceil(count / route.batch / threads)
    return slices(part.stop, math.ceil(count / rounds / threads), part.start)


def replicate(route: Route, loadings: Any) -> Replicates:
    backend, shape = route.backend, (route.size, len(route.reference))
    backend.require_memory(
        80 * math.prod(shape),
        f"Holding {shape[0]} replicates of {shape[1]} modes",
        "Use fewer resamples or components.",
    )
    mode_count = shape[1]
    replicates = Replicates(
        *(np.empty(shape, kind) for kind in (np.int32, float, bool, float)),
        *np.zeros((2, route.size, mode_count + route.extra_mode_count)),
    )
    is_left = np.ones(route.size, bool)

    def keep(part: slice, solved: Solved) -> None:
        solved_count = solved.variances.shape[1]
        replicates.ranked_variances[part, :solved_count] = solved.variances
        replicates.ranked_shares[part, :solved_count] = solved.shares
        matched = match(solved.cosines[:, :mode_count, :mode_count])
        ranks, cosines, replicates.is_turned[part], replicates.losses[part] = matched
        replicates.ranks[part] = ranks
        replicates.cosines[part] = np.minimum(abs(cosines), 1)
        if loadings is not None:
            phases = np.where(cosines == 0, 1, np.sign(cosines).conj())
            loadings.put(part, solved.coordinates[:, :mode_count], ranks, phases)

    def solve(part: slice) -> None:
        if result := route.solve(part):
            keep(part, result[0])
            is_left[part] = to_host(result[1])
        backend.progress.advance(int((~is_left[part]).sum()))

    backend.progress.begin(route.size, "resamples")
    for chunk in [slice(0, route.size)] if loadings is None else loadings.chunks:
        needed = math.inf if route.is_serial else route.batch * route.replicate_bytes
        backend.map_reduce(solve, _batches(route, chunk), needed)
        for index in (chunk.start + np.flatnonzero(is_left[chunk])).tolist():
            keep(slice(index, index + 1), route.refit(index))
            backend.progress.advance(1)
        if loadings is not None:
            loadings.add(chunk, route.expansion(chunk))
    return replicates
