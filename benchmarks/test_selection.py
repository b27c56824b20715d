"""Times the table of rules on sparse counts, beside one fit: `make bench K=rules`."""

import numpy as np
import scipy.sparse

import fastpca as fp
from fastpca.comparing.timing import best_time

CELL_TYPE_COUNT = 6


def test_rules_of_sparse_counts(results):
    rng = np.random.default_rng(0)
    shape = CELL_TYPE_COUNT, 2000
    shifts = rng.normal(0, 0.8, shape) * (rng.random(shape) < 0.15)
    rates = np.exp(rng.normal(-3, 1.5, shape[1]) + shifts)
    counts = rng.poisson(rates[rng.integers(CELL_TYPE_COUNT, size=4000)])
    X = scipy.sparse.csr_array(np.log1p(counts).astype(np.float32))
    model = fp.PCA(30).fit(X)
    assert fp.choose_components(model, X).n_components["recommended"] == CELL_TYPE_COUNT - 1
    results["choose_components, sparse 4000 x 2000"] = {
        "fastpca": (best_time(lambda: fp.choose_components(model, X), 3)[0], np.nan, None),
        "one fit, k=30": (best_time(lambda: fp.PCA(30).fit(X), 3)[0], np.nan, None),
    }
