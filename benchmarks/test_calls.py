"""Times every public function on three shapes: `make bench K=every_call`."""

from functools import lru_cache

import numpy as np
import pytest
from calls import CALLS, Study
from races import timed

import fastpca as fp

SHAPES = [(120, 8), (23000, 130), (310, 9000)]
NOT_TIMED = {"ConvergenceError", "Filling", "GpuError", "compare", "config", "plot", "plot.maps"}

study_of = lru_cache(maxsize=1)(Study)


def test_every_call_is_listed():
    public = {*fp.__all__, *(f"plot.{name}" for name in fp.plot.__all__)}
    assert public - {name.split()[0] for name in CALLS} == NOT_TIMED


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_call(results, shape, name):
    seconds = timed(CALLS[name], (study_of(*shape),), False, 0.5)[0]
    results.setdefault(name, {})[" x ".join(map(str, shape))] = (seconds, np.nan, None)
    assert seconds > 0
