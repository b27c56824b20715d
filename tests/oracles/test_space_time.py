"""Results of R's cancor, vegan and trajectory matrices, of xeofs, and the book's SSA."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from references import assert_matches, climate, oracle, printed
from support import outside_data

import fastpca as fp


def test_canonical_correlations():
    case, inputs = oracle("cancor")
    model = fp.CCA(2).fit(inputs["X"], inputs["Y"])
    x, y = (each.values.T / 7 for each in model.coefficients())
    assert_matches(case, correlations=model.correlations_, x_coef=x, y_coef=y)


def test_redundancy_analysis():
    case, inputs = oracle("rda")
    model = fp.RDA(4).fit(inputs["X"], inputs["Y"])
    assert_matches(
        case,
        total_variance=model.y_.total_variance_,
        constrained_eigenvalues=model.explained_variance_,
        r_squared=model.r_squared_,
        response_vectors=model.y_.components_.T,
        fitted_scores_unit=model.scores(normalized=True)[0].values / 29**0.5,
    )


@pytest.mark.parametrize("name", ["ssa", "mssa"])
def test_singular_spectra(name):
    case, inputs = oracle(name)
    X, options = inputs["X"].squeeze(), case["params"]
    window = options["L"] if name == "ssa" else len(X) - options["L"] + 1
    ssa = fp.SSA(options["k"], window=window, center=False, tol=1e-11).fit(X)
    left = ssa.components_.T if name == "ssa" else ssa.scores_ / ssa.singular_values_
    del case["expected"]["singular_values"][options["k"] :]
    assert_matches(case, singular_values=ssa.singular_values_, left_vectors=left)
    assert_allclose(
        list(ssa.decompose(options["groups"]).values()),
        case["expected"]["reconstructions"],
        atol=1e-6,
    )
    assert_allclose(ssa.w_correlations(), case["expected"]["w_correlation"], atol=1e-8)


def test_the_southern_oscillation():
    case, table = printed("ch12-ssa-soi"), pd.read_csv(outside_data("data/soi.csv"))
    ssa = fp.SSA(2, window=61).fit(table.soi[table.year <= 2000])
    assert_allclose(
        ssa.explained_variance_ratio_, case["expected"]["proportion"], atol=case["atol"]
    )


@pytest.fixture(scope="module")
def fields():
    return climate("HadISST_sst_5x5").sst, climate("NCEP_wind10m_5x5").u


def test_against_xeofs(fields):
    case, (sst, wind) = printed("../xeofs/space_time"), (each.astype(float) for each in fields)
    mca = fp.MaxCovariance(4).fit(sst, wind)
    pop = fp.POP(6).fit(sst)
    found = {
        "mca": mca.singular_values_,
        "mca correlations": mca.correlations_,
        "rotated mca correlations": np.sort(fp.rotate(mca).correlations_),
        "cca": fp.CCA(4, n_pcs=8).fit(sst, wind).correlations_,
        "hilbert": fp.HilbertEOF(4, padding=None).fit(sst).explained_variance_,
        "padded hilbert": fp.HilbertEOF(4).fit(sst).explained_variance_,
        "extended": fp.ExtendedEOF(4, window=5, step=2).fit(sst).explained_variance_,
        "pop damping times": np.sort(pop.damping_times_),
    }
    for name, expected in case["expected"].items():
        assert_allclose(found[name], expected, rtol=case["rtol"][name], err_msg=name)


def test_months_stamped_differently_and_periods_that_overlap(fields):
    sst, wind = fields
    model = fp.MaxCovariance(anomalies="month").fit(sst[:300], wind[60:360])
    expected = fp.MaxCovariance(anomalies="month", pair_by="position").fit(
        sst[60:300], wind[60:300]
    )
    assert_allclose(model.singular_values_, expected.singular_values_)
    assert fp.permutation_test(model, (sst[:300], wind[60:360])).p_values[0] < 0.05
    assert fp.bootstrap(model, (sst[:300], wind[60:360]), 20).block_length > 10


def test_hilbert_eofs_of_anomalies(fields):
    sst, model = fields[0], fp.HilbertEOF(2, anomalies="month")
    with pytest.raises(ValueError, match="even steps"):
        model.fit(sst[sst.time.dt.season == "DJF"])
    part = model.fit(sst).transform(sst[100:300])[40:-40, 0]
    assert abs(np.corrcoef(part, model.scores()[140:260, 0])[0, 1]) > 0.99
