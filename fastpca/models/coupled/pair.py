"""What a fitted model of two sets of variables offers."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils import TransformerTags

from fastpca import backends
from fastpca.backends.devices import place_like, to_dense, to_host
from fastpca.docstrings import COUPLED_ENTRIES, NEW_DATA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import OWN_UNITS, Axis, Table
from fastpca.inputs.lazy import is_on_dask
from fastpca.inputs.tables import in_memory
from fastpca.models.base import Model
from fastpca.models.linear import LinearModel
from fastpca.models.prepared import MAPS, MODES, Result
from fastpca.models.projection import reconstruct, whitening
from fastpca.models.series.base import FieldModel
from fastpca.numerics.coupling import strengths
from fastpca_kernels.matrices import Array


class Side(FieldModel, LinearModel):
    """One of the two sets: its patterns and scores, with the methods of `EOF`."""

    _takes_series = True
    _kept: int | None  # how many principal components, unless all
    _own: Array  # the covariance of each score with each feature
    _other: Array  # and of each of the other side's scores

    def fit(self, X: Any, y: Any = None) -> Self:
        raise TypeError("One side cannot be fitted alone. Fit the model that it belongs to.")

    def _following(self) -> Array:
        return self._own * whitening(self.explained_variance_)[:, None]

    def _turn(self, factors: Array) -> None:
        super()._turn(factors)
        self._own, self._other = self._own * factors[:, None], self._other * factors[:, None]

    def _mixed(
        self, patterns: np.ndarray, own: np.ndarray, other: np.ndarray, covariances: np.ndarray
    ) -> "Side":
        """With combinations of the patterns, of the scores, and of the other side's scores."""
        side, like = copy.copy(self), self.components_
        patterns, own, other = (place_like(each, like) for each in (patterns, own, other))
        side.components_, side._slopes = (
            (patterns @ like).astype(like.dtype),
            patterns @ self._slopes,
        )
        side._filters = (own @ self._mapping().filters).astype(like.dtype)
        side.scores_, side._own, side._other = (
            (self.scores_ @ own.T).astype(like.dtype),
            own @ self._own,
            other @ self._other,
        )
        variances = place_like(covariances.diagonal().copy(), like)
        side.n_components_, side.explained_variance_ = len(variances), variances
        side.explained_variance_ratio_ = variances / self.total_variance_
        side.singular_values_ = (variances * (self.n_samples_ - self.ddof)) ** 0.5  # type: ignore[operator]
        return side


