"""A field reduced to its principal components, on which methods along time work instead.

A linear map along time gives the same spectrum on all the scores as on the field. So the field is
read only for its Gram matrix and for the final maps; the rest is done on the host.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import to_goal
from fastpca.inputs.values import survey
from fastpca.limits import require_within_limit
from fastpca.models.fitting import faint_columns
from fastpca.models.preparing import Analysed
from fastpca.models.projection import Mapping, product_type, regress
from fastpca.models.recipe import Recipe
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.options import SolverInfo, SolverOptions
from fastpca.solvers.svd import (
    SVDResult,
    compute_compact_svd,
    compute_single_precision_left_vectors,
    compute_svd,
)
from fastpca_kernels.matrices import Array, double, slices


def leading(
    matrix: np.ndarray, goal: ComponentRequest, options: SolverOptions, center: bool = False
) -> SVDResult:
    """The singular triplets of a matrix on the host."""
    with NumpyBackend(matrix.size) as backend:
        table = Table(matrix, Axis(matrix.shape[:1]), Axis(matrix.shape[1:]))
        data, moments, *_ = survey(backend, table, center)
        return compute_svd(data, moments, center, goal, options, with_left=True)


def usual_pcs(freedom: int, count: Any) -> int:
    """Enough for the modes, and few enough for chance correlations to stay well below one."""
    return max(round(math.sqrt(max(freedom, 1))), count if isinstance(count, Integral) else 1)  # type: ignore[return-value]


def pcs_goal(n_pcs: Any, most: int) -> ComponentRequest:
    try:
        return to_goal(n_pcs, most, "", allow_share=True)
    except ValueError:
        raise ValueError(
            f"n_pcs must be 'auto', None for all, a share of the variance, or an integer from 1 to "
            f"{most}, not {n_pcs!r}."
        ) from None


def require_real(values: Any, model: str) -> None:
    if values.dtype.kind == "c":
        raise ValueError(
            f"Complex data not supported by {model}. Pass the real and imaginary parts as two "
            "fields."
        )


@dataclass(frozen=True)
class Span:
    """The analysed matrix, or its leading part, is ``scores @ V`` for orthonormal rows V."""

    analysed: Analysed
    found: SVDResult

    @property
    def values(self) -> np.ndarray:
        return self.found.values

    @property
    def info(self) -> SolverInfo:
        progress = self.analysed.data.backend.progress
        return replace(self.found.info, passes=round(progress.passes), chunks=progress.chunks)

    @cached_property
    def scores(self) -> np.ndarray:
        """Zero in the rows that do not count."""
        return np.multiply(to_host(self.found.left).T, self.values, order="C")

    def sums(self, series: np.ndarray) -> Array:
        """``series @`` the anomalies, in their own units."""
        data = replace(self.analysed.data, scale=self.analysed.varies * 1.0)
        return data.combine_rows(data.backend.asarray(series))

    def _series(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates / self.values**2 @ self.scores.T

    def expand(self, coordinates: np.ndarray, dtype: Any) -> Array:
        """``coordinates @ V``."""
        data = self.analysed.data
        backend, shape = data.backend, (len(coordinates), len(data.scale))
        dtype = product_type(np.empty(0, dtype), coordinates)
        backend.require_memory(
            2 * math.prod(shape) * dtype.itemsize,
            f"Holding {shape[0]} maps",
            "Ask for fewer modes or lags.",
        )
        if self.found.right is not None:
            return (backend.asarray(coordinates) @ self.found.right).astype(dtype, copy=False)
        maps, is_complex = backend.xp.empty(shape, dtype), coordinates.dtype.kind == "c"
        for part in slices(len(coordinates), 256):
            series = self._series(coordinates[part])
            series = np.concatenate([series.real, series.imag]) if is_complex else series
            found = data.combine_rows(backend.asarray(series))
            maps[part] = (
                found[: len(found) // 2] + 1j * found[len(found) // 2 :] if is_complex else found
            )
        return maps

    def _mapping(self, patterns: np.ndarray, maps: Array) -> Mapping:
        """`maps` are the patterns, and then the filters if those are others."""
        data, faint, count = self.analysed.data, faint_columns(self.analysed), len(patterns)
        slopes = data.backend.xp.zeros((count, 0), double(patterns.dtype))
        if len(faint):
            slopes = data.backend.asarray(patterns) @ regress(data, faint, self.found)
        both = (maps, maps) if len(maps) == count else (maps[:count], maps[count:])
        return Mapping(self.analysed.preparation, *both, faint, slopes)

    def mapping(self, patterns: np.ndarray, filters: np.ndarray | None = None) -> Mapping:
        """From coordinates."""
        both = patterns if filters is None else np.concatenate([patterns, filters])
        return self._mapping(patterns, self.expand(both, self.analysed.data.dtype))

    def mapping_and_sums(
        self, patterns: np.ndarray, filters: np.ndarray | None, series: np.ndarray
    ) -> tuple[Mapping, Array]:
        """In one read."""
        if self.found.right is not None:
            return self.mapping(patterns, filters), self.sums(series)
        data, both = self.analysed.data, patterns if filters is None else np.r_[patterns, filters]
        sums = self.sums(np.concatenate([self._series(both), series]))
        maps = (sums[: len(both)] * data.scale).astype(data.dtype, copy=False)
        return self._mapping(patterns, maps), sums[len(both) :].copy()


def span_of(
    analysed: Analysed,
    recipe: Recipe,
    goal: ComponentRequest | None = None,
    name: str = "X",
    may_round: bool = False,
) -> Span:
    """By default with all the components, in double precision unless it `may_round`."""
    data, options, is_whole = analysed.data, recipe.options, goal is None
    if goal is None:
        goal, data = (
            ComponentRequest(min(data.values.shape)),
            replace(data, input_dtype=np.dtype(float)),
        )
        options = SolverOptions("auto", None, 0)
        size = len(data.scale) if data.is_tall else analysed.samples
        data.backend.require_memory(
            8 * size * (3 * analysed.samples + 3 * size),
            f"Reducing {name} to all its {size} principal components",
            "Select a shorter period or a smaller region.",
        )
        require_within_limit(
            "dense_order",
            size,
            f"Reducing {name} to all its principal components",
            "select a shorter period or a smaller region",
        )
    found = (
        compute_single_precision_left_vectors(analysed.data, analysed.moments, recipe.center)
        if may_round
        else None
    )
    found = found or compute_compact_svd(
        data, analysed.moments, recipe.center, goal, options, True, not is_whole
    )
    if not len(found.values):
        raise ValueError(f"{name} has no variance: every feature is constant. Check the selection.")
    return Span(analysed, found)
