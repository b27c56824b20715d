"""Maximum covariance, canonical correlation and redundancy analysis (Jolliffe, Section 9.3).

Each is the SVD of the cross-covariance of two sets of principal components, of which none, one
or both are whitened. The matrix of features by features is never formed.
"""

from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from fastpca import backends, exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import place_like, to_host
from fastpca.docstrings import COUPLED_ENTRIES, PCA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.counts import check_integer, to_goal, warn_beyond_rank
from fastpca.inputs.pairing import Pairs, pair
from fastpca.inputs.seasons import Calendar
from fastpca.inputs.tables import to_lazy_table
from fastpca.models.coupled.pair import Pair, Side
from fastpca.models.fitting import Fit
from fastpca.models.options import FieldOptions
from fastpca.models.preparing import Analysed
from fastpca.models.spans import Span, leading, pcs_goal, require_real, span_of, usual_pcs
from fastpca.numerics.coupling import Scaling, unit_patterns
from fastpca.solvers.deflation import ComponentRequest


class Prepared(NamedTuple):
    sides: list[Side]
    analysed: list[Analysed]
    weightings: list[str]
    rows: list[np.ndarray]  # the paired ones that have values, in step


def _flags(positions: np.ndarray, size: int) -> np.ndarray | None:
    return None if len(positions) == size else np.bincount(positions, minlength=size).astype(float)


def _baseline_by(first: Table, second: Table, calendar: Calendar, rows: list[np.ndarray]) -> Any:
    """A calendar of the first table's times, and the matrix that gives it the second's terms."""
    with suppress(ValueError):
        used = [
            np.bincount(rows[0], minlength=first.rows.size),
            np.bincount(rows[1], minlength=second.rows.size),
        ]
        own = Calendar.learn(
            first.rows,
            calendar.cycle,
            calendar.has_trend,
            1.0 * used[0],
            pool_members=not calendar.members,
        )
        ours = own.timing(first.rows, used[0] > 0).rows(rows[0])
        theirs = calendar.timing(second.rows, used[1] > 0).rows(rows[1])
        return own, (ours.collect(theirs.columns(slice(0, theirs.size))) / ours.squares(None)).T
    return None


