"""Times fastpca beside its peers. Run with `make bench`; select cases with `K="sparse"`."""

from functools import lru_cache

import pytest
from cases import CASES as FITS
from space_time import CASES as SPACE_TIME
from studies import CASES as STUDIES

from fastpca.comparing.timing import best_time, peak_memory

CASES = FITS | STUDIES | SPACE_TIME


@lru_cache(maxsize=1)
def prepared(name):
    case = CASES[name]
    data = case.make()
    return data, case.exact(data, case.count)


@pytest.mark.parametrize(("name", "method"), [(n, m) for n in CASES for m in CASES[n].methods])
def test_speed(results, name, method):
    case, (data, exact) = CASES[name], prepared(name)

    def run():
        return case.methods[method](data, case.count)

    if method == "fastpca":
        run()  # compiles the kernels
    memory, (seconds, found) = peak_memory(run), best_time(run, 3)
    error = float(case.error(found, exact))
    results.setdefault(name, {})[method] = (seconds, error, memory)
    assert method != "fastpca" or error < case.allowed
