"""A seasonal cycle and a trend: a few terms for each variable, which rows take up by their time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastpca.backends.devices import namespace
from fastpca_kernels.matrices import Array

Layout = tuple[int, tuple[int, ...]]  # `count` and `member_starts`


@dataclass(frozen=True)
class SeasonalDesignMatrix:
    """The design matrix H, never formed whole: a column for each season, then those for time.

    Each member of an ensemble has its own consecutive seasons, and its own column for time. Under
    the weights of the fit, the columns are orthogonal.
    """

    seasons: Array  # of each row, from zero
    count: int  # of the seasons
    times: Array | None  # each less the mean time of its season
    member_starts: tuple[int, ...] = (0,)  # the first season of each member

    @classmethod
    def from_layout(
        cls, seasons: Array, times: Array | None, layout: Layout
    ) -> "SeasonalDesignMatrix":
        return cls(seasons, layout[0], times, layout[1])

    @property
    def layout(self) -> Layout:
        """What any subset of the rows shares."""
        return self.count, self.member_starts

    @property
    def size(self) -> int:
        return self.count + (0 if self.times is None else len(self.member_starts))

    def rows(self, chosen: Any) -> "SeasonalDesignMatrix":
        times = None if self.times is None else self.times[chosen]
        return SeasonalDesignMatrix.from_layout(self.seasons[chosen], times, self.layout)

    def convert_arrays(self, convert: Callable[[Array], Array]) -> "SeasonalDesignMatrix":
        times = None if self.times is None else convert(self.times)
        return SeasonalDesignMatrix.from_layout(convert(self.seasons), times, self.layout)

    def get_slope_indices(self) -> Array:
        """The column of H that holds each row's time. One index if all rows share it."""
        xp = namespace(self.seasons)
        if len(self.member_starts) == 1:
            return self.count
        return (
            self.count - 1 + xp.searchsorted(xp.asarray(self.member_starts), self.seasons, "right")
        )

    def columns(self, part: slice) -> Array:
        """Some columns of H, as rows."""
        indices = namespace(self.seasons).arange(part.start, part.stop)[:, None]
        design = (self.seasons == indices).astype(float)
        if part.stop > self.count:
            first = max(self.count - part.start, 0)
            design[first:] = (indices[first:] == self.get_slope_indices()) * self.times
        return design

    def spread(self, terms: Array) -> Array:
        """``H @ terms``."""
        values = terms[self.seasons]
        if self.times is not None:
            values += self.times[:, None] * terms[self.get_slope_indices()]
        return values

    def collect(self, vectors: Array) -> Array:
        """``vectors @ H``, in double precision."""
        xp = namespace(vectors)
        if vectors.dtype.kind == "c":
            return self.collect(vectors.real) + 1j * self.collect(vectors.imag)
        sums = xp.stack([xp.bincount(self.seasons, row, self.size) for row in vectors])
        if self.times is not None and len(self.member_starts) == 1:
            sums[:, -1] = vectors @ self.times
        elif self.times is not None:
            indices = self.get_slope_indices()
            sums += xp.stack([xp.bincount(indices, row * self.times, self.size) for row in vectors])
        return sums

    def squares(self, weights: Array | None) -> Array:
        """The weighted sum of squares of each column of H."""
        xp = namespace(self.seasons)
        weights = xp.ones(len(self.seasons)) if weights is None else weights
        sums = self.collect(weights[None])[0]
        if self.times is not None:
            sums[self.count :] = self.collect((weights * self.times)[None])[0, self.count :]
        return sums


class SeasonalTrend(NamedTuple):
    """``H @ terms`` is what the rows have in addition to the mean."""

    timing: SeasonalDesignMatrix
    terms: Array  # the mean of each season less the overall mean, then the slopes

    def block(self, rows: Any, columns: Any) -> Array:
        return self.timing.rows(rows).spread(self.terms[:, columns])
