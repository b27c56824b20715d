"""Times a coupled model's bootstrap beside loops of refits: `make bench K=coupled`."""

import numpy as np
import pytest
from space_time import PCS, REPLICATES, SIZES, two_fields, xeofs

import fastpca as fp
from fastpca.comparing.timing import best_time

MODES = 5


def loop(make, fields, count):
    rng = np.random.default_rng(0)
    for rows in rng.integers(len(fields[0]), size=(count, len(fields[0]))):
        make().fit(*(each[rows].assign_coords(time=each.time) for each in fields), dim="time")


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("name", ["MCA", "CCA"])
@pytest.mark.parametrize("method", ["fastpca", "own refits", "xeofs refits"])
def test_coupled_bootstrap(results, size, name, method):
    fields, is_cca = two_fields(size), name == "CCA"

    def ours():
        return fp.CCA(MODES, n_pcs=PCS) if is_cca else fp.MaxCovariance(MODES)

    def theirs():
        return xeofs(name, MODES, **({"n_pca_modes": PCS} if is_cca else {}))

    model = ours().fit(*fields)
    run, count = {
        "fastpca": (lambda: fp.bootstrap(model, fields, REPLICATES), REPLICATES),
        "own refits": (lambda: loop(ours, fields, 3), 3),
        "xeofs refits": (lambda: loop(theirs, fields, 1), 1),
    }[method]
    title = f"bootstrap of {name}, {' x '.join(map(str, size))}"
    results.setdefault(title, {})[method] = (best_time(run, 6)[0] / count, np.nan, None)
    assert np.isfinite(model.singular_values_).all()