@dataclass(repr=False, eq=False)
class Coupled(FieldOptions, Pair):
    _default_n_components = 2
    _: KW_ONLY
    n_pcs: Any = "auto"
    lag: int = 0
    pair_by: str = "auto"

    def _option(self, name: str, index: int) -> Any:
        value = getattr(self, name, 0)
        if isinstance(value, tuple) and len(value) != 2:
            raise ValueError(
                f"{name} must be one value, or a tuple of two for X and y, not {value!r}."
            )
        return value[index] if isinstance(value, tuple) else value

    def _match(self, first: Axis, second: Axis) -> Pairs:
        return pair(first, second, self.pair_by, check_integer(self.lag, "lag", -(10**9), 10**9))

    def _prepare(self, backend: Backend, tables: list[Table], pairs: Pairs) -> Prepared:
        """Means, anomalies and scales are those of the paired samples."""
        sides = [
            Side(**{f.name: self._option(f.name, i) for f in fields(FieldOptions)}) for i in (0, 1)
        ]

        def both(rows: list[np.ndarray]) -> Prepared:
            found = [
                side._prepare(
                    backend, table, _flags(chosen, table.rows.size), is_whitened=is_whitened
                )
                for side, table, chosen, is_whitened in zip(
                    sides, tables, rows, self._is_whitened, strict=True
                )
            ]
            return Prepared(sides, [each[0] for each in found], [each[1] for each in found], rows)

        prepared, is_whole = both([pairs.first, pairs.second]), np.ones(len(pairs.first), bool)
        for analysed, rows in zip(prepared.analysed, prepared.rows, strict=True):
            is_whole &= True if analysed.empty is None else ~to_host(analysed.empty)[rows]
        if is_whole.sum() < 3:
            raise ValueError(
                f"X and y both have values in only {is_whole.sum()} samples. Fill the gaps."
            )
        with exceptions.suppress_warnings():
            return prepared if is_whole.all() else both([rows[is_whole] for rows in prepared.rows])

    def _scalings(self, prepared: Prepared) -> list[tuple[Scaling, ComponentRequest | None]]:
        """Also which principal components to find, unless all."""
        calendars = [each.preparation.calendar for each in prepared.analysed]
        freedom = len(prepared.rows[0]) - max(
            self.center if each is None else each.terms for each in calendars
        )
        features, found = [int(each.varies.sum()) for each in prepared.analysed], []
        is_few = (
            2 * sum(count for count, flag in zip(features, self._is_whitened, strict=True) if flag)
            <= freedom
        )
        for index, is_whitened in enumerate(self._is_whitened):
            n_pcs, ridge = self._option("n_pcs", index), self._option("ridge", index)
            if not (isinstance(ridge, Real) and 0 <= ridge <= 1):  # type: ignore[operator]
                raise ValueError(f"ridge must be a number from 0 to 1, not {ridge!r}.")
            most = max(min(features[index], freedom), 1)
            if isinstance(n_pcs, str) and n_pcs == "auto":
                is_safe = not is_whitened or ridge or is_few
                n_pcs = None if is_safe else min(usual_pcs(freedom, self._get_n_components()), most)
            goal = pcs_goal(n_pcs, most)
            is_all = goal.variance_ratio is None and goal.count == most
            found.append(
                (
                    Scaling(None, is_whitened, float(ridge), features[index]),
                    None if is_all else goal,
                )
            )
        return found

    def _refuse_trivial(self, spans: list[Span], scalings: list[Scaling], samples: int) -> None:
        ranks = [
            len(span.values) * (each.is_whitened and not each.ridge)
            for span, each in zip(spans, scalings, strict=True)
        ]
        calendar = spans[0].analysed.preparation.calendar
        freedom = samples - (self.center if calendar is None else calendar.terms)
        if sum(ranks) + (0 in ranks) > freedom:
            raise ValueError(
                f"{' and '.join(str(rank) for rank in ranks if rank)} principal components of "
                f"{samples} samples would fit perfectly whatever the data. Pass a smaller n_pcs, "
                "or ridge."
            )

    def _solve(self, backend: Backend, tables: list[Table], pairs: Pairs) -> tuple[Any, ...]:
        prepared = self._prepare(backend, tables, pairs)
        sides, rows, (scalings, goals) = (
            prepared.sides,
            prepared.rows,
            zip(*self._scalings(prepared), strict=True),
        )
        spans = [
            span_of(each, side._recipe(), goal, name)
            for each, side, goal, name in zip(prepared.analysed, sides, goals, "Xy", strict=True)
        ]
        self._refuse_trivial(spans, list(scalings), len(rows[0]))
        divisor, ranks = prepared.analysed[0].divisor, [len(span.values) for span in spans]
        reason = (
            f"X has {ranks[0]} principal components and y has {ranks[1]} "
            f"(n_features={tables[0].columns.size})"
        )
        goal = to_goal(self._get_n_components(), min(ranks), reason, allow_share=True)
        factors = [
            each.factors(span.values**2 / divisor, span.found.norm**2 / divisor)
            for each, span in zip(scalings, spans, strict=True)
        ]
        x, y = (
            span.scores[chosen] * each
            for span, chosen, each in zip(spans, rows, factors, strict=True)
        )
        sizes = abs(x).max(), abs(y).max()
        svd_result = leading((x / sizes[0]).T @ (y / sizes[1]), goal, sides[0]._recipe().options)
        norm = svd_result.norm * sizes[0] / divisor * sizes[1]
        warn_beyond_rank(self._get_n_components(), svd_result.values)
        modes = [
            unit_patterns(vectors / each, vectors * each)
            for vectors, each in zip((svd_result.left, svd_result.right), factors, strict=True)
        ]
        series = np.concatenate(
            [
                filters @ span.scores[chosen].T
                for (_, filters), span, chosen in zip(modes, spans, rows, strict=True)
            ]
        )
        covariances, count, fits = series @ series.T / divisor, len(svd_result.values), []
        for index, (span, (patterns, filters)) in enumerate(zip(spans, modes, strict=True)):
            placed = np.zeros((2 * count, tables[index].rows.size))
            placed[:, rows[index]] = np.roll(series, -index * count, axis=0)
            apart = filters if scalings[index].is_whitened else None
            mapping, sums = span.mapping_and_sums(patterns, apart, placed / divisor)
            scores = np.full((placed.shape[1], count), np.nan, mapping.patterns.dtype)
            scores[rows[index]] = placed[:count, rows[index]].T
            variances = backend.asarray(covariances.diagonal()[index * count :][:count].copy())
            fit = Fit(
                mapping, variances, span.found.norm**2 / divisor, len(rows[0]), divisor, span.info,
                backend.asarray(scores), span.analysed.gaps,
            )  # fmt: skip
            fits.append((fit, sums, None if goals[index] is None else ranks[index]))
        return tuple(fits), [
            prepared.sides,
            prepared.weightings,
            rows,
            covariances,
            norm,
            scalings,
        ]

    @add_shared_entries()
    def fit(self, X: Any, y: Any = None, dim: Any = None) -> Self:
        """Compute the modes that X and y share.

        Parameters
        ----------
        X : array-like, DataArray, Dataset or list of DataArray
            First table or field.
        y : array-like, DataArray, Dataset or list of DataArray, default=None
            Second table, field or series. Required. Its samples are paired with those of `X`
            according to `pair_by` and `lag`.

        Returns
        -------
        self
            The fitted model.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        tables = [
            to_lazy_table(data, name, dim, True, name == "y" or hasattr(data, "name"))
            for data, name in [(X, "X"), (y, "y")]
        ]
        for table in tables:
            require_real(table.values, type(self).__name__)
            Side()._recipe().divisor(table.rows.size, table.rows.size)
        pairs = self._match(tables[0].rows, tables[1].rows)
        fits, (sides, weightings, rows, covariances, norm, scalings) = backends.run(
            self.backend,
            tables[0].values,
            lambda backend: self._solve(backend, tables, pairs),
            min(tables[0].values.shape),
        )
        for side, (fit, maps, kept), table, weighting, chosen in zip(
            sides, fits, tables, weightings, rows, strict=True
        ):
            side._keep(fit, table, weighting)
            side._own, side._other, side._kept = (
                maps[: len(maps) // 2],
                maps[len(maps) // 2 :],
                kept,
            )
            if len(table.rows.shape) == 1:
                side.scores_, side._rows = (
                    side.scores_[place_like(chosen, maps)],
                    table.rows.take(chosen),
                )
        sides[1]._turn(factors := sides[0]._fix_signs())
        signs = np.tile(to_host(factors), 2)
        calendar = sides[1]._calendar
        self._forecast = (
            None if calendar is None else _baseline_by(tables[0], tables[1], calendar, rows)
        )
        self._pairing = (
            pairs.way
            + f", y {abs(self.lag)} step(s) {'later' if self.lag > 0 else 'earlier'}"
            * bool(self.lag)
        )
        self._norm, self._ridges = norm or 1.0, [each.ridge for each in scalings]
        self._keep(sides[0], sides[1], covariances * signs * signs[:, None])
        return self

    @add_shared_entries()
    def fit_transform(self, X: Any, y: Any = None, *, dim: Any = None) -> Any:
        """Fit the model and return the scores of X.

        Parameters
        ----------
        X : array-like, DataArray, Dataset or list of DataArray
            First table or field.
        y : array-like, DataArray, Dataset or list of DataArray, default=None
            Second table, field or series. Required.

        Returns
        -------
        array-like of shape (n_samples, n_components)
            The scores of `X`, in its container type.
        """
        return self.fit(X, y, dim=dim).transform(X)


@add_shared_entries(PCA_ENTRIES, COUPLED_ENTRIES)
@dataclass(repr=False, eq=False)
class MaxCovariance(Coupled):
    """Maximum covariance analysis (MCA) of two fields, also known as SVD analysis.

    Each pair of unit vectors a and b maximizes ``cov(X @ a, y @ b)``, and is orthogonal to the
    earlier pairs. They are the singular vectors of the cross-covariance matrix, which is never
    formed.

    The preprocessing parameters and `n_pcs` also accept a tuple of two values, for X and y.

    Parameters
    ----------
    n_pcs : int, float, "auto" or None, default="auto"
        Number of principal components to which each field is reduced first, or the fraction of its
        variance that they must explain. "auto" and None keep all, which is exact.

    Attributes
    ----------
    singular_values_ : ndarray of shape (n_components,)
        Singular values of the cross-covariance matrix of the weighted data.
    correlations_, squared_covariance_fraction_, x_, y_, n_components_, n_samples_, n_features_in_
    feature_names_in_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 9.3.3.
    * Bretherton, C.S., Smith, C. and Wallace, J.M. (1992). An intercomparison of methods for
      finding coupled patterns in climate data. *J. Climate*, 5, 541-560.

    Examples
    --------
    >>> import fastpca as fp
    >>> mca = fp.MaxCovariance(1).fit([[0, 1], [3, 1], [6, 1]], [[0, 0], [6, 8], [12, 16]])
    >>> mca.singular_values_.round(9), mca.y_.components_
    (array([30.]), array([[0.6, 0.8]]))
    """

    _is_whitened = (False, False)


@add_shared_entries(PCA_ENTRIES, COUPLED_ENTRIES)
@dataclass(repr=False, eq=False)
class CCA(Coupled):
    """Canonical correlation analysis of two sets of variables.

    Each pair of vectors a and b maximizes ``corr(X @ a, y @ b)``, with scores that are uncorrelated
    with the earlier ones. `coefficients` returns these vectors, and `components` returns the
    canonical patterns.

    The preprocessing parameters, `n_pcs` and `ridge` also accept a tuple of two values, for X and
    y.

    Parameters
    ----------
    n_pcs : int, float, "auto" or None, default="auto"
        Number of principal components to which each set is reduced first, or the fraction of its
        variance that they must explain. None keeps all. "auto" keeps all with `ridge`, or with at
        least twice as many samples as features in both sets together. Otherwise it keeps about
        ``sqrt(n_samples)``, which limits chance correlations.

    Attributes
    ----------
    singular_values_ : ndarray of shape (n_components,)
        Singular values of the whitened cross-covariance matrix: the canonical correlations.
    correlations_, squared_covariance_fraction_, x_, y_, n_components_, n_samples_, n_features_in_
    feature_names_in_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 9.3.1.
    * Bretherton, C.S., Smith, C. and Wallace, J.M. (1992). An intercomparison of methods for
      finding coupled patterns in climate data. *J. Climate*, 5, 541-560.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> shared, noise_x, noise_y = np.random.default_rng(0).standard_normal((3, 200))
    >>> X, y = np.c_[shared + noise_x, noise_x], np.c_[noise_y, shared - noise_y]
    >>> fp.CCA(1).fit(X, y).correlations_.round(3)
    array([1.])
    """

    _: KW_ONLY
    ridge: Any = 0

    _is_whitened = (True, True)


@add_shared_entries(PCA_ENTRIES, COUPLED_ENTRIES)
@dataclass(repr=False, eq=False)
class RDA(Coupled):
    """Redundancy analysis: the combinations of X that explain the most variance of y.

    Each vector a maximizes ``sum(cov(X @ a, y)**2) / var(X @ a)``, with scores that are
    uncorrelated with the earlier ones. `predict` is the reduced-rank regression of y on X.

    The preprocessing parameters and `n_pcs` also accept a tuple of two values, for X and y.

    Parameters
    ----------
    n_pcs : int, float, "auto" or None, default="auto"
        Number of principal components to which each set is reduced first, or the fraction of its
        variance that they must explain. None keeps all. "auto" keeps all of y. It keeps all of X
        with `ridge` or if ``n_samples > 2 * n_features``, and otherwise about ``sqrt(n_samples)``.
    ridge : float, default=0
        Shrinkage of the covariance matrix of X toward a multiple of the identity, from 0 to 1.

    Attributes
    ----------
    explained_variance_ : ndarray of shape (n_components,)
        Variance of y that each score of X explains.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        The same, as a fraction of the total variance of y.
    r_squared_ : float
        Fraction of the variance of y that all retained principal components of X explain.
    singular_values_ : ndarray of shape (n_components,)
        Square roots of `explained_variance_`.
    correlations_, squared_covariance_fraction_, x_, y_, n_components_, n_samples_, n_features_in_
    feature_names_in_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 9.3.3 and 14.3.
    * van den Wollenberg, A.L. (1977). Redundancy analysis. An alternative for canonical correlation
      analysis. *Psychometrika*, 42, 207-219.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((50, 3))
    >>> y = np.outer(X[:, 0] - X[:, 1], [3, 4])
    >>> model = fp.RDA(1).fit(X, y)
    >>> model.explained_variance_ratio_.round(3), abs(model.y_.components_).round(3)
    (array([1.]), array([[0.6, 0.8]]))
    """

    _: KW_ONLY
    ridge: Any = 0

    _is_whitened = (True, False)

    @property
    def explained_variance_(self) -> Any:
        self._require_fit()
        return self.singular_values_**2

    @property
    def explained_variance_ratio_(self) -> Any:
        return self.explained_variance_ / self.y_.total_variance_

    @property
    def r_squared_(self) -> float:
        return 1 / self._sides()[1].total_variance_ * self._norm**2

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return {
            "explains of y": (to_host(self.explained_variance_ratio_), ".1%"),
            **super()._table(),
        }
