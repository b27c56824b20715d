"""The resampling jobs of the benchmark, and the loops that do them without fastpca."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import eigsh
from sklearn.decomposition import PCA as SklearnPCA

import fastpca as fp
from fastpca.comparing.peers import arpack_recipe
from fastpca.solvers.options import SolverOptions
from fastpca.synthetic import power_law
from fastpca_kernels.matrices import Draws
from fastpca_kernels.reference import resample_counts

REPLICATES = 1000
CHECKED = 3  # the first replicates are compared with LAPACK


@dataclass
class Job:
    shape: tuple[int, int]
    count: int
    standardize: bool = False

    @cached_property
    def X(self) -> np.ndarray:
        return power_law(*self.shape, "float64")

    @cached_property
    def model(self) -> Any:
        return fp.PCA(self.count, standardize=self.standardize).fit(self.X)

    @cached_property
    def indices(self) -> np.ndarray:
        """The rows that fp.bootstrap draws by default. The loops get them for nothing."""
        draws = Draws(SolverOptions("auto", None, 0).key(), self.shape[0], 1, False)
        counts = resample_counts(draws, slice(0, REPLICATES)).astype(int)
        return np.array([np.repeat(np.arange(len(each)), each) for each in counts])

    def scaled(self, X: np.ndarray) -> np.ndarray:
        return X / X.std(axis=0, ddof=1) if self.standardize else X


# Given a job and a number of replicates, returns each one's variances, or None if they are random.
Method = Callable[[Job, int], np.ndarray | None]
Fit = Callable[[Job, np.ndarray], np.ndarray]


def by_scikit_learn(job: Job, X: np.ndarray) -> np.ndarray:
    return SklearnPCA(job.count, random_state=0).fit(job.scaled(X)).explained_variance_


def by_eigh(job: Job, X: np.ndarray) -> np.ndarray:
    return np.linalg.eigh((np.corrcoef if job.standardize else np.cov)(X.T))[0][::-1][: job.count]


def by_svd(job: Job, X: np.ndarray) -> np.ndarray:
    singular = np.linalg.svd(job.scaled(X - X.mean(axis=0)), full_matrices=False)[1]
    return singular[: job.count] ** 2 / (len(X) - 1)


def exactly(job: Job, X: np.ndarray) -> np.ndarray:
    C = job.scaled(X - X.mean(axis=0))
    values = np.linalg.eigvalsh(C.T @ C if len(C) >= C.shape[1] else C @ C.T)
    return values[::-1][: job.count] / (len(X) - 1)


def by_xeofs(job: Job, X: np.ndarray) -> np.ndarray:
    import xarray as xr
    from xeofs.single import EOF

    field = xr.DataArray(X, {"time": np.arange(len(X)), "cell": np.arange(X.shape[1])})
    return EOF(job.count, random_state=0).fit(field, "time").explained_variance().values


def resampling(fit: Fit) -> Method:
    return lambda job, size: np.array([fit(job, job.X[rows]) for rows in job.indices[:size]])


def deleting(fit: Fit) -> Method:
    return lambda job, size: np.array([fit(job, np.delete(job.X, i, 0)) for i in range(size)])


def scores_eigsh(job: Job, size: int) -> np.ndarray:
    """Resamples the n x n scores instead of the data, as bootSVD does."""
    C = job.X - job.X.mean(axis=0)
    values, vectors = np.linalg.eigh(C @ C.T)
    scores = vectors * np.sqrt(np.maximum(values, 0))
    return np.array([arpack_recipe(scores[rows], job.count) for rows in job.indices[:size]])


def gram_eigsh(job: Job, size: int) -> np.ndarray:
    """The expert's way: each resample's n x n Gram matrix is a choice from that of all rows."""
    C, found = job.X - job.X.mean(axis=0), []
    gram = C @ C.T
    for rows in job.indices[:size]:
        rows, counts = np.unique(rows, return_counts=True)
        chosen, shares, roots = gram[rows][:, rows], counts / len(C), np.sqrt(counts)
        means = chosen @ shares
        chosen = (chosen - means - (means - means @ shares)[:, None]) * roots * roots[:, None]
        found.append(eigsh(chosen, job.count, tol=1e-6)[0][::-1] / (len(C) - 1))
    return np.array(found)


def bootstrap(job: Job, size: int) -> np.ndarray:
    return fp.bootstrap(job.model, job.X, size).explained_variance.replicates


def leave_one_out(job: Job, size: int) -> np.ndarray:
    return fp.leave_one_out(job.model, job.X).explained_variance.replicates


def parallel_analysis(job: Job, size: int) -> None:
    fp.parallel_analysis(job.X, standardize=job.standardize, n_modes=job.count, n_resamples=size)


def simulating(job: Job, size: int) -> None:
    rng = np.random.default_rng(0)
    for _ in range(size):
        exactly(job, rng.standard_normal(job.shape))


def permute_columns(job: Job, size: int) -> None:
    fp.parallel_analysis(job.X, standardize=job.standardize, null="permutation", n_resamples=size)


def permute_columns_in_numpy(job: Job, size: int) -> None:
    rng, centered = np.random.default_rng(0), job.scaled(job.X - job.X.mean(axis=0))
    for _ in range(size):
        table = rng.permuted(centered, axis=0)
        np.linalg.eigvalsh(table.T @ table if len(table) >= table.shape[1] else table @ table.T)


def cross_validate(job: Job, size: int) -> None:
    fp.cross_validate(job.model, job.X)


def without_rows_and_columns(fit: Fit) -> Method:
    """Only the refits, without the predictions."""

    def run(job: Job, size: int) -> None:
        for i in range(size):
            fit(job, np.delete(job.X, i % min(job.shape), int(i % 11 == 10)))

    return run


@dataclass(frozen=True)
class Case:
    job: Job
    methods: dict[str, tuple[Method, int]]  # with the number of replicates that are timed
    exact: Method | None = None


def _bootstrap(job: Job, **loops: tuple[Method, int]) -> Case:
    names = {name.replace("_", " "): loop for name, loop in loops.items()}
    return Case(job, {"fastpca": (bootstrap, REPLICATES), **names}, resampling(exactly))


def _null(job: Job) -> Case:
    return Case(job, {"fastpca": (parallel_analysis, REPLICATES), "NumPy": (simulating, 40)})


def _build_permutation_case(job: Job) -> Case:
    return Case(
        job, {"fastpca": (permute_columns, REPLICATES), "NumPy": (permute_columns_in_numpy, 40)}
    )


_SKLEARN, _EIGH, _XEOFS = (resampling(fit) for fit in (by_scikit_learn, by_eigh, by_xeofs))

CASES = {
    "bootstrap 552 x 2303, k=5": _bootstrap(
        Job((552, 2303), 5),
        xeofs=(_XEOFS, 5),
        sklearn=(_SKLEARN, 8),
        eigsh_on_scores=(scores_eigsh, 1000),
        eigsh_on_Gram=(gram_eigsh, 1000),
    ),
    "bootstrap 1200 x 45000, k=10": _bootstrap(
        Job((1200, 45000), 10), xeofs=(_XEOFS, 1), eigsh_on_Gram=(gram_eigsh, 200)
    ),
    "bootstrap 552 x 2303 standardised, k=5": _bootstrap(
        Job((552, 2303), 5, True), sklearn=(_SKLEARN, 8)
    ),
    "bootstrap 5000 x 30, k=5": _bootstrap(Job((5000, 30), 5), NumPy=(_EIGH, 1000)),
    "bootstrap 5000 x 30 standardised, k=5": _bootstrap(
        Job((5000, 30), 5, True), NumPy=(_EIGH, 1000)
    ),
    "bootstrap 5000 x 30, all": _bootstrap(Job((5000, 30), 30), NumPy=(_EIGH, 1000)),
    "parallel analysis 2000 x 100, all": _null(Job((2000, 100), 100, True)),
    "parallel analysis 552 x 2303, k=20": _null(Job((552, 2303), 20)),
    "permutation null 2000 x 100": _build_permutation_case(Job((2000, 100), 100, True)),
    "permutation null 100 x 2000": _build_permutation_case(Job((100, 2000), 99, True)),
    "leave-one-out 1000 x 100, k=10": Case(
        Job((1000, 100), 10),
        {
            "fastpca": (leave_one_out, 1000),
            "SVD": (deleting(by_svd), 55),
            "NumPy": (deleting(by_eigh), 330),
        },
        deleting(exactly),
    ),
    "Eastment-Krzanowski 1000 x 100, k=10": Case(
        Job((1000, 100), 10),
        {
            "fastpca": (cross_validate, 1100),
            "SVD": (without_rows_and_columns(by_svd), 55),
            "NumPy": (without_rows_and_columns(by_eigh), 330),
        },
    ),
}
