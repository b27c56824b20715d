"""Independent components, and sphered data (Jolliffe, Sections 14.4.1 and 9.2)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import check_integer, table_goal
from fastpca.inputs.tables import to_fitted_table
from fastpca.limits import require_iterative_components
from fastpca.models.derived import Derived, EngineOptions
from fastpca.models.spans import require_real
from fastpca.numerics.convergence import require_convergence
from fastpca.numerics.independence import CONTRASTS, unmix


@add_shared_entries()
@dataclass(repr=False, eq=False)
class ICA(EngineOptions, Derived):
    """Independent component analysis by the FastICA algorithm.

    The model is ``X = mean_ + sources @ mixing_.T``. The whitened principal components are rotated
    so that the sources are as far from normal as possible. `transform` returns the sources, with
    unit variance.

    Parameters
    ----------
    tol : float or None, default=None
        Convergence tolerance of the rotation. None means 1e-6.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the initial rotation. Different seeds may reach different local optima.
    contrast : {"logcosh", "exp", "cube"}, default="logcosh"
        Function that measures non-normality: ``log(cosh(s))``, ``-exp(-s**2 / 2)`` or ``s**4 / 4``.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Pattern of each source, of unit norm, in order of decreasing variance.
    mixing_ : ndarray of shape (n_features, n_components)
        Matrix that maps the sources to the centered data.
    unmixing_ : ndarray of shape (n_components, n_features)
        Matrix that maps the centered data to the sources.
    explained_variance_, explained_variance_ratio_, singular_values_, total_variance_, mean_
    scale_, n_iter_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 14.4.1.
    * Hyvärinen, A. (1999). Fast and robust fixed-point algorithms for independent component
      analysis. *IEEE Trans. Neural Networks*, 10, 626-634.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> sources = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    >>> X = sources @ [[6, 8], [1, 0]]
    >>> abs(fp.ICA(2).fit(X).components_[0]).round(1)
    array([0.6, 0.8])
    """

    _: KW_ONLY
    contrast: str = "logcosh"
    standardize: bool = False
    max_iter: int = 5000

    whiten = True

    def _analyse(self, table: Table) -> None:
        settings.check_choice("contrast", self.contrast, tuple(CONTRASTS))
        require_real(table.values, "ICA")
        most = check_integer(self.max_iter, "max_iter", 1, 10**7)
        goal = table_goal(self.n_components, table.rows.size, table.columns.size, allow_share=True)
        require_iterative_components(goal.initial_count, "ICA")
        pca = self._pca(self.n_components, standardize=self.standardize, tol=None)
        scores, variances = to_host(pca._fit(table, None, True)), to_host(pca.explained_variance_)
        if not (rank := int((variances > 1e-20 * variances[0]).sum())):
            raise ValueError("X has no variance: every feature is constant. Check the selection.")
        require_iterative_components(rank, "ICA")  # which a share of the variance leaves open
        spreads = variances[:rank] ** 0.5
        start = self._options().rng().standard_normal((rank, rank))
        with NumpyBackend(scores.size) as backend:
            white = np.divide(scores[:, :rank].T, spreads[:, None], order="C")
            turn, steps = unmix(backend, white, start, self.contrast, self.tol or 1e-6, most)
        require_convergence(
            steps, most, "ICA", "ask for fewer components, as normal sources cannot be separated"
        )
        lengths = np.linalg.norm(turn * spreads, axis=1, keepdims=True)
        order = np.argsort(-lengths[:, 0], kind="stable")
        self._derive(
            pca,
            np.arange(rank),
            (turn * spreads / lengths)[order],
            (turn / spreads * lengths)[order],
        )
        self._fix_signs()
        self.n_iter_ = steps

    @property
    def mixing_(self) -> Any:
        return self._mapping().in_data_units().T * self.explained_variance_**0.5

    @property
    def unmixing_(self) -> Any:
        return self._mapping().filters / self.scale_ * self._factors(True)[0][:, None]


@add_shared_entries()
@dataclass(repr=False, eq=False)
class Sphering(EngineOptions, Derived):
    """Sphering, or ZCA whitening: decorrelate the features and keep their axes.

    The result has the identity as its covariance matrix, and is as close as possible to the
    centered input::

        transform(X) = (X - mean_) / scale_ @ S ** (-1 / 2)

    S is the covariance matrix of the scaled data, restricted to its leading `n_components`.
    Euclidean distances between the results are Mahalanobis distances. ``PCA(whiten=True)`` gives
    the same distances along the principal axes.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    mean_, scale_, n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 9.2.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> np.cov(fp.Sphering().fit_transform([[0, 0], [1, 3], [2, 3], [5, 4]]).T).round(6) + 0
    array([[1., 0.],
           [0., 1.]])
    """

    _: KW_ONLY
    standardize: bool = False

    _needs_common_units = False

    def _analyse(self, table: Table) -> None:
        require_real(table.values, "Sphering")
        pca = self._pca(self.n_components, standardize=self.standardize)
        pca._fit(table, None, False)
        self._adopt(pca)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def transform(self, X: Any) -> Any:  # type: ignore[override]
        """Center and sphere X.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The sphered data, with the labels of `X`.
        """
        table = self._read_new(X)
        values = self._project(table, True) @ self.components_
        return (
            values
            if self._has_chosen_output()
            else table.rows.wrap(values, self._columns, "sphered")
        )

    def inverse_transform(self, X: Any) -> Any:  # type: ignore[override]
        """Map sphered data back to the original units.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Sphered data.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The data in their original units.
        """
        self._require_fit()
        table = to_fitted_table(X, self._columns, "Sphering")
        scores = table.rows.wrap(
            table.values @ self.components_.T, table.rows.modes(self.n_components_), "scores"
        )
        return super().inverse_transform(scores, normalized=True)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the output features, which are those of the input.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            Names of the input features. None selects the names seen in `fit`, or else "x0", "x1"
            and so on.

        Returns
        -------
        ndarray of shape (n_features,)
            The names.
        """
        self._check_names(input_features)
        usual = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return np.array(usual if input_features is None else input_features, object)
