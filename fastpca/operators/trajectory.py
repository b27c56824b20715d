"""The lagged copies of some series side by side, never formed. These stay on the host."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastpca.backends import Backend
from fastpca.operators.base import MatrixOperator
from fastpca.operators.dense import Dense
from fastpca.operators.implicit import Implicit
from fastpca_kernels.matrices import Array, Shifted, slices

FFT_FLOPS = 4e9  # a second
ROUNDED = 1e-6  # of the largest power: below this, a difference of two Gram products is too rough


def _fft() -> Any:
    import scipy.fft

    return scipy.fft


@dataclass(frozen=True)
class Trajectory:
    """Row t is ``series[t], series[t + step], ...``, with `window` terms."""

    series: np.ndarray  # times by channels, real
    window: int
    step: int = 1
    threads: int = 1
    is_transposed: bool = False
    dtype = np.dtype(float)

    @property
    def count(self) -> int:
        return len(self.series) - (self.window - 1) * self.step

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self.count, self.window * self.series.shape[1]
        return shape[::-1] if self.is_transposed else shape

    @property
    def T(self) -> Self:
        return replace(self, is_transposed=not self.is_transposed)

    def _at(self, lag: int) -> np.ndarray:
        return self.series[lag * self.step :][: self.count]

    @property
    def is_short(self) -> bool:
        """Whether a matrix product for each lag beats Fourier transforms."""
        return self.window <= min(8 * self.series.shape[1], 200)

    @cached_property
    def length(self) -> int:
        return _fft().next_fast_len(len(self.series), real=True)

    def spectrum(self, values: np.ndarray) -> np.ndarray:
        return _fft().rfft(values, self.length, workers=self.threads)

    def values(self, spectrum: np.ndarray) -> np.ndarray:
        return _fft().irfft(spectrum, self.length, workers=self.threads, overwrite_x=True)

    @cached_property
    def own_spectrum(self) -> np.ndarray:
        return self.spectrum(self.series.T)

    def _groups(self, count: int) -> list[slice]:
        return slices(count, max(2**22 // self.series.size, 4))

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """Each vector times every row."""
        taps, out = (
            vectors.reshape(len(vectors), self.window, -1),
            np.zeros((len(vectors), self.count)),
        )
        if self.is_short:
            for lag in range(self.window):
                out += taps[:, lag] @ self._at(lag).T
            return out
        for part in self._groups(len(vectors)):
            spread = taps[part].mT
            if self.step > 1:
                spread = np.kron(spread, np.eye(1, self.step)[0])
            products = self.spectrum(spread)
            products = np.multiply(
                np.conjugate(products, out=products), self.own_spectrum, out=products
            )
            products = products[:, 0] if products.shape[1] == 1 else products.sum(axis=1)
            out[part] = self.values(products)[:, : self.count]
        return out

    def sums(self, weights: np.ndarray) -> np.ndarray:
        """The sum of the rows under each set of weights."""
        out = np.empty((len(weights), self.window, self.series.shape[1]))
        if self.is_short:
            for lag in range(self.window):
                out[:, lag] = weights @ self._at(lag)
        for part in [] if self.is_short else self._groups(len(weights)):
            products = self.spectrum(weights[part]).conj()[:, None] * self.own_spectrum
            out[part] = self.values(products)[:, :, :: self.step][:, :, : self.window].mT
        return out.reshape(len(weights), -1)

    def formed(self, part: slice) -> np.ndarray:
        """Some rows."""
        times, columns = (
            np.arange(size) if is_whole else np.arange(size)[part]
            for size, is_whole in [
                (self.count, self.is_transposed),
                (self.window * self.series.shape[1], not self.is_transposed),
            ]
        )
        lags, channels = np.divmod(columns, self.series.shape[1])
        values = self.series[times[:, None] + lags * self.step, channels]
        return values.T if self.is_transposed else values

    def row_products(self) -> np.ndarray:
        """Of every row with every other: running sums along the diagonals of one Gram matrix."""
        sums, step, reach = self.series @ self.series.T, self.step, self.window * self.step
        for time in range(len(sums) - step - 1, -1, -1):
            sums[time, :-step] += sums[time + step, step:]
        products = sums[: self.count, : self.count].copy()
        later = sums[reach:, reach:]
        products[: len(later), : len(later)] -= later
        return products


class _Circular:
    """The Gram matrix of one series: that of its circular windows, less those that wrap around.

    Both need transforms of only twice the window's length.
    """

    def __init__(self, trajectory: Trajectory) -> None:
        series, window = trajectory.series, trajectory.window
        wrapped = np.concatenate([series[trajectory.count :], series[: window - 1], [[0]]])
        self._wrapped = replace(trajectory, series=wrapped, threads=1)
        sums = (
            trajectory.spectrum(series.T)
            if trajectory.length == len(series)
            else _fft().rfft(series.T)
        )
        powers = abs(sums[0]) ** 2
        products, kernel = (
            _fft().irfft(powers, len(series))[:window],
            np.zeros(self._wrapped.length),
        )
        kernel[:window], kernel[:-window:-1] = products, products[1:]
        self._kernel = self._wrapped.spectrum(kernel).real
        self.largest, self._own = float(abs(self._kernel).max()), self._wrapped.own_spectrum[0]

    def apply(self, vectors: np.ndarray) -> np.ndarray:
        wrapped = self._wrapped
        spectra, own = wrapped.spectrum(vectors), self._own
        other = spectra.conj()
        other *= own
        images = wrapped.values(other)
        images[:, wrapped.window - 1 :] = 0
        other = wrapped.spectrum(images)
        np.conjugate(other, out=other)
        other *= own
        spectra *= self._kernel
        spectra -= other
        return wrapped.values(spectra)[:, : wrapped.window]


class Embedded(Implicit):
    def __init__(
        self,
        backend: Backend,
        values: Trajectory,
        shift: Array,
        transposed: bool,
        scale: Array | None,
    ) -> None:
        super().__init__(backend, values, shift, transposed, scale)
        self.stored_bytes = values.series.nbytes
        is_plain = not (transposed or self._is_shifted or values.is_short) and scale is None
        is_single = values.series.shape[1] == values.step == 1
        self._circular = (
            _Circular(values)
            if is_plain and is_single and values.window < 0.4 * len(values.series)
            else None
        )
        self._has_sums = (
            transposed and values.series.shape[1] > 2 and len(values.series) < 4 * self.size
        )

    def _multiply(self, vectors: Array, forward: bool) -> Array:
        self.backend.progress.read(self._values.series.size)
        return (self._values.sums if forward == self._transposed else self._values.scores)(vectors)

    def apply_gram(self, vectors: Array) -> Array:
        if self._circular is not None:
            products, apply = np.empty(vectors.shape), self._circular.apply

            def work(part: slice) -> None:
                products[part] = apply(vectors[part])

            # Two transforms share the processor's vector registers.
            self.backend.map_reduce(
                work, slices(len(vectors), 2 if self.size > 2**12 else len(vectors))
            )
            sizes = [np.einsum("ij,ij->i", each, each) ** 0.5 for each in (products, vectors)]
            if (sizes[0] > ROUNDED * self._circular.largest * sizes[1]).all():
                return products
        return super().apply_gram(vectors)

    def _formed(self, part: slice) -> Shifted:
        shift = self._shift[part] if self._transposed else self._shift
        scale = None if self._scale is None else self._scale[part]
        return Shifted(self._values.formed(part), shift, self._transposed, scale)

    def rows(self, part: slice) -> MatrixOperator:
        return (
            self
            if part.stop - part.start == self.length
            else Dense(self.backend, self._formed(part))
        )

    def gram(self) -> Array:
        if self._has_sums:  # of a wide table, which has no shift and one scale
            assert self._scale is not None
            return self._values.row_products() * self._scale[0] ** 2
        parts = slices(self.length, max(self.backend.tile_elements // self.size, 1024))
        return sum(self.backend.gram(self._formed(part)) for part in parts)

    def block_size(self, count: int) -> int:
        return 8 if self._values.is_short else 4

    def estimate_apply_gram_seconds(self, block: int) -> float:
        values = self._values
        if values.is_short:
            return 4 * block * self.length * self.size / self.backend.speeds.bytes / 4
        points = values.series.size if self._circular is None else 2 * values.window
        return 10 * block * points * math.log2(len(values.series)) / FFT_FLOPS

    def estimate_gram_seconds(self) -> float:
        flops, elements = self.backend.speeds.blas_flops, self._values.series.size
        if self._has_sums:
            return len(self._values.series) * (elements / flops + len(self._values.series) * 5e-9)
        return self.length * self.size * (self.size / flops + 5e-9)
