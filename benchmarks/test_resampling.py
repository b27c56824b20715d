"""Times a replicate, set-up included, beside loops of refits: `make bench K=replicate`."""

import numpy as np
import pytest
from loops import CASES, CHECKED

from fastpca.comparing.timing import best_time


@pytest.mark.parametrize(("name", "method"), [(n, m) for n in CASES for m in CASES[n].methods])
def test_replicate(results, name, method):
    case, error = CASES[name], np.nan
    run, size = case.methods[method]
    found = run(case.job, size)
    if case.exact:
        exact = case.exact(case.job, min(CHECKED, size))
        error = float(abs(np.sort(found[: len(exact)]) / np.sort(exact) - 1).max())
    seconds = best_time(lambda: run(case.job, size), 3)[0]
    results.setdefault(name, {})[method] = (seconds / size, error, None)
    assert method != "fastpca" or not error > 1e-8
