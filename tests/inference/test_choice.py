import numpy as np
import pytest
import scipy.sparse
from refits import autoregression, falling, low_rank
from support import make_field

import fastpca as fp
from fastpca.inference.selection import choice


def groups(samples=300):
    """Three groups of variables, of different sizes."""
    rng = np.random.default_rng(0)
    signal = np.repeat(rng.standard_normal((samples, 3)), [9, 6, 4], axis=1)
    return signal + 0.4 * rng.standard_normal(signal.shape)


def left_out(table):
    absent = table[table.n_components.isna()]
    assert absent.note.str.startswith("left out: ").all()
    return set(absent.index)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("count", [1, None])
def test_every_rule_finds_a_clear_structure(standardize, count):
    table = fp.choose_components(
        fp.PCA(count, standardize=standardize).fit(groups()), groups(), share=0.8
    )
    assert left_out(table) == {"Bartlett" if standardize else "Velicer"}
    assert set(table.n_components.dropna()) == {3}


def test_the_tests_keep_nothing_of_noise():
    X = np.random.default_rng(0).standard_normal((200, 15))
    table = fp.choose_components(fp.PCA().fit(X), X).n_components
    tests = ["parallel analysis", "Bartlett", "Eastment-Krzanowski", "Wold", "bootstrap"]
    assert table[tests].tolist() == [0] * 5


def test_rules_that_lack_something_say_what():
    S = np.corrcoef(groups().T)
    need_data = {"Eastment-Krzanowski", "Wold", "bootstrap", "Bartlett"}
    assert left_out(fp.choose_components(fp.PCA().fit_covariance(S, 300))) == need_data
    table = fp.choose_components(fp.PCA().fit_covariance(S))
    assert left_out(table) == need_data | {"recommended", "parallel analysis", "North"}
    table = fp.choose_components(fp.PCA(2).fit(groups()))
    assert table.loc["Kaiser"].tolist() == [2, "or more, as all 2 that were examined pass"]


def test_rules_for_independent_samples_leave_out_a_persistent_field():
    X = autoregression(np.random.default_rng(0), (400, 6), 0.9)
    table = fp.choose_components(fp.EOF(2).fit(X), X)
    assert left_out(table) == {"Bartlett", "Velicer", "Eastment-Krzanowski", "Wold"}
    assert "correlated" in table.note["Wold"]
    assert table.n_components["parallel analysis"] == 0


def test_a_large_table_gets_the_quick_rules(monkeypatch):
    for name, value in [("WHOLE_UP_TO", 10), ("LEADING", 8), ("MOST_WORK", 1e3)]:
        monkeypatch.setattr(choice, name, value)
    table = fp.choose_components(fp.PCA(2).fit(groups()), groups())
    assert "call fp.bootstrap" in table.note["bootstrap"]
    assert table.n_components["parallel analysis"] == 3


@pytest.mark.parametrize(
    "X",
    [falling(2, 4), falling(3, 3), falling(9, 1), falling(9, 2), falling(8, 30), low_rank(30, 8),
     np.c_[falling(20, 4), np.ones(20)], scipy.sparse.csr_array(np.eye(6)[np.arange(40) % 6]),
     make_field(dtype="f4")],
)  # fmt: skip
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}], ids=str)
@pytest.mark.filterwarnings("ignore:.*constant")
def test_no_rule_exceeds_the_rank(X, options):
    model = (fp.EOF if X.ndim > 2 else fp.PCA)(None, **options).fit(X)
    for given in (X, None):
        counts = fp.choose_components(model, given, n_resamples=20).n_components.dropna()
        assert counts.between(0, np.count_nonzero(model.explained_variance_)).all()


def test_the_bootstrap_rule_ignores_stable_last_components():
    rng, counts = np.random.default_rng(3), []
    for _ in range(5):
        axes = np.linalg.qr(rng.standard_normal((20, 3)))[0].T
        X = rng.standard_normal((200, 3)) * np.sqrt([100, 6, 4]) @ axes
        X += rng.standard_normal(X.shape)
        table = fp.choose_components(fp.PCA(standardize=True).fit(X), X, n_resamples=100)
        counts.append(table.n_components[["recommended", "bootstrap"]].tolist())
    assert np.median(counts, axis=0).tolist() == [3, 3]


def test_a_large_sparse_table_gets_the_rules_that_keep_it_sparse():
    rng = np.random.default_rng(0)
    rates = np.exp(rng.normal(-2, 1, 400) + rng.normal(0, 0.6, (4, 400)))
    dense = np.log1p(rng.poisson(rates[rng.integers(4, size=1500)]))
    X = scipy.sparse.csr_array(dense)
    table = fp.choose_components(fp.PCA(5).fit(X), X, n_resamples=100)
    assert {"Wold", "bootstrap"} <= left_out(table)
    eigenvalues = np.linalg.eigvalsh(np.cov(dense.T))
    assert table.n_components["Kaiser"] == (eigenvalues > eigenvalues.mean()).sum()
    assert table.n_components["recommended"] == 3
