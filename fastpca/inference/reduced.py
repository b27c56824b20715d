"""Replicates of Hilbert and coupled models, solved in the space of each field's components."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca import backends, exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.inference.loadings import Expansion, Loadings
from fastpca.inference.replicates import Route, Solved
from fastpca.inference.sample import SAME
from fastpca.inference.schemes import Scheme
from fastpca.inputs.records import record_of
from fastpca.models.recipe import Recipe
from fastpca.models.spans import Span, leading, span_of
from fastpca.numerics.coupling import TOLERANCE, Scaling, resampled_pairs, strengths
from fastpca.operators.base import times
from fastpca.operators.constant_columns import is_constant
from fastpca.operators.products import Products, weighing
from fastpca.solvers.batch import solve_batch
from fastpca.solvers.deflation import ComponentRequest


@dataclass(frozen=True)
class Reduced:
    """A field as ``scores @ basis``, in the rows that are resampled, on the host."""

    model: Any
    recipe: Recipe
    scores: np.ndarray
    basis: Any  # in the features that vary and have weight
    columns: np.ndarray

    @staticmethod
    def of(
        model: Any, recipe: Recipe, span: Span, scores: np.ndarray, with_basis: bool = True
    ) -> "Reduced":
        columns, basis = np.flatnonzero(to_host(span.analysed.data.scale)), None
        if with_basis:
            # Deviations of loadings need no more digits than the data have.
            dtype = span.analysed.data.dtype if not recipe.standardize else float
            basis = to_host(span.expand(np.eye(len(span.values)), dtype))
            basis = basis if len(columns) == basis.shape[1] else basis.take(columns, axis=1)
        return Reduced(model, recipe, scores, basis, columns)

    def restandardised(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores and the basis after scaling each feature by its spread in one resample."""
        if not self.recipe.standardize:
            return self.scores, self.basis
        model, values = self.model, self.scores @ self.basis
        real, weights = values.real, to_host(model.weights_)
        means = counts @ real / counts.sum() * self.recipe.center
        squares, variances = counts @ (real - means) ** 2, np.zeros(len(weights))
        is_varying = squares > 1e-24 * (counts @ real**2)
        stds = (
            (squares / counts.sum()) ** 0.5
            * to_host(model.scale_)[self.columns]
            / weights[self.columns]
        )
        is_varying &= ~is_constant(
            stds, to_host(model.mean_)[self.columns], model.components_.dtype
        )
        variances[self.columns] = (
            squares * is_varying / (counts.sum() - self.recipe.ddof) / weights[self.columns] ** 2
        )
        values *= (
            is_varying / self.recipe.divisors(variances, weights, model._columns)[self.columns]
        )
        if values.shape[1] <= len(values) or values.dtype.kind == "c":
            return values, np.eye(values.shape[1]) if values.shape[1] <= len(values) else None  # type: ignore[return-value]
        svd_result = leading(values, ComponentRequest(len(values)), self.recipe.options)
        rank = np.count_nonzero(svd_result.values)
        return svd_result.left[:rank].T * svd_result.values[:rank], svd_result.right[:rank]


def require_same(model: Any, span: Span, name: str, factor: float = 1) -> None:
    own, found = to_host(model.mean_), to_host(span.analysed.preparation.mean)
    spreads = to_host(span.analysed.preparation.variances) ** 0.5
    is_moved = (abs(found - own) > SAME * spreads + 1e-13 * abs(own)) & ~to_host(model.mask_)
    if is_moved.any() or not np.allclose(factor * spreads**2, to_host(model.var_), SAME, 0):
        raise ValueError(f"{name} is not the data that the model was fitted to. Pass those data.")


