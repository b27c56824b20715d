"""Dask arrays that count how often each of their values is read."""

import threading

import dask.array as da
import numpy as np


class Counted:
    def __init__(self, values):
        self._values, self._lock = np.asarray(values), threading.Lock()
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim
        self.counts = np.zeros(values.shape, int)

    def __getitem__(self, index):
        with self._lock:
            self.counts[index] += 1
        return self._values[index].copy()

    def take_reads(self):
        """Of the value that was read most, since the last call."""
        most = self.counts.max()
        self.counts[...] = 0
        return most


def counted(values, chunks):
    """The same container on Dask, and its counter."""
    source = Counted(getattr(values, "values", values))
    array = da.from_array(source, chunks, name=False, meta=np.empty(0, source.dtype))
    return values.copy(data=array) if hasattr(values, "dims") else array, source
