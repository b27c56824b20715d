"""Kernel PCA (Jolliffe, Section 14.1)."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from fastpca import settings
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.counts import check_integer, check_number
from fastpca.models.embedding import Embedding
from fastpca.numerics.robust import squared_lengths
from fastpca.numerics.sparsity import unit_rows
from fastpca.operators.similarity import Filler

KERNELS = ("rbf", "linear", "poly", "sigmoid", "cosine", "laplacian", "precomputed")


@add_shared_entries()
@dataclass(repr=False, eq=False)
class KernelPCA(Embedding):
    """Kernel PCA: principal components in the feature space of a kernel.

    The scores are the eigenvectors of the centered kernel matrix ``J @ K @ J``, times the square
    roots of its eigenvalues. ``K[i, j] = kernel(X[i], X[j])``, and J is the centering matrix.

    One triangle of K is stored. If it does not fit in memory, it is recomputed block by block in
    each iteration. Unless the kernel is precomputed, the model stores a copy of X, and `save`
    writes it.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        "rbf", "linear", "poly", "sigmoid", "cosine", "laplacian" or "precomputed", as defined in
        scikit-learn. A callable takes two arrays of samples and returns their kernel matrix.
    gamma : float or None, default=None
        Coefficient of the "rbf", "poly", "sigmoid" and "laplacian" kernels, as in
        ``exp(-gamma * norm(x - y)**2)``. None means ``1 / n_features``.
    degree : int, default=3
        Degree of the "poly" kernel, ``(gamma * x @ y + coef0) ** degree``.
    coef0 : float, default=1
        Constant term of the "poly" and "sigmoid" kernels.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples, n_components)
        Scores of the training samples.
    eigenvalues_ : ndarray of shape (n_components,)
        Leading eigenvalues of the centered kernel matrix.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        `eigenvalues_` over the sum of the positive eigenvalues. For more than 3000 samples it is
        NaN if some eigenvalues are negative, unless ``solver="full"``.
    smallest_eigenvalue_ : float
        Smallest eigenvalue, or an estimate if `spectrum_` is None. It is 0 for kernels that are
        known to be positive semidefinite.
    spectrum_ : ndarray of shape (n_samples,) or None
        All eigenvalues, if the kernel may be indefinite and there are at most 1000 samples, or 3000
        if it is found to be indefinite.
    explained_variance_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Schölkopf, B., Smola, A. and Müller, K.-R. (1998). Nonlinear component analysis as a kernel
      eigenvalue problem. *Neural Computation*, 10, 1299-1319.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.KernelPCA(1, kernel="linear").fit([[0, 0], [3, 4], [6, 8]]).explained_variance_.round(6)
    array([25.])
    """

    n_components: Any = 2
    _: KW_ONLY
    kernel: Any = "rbf"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1

    @property
    def _is_given(self) -> bool:
        return self.kernel == "precomputed"

    @property
    def _may_be_negative(self) -> bool:
        if self.kernel == "poly":
            return self.coef0 < 0
        return self.kernel not in ("rbf", "linear", "cosine", "laplacian")

    def _factors(self, values: np.ndarray, reference: np.ndarray, gamma: float) -> tuple[Any, Any]:
        """Two matrices whose product is what the kernel's last step is applied to."""
        if self.kernel == "cosine":
            return unit_rows(values), unit_rows(reference).T
        if self.kernel in ("poly", "sigmoid"):
            ends = np.full(len(values), float(self.coef0)), np.ones(len(reference))
            return np.c_[gamma * values, ends[0]], np.c_[reference, ends[1]].T
        left, right = (each - reference.mean(axis=0) for each in (values, reference))
        if self.kernel == "linear":
            return left, right.T
        return (
            gamma * np.c_[2 * left, -squared_lengths(left), -np.ones(len(left))],
            np.c_[right, np.ones(len(right)), squared_lengths(right)].T,
        )

    def _filler(self, reference: np.ndarray) -> Callable[[np.ndarray], Filler]:
        kernel, degree = self.kernel, check_integer(self.degree, "degree", 1, 100)
        settings.check_choice("kernel", "rbf" if callable(kernel) else kernel, KERNELS)
        gamma = 1 / reference.shape[1] if self.gamma is None else check_number(self.gamma, "gamma")

        def of(values: np.ndarray) -> Filler:
            is_product = kernel in KERNELS[:5]
            left, right = (
                self._factors(values, reference, gamma) if is_product else (values, reference)
            )

            def fill(rows: slice, columns: slice, out: np.ndarray) -> None:
                if is_product:
                    tile = left[rows] @ right[:, columns]
                elif kernel == "laplacian":
                    tile = -gamma * cdist(left[rows], right[columns], "cityblock")
                else:
                    tile = (
                        values[rows, columns]
                        if self._is_given
                        else kernel(left[rows], right[columns])
                    )
                if kernel in ("rbf", "laplacian", "sigmoid"):
                    (np.tanh if kernel == "sigmoid" else np.exp)(tile, out=out)
                else:
                    out[...] = tile
                for _ in range(degree - 1 if kernel == "poly" else 0):
                    out *= tile

            return fill

        return of

    def _heading(self) -> list[str]:
        kernel = getattr(self.kernel, "__name__", self.kernel)
        title = f"KernelPCA of {self.n_samples_} samples, kernel: {kernel}"
        return [title, *self._describe_spectrum(), str(self.info_)]