class InSpans(Route):
    """Coordinates are those of every field side by side; standardised ones give their loadings."""

    def __init__(self, backend: Backend, model: Any, fields: list[Reduced], scheme: Scheme) -> None:
        self.backend, self.size, self.model, self.fields, self._scheme = (
            backend,
            scheme.size,
            model,
            fields,
            scheme,
        )
        self.is_plain = not any(field.recipe.standardize for field in fields)
        self.references = [to_host(field.model.components_)[:, field.columns] for field in fields]
        self.references = [
            each.astype(np.result_type(each.dtype, float)) for each in self.references
        ]
        self.reference = self.references[0]
        pairs = list(zip(self.references, fields, strict=True))
        self._probes = [each @ field.basis.T if self.is_plain else each for each, field in pairs]
        self.dimensions = [each.shape[1] for each in self._probes]
        self._is_rotated = hasattr(model, "rotation_")
        self._count = (
            int(model._chosen_modes.max()) + 1 if self._is_rotated else model.n_components_
        )
        sizes = sum(
            each.scores.shape[0] * min(each.scores.shape[1], 16 * self._count + 200)
            for each in fields
        )
        self.replicate_bytes = 32.0 * sizes
        self.batch = int(np.clip(2**28 // self.replicate_bytes, 1, 64)) if self.is_plain else 1

    def _solve(
        self, tables: list[np.ndarray], bases: list[Any], counts: np.ndarray
    ) -> tuple[Any, Any, list[np.ndarray]]:
        """Two statistics for each mode, and each field's coordinates."""
        raise NotImplementedError

    def solve(self, part: slice) -> tuple[Solved, np.ndarray]:
        counts = self._scheme.draw(part)
        tables, bases = map(
            list, zip(*(field.restandardised(counts[0]) for field in self.fields), strict=True)
        )
        first, second, coordinates = self._solve(tables, bases, counts)
        if not self.is_plain:
            coordinates = [in_features(*each) for each in zip(coordinates, bases, strict=True)]
        cosines: Any = sum(
            each @ probes.conj().T for each, probes in zip(coordinates, self._probes, strict=True)
        )
        solved = Solved(
            first, second, np.concatenate(coordinates, axis=2), cosines / len(coordinates)
        )
        return solved, np.zeros(len(counts), bool)

    def refit(self, index: int) -> Solved:
        return self.solve(slice(index, index + 1))[0]


def in_features(coordinates: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
    return coordinates if basis is None else coordinates @ basis


class Analytic(InSpans):
    """The Hilbert transform is taken once, of the whole record, and its rows are resampled."""

    def _solve(
        self, tables: list[np.ndarray], bases: list[Any], counts: np.ndarray
    ) -> tuple[Any, Any, list[np.ndarray]]:
        (table,), recipe = tables, self.fields[0].recipe
        mix, totals = weighing(counts, recipe.center), counts.sum(axis=1, keepdims=True)
        values, vectors = solve_batch(
            Products(self.backend, len(counts), mix, table), self._count, TOLERANCE
        )
        squares = (
            counts @ (abs(table) ** 2).sum(axis=1)
            - recipe.center * (abs(counts @ table) ** 2).sum(axis=1) / totals[:, 0]
        )
        values, vectors = values.clip(1e-300), vectors.conj()
        if self._is_rotated:
            chosen, found = self.model._chosen_modes, []
            for own, axes in zip(values[:, chosen], vectors[:, chosen], strict=True):
                _, shown, _, filters = self.model._mixtures(in_features(axes, bases[0]), own)
                found.append((abs(filters) ** 2 @ own, shown @ axes))
            values, vectors = map(np.array, zip(*found, strict=True))
        return values / (totals - recipe.ddof), values / squares[:, None], [vectors]


class Paired(InSpans):
    """Each resample has its own principal components, and so its own truncation and whitening."""

    def _solve(
        self, tables: list[np.ndarray], bases: list[Any], counts: np.ndarray
    ) -> tuple[Any, Any, list[np.ndarray]]:
        model, recipe = self.model, self.fields[0].recipe
        mix = weighing(counts, recipe.center)
        modes = resampled_pairs(
            self.backend, tables, scalings_of(model), mix, len(counts), self._count
        )
        series = np.concatenate(
            [times(filters, table.T) for (_, filters), table in zip(modes, tables, strict=True)],
            axis=1,
        )
        covariances = (
            mix(series, False) @ series.mT / (counts.sum(axis=1) - recipe.ddof)[:, None, None]
        )
        patterns = [each for each, _ in modes]
        if self._is_rotated:
            found = []
            for i, own in enumerate(covariances):
                whole = [
                    in_features(each[i], basis) for each, basis in zip(patterns, bases, strict=True)
                ]
                _, shown, _, mixed = model._mixtures(whole, own, model._chosen_modes)
                found.append((mixed, shown[0] @ patterns[0][i], shown[1] @ patterns[1][i]))
            covariances, *patterns = map(np.array, zip(*found, strict=True))
        return *strengths(covariances, model._is_whitened), patterns


def scalings_of(model: Any) -> list[Scaling]:
    return [
        Scaling(side._kept, is_whitened, ridge, int((side.var_ > 0).sum()))
        for side, is_whitened, ridge in zip(
            model._sides(), model._is_whitened, model._ridges, strict=True
        )
    ]


class Several:
    """The loadings of each field of a route, which `replicate` can fill as one."""

    def __init__(self, route: InSpans, counted: int, level: float | None) -> None:
        self._route = route
        shapes = list(zip(route.references, route.dimensions, strict=True))
        step = min(Loadings.step(*shape, route.size, level) for shape in shapes)
        self.by_field = [
            Loadings(route.backend, *shape, route.size, counted, level, True, step)
            for shape in shapes
        ]
        self.chunks = self.by_field[0].chunks

    def put(
        self, part: slice, coordinates: np.ndarray, ranks: np.ndarray, phases: np.ndarray
    ) -> None:
        pieces = np.split(coordinates, np.cumsum(self._route.dimensions)[:-1], axis=2)
        for loadings, piece in zip(self.by_field, pieces, strict=True):
            loadings.put(part, piece, ranks, phases)

    def add(self, chunk: slice, _: Any) -> None:
        def expansion(field: Reduced) -> Callable[[slice], Expansion]:
            return lambda columns: Expansion(field.basis[:, columns].T)

        for loadings, field in zip(self.by_field, self._route.fields, strict=True):
            loadings.add(chunk, expansion(field) if self._route.is_plain else None)


def reduce_series(model: Any, X: Any, with_basis: bool = True) -> tuple[Reduced, np.ndarray]:
    """A series model's own data, with a row for every sample, and their record."""
    table, inner = model._read_new(X), getattr(model, "model", model)
    table = table._replace(columns=model._columns)

    def job(backend: Backend) -> tuple[Any, ...]:
        with exceptions.suppress_warnings():
            analysed = inner._prepare(backend, table)[0]
        span, record = (
            span_of(analysed, inner._recipe()),
            record_of(table.rows, to_host(analysed.empty)),
        )
        require_same(model, span, "X", 2 if model.components_.dtype.kind == "c" else 1)
        return ([Reduced.of(model, inner._recipe(), span, span.scores, with_basis), record],)

    return tuple(backends.run(inner.backend, table.values, job, min(table.values.shape))[0])


def reduce_pair(model: Any, data: Any, is_whole: bool) -> tuple[list[Reduced], np.ndarray]:
    """A coupled model's own data in the paired rows, and which rows of X those are.

    Unless `is_whole`, only the scores that the model keeps.
    """
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise TypeError("A model of two sets needs both, as a tuple: pass (X, y) after the model.")
    inner, sides = getattr(model, "model", model), model._sides()
    tables = [
        side._read_new(each)._replace(columns=side._columns)
        for side, each in zip(sides, data, strict=True)
    ]

    def job(backend: Backend) -> tuple[Any, ...]:
        with exceptions.suppress_warnings():
            prepared = inner._prepare(backend, tables, model._match(tables[0].rows, tables[1].rows))
        fields = []
        for side, analysed, rows, name in zip(
            sides, prepared.analysed, prepared.rows, "Xy", strict=True
        ):
            span = span_of(
                analysed,
                side._recipe(),
                None if is_whole or not side._kept else ComponentRequest(side._kept),
            )
            require_same(side, span, name)
            fields.append(Reduced.of(side, side._recipe(), span, span.scores[rows], is_whole))
        return ([fields, prepared.rows[0]],)

    return tuple(backends.run(inner.backend, tables[0].values, job, min(tables[0].values.shape))[0])
