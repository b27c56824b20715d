"""What a fitted set of linear modes offers: scores, reconstructions, labelled results."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin

from fastpca import backends, settings
from fastpca.backends import Backend, resources
from fastpca.backends.devices import all_to_host, is_on_device, namespace, place_like, to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs import lazy
from fastpca.inputs.axes import OWN_UNITS, Axis, Table, mode_names
from fastpca.inputs.gaps import Policy
from fastpca.inputs.tables import to_score_table
from fastpca.inputs.weights import get_fitted_areas, sample_weights, weighs_samples
from fastpca.models import orientation
from fastpca.models.fitting import Fit
from fastpca.models.prepared import MAPS, Prepared, Result
from fastpca.models.projection import (
    Mapping,
    product_type,
    project,
    project_lazily,
    reconstruct,
    whitening,
)
from fastpca.numerics.completion import Filler, ridge_of
from fastpca.solvers.signs import fix_signs
from fastpca_kernels.matrices import Array, compact

KINDS = ("unit", "regression", "correlation", "explained_variance")


class LinearModel(TransformerMixin, Prepared):
    """Each sample has scores, which rebuild it from patterns."""

    whiten: bool = False
    weights: Any

    # Parts that only some fits have.
    _patterns: Array = None  # where these two are not the components
    _filters: Array = None
    _correlations: Array = None  # of the scores, unless they have none
    _in_time: Any = None  # a filter along time that completes the scores
    _is_weighted = False  # `fit` was given weights of the samples
    _weights_description = "those weights"

    def _keep(self, fit: Fit, table: Table, weighting: str) -> None:
        super()._keep(fit, table, weighting)
        self.components_, filters, self._faint, self._slopes = fit.mapping[1:]
        self._filters = None if filters is self.components_ else filters

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _derive(
        self, source: "LinearModel", chosen: np.ndarray, patterns: np.ndarray, filters: np.ndarray
    ) -> None:
        """Become some modes that mix the `chosen` principal ones of another model.

        `patterns` and `filters` are in the coordinates of those, and `components_` the patterns.
        """
        like = source.components_
        self._adopt(source)
        if self._filler is None and Policy.of(source.missing, False).fills:
            self._filler = source._mapping().preparation.filler
        axes, dtype = like[compact(chosen)], product_type(like, patterns)
        chosen, patterns, filters = (place_like(each, like) for each in (chosen, patterns, filters))
        covariances = filters * source.explained_variance_[chosen] @ filters.conj().T
        variances = covariances.diagonal().real.copy()
        self._correlations = covariances * whitening(variances) * whitening(variances)[:, None]
        self._patterns, self._filters = (
            (each @ axes).astype(dtype, copy=False) for each in (patterns, filters)
        )
        self.components_, self._slopes = self._patterns, patterns @ source._slopes[chosen]
        self.n_components_, self.explained_variance_ = len(variances), variances
        self.explained_variance_ratio_ = variances / self.total_variance_
        self.singular_values_ = (
            source.singular_values_[0] * (variances / source.explained_variance_[0]) ** 0.5
        )
        if source.scores_ is not None:
            scores = (source.scores_ * source._factors(None)[1])[:, chosen] @ filters.conj().T
            self.scores_ = (scores * self._factors(None)[0]).astype(dtype)

    def _mapping(self, with_filler: bool = False) -> Mapping:
        own = self._preparation()
        patterns, filters = (
            self.components_ if each is None else each for each in (self._patterns, self._filters)
        )
        mapping = Mapping(own, patterns, filters, self._faint, self._slopes)
        if self._filler is None and (with_filler or own.policy.fills):
            own = own._replace(filler=mapping.filler(self._ridge(own.policy)))
        return mapping._replace(preparation=own)

    def _require_fit_weights(self, sample_weight: Any) -> None:
        if self._is_weighted and sample_weight is None:
            raise ValueError(
                "The model was fitted with weights of the samples, which it does not keep. Pass "
                f"{self._weights_description} as sample_weight."
            )

    def _get_sample_weights(self, X: Any, rows: Axis, sample_weight: Any) -> np.ndarray | None:
        """The weight of each of the `rows` of X in the sums of squares, or None if all are one."""
        self._require_fit_weights(sample_weight)
        weights = sample_weights(sample_weight, rows)
        if not weighs_samples(self.weighting_):
            return weights
        areas = get_fitted_areas(self.weights, getattr(self, "_rows", None), rows)
        return areas if weights is None else weights if areas is None else weights * areas

    def _compute_metric_root(self) -> np.ndarray | None:
        """F, or its diagonal, if the length of a prepared sample x is that of ``x @ F``."""
        return None

    def _noise(self) -> float:
        """The mean variance in the directions that the model leaves out."""
        left = int((~self.mask_).sum()) - self.n_components_
        return max(self.total_variance_ - float(self.explained_variance_.sum()), 0) / max(left, 1)

    def _ridge(self, policy: Policy) -> Array:
        """For gaps in new data, of a model that learnt no filling of its own."""
        count = 0 if policy.missing == "mean" else int((self.explained_variance_ > 0).sum())
        return ridge_of(self.explained_variance_[:count], self._noise() * policy.fills)

    def _factors(self, normalized: bool | None) -> tuple[Array, Array]:
        """What each mode's scores are multiplied by on the way out, and on the way back."""
        variances = self.explained_variance_
        if self.whiten if normalized is None else normalized:
            return whitening(variances), variances**0.5
        return (namespace(variances).ones(len(variances)),) * 2

    def _wrap_scores(self, scores: Array, rows: Axis, normalized: bool | None = None) -> Any:
        units = "1" if (self.whiten if normalized is None else normalized) else self._units()
        return rows.wrap(scores, rows.modes(self.n_components_), "scores", units)

    def _label_scores(self, scores: Array, rows: Axis, normalized: bool | None = None) -> Any:
        """As `_wrap_scores`, unless `set_output` has chosen a container."""
        return scores if self._has_chosen_output() else self._wrap_scores(scores, rows, normalized)

    def _project(self, table: Table, normalized: bool | None = None) -> Array:
        mapping, factors = self._mapping(), self._factors(normalized)[0]

        def job(backend: Backend) -> tuple[Array]:
            return (project(backend, table.streamed(backend), mapping, factors),)

        scores = backends.run(self.backend, table.values, job)[0]
        if self._in_time is None:
            return scores
        filtered = self._in_time(to_host(scores), table.rows).astype(scores.dtype)
        return place_like(filtered, scores)

    @add_shared_entries(NEW_DATA_ENTRIES)
    def transform(self, X: Any, *, normalized: bool | None = None) -> Any:
        """Project X on the components, after the preprocessing of the fit.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The scores, in the container type of `X`.
        """
        return self._transform(self._read_new(X), normalized)

    def _transform(self, table: Table, normalized: bool | None = None) -> Any:
        needed = 4 * 8 * table.rows.size * self.n_components_
        is_by_row = self._calendar is None and self._in_time is None
        if lazy.is_on_dask(table.values) and is_by_row and not resources.has_memory_for(needed):
            given = self.backend, self._mapping(), self._factors(normalized)[0]
            scores = project_lazily(table, *all_to_host(given))
        else:
            scores = lazy.as_given(self._project(table, normalized), table.values)
        return self._label_scores(scores, table.rows, normalized)

    @add_shared_entries()
    def inverse_transform(
        self, X: Any, *, normalized: bool | None = None, with_mean: bool = True
    ) -> Any:
        """Reconstruct data, in their original units, from scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Scores. Labeled scores may hold any subset of the modes. A NaN score gives a sample of
            NaN.

        Returns
        -------
        array-like of shape (n_samples, n_features)
            The reconstruction, with the feature dimensions and labels of the training data. It is
            lazy if the scores or the training data are.
        """
        mapping = self._mapping()
        table, modes = to_score_table(X, self.n_components_, may_be_lazy=True)
        modes = place_like(modes, self.components_)
        patterns = mapping.in_data_units(modes) * self._factors(normalized)[1][modes, None]

        is_lazy = bool(self.info_.chunks)

        def job(backend: Backend) -> tuple[Array]:
            return (reconstruct(backend, table, patterns, mapping.preparation, with_mean, is_lazy),)

        # One matrix product, done where its result is wanted.
        name = "cupy" if is_on_device(table.values) else "numpy"
        return table.rows.wrap(backends.run(name, table.values, job)[0], self._columns, "")

    def _filling(self) -> Filler:
        return self._mapping(with_filler=True).preparation.filler  # type: ignore[return-value]

    @add_shared_entries()
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the columns of the scores.

        Returns
        -------
        ndarray of shape (n_components,)
            The strings "PC1", "PC2" and so on.
        """
        self._check_names(input_features)
        return np.array(mode_names(self.n_components_), object)

    def _regression(self) -> Array:
        return self._following()

    def _following(self) -> Array:
        """The covariance of each normalised score with each feature."""
        maps = self._mapping().in_data_units() * (self.explained_variance_**0.5)[:, None]
        return maps if self._correlations is None else self._correlations @ maps

    def components(self, kind: str = "unit") -> Any:
        """Return the components, or maps derived from them, with the labels of the features.

        Parameters
        ----------
        kind : {"unit", "regression", "correlation", "explained_variance"}, default="unit"
            "unit" is `components_`. "regression" is the change in each feature, in its own units,
            for one standard deviation of the score. "correlation" is the correlation of each
            feature with the score, and "explained_variance" is its square.

        Returns
        -------
        array-like of shape (n_components, n_features)
            One map for each mode, with the feature dimensions of the training data. Masked features
            are NaN, and constant features have zero correlation.
        """
        settings.check_choice("kind", kind, KINDS)
        self._require_fit()
        modes = self._columns.modes(self.n_components_)
        if kind == "unit":
            return self._as_maps(self.components_.copy(), modes, "components", "1")
        maps = self._regression() if kind == "regression" else self._following()
        if kind != "regression":
            if self.var_ is None:
                raise ValueError("The model was saved without its features' variances. Refit it.")
            maps *= self._compute_inverse_stds()
        dtype = self.components_.dtype
        maps = (
            (abs(maps.astype(dtype)) ** 2) if kind == "explained_variance" else maps.astype(dtype)
        )
        name = "local_explained_variance" if kind == "explained_variance" else kind
        return self._as_maps(maps, modes, name, OWN_UNITS if kind == "regression" else "1")

    @add_shared_entries()
    def scores(self, normalized: bool | None = None) -> Any:
        """Return the scores of the training data, with the labels of the samples.

        Only the models of fields, such as `EOF`, store their scores. For the others, use
        `transform`.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The scores, in the container type of the training data.
        """
        self._require_fit()
        if self.scores_ is None:
            raise ValueError(
                f"This {type(self).__name__} has kept no scores, as only a fit to a field does. "
                "Use transform."
            )
        scores = self.scores_.copy()
        scores *= (
            self._factors(None)[1] * self._factors(normalized)[0] if normalized is not None else 1
        )
        return self._wrap_scores(scores, self._rows, normalized)

    def _turn(self, factors: Array) -> None:
        """Multiply each mode by a sign or phase. Arrays may be shared, so none is written to."""
        for name in ("components_", "_patterns", "_filters", "_slopes"):
            if (values := getattr(self, name)) is not None:
                setattr(self, name, (values * factors[:, None]).astype(values.dtype))
        if self.scores_ is not None:
            self.scores_ = (self.scores_ * factors.conj()).astype(self.scores_.dtype)
        if self._correlations is not None:
            self._correlations = factors[:, None] * self._correlations * factors.conj()

    def _fix_signs(self) -> Array:
        """Returns the factors."""
        components = to_host(self.components_).copy()
        self._turn(factors := place_like(fix_signs(NumpyBackend(0), components), self.components_))
        return factors

    def _polar(self, function: Any, of_scores: bool, name: str, units: str | None) -> Any:
        self._require_fit()
        if not of_scores:
            return self._as_maps(
                function(self._regression()), self._columns.modes(self.n_components_), name, units
            )
        self.scores()
        scores = function(self.scores_ * self._factors(None)[1] * self._factors(True)[0])
        return self._rows.wrap(
            scores, self._rows.modes(self.n_components_), name, "1" if units == OWN_UNITS else units
        )

    def amplitude(self, of: str = "components") -> Any:
        """Return the absolute value of complex modes.

        Parameters
        ----------
        of : {"components", "scores"}, default="components"
            Whether to use the regression maps, in the units of the data, or the scores of unit
            variance.

        Returns
        -------
        array-like
            Amplitudes of shape (n_components, n_features) or (n_samples, n_components).
        """
        settings.check_choice("of", of, ("components", "scores"))
        return self._polar(abs, of == "scores", "amplitude", OWN_UNITS)

    def phase(self, of: str = "components") -> Any:
        """Return the phase angle of complex modes, in radians.

        A mode's phase at one feature and sample is the sum of the phases of its map and its score.

        Parameters
        ----------
        of : {"components", "scores"}, default="components"
            Whether to use the regression maps or the scores.

        Returns
        -------
        array-like
            Angles from -pi to pi, of shape (n_components, n_features) or (n_samples, n_components).
        """
        settings.check_choice("of", of, ("components", "scores"))
        return self._polar(
            lambda values: namespace(values).angle(values), of == "scores", "phase", "rad"
        )

    def _results(self) -> Iterator[Result]:
        yield (
            "components",
            "components of the weighted data, of unit length",
            self.components(),
            MAPS,
        )
        if self.var_ is not None:
            text = "change for one standard deviation of the score"
            yield "regression", text, self.components("regression"), MAPS
            yield "correlation", "correlation with the score", self.components("correlation"), MAPS
        if self.scores_ is not None:
            yield "scores", "score of each mode", self.scores(), ("sample", "mode")
        yield from super()._results()

    def oriented(
        self, region: Any = None, *, index: Any = None, modes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Return a copy whose signs follow a region or an index series.

        Pass either `region` or `index`.

        Parameters
        ----------
        region : dict, list of str, array-like or None, default=None
            Features over which each mode's sum becomes positive: ranges or labels by coordinate,
            such as ``{"lat": (-5, 5), "lon": (190, 240)}``; column names; or a mask or reference
            pattern.
        index : array-like of shape (n_samples,) or None, default=None
            Series with which each mode's scores become positively correlated. A labeled series is
            matched to the training samples by label.
        modes : int, list of int or None, default=None
            Modes to orient, counted from 1. None selects all.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            With `index`, the sample weights that were passed to `fit`.

        Returns
        -------
        estimator
            The oriented copy. The model itself is unchanged.
        """
        self._require_fit()
        if (region is None) == (index is None):
            raise ValueError("Pass either region or index, to which the signs are then tied.")
        if index is None:
            sums = orientation.over_region(
                to_host(self.components_), self._columns, region, to_host(self.mask_)
            )
        else:
            self.scores()
            weights = self._get_sample_weights(None, self._rows, sample_weight)
            sums = orientation.with_index(to_host(self.scores_), self._rows, index, weights)
        turned = copy.copy(self)
        turned._turn(place_like(orientation.factors(sums, modes), self.components_))
        return turned
