"""Probabilistic PCA (Jolliffe, Sections 3.9 and 13.6)."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import is_sparse, to_host
from fastpca.docstrings import NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.gaps import Policy
from fastpca.limits import require_iterative_components
from fastpca.models.fitting import Fit, fit_table, goal_of
from fastpca.models.pca import PCA
from fastpca.models.preparing import Analysed, gap_mask
from fastpca.models.projection import whitening
from fastpca.models.recipe import Recipe
from fastpca.numerics.completion import ridge_of
from fastpca.numerics.latent import Gaussian, maximise, posteriors
from fastpca.solvers.signs import fix_signs
from fastpca_kernels.matrices import Array


def _standardised(backend: Backend, values: Any, mean: Array, scale: Array, mask: Array) -> Array:
    """A copy of the columns that are not masked, in double precision."""
    backend.require_memory(
        24 * values.shape[0] * len(mean), "The likelihood of X", "Use fewer rows."
    )
    values = (
        backend.asarray(values.toarray() if is_sparse(values) else values)[:, ~mask] - mean[~mask]
    )
    values /= scale[~mask]
    return values


def _by_em(start: Fit, analysed: Analysed, table: Table, recipe: Recipe) -> Fit:
    """From the fit with means in the gaps."""
    own, data, count = analysed.preparation, analysed.data, len(start.variances)
    backend, xp, used = data.backend, data.backend.xp, ~own.mask
    weights = xp.ones(table.rows.size) if data.weights is None else data.weights
    gappy, scale = replace(data, values=backend.load(table.values)), own.scale
    if recipe.standardize:  # by the values that are there
        present = 1 - weights @ gap_mask(backend, gappy, used) / weights.sum()
        scale = scale / xp.sqrt(xp.where(own.variances > 0, present, 1))
    values = _standardised(backend, gappy.values, own.mean, scale, own.mask)
    noise = max(start.total - float(start.variances.sum()), 1e-3 * start.total) / (
        values.shape[1] - count
    )
    loadings = start.mapping.patterns[:, used] * xp.sqrt(start.variances)[:, None]
    guess = Gaussian(xp.zeros(values.shape[1]), loadings, noise)
    found, steps = maximise(backend, values, weights, guess, recipe.options.tol or 1e-12)
    _, lengths, axes = xp.linalg.svd(found.loadings, full_matrices=False)
    components, mean, variances = (
        xp.zeros_like(start.mapping.patterns),
        own.mean.copy(),
        own.variances.copy(),
    )
    components[:, used] = axes
    fix_signs(backend, components)
    mean[used] += found.mean * scale[used]
    variances[used] = ((found.loadings**2).sum(axis=0) + found.noise) * scale[used] ** 2
    own = own._replace(mean=mean, scale=scale, variances=variances, filler=None)
    assert start.gaps is not None
    return start._replace(
        mapping=start.mapping._replace(preparation=own, patterns=components, filters=components),
        variances=lengths**2 + found.noise,
        total=float((lengths**2).sum()) + values.shape[1] * found.noise,
        gaps=replace(start.gaps, method="em", iterations=steps),
    )


@add_shared_entries()
class PPCA(PCA):
    """Probabilistic PCA, fitted by maximum likelihood.

    The model is::

        x = mean_ + z @ loadings_ + e,   z ~ N(0, I),   e ~ N(0, noise_variance_ * I)

    Complete data have a closed-form solution. With NaN, the EM algorithm maximizes the likelihood
    of the observed values. Variances have the divisor n_samples. `transform` returns the posterior
    mean of z, and `fill` imputes the posterior mean of the missing values.

    Parameters
    ----------
    n_components : int, float or None, default=None
        Number of components, less than n_features, or the fraction of the variance that they must
        explain. None leaves one dimension for the noise.
    tol : float or None, default=None
        Tolerance of the solver, as in `PCA`. With NaN, also the remaining gain in log-likelihood
        per value at which EM stops; None then means 1e-12.

    Attributes
    ----------
    loadings_ : ndarray of shape (n_components, n_features)
        Each component times ``sqrt(explained_variance_ - noise_variance_)``.
    noise_variance_ : float
        Mean variance in the directions that the components leave out.
    explained_variance_ : ndarray of shape (n_components,)
        Variance of the model along each component, including the noise.
    components_, explained_variance_ratio_, total_variance_, mean_, scale_, var_, mask_, gaps_
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 3.9 and 13.6.
    * Tipping, M.E. and Bishop, C.M. (1999a). Probabilistic principal component analysis. *J. R.
      Statist. Soc. B*, 61, 611-622.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> ppca = fp.PPCA(1).fit([[-2, 0], [2, 0], [0, -1], [0, 1]])
    >>> ppca.noise_variance_, (ppca.loadings_**2).round(9)
    (0.5, array([[1.5, 0. ]]))
    """

    center, weights, whiten, ddof, missing = True, None, False, 0, "mean"

    def __init__(
        self,
        n_components: float | None = None,
        *,
        standardize: bool = False,
        solver: str = "auto",
        backend: str = "auto",
        tol: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.solver = solver
        self.backend = backend
        self.tol = tol
        self.random_state = random_state

    def _solve(
        self, analysed: Analysed, table: Table, recipe: Recipe, is_weighted: bool, with_scores: bool
    ) -> Fit:
        features = int((~analysed.preparation.mask).sum())
        if analysed.data.dtype.kind == "c":
            raise ValueError("Complex data not supported by fp.PPCA. Use fp.PCA.")
        if recipe.n_components is None:
            recipe = replace(recipe, n_components=max(min(analysed.samples - 1, features) - 1, 1))
        if analysed.gaps is not None:
            require_iterative_components(goal_of(analysed, recipe).initial_count, "PPCA with gaps")
        fit = fit_table(analysed, recipe, is_weighted, with_scores=False)
        self._require_noise(len(fit.variances), features)
        return fit if fit.gaps is None else _by_em(fit, analysed, table, recipe)

    def _require_noise(self, count: int, features: int) -> None:
        if count >= features:
            raise ValueError(
                f"n_components={self.n_components} leaves no direction for the noise, as the data "
                f"have n_features={features}. Ask for fewer components than that."
            )

    def _keep(self, fit: Fit, table: Table, weighting: str) -> None:
        self._require_noise(len(fit.variances), table.columns.size)
        super()._keep(fit, table, weighting)
        self.noise_variance_ = self._noise()

    @property
    def loadings_(self) -> Array:
        return self.components_ * self._factors(None)[1][:, None]

    def _factors(self, normalized: bool | None) -> tuple[Array, Array]:
        self._require_fit()
        if normalized:
            return super()._factors(True)
        lengths = (self.explained_variance_ - self.noise_variance_).clip(0) ** 0.5
        return lengths * whitening(self.explained_variance_) ** 2, lengths

    def _ridge(self, policy: Policy) -> Array:
        return ridge_of(self.explained_variance_, self.noise_variance_)

    def _wrap_scores(self, scores: Array, rows: Any, normalized: bool | None = None) -> Any:
        return super()._wrap_scores(scores, rows, True)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def score_samples(self, X: Any) -> Any:
        """Return the log-likelihood of each sample's observed values, in the units of X.

        Returns
        -------
        array-like of shape (n_samples,)
            The log-likelihoods.
        """
        table = self._read_new(X)
        self._project(table)  # which refuses infinities
        if self.noise_variance_ <= 1e-14 * float(self.explained_variance_[0]):
            raise ValueError(
                "The components leave no noise, so the likelihood is infinite. Fit fewer."
            )

        def job(backend: Backend) -> tuple[Array]:
            xp, parts = backend.xp, (self.mean_, self.scale_, self.mask_, self.loadings_)
            mean, scale, mask, loadings = map(backend.asarray, parts)
            values = _standardised(backend, backend.load(table.values), mean, scale, mask)
            model, logs = (
                Gaussian(xp.zeros(1), loadings[:, ~mask], self.noise_variance_),
                xp.log(scale[~mask]),
            )
            found = posteriors(backend, values, model)
            return (xp.concatenate([each.log_likelihoods - each.known @ logs for each in found]),)

        return table.rows.wrap(
            backends.run(self.backend, table.values, job)[0], None, "log_likelihood"
        )

    @add_shared_entries(NEW_DATA_ENTRIES)
    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of the samples.

        Returns
        -------
        float
            The mean of `score_samples`.
        """
        found = self.score_samples(X)
        return float(np.mean(np.asarray(to_host(found.data if hasattr(found, "dims") else found))))

    def _heading(self) -> list[str]:
        return [*super()._heading(), f"noise variance {self.noise_variance_:.6g}"]
