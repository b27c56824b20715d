"""Clusters that each have their own components (Jolliffe, Section 9.2.3)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logsumexp
from sklearn.base import DensityMixin

from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import FIXED_SOLVER_ENTRIES, NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis
from fastpca.inputs.counts import check_integer, to_goal
from fastpca.inputs.tables import to_fitted_table, to_table
from fastpca.limits import require_iterative_components
from fastpca.models.base import Model
from fastpca.models.derived import EngineOptions, real_values
from fastpca.numerics.convergence import require_convergence
from fastpca.numerics.robust import squared_lengths
from fastpca.solvers.signs import fix_signs

LEAST_NOISE = 1e-6  # of the mean variance, so that no cluster can collapse
PILOT_ROWS, PILOT_STEPS = 2000, 15


class Clusters(NamedTuple):
    """Each array has a first axis of clusters."""

    weights: np.ndarray
    means: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    noise: np.ndarray


def _log_densities(X: np.ndarray, squares: np.ndarray, clusters: Clusters) -> np.ndarray:
    """Clusters by samples, with their weights. `squares` are those of the samples' lengths."""
    weights, means, axes, variances, noise = clusters
    products = _products(np.concatenate([axes, means[:, None]], axis=1), X.T)
    scores = products[:, :-1] - axes @ means[:, :, None]
    distances = (squares - 2 * products[:, -1] + squared_lengths(means)[:, None]) / noise[:, None]
    distances += ((1 / variances - 1 / noise[:, None])[:, None] @ (scores * scores))[:, 0]
    sizes = np.log(variances).sum(axis=1) + (X.shape[1] - axes.shape[1]) * np.log(noise)
    return (np.log(weights) - (sizes + X.shape[1] * np.log(2 * np.pi)) / 2)[:, None] - distances / 2


