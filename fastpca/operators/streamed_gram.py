"""The Gram operator of data in blocks, whose longer steps are done where each block is."""

import copy
from typing import Any

import numpy as np

from fastpca.backends.devices import all_to_host, is_chunked
from fastpca.chunked.matrix import Sums
from fastpca.operators.baseline import SeasonalDesignMatrix, SeasonalTrend
from fastpca.operators.centered import CenteredMatrix
from fastpca.operators.dense import Dense
from fastpca.operators.gram import GramOperator
from fastpca.operators.moments import Moments
from fastpca.operators.streamed import (
    BLOCKS_IN_HAND,
    Streamed,
    gram_bytes,
    gram_fits,
    vectors_that_fit,
)
from fastpca_kernels.matrices import Array

RECHUNK_COST_IN_PASSES = 8  # reads that rechunking and the Gram matrix are worth


def _on_panel(
    matrix: Dense, scale: Array, roots: Array, seasons: Array, times: Array, state: dict[str, Any],
    method: str, *given: Array,
) -> Sums:  # fmt: skip
    gram = GramOperator.__new__(GramOperator)
    vars(gram).update(state, backend=matrix.backend, matrix=matrix, _long_scale=scale, _roots=roots)
    if seasons is not None:
        layout, terms = state["_baseline"]
        gram._baseline = SeasonalTrend(
            SeasonalDesignMatrix.from_layout(seasons, times, layout), terms
        )
    return Sums(total=getattr(gram, method)(*given))


def _stacked(first: np.ndarray, second: np.ndarray) -> Array:
    return np.linalg.qr(np.concatenate([first, second]), mode="r")


class StreamedGramOperator(GramOperator):
    matrix: Streamed
    is_streamed = True

    def _fold(self, method: str, *given: Array, **options: Any) -> Array:
        """A method whose results for parts of the long axis can be merged."""
        state, long = copy.copy(vars(self)), (self._long_scale, None, None, None)
        for name in ("backend", "matrix", "_long_scale", "_roots"):
            del state[name]
        if self._baseline is not None:
            timing, terms = self._baseline
            long = (self._long_scale, self._roots, timing.seasons, timing.times)
            state["_baseline"] = timing.layout, terms
        state = all_to_host(state)
        return self.matrix.reduce_blocks(_on_panel, long, (), state, method, *given, **options)

    def apply(self, vectors: Array) -> Array:
        if self._baseline is None:
            return super().apply(vectors)
        return self._fold("apply", vectors, needed=3 * vectors.nbytes)

    def restricted(self, basis: Array) -> Array:
        return self._fold("restricted", basis, needed=gram_bytes(self.backend, 2**20, self.dtype))

    def triangle(self) -> Array:
        return self._fold("triangle", merge=_stacked, needed=8 * self.size**2 * self.dtype.itemsize)

    def get_max_basis_size(self, block: int) -> float:
        return vectors_that_fit(self.matrix.values, self.size) - BLOCKS_IN_HAND * block

    def estimate_alternative_seconds(self) -> float:
        values = self.matrix.values
        if values.swap_axes and values.can_rechunk and gram_fits(values, self.matrix.length):
            return RECHUNK_COST_IN_PASSES * self.estimate_apply_seconds(self.block_size(1))
        return super().estimate_alternative_seconds()


def build_gram_operator(
    data: CenteredMatrix, moments: Moments, centred: bool, arithmetic: np.dtype
) -> GramOperator:
    return (StreamedGramOperator if is_chunked(data.values) else GramOperator)(
        data, moments, centred, arithmetic
    )
