"""Principal component analysis (Jolliffe, Chapters 1 to 3)."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from sklearn.exceptions import NotFittedError

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.docstrings import PCA_ENTRIES, add_shared_entries
from fastpca.inputs.arrays import as_numbers
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import table_goal, warn_beyond_rank
from fastpca.inputs.hermitian import to_square_table
from fastpca.inputs.lazy import as_given, is_on_dask
from fastpca.inputs.tables import in_memory, to_fitted_table
from fastpca.inputs.units import weight_by_units
from fastpca.inputs.weights import column_weights, frequencies_of, weighs_samples
from fastpca.models.covariance import fit_matrix
from fastpca.models.fitting import Fit, fit_table, require_memory
from fastpca.models.linear import LinearModel
from fastpca.models.options import TableOptions
from fastpca.models.pairwise import fit_pairwise
from fastpca.models.preparing import Analysed, prepare
from fastpca.models.recipe import Recipe, check_flag
from fastpca.models.streaming import Stream, get_scatter_matrix, resume_fit, with_batch
from fastpca.numerics.filling import Filling
from fastpca_kernels.matrices import Array, double


@add_shared_entries(PCA_ENTRIES)
@dataclass(repr=False, eq=False)
class PCA(TableOptions, LinearModel):
    """Principal component analysis of a table of samples by features.

    The components are the leading eigenvectors of the covariance matrix S::

        C = (X - mean_) / scale_ * weights_
        S = C.conj().T @ C / (n_samples - ddof)

    The scores are ``C @ components_.conj().T``. C is never formed, and X is never modified. X may
    be sparse, complex, memory-mapped, a Dask array or a GPU array.

    Attributes
    ----------
    components_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    mean_, scale_, weights_, weighting_, var_, mask_, gaps_
    error_bound_ : float
        Only after `partial_fit`: the largest amount by which a variance may be too low. It is zero
        unless ``approximate=True``.
    n_components_, n_samples_, n_features_in_, feature_names_in_, info_

    See Also
    --------
    EOF : PCA of a gridded field, with masks, area weights and anomalies.
    svd : The truncated singular value decomposition.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 1.1, 3.1 and 3.5.
    * Hotelling, H. (1933). Analysis of a complex of statistical variables into principal
      components. *J. Educ. Psychol.*, 24, 417-441, 498-520.

    Examples
    --------
    >>> import fastpca as fp
    >>> pca = fp.PCA(1).fit([[0, 0], [3, 4], [6, 8]])
    >>> pca.components_, pca.explained_variance_
    (array([[0.6, 0.8]]), array([25.]))
    >>> pca.transform([[9, 12]])
    array([[10.]])
    """

    _: KW_ONLY
    whiten: bool = False

    resampling_unit = "rows"
    _stream = cast(Stream | None, None)
    _scatter = cast(np.ndarray | None, None)  # lets `partial_fit` continue a `fit` exactly

    @add_shared_entries(PCA_ENTRIES)
    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, dim: Any = None) -> Self:
        """Compute the components of X.

        Parameters
        ----------
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Frequency of each sample: a weight of 2 counts a sample twice, also in the divisor of
            the variances. Labeled weights are matched to `X` by label.

        Returns
        -------
        self
            The fitted model.
        """
        self._fit(self._read(X, y, dim), sample_weight, with_scores=False, keep_scatter=True)
        self._is_weighted = sample_weight is not None
        return self

    @add_shared_entries(PCA_ENTRIES)
    def fit_transform(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, dim: Any = None
    ) -> Any:
        """Compute the components of X and return its scores.

        Parameters
        ----------
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Frequency of each sample, as in `fit`.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The scores, as `transform` would return them.
        """
        table = self._read(X, y, dim)
        is_lazy = is_on_dask(table.values) and not self._is_for_fields  # the scores may be large
        scores = self._fit(table, sample_weight, with_scores=not is_lazy, keep_scatter=True)
        self._is_weighted = sample_weight is not None
        if is_lazy:
            return self._transform(table)
        return self._label_scores(as_given(scores, table.values), table.rows)

    @add_shared_entries(PCA_ENTRIES)
    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        dim: Any = None,
        approximate: bool = False,
    ) -> Self:
        """Add a batch of samples, of any size, to the samples seen so far.

        The result equals that of `fit` on all batches. The decomposition is deferred until a result
        is read. Anomalies and trends are not supported.

        Parameters
        ----------
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Frequency of each sample of the batch, as in `fit`.
        approximate : bool, default=False
            Whether to continue with only the leading components, instead of raising an error, when
            the exact result is unavailable: the covariance matrix does not fit in memory, or an
            earlier `fit` discarded it. Each variance may then be too low by up to `error_bound_`.

        Returns
        -------
        self
            The updated model.
        """
        recipe, stream = self._recipe(), self._stream
        check_flag("approximate", approximate)
        if recipe.has_baseline:
            raise ValueError(
                "partial_fit cannot take anomalies or trends. Remove them first, or use fit."
            )
        is_first_batch = stream is None and not self.__sklearn_is_fitted__()
        if is_first_batch:
            table = in_memory(self._read(X, y, dim))
            weights = column_weights(self.weights, table)
            if not (recipe.standardize or weights[1] == "given"):
                weights = (weight_by_units(weights[0], table.columns, recipe.center), weights[1])
        else:
            columns = self._columns if stream is None else stream.columns
            levels = self._compute_levels if stream is None else stream.compute_levels
            table = in_memory(to_fitted_table(X, columns, type(self).__name__, levels))
            weights = (None, self.weighting_ if stream is None else stream.weighting)
        if weighs_samples(weights[1]):
            raise ValueError(
                "partial_fit cannot weigh places in T-mode. Pass their areas as sample_weight, "
                "and weights=None."
            )
        if stream is not None and stream.lost.any() and not approximate:
            raise ValueError(
                "An earlier partial_fit kept only the leading components, so the result cannot be "
                "exact. Pass approximate=True with every batch."
            )
        if stream is None and not is_first_batch:
            stream = resume_fit(self, approximate)
        frequencies = frequencies_of(sample_weight, None, table.rows)
        table_goal(self._get_n_components(), table.columns.size, table.columns.size, True)

        def add_batch(backend: Backend) -> tuple[Stream]:
            return (with_batch(backend, stream, table, recipe, frequencies, weights, approximate),)

        self._set_stream(*backends.run(self.backend, table.values, add_batch))
        return self

    def _set_stream(self, stream: Stream) -> None:
        """Replace the fitted attributes with those that need no decomposition."""
        for name in list(vars(self)):
            if name == "_scatter" or (name.endswith("_") and not name.startswith("_")):
                del self.__dict__[name]
        self._stream = stream
        self.n_features_in_ = stream.columns.size
        self.n_samples_ = stream.samples
        self.var_ = stream.squares / max(stream.count - self.ddof, 1e-300)

    def _state(self) -> dict[str, Any]:
        if self._stream is None:
            return super()._state()
        if self._stream.samples < 2:
            raise ValueError(
                "Cannot save the model: partial_fit has seen one sample, which the file would "
                "disclose. Save it after the next batch."
            )
        return super()._state() | {"_stream": self._stream.remove_samples()}

    def _settle(self) -> None:
        """Decompose what `partial_fit` has gathered."""
        stream, recipe = self._stream, self._recipe()
        assert stream is not None
        count = self._get_n_components()
        least = max(2, int(count) if isinstance(count, Integral) else 2)
        if stream.samples < least:
            raise NotFittedError(
                f"partial_fit has seen {stream.samples} sample(s), but needs {least}. Pass more "
                "batches."
            )

        def job(backend: Backend) -> tuple[Fit, float]:
            analysed, total, bound = stream.analysed(backend, recipe)
            about_zero = replace(recipe, center=False)
            return self._solve(analysed, analysed.table, about_zero, False, False)._replace(
                total=total
            ), bound

        fit, self.error_bound_ = backends.run(self.backend, stream.blocks[0], job)
        warn_beyond_rank(self._get_n_components(), fit.variances)
        self._keep(fit, Table(None, Axis((stream.samples,)), stream.columns), stream.weighting)
        self._is_weighted = stream.is_weighted

    def __getattr__(self, name: str) -> Any:
        is_result = name.endswith("_") and not name.startswith("_")
        if not is_result or self._stream is None or "n_components_" in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._settle()
        return getattr(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_components_")

    def _require_fit(self) -> None:
        if self._stream is not None and "n_components_" not in vars(self):
            self._settle()
        super()._require_fit()

    def _keep(self, fit: Fit, table: Table, weighting: str) -> None:
        super()._keep(fit, table, weighting)
        if table.values is not None:  # a whole fit starts afresh
            for name in ("_stream", "_scatter", "error_bound_"):
                self.__dict__.pop(name, None)

    def fit_covariance(self, S: Any, n_samples: int | None = None, *, mean: Any = None) -> Self:
        """Compute the components of a covariance or correlation matrix.

        Parameters
        ----------
        S : array-like of shape (n_features, n_features)
            Symmetric or Hermitian matrix: an array, a sparse matrix or a data frame.
        n_samples : int or None, default=None
            Number of samples behind `S`. Without it, `n_samples_` is None and `singular_values_` is
            NaN.
        mean : array-like of shape (n_features,) or None, default=None
            Mean that `transform` subtracts. None means zero.

        Returns
        -------
        self
            The fitted model.
        """
        recipe = self._recipe()
        if recipe.has_baseline:
            raise ValueError("A covariance matrix has no times. Leave out anomalies and detrend.")
        if n_samples is not None and not (
            isinstance(n_samples, Integral) and n_samples > max(self.ddof, 1)
        ):
            raise ValueError(
                f"n_samples must be None or an integer above {max(self.ddof, 1)}, not "
                f"{n_samples!r}."
            )
        table = to_square_table(S, "S")
        if hasattr(table.values, "matmat"):
            raise TypeError(
                "S must be a matrix, whose diagonal gives the total variance. Use fp.eigh for an "
                "operator."
            )
        centre = (
            np.zeros(table.columns.size) if mean is None else table.columns.arrange(mean, "mean")
        )
        centre = as_numbers(centre, "mean")
        if not np.isfinite(centre).all():
            raise ValueError(
                "mean contains NaN or infinity. Give a finite mean for every variable."
            )
        centre = centre.astype(double(centre.dtype))
        weights, weighting = column_weights(self.weights, table)
        fit = backends.run(
            self.backend,
            table.values,
            lambda backend: fit_matrix(backend, table, recipe, weights, centre, n_samples),
        )
        warn_beyond_rank(self._get_n_components(), fit.variances)
        self._keep(fit, table, weighting)
        self._is_weighted = False
        return self

    def _solve(
        self, analysed: Analysed, table: Table, recipe: Recipe, is_weighted: bool, with_scores: bool
    ) -> Fit:
        if analysed.gaps is not None and recipe.missing == "pairwise":
            return fit_pairwise(analysed, table, recipe)
        return fit_table(analysed, recipe, is_weighted, with_scores)

    def _fit(
        self, table: Table, sample_weight: Any, with_scores: bool, *, keep_scatter: bool = False
    ) -> Array:
        """Set every fitted attribute, or none if anything fails. Returns the scores if asked."""
        recipe, (samples, features) = self._recipe(), table.values.shape
        frequencies = frequencies_of(sample_weight, self.weights, table.rows)
        recipe.divisor(samples, samples if frequencies is None else frequencies.sum())
        goal = table_goal(self._get_n_components(), samples, features, allow_share=True)
        weights, weighting = column_weights(self.weights, table)
        needs_scores = with_scores or self._is_for_fields

        def job(backend: Backend) -> tuple[Fit, Array]:
            require_memory(backend, table, recipe, needs_scores)
            analysed = prepare(
                backend, table, recipe, frequencies, weights, weighting == "given", goal
            )
            fit = self._solve(analysed, table, recipe, frequencies is not None, needs_scores)
            return fit, get_scatter_matrix(analysed) if keep_scatter else None

        fit, scatter = backends.run(self.backend, table.values, job, goal.initial_count)
        warn_beyond_rank(self._get_n_components(), fit.variances)
        self._keep(fit, table, weighting)
        if scatter is not None:
            self._scatter = scatter
        scores = self._project(table) if needs_scores and fit.scores is None else fit.scores
        if not self._is_for_fields:
            return scores
        self.scores_ = scores
        return scores.copy() if with_scores else None

    def _replica(self, count: int) -> "PCA":
        """An unfitted model for a resample of this one's anomalies, with its choices held fixed."""
        options = {
            "n_components": count,
            "weights": to_host(self.weights_),
            "random_state": 0,
            "anomalies": None,
            "detrend": False,
        }
        if self.gaps_ is not None and self.gaps_.method == "fill":
            filling = self.missing if isinstance(self.missing, Filling) else Filling()
            options["missing"] = replace(filling, rank=self.gaps_.rank)
        return type(self)(
            **{key: options.get(key, value) for key, value in self.get_params().items()}
        )