def _products(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (vectors.reshape(-1, len(matrix)) @ matrix).reshape(*vectors.shape[:-1], -1)


def _refit(X: np.ndarray, squares: np.ndarray, shares: np.ndarray, axes: np.ndarray) -> Clusters:
    """The best axes in the span of the last ones and their images: the likelihood never falls."""
    sizes, (count, features) = shares.sum(axis=1) + 1e-10, axes.shape[1:]
    shares = shares / sizes[:, None]
    means = shares @ X

    def scores_on(vectors: np.ndarray) -> np.ndarray:
        return _products(vectors, X.T) - vectors @ means[:, :, None]

    images = _products(scores_on(axes) * shares[:, None], X)
    basis = np.linalg.qr(np.concatenate([axes, images], axis=1).mT)[0].mT
    scores = scores_on(basis)
    values, turns = np.linalg.eigh((scores * shares[:, None]) @ scores.mT)
    values, axes = values[:, ::-1][:, :count], turns.mT[:, ::-1][:, :count] @ basis
    left = shares @ squares - squared_lengths(means) - values.sum(axis=1)
    noise = np.maximum(left / (features - count), LEAST_NOISE * squares.mean() / features)
    return Clusters(sizes / sizes.sum(), means, axes, np.maximum(values, noise[:, None]), noise)


def _climb(
    X: np.ndarray, shares: Any, axes: Any, tol: float, most: int
) -> tuple[float, Clusters, int]:
    """The mean log-likelihood, the clusters and the steps of EM."""
    squares, last = squared_lengths(X), -np.inf
    for step in range(1, most + 1):  # noqa: B007
        clusters = _refit(X, squares, shares, axes)
        logs = _log_densities(X, squares, clusters)
        shares = np.exp(np.maximum(logs - (peaks := logs.max(axis=0)), -300))
        likelihood, axes = float((peaks + np.log(sums := shares.sum(axis=0))).mean()), clusters.axes
        shares /= sums
        if likelihood - last <= tol:
            break
        last = likelihood
    return likelihood, clusters, step


@add_shared_entries(FIXED_SOLVER_ENTRIES)
@dataclass(repr=False, eq=False)
class MixturePPCA(EngineOptions, DensityMixin, Model):
    """Mixture of probabilistic PCA models, fitted by the EM algorithm.

    The density is ``sum(weights_[j] * N(means_[j], W[j].T @ W[j] + noise_variance_[j] * I))`` over
    the clusters j, where W[j] holds the loadings of a `PPCA`.

    Parameters
    ----------
    n_components : int, default=1
        Number of components of each cluster, less than n_features.
    backend : str, default="auto"
        Not used by this model, which runs on NumPy.
    tol : float or None, default=None
        EM stops when the mean log-likelihood increases by less than `tol`. None means 1e-5.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the initializations. Different seeds may reach different local optima.
    n_clusters : int, default=2
        Number of clusters.
    n_init : int, default=4
        Number of initializations, alternately by k-means++ and at random. They are compared on a
        subsample of ``max(2000, 20 * n_clusters)`` rows.

    Attributes
    ----------
    weights_ : ndarray of shape (n_clusters,)
        Mixing proportions, in decreasing order.
    means_ : ndarray of shape (n_clusters, n_features)
        Mean of each cluster.
    components_ : ndarray of shape (n_clusters, n_components, n_features)
        Orthonormal components of each cluster.
    explained_variance_ : ndarray of shape (n_clusters, n_components)
        Maximum likelihood variance along each component.
    noise_variance_ : ndarray of shape (n_clusters,)
        Variance of each cluster in the remaining directions.
    n_iter_, n_components_, n_samples_, n_features_in_, feature_names_in_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 9.2.3.
    * Tipping, M.E. and Bishop, C.M. (1999b). Mixtures of probabilistic principal component
      analyzers. *Neural Computat.*, 11, 443-482.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((200, 3))
    >>> X[:50] += 20
    >>> fp.MixturePPCA(1, n_clusters=2).fit(X).weights_.round(2)
    array([0.75, 0.25])
    """

    n_components: Any = 1
    _: KW_ONLY
    n_clusters: int = 2
    n_init: int = 4
    max_iter: int = 500

    _numbers_rows = False

    def _start(self, X: np.ndarray, count: int, index: int, rng: np.random.Generator) -> Any:
        from sklearn.cluster import kmeans_plusplus

        labels = rng.integers(self.n_clusters, size=len(X))
        if index % 2 == 0:
            seeds = kmeans_plusplus(X, self.n_clusters, random_state=int(rng.integers(2**31)))[0]
            labels = (X @ seeds.T - squared_lengths(seeds) / 2).argmax(axis=1)
        shares = np.eye(self.n_clusters)[labels].T + 1e-9
        return _climb(
            X, shares, rng.standard_normal((self.n_clusters, count, X.shape[1])), 1e-3, PILOT_STEPS
        )

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Compute the clusters of X and their components.

        Returns
        -------
        self
            The fitted model.
        """
        table = self._check_units(to_table(X))
        rng = self._options().rng()
        samples = self._divisor(table) + 1
        values, features = real_values(table, "MixturePPCA"), table.columns.size
        check_integer(self.n_clusters, "n_clusters", 1, samples, f"n_samples={samples}")
        reason = f"the noise needs a dimension of the n_features={features}"
        count = to_goal(self.n_components, features - 1, reason).count
        require_iterative_components(count, "MixturePPCA")
        most, origin = check_integer(self.max_iter, "max_iter", 1, 10**7), values.mean(axis=0)
        if not count or not (values := values - origin).any():
            raise ValueError(f"X needs two features that vary, but has n_features={features}.")
        pilot = values[np.sort(rng.permutation(samples)[: max(PILOT_ROWS, 20 * self.n_clusters)])]
        with NumpyBackend(values.size):
            starts = [
                self._start(pilot, count, i, rng)
                for i in range(check_integer(self.n_init, "n_init", 1, 1000))
            ]
            best = max(starts, key=lambda each: each[0])[1]
            logs = _log_densities(values, squared_lengths(values), best)
            _, found, steps = _climb(
                values, np.exp(logs - logsumexp(logs, axis=0)), best.axes, self.tol or 1e-5, most
            )
        require_convergence(steps, most, "MixturePPCA")
        found = Clusters(*(each[np.argsort(-found.weights, kind="stable")] for each in found))
        fix_signs(NumpyBackend(0), found.axes.reshape(-1, features))
        (
            self.weights_,
            self._offsets,
            self.components_,
            self.explained_variance_,
            self.noise_variance_,
        ) = found
        self._origin, self.means_, self._columns = origin, origin + found.means, table.columns
        self.n_components_, self.n_samples_, self.n_iter_ = count, samples, steps
        self._name_features(table.columns)
        return self

    def _logs(self, X: Any) -> tuple[Axis, np.ndarray]:
        self._require_fit()
        table = to_fitted_table(X, self._columns, "MixturePPCA")
        values = real_values(table, "MixturePPCA") - self._origin
        clusters = Clusters(
            self.weights_,
            self._offsets,
            self.components_,
            self.explained_variance_,
            self.noise_variance_,
        )
        return table.rows, _log_densities(values, squared_lengths(values), clusters).T

    @add_shared_entries(NEW_DATA_ENTRIES)
    def predict(self, X: Any) -> Any:
        """Predict the most probable cluster of each sample.

        Returns
        -------
        array-like of shape (n_samples,)
            Cluster indices, counted from 0.
        """
        rows, logs = self._logs(X)
        return rows.wrap(logs.argmax(axis=1), None, "cluster")

    @add_shared_entries()
    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """Fit the model and return the cluster of each sample.

        Returns
        -------
        array-like of shape (n_samples,)
            Cluster indices, counted from 0.
        """
        return self.fit(X).predict(X)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def predict_proba(self, X: Any) -> Any:
        """Return the posterior probability of each cluster.

        Returns
        -------
        array-like of shape (n_samples, n_clusters)
            Probabilities, which sum to 1 in each row.
        """
        rows, logs = self._logs(X)
        shares = np.exp(logs - logsumexp(logs, axis=1, keepdims=True))
        return rows.wrap(shares, rows.numbered(logs.shape[1], "cluster"), "probability")

    @add_shared_entries(NEW_DATA_ENTRIES)
    def score_samples(self, X: Any) -> Any:
        """Return the log-likelihood of each sample.

        Returns
        -------
        array-like of shape (n_samples,)
            The log-likelihoods.
        """
        rows, logs = self._logs(X)
        return rows.wrap(logsumexp(logs, axis=1), None, "log_likelihood")

    @add_shared_entries(NEW_DATA_ENTRIES)
    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of the samples.

        Returns
        -------
        float
            The mean of `score_samples`.
        """
        return float(logsumexp(self._logs(X)[1], axis=1).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _heading(self) -> list[str]:
        size = f"{self.n_samples_} samples x {self.n_features_in_} features"
        return [f"MixturePPCA of {size}, with {self.n_components_} component(s) in each cluster"]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return {
            "cluster": (np.arange(len(self.weights_)), "d"),
            "weight": (self.weights_, ".1%"),
            "first variance": (self.explained_variance_[:, 0], ".6g"),
            "noise": (self.noise_variance_, ".6g"),
        }
