import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastpca as fp
from fastpca.numerics import group_scatter


@pytest.mark.parametrize("has_dates", [False, True])
def test_threads_give_the_serial_result(has_dates, monkeypatch):
    X = np.random.default_rng(0).standard_normal((6000, 12))
    X = pd.DataFrame(X, pd.date_range("2000", periods=len(X))) if has_dates else X
    model = fp.PCA().fit(X)
    expected = fp.sphericity_test(model, X).p_value
    monkeypatch.setattr(group_scatter, "MIN_PARALLEL_ELEMENTS", 0)
    with fp.config(threads=2):
        assert_allclose(fp.sphericity_test(model, X).p_value, expected, rtol=1e-9)
