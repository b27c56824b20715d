"""Coupled and time-series methods beside xeofs and SciPy: `make bench K=space-time`."""

from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg
import xarray as xr
from cases import Case
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import hilbert, lfilter
from scipy.sparse.linalg import LinearOperator, svds

import fastpca as fp
from fastpca.synthetic import sea_surface

SIZES = [(500, 100, 200), (1200, 180, 360)]
PCS, WINDOW, REPLICATES = 20, 4, 1000


def two_fields(size: tuple[int, int, int]) -> tuple[xr.DataArray, xr.DataArray]:
    first, other = sea_surface(*size)[0], sea_surface(*size, seed=1)[0]
    return first, (0.6 * first.roll(time=1) + 0.8 * other)


def scores_of(field: xr.DataArray) -> np.ndarray:
    """All of them, by LAPACK."""
    X = (
        (field * np.sqrt(np.cos(np.radians(field.lat))))
        .values.reshape(len(field), -1)
        .astype(float)
    )
    X = X[:, ~np.isnan(X[0])]
    X -= X.mean(axis=0)
    values, vectors = np.linalg.eigh(X @ X.T)
    return (vectors * values.clip(0) ** 0.5)[:, ::-1]


def variances_of(X: np.ndarray, count: int) -> np.ndarray:
    return scipy.linalg.svdvals(X - X.mean(axis=0))[:count] ** 2 / (len(X) - 1)


def exact_pops(field: Any, count: Any) -> np.ndarray:
    Z = scores_of(field)[:, :count]
    return np.sort(abs(np.linalg.eigvals(np.linalg.lstsq(Z[:-1], Z[1:])[0])))


def exact_pairs(is_whitened: bool) -> Any:
    def exact(fields: Any, count: Any) -> np.ndarray:
        x, y = map(scores_of, fields)
        x, y = (Z[:, :PCS] / Z[:, :PCS].std(axis=0, ddof=1) if is_whitened else Z for Z in (x, y))
        return scipy.linalg.svdvals(x.T @ y)[:count] / (len(x) - 1)

    return exact


def xeofs(name: str, count: int, **options: Any) -> Any:
    import xeofs

    kind = getattr(xeofs.single, name, None) or getattr(xeofs.cross, name)
    return kind(count, use_coslat=True, random_state=0, **options)


def xeofs_cca(fields: Any, count: Any) -> np.ndarray:
    return xr.corr(
        *xeofs("CCA", count, n_pca_modes=PCS).fit(*fields, "time").scores(), "time"
    ).values


def _field_cases(size: tuple[int, int, int]) -> dict[str, Case]:
    def field() -> xr.DataArray:
        return sea_surface(*size)[0]

    def case(make: Any, ours: Any, theirs: Any, exact: Any, count: int = 10) -> Case:
        return Case(make, count, {"fastpca": ours, "xeofs": theirs}, exact)

    cases = {
        "Hilbert EOFs": case(
            field,
            lambda X, k: fp.HilbertEOF(k, padding=None).fit(X).explained_variance_,
            lambda X, k: (
                xeofs("HilbertEOF", k, padding=None).fit(X, "time").explained_variance().values
            ),
            lambda X, k: variances_of(hilbert(scores_of(X), axis=0), k),
        ),
        "extended EOFs": case(
            field,
            lambda X, k: fp.ExtendedEOF(k, window=WINDOW).fit(X).explained_variance_,
            lambda X, k: (
                xeofs("ExtendedEOF", k, tau=1, embedding=WINDOW)
                .fit(X, "time")
                .explained_variance()
                .values
            ),
            lambda X, k: variances_of(
                sliding_window_view(scores_of(X), WINDOW, 0).reshape(len(X) - WINDOW + 1, -1), k
            ),
        ),
        "POPs": case(
            field,
            lambda X, k: np.sort(abs(fp.POP(k).fit(X).eigenvalues_)),
            lambda X, k: np.sort(
                abs(xeofs("POP", k, n_pca_modes=k).fit(X, "time").eigenvalues().values)
            ),
            exact_pops,
        ),
        "MCA": case(
            lambda: two_fields(size),
            lambda X, k: fp.MaxCovariance(k).fit(*X).singular_values_,
            lambda X, k: xeofs("MCA", k).fit(*X, "time").data["singular_values"].values,
            exact_pairs(False),
        ),
        "CCA": case(
            lambda: two_fields(size),
            lambda X, k: fp.CCA(k, n_pcs=PCS).fit(*X).correlations_,
            xeofs_cca,
            exact_pairs(True),
        ),
    }
    return {
        f"space-time: {name} of {' x '.join(map(str, size))}": each for name, each in cases.items()
    }


def long_series(length: int) -> np.ndarray:
    """Eight oscillations in red noise."""
    rng, t = np.random.default_rng(0), np.arange(length)
    waves = sum(
        np.sin(t / period + rng.random()) / (1 + i / 2)
        for i, period in enumerate(rng.uniform(2, 60, 8))
    )
    return waves + lfilter([1], [1, -0.7], rng.standard_normal(length))


def svds_on_hankel(
    x: np.ndarray, count: Any, solver: str = "arpack", tol: float = 1e-3
) -> np.ndarray:
    """SciPy squares `tol`, which makes it fastpca's."""
    window, length = len(x) // 4, scipy.fft.next_fast_len(len(x), real=True)
    shape, spectrum = (len(x) - window + 1, window), scipy.fft.rfft(x - x.mean(), length)

    def correlate(v: np.ndarray, size: int) -> np.ndarray:
        return scipy.fft.irfft(spectrum * scipy.fft.rfft(v.ravel(), length).conj(), length)[:size]

    operator = LinearOperator(
        shape, lambda v: correlate(v, shape[0]), lambda u: correlate(u, window), dtype=float
    )
    return np.sort(svds(operator, count, tol=tol, solver=solver, rng=0)[1])[::-1]


def fastpca_ssa(x: np.ndarray, count: Any) -> np.ndarray:
    return fp.SSA(count).fit(x).singular_values_


def dense_ssa(x: np.ndarray, count: Any) -> np.ndarray:
    return np.linalg.svd(sliding_window_view(x - x.mean(), len(x) // 4), full_matrices=False)[1][
        :count
    ]


CASES = {
    **_field_cases(SIZES[0]),
    **_field_cases(SIZES[1]),
    "space-time: SSA of a million points": Case(
        lambda: long_series(10**6),
        20,
        {
            "fastpca": fastpca_ssa,
            "svds": svds_on_hankel,
            "svds, PROPACK": lambda x, k: svds_on_hankel(x, k, "propack"),
        },
        lambda x, k: svds_on_hankel(x, k, tol=1e-7),
    ),
    "space-time: SSA of 5000 points": Case(
        lambda: long_series(5000),
        20,
        {"fastpca": fastpca_ssa, "dense SVD": dense_ssa, "svds": svds_on_hankel},
        dense_ssa,
    ),
}