class Pair(Model):
    """Each mode is a pattern in X and one in y. Methods give a tuple of the two."""

    resampling_unit = "paired rows"
    _is_whitened: tuple[bool, bool]
    x_: Side
    y_: Side
    _covariances: np.ndarray  # of the scores of X and then those of y
    _norm: float  # of the whole cross-covariance matrix
    _pairing: str
    _ridges: list[float]
    _forecast: Any  # y's baseline by the times of X

    def _keep(self, x: Side, y: Side, covariances: np.ndarray) -> None:
        self.x_, self.y_, self._covariances = x, y, covariances
        self.n_components_, self.n_samples_, self.n_features_in_ = (
            x.n_components_,
            x.n_samples_,
            x.n_features_in_,
        )
        self.singular_values_, self.correlations_ = (
            place_like(each, x.components_) for each in strengths(covariances, self._is_whitened)
        )
        self.squared_covariance_fraction_ = (self.singular_values_ / self._norm) ** 2
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(x, "feature_names_in_"):
            self.feature_names_in_ = x.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = tags.input_tags.sparse = True
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        return tags

    def _sides(self) -> tuple[Side, Side]:
        self._require_fit()
        return self.x_, self.y_

    def _by_mode(self, name: str) -> Any:
        return self._sides()[0]._columns.by_mode(getattr(self, f"{name}_"), name)

    def singular_values(self) -> Any:
        """Return the singular values of the cross-covariance matrix, after any whitening.

        Returns
        -------
        array-like of shape (n_components,)
            `singular_values_`, labeled by mode if X had labels.
        """
        return self._by_mode("singular_values")

    def correlations(self) -> Any:
        """Return the correlation between the two score series of each mode.

        Returns
        -------
        array-like of shape (n_components,)
            `correlations_`, labeled by mode if X had labels.
        """
        return self._by_mode("correlations")

    def squared_covariance_fraction(self) -> Any:
        """Return each mode's fraction of the sum of all squared singular values.

        Returns
        -------
        array-like of shape (n_components,)
            `squared_covariance_fraction_`, labeled by mode if X had labels.
        """
        return self._by_mode("squared_covariance_fraction")

    def components(self) -> tuple[Any, ...]:
        """Return the patterns of the weighted data, of unit norm.

        Returns
        -------
        tuple of two array-like of shape (n_components, n_features)
            The patterns of X and of y.
        """
        return tuple(side.components() for side in self._sides())

    def coefficients(self) -> tuple[Any, ...]:
        """Return the weights that map anomalies, in their own units, to scores of unit variance.

        Returns
        -------
        tuple of two array-like of shape (n_components, n_features)
            The weights of X and of y.
        """
        found = []
        for side in self._sides():
            maps = side._mapping().filters * (side.weights_ / side.scale_)
            maps *= whitening(side.explained_variance_)[:, None]
            found.append(side._as_maps(maps, side._columns.modes(len(maps)), "coefficients", None))
        return tuple(found)

    @add_shared_entries(COUPLED_ENTRIES)
    def scores(self, normalized: bool = False) -> tuple[Any, ...]:
        """Return the scores of the paired training samples.

        Returns
        -------
        tuple of two array-like of shape (n_samples, n_components)
            The scores of X and of y.
        """
        return tuple(side.scores(normalized) for side in self._sides())

    def homogeneous_patterns(self, kind: str = "correlation") -> tuple[Any, ...]:
        """Return the maps that relate each field to its own scores.

        Parameters
        ----------
        kind : {"correlation", "regression"}, default="correlation"
            The correlation of each feature with the score, or the change in the feature for one
            standard deviation of the score.

        Returns
        -------
        tuple of two array-like of shape (n_components, n_features)
            The maps of X and of y.
        """
        return tuple(side.components(kind) for side in self._sides())

    def heterogeneous_patterns(self, kind: str = "correlation") -> tuple[Any, ...]:
        """Return the maps that relate each field to the scores of the other field.

        Parameters
        ----------
        kind : {"correlation", "regression"}, default="correlation"
            The correlation of each feature with the score, or the change in the feature for one
            standard deviation of the score.

        Returns
        -------
        tuple of two array-like of shape (n_components, n_features)
            The maps of X and of y.
        """
        if kind not in ("correlation", "regression"):
            raise ValueError(f"kind must be 'correlation' or 'regression', not {kind!r}.")
        found = []
        for side, other in zip(self._sides(), self._sides()[::-1], strict=True):
            maps = (
                side._other * place_like(whitening(other.explained_variance_), side._other)[:, None]
            )
            maps = maps if kind == "regression" else maps * side._compute_inverse_stds()
            modes, units = (
                side._columns.modes(len(maps)),
                OWN_UNITS if kind == "regression" else "1",
            )
            found.append(side._as_maps(maps.astype(side.components_.dtype), modes, kind, units))
        return tuple(found)

    @add_shared_entries(COUPLED_ENTRIES)
    def transform(self, X: Any = None, y: Any = None, *, normalized: bool = False) -> Any:
        """Compute the scores of X, of y or of both.

        Parameters
        ----------
        X : array-like or None, default=None
            Data with the features of the first field.
        y : array-like or None, default=None
            Data with the features of the second field.

        Returns
        -------
        array-like of shape (n_samples, n_components), or tuple of two
            The scores of each argument that was passed.
        """
        return self._each("transform", X, y, normalized=normalized)

    @add_shared_entries(COUPLED_ENTRIES)
    def inverse_transform(
        self, X: Any = None, y: Any = None, *, normalized: bool = False, with_mean: bool = True
    ) -> Any:
        """Reconstruct X, y or both from scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components) or None, default=None
            Scores of the first field.
        y : array-like of shape (n_samples, n_components) or None, default=None
            Scores of the second field.

        Returns
        -------
        array-like of shape (n_samples, n_features), or tuple of two
            The reconstruction for each argument that was passed.
        """
        return self._each("inverse_transform", X, y, normalized=normalized, with_mean=with_mean)

    def _each(self, method: str, X: Any, y: Any, **options: Any) -> Any:
        given = zip(self._sides(), (X, y), strict=True)
        found = [getattr(side, method)(data, **options) for side, data in given if data is not None]
        if not found:
            raise ValueError("Pass X, y or both.")
        return found[0] if len(found) == 1 else tuple(found)

    def oriented(self, region: Any = None, *, index: Any = None, modes: Any = None) -> Self:
        """Return a copy whose signs follow a region of X or an index series.

        Pass either `region` or `index`. The signs of y change together with those of X.

        Parameters
        ----------
        region : dict, list of str, array-like or None, default=None
            Features of X over which each mode's sum becomes positive, as in `PCA.oriented`.
        index : array-like of shape (n_samples,) or None, default=None
            Series with which each mode's scores of X become positively correlated.
        modes : int, list of int or None, default=None
            Modes to orient, counted from 1. None selects all.

        Returns
        -------
        estimator
            The oriented copy. The model itself is unchanged.
        """
        x, y = self._sides()
        turned, first, second = (
            copy.copy(self),
            x.oriented(region, index=index, modes=modes),
            copy.copy(y),
        )
        signs = np.sign(to_host((first.components_ * x.components_).sum(axis=1))).astype(float)
        second._turn(place_like(signs, y.components_))
        if hasattr(self, "rotation_"):
            turned.__dict__["rotation_"] = self.rotation_ * place_like(signs, y.components_)
        turned._keep(first, second, self._covariances * np.outer(*[np.tile(signs, 2)] * 2))
        return turned

    def _slopes(self) -> np.ndarray:
        """Of y, in its units, on the scores of X."""
        count = self.n_components_
        spreads = self._covariances.diagonal()[:count].clip(1e-300)[:, None] ** 0.5
        inverse = np.linalg.pinv(
            self._covariances[:count, :count] / spreads / spreads.T, hermitian=True
        )
        return inverse / spreads / spreads.T @ to_host(self.y_._other)

    @property
    def coef_(self) -> np.ndarray:
        """Regression matrix of `predict`, of shape (features of y, features of X)."""
        x = self._sides()[0]
        backends.resources.require_memory(
            8 * x.n_features_in_ * self.y_.n_features_in_, "coef_", "Use predict."
        )
        return self._slopes().T @ to_host(x._mapping().filters * (x.weights_ / x.scale_))

    @add_shared_entries(NEW_DATA_ENTRIES)
    def predict(self, X: Any, *, with_mean: bool = True) -> Any:
        """Predict y by regression on the scores of X.

        With a `lag`, the predictions are forecasts for that many time steps later.

        Returns
        -------
        array-like of shape (n_samples, n_targets)
            The predictions, with the sample labels of `X` and the feature labels of y.
        """
        x, y = self._sides()
        table, own = x._read_new(X), y._preparation()
        if with_mean and own.calendar is not None:
            if self._forecast is None:
                raise ValueError("X has no times for the anomalies of y. Pass with_mean=False.")
            calendar, terms = self._forecast
            own = own._replace(calendar=calendar, terms=terms @ to_host(own.terms))
        scores = Table(to_host(x._project(table)), table.rows, Axis((self.n_components_,)))
        is_lazy = is_on_dask(table.values) and bool(y.info_.chunks)
        values = backends.run(
            "numpy",
            scores.values,
            lambda backend: (
                reconstruct(backend, scores, self._slopes(), own, with_mean, is_lazy),
            ),
        )
        return table.rows.wrap(place_like(values[0], table.values), y._columns, "")

    @add_shared_entries(NEW_DATA_ENTRIES)
    def score(self, X: Any, y: Any) -> float:
        """Return the coefficient of determination of `predict`.

        Parameters
        ----------
        y : array-like of shape (n_samples, n_targets)
            Observed values, which are paired with `X` as in `fit`.

        Returns
        -------
        float
            Fraction of the weighted variance of `y`, about its training mean, that is explained.
        """
        own = self._sides()[1]
        tables = own._read_new(self.predict(X)), own._read_new(y)
        pairs = self._match(tables[0].rows, tables[1].rows)
        found, wanted, centre = (
            to_dense(in_memory(table).values)[rows]
            for table, rows in [
                (tables[0], pairs.first),
                (tables[1], pairs.second),
                (own._read_new(own.inverse_transform(0 * own.transform(y))), pairs.second),
            ]
        )
        factors = to_host(own.weights_ / own.scale_)
        errors, anomalies = (wanted - found) * factors, (wanted - centre + 0 * found) * factors
        return 1 - float(np.nansum(errors**2) / np.nansum(anomalies**2))

    def _match(self, first: Axis, second: Axis) -> Any:
        raise NotImplementedError

    def _title(self) -> str:
        return type(self).__name__

    def _heading(self) -> list[str]:
        return [
            f"{self._title()} of {self.n_samples_} samples, paired by {self._pairing}",
            *(
                f"{name}: {side._heading()[0].partition(' x ')[2]}"
                + (f", in {side._kept} principal components" if side._kept else "")
                + (f"; {side.gaps_}" if side.gaps_ else "")
                for name, side in zip("Xy", self._sides(), strict=True)
            ),
        ]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        table = {
            "singular value": (self.singular_values_, ".6g"),
            "squared share": (self.squared_covariance_fraction_, ".1%"),
            "correlation": (self.correlations_, ".3f"),
            "variance of X": (self.x_.explained_variance_ratio_, ".1%"),
            "variance of y": (self.y_.explained_variance_ratio_, ".1%"),
        }
        return {name: (to_host(values), form) for name, (values, form) in table.items()}

    def _results(self) -> Iterator[Result]:
        yield (
            "singular_values",
            "singular values of the cross-covariance",
            self.singular_values(),
            MODES,
        )
        yield "correlations", "correlation of the two scores", self.correlations(), MODES
        text = "share of the sum of squared singular values"
        yield "squared_covariance_fraction", text, self.squared_covariance_fraction(), MODES

    def _results_of(self, index: int) -> Iterator[Result]:
        yield from self._sides()[index]._results()
        text = "correlation with the other field's score"
        yield "heterogeneous", text, self.heterogeneous_patterns()[index], MAPS
