"""The eigenvalues and components that lie beyond those of a model, from its data."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.inference.arguments import check_positive
from fastpca.inference.labels import Labels
from fastpca.inference.sample import (
    Prepared,
    Sample,
    rank_of,
    require_real_pca,
    terms_of,
)
from fastpca.limits import require_within_limit
from fastpca.numerics.persistence import variance_inflation
from fastpca.numerics.spiked_model import WINDOW_LENGTH
from fastpca.operators.gram import GramOperator
from fastpca.operators.tiles import widen
from fastpca.solvers.deflation import ComponentRequest, compute_leading_eigenpairs
from fastpca.solvers.options import SolverOptions
from fastpca.solvers.problem import Tolerance
from fastpca.solvers.svd import compute_svd, require_svd_memory
from fastpca_kernels.matrices import Array, compact

# A table this tall has little bias, so the scores of its later modes are not worth their cost.
MIN_ROWS_PER_MODE = 10
MIN_SCORE_COUNT = 15

QUICK_SPECTRUM_FROM = 256


class Axes(NamedTuple):
    """The singular triplets of prepared data, up to their rank, in their rows and columns."""

    values: np.ndarray
    right: Array
    left: Array


def _most(prepared: Prepared) -> int:
    return min(len(prepared.rows) - prepared.terms, len(prepared.columns))


def principal_axes(
    sample: Sample, prepared: Prepared, count: int | None = None, with_left: bool = True
) -> Axes:
    """In double precision whatever the data, and with the signs of the model."""
    backend, data = prepared.backend, prepared.data
    goal, options = ComponentRequest(count or _most(prepared)), SolverOptions("auto", 1e-11, 0)
    copies = 2 * 8 * goal.count * (len(prepared.columns) + with_left * len(prepared.rows))
    backend.require_memory(copies, f"Holding {goal.count} components", "Use fp.bootstrap.")
    require_svd_memory(backend, data.values, goal, "auto", with_left)
    svd_result = compute_svd(data, prepared.moments, prepared.centred, goal, options, with_left)
    rank = int(np.count_nonzero(svd_result.values))
    known = min(rank, sample.count)
    signs = backend.xp.ones((rank, 1))
    cosines = (svd_result.right[:known] * backend.asarray(sample.model.components_[:known])).sum(
        axis=1
    )
    signs[:known, 0] = backend.xp.where(cosines < 0, -1, 1)

    def part(vectors: Array, positions: np.ndarray) -> Array:
        vectors = vectors[:rank].take(backend.xp.asarray(positions), axis=1)
        vectors *= signs
        return vectors

    left = part(svd_result.left, prepared.rows) if with_left else None
    return Axes(svd_result.values[:rank], part(svd_result.right, prepared.columns), left)


def _compute_unit_scores(prepared: Prepared, components: Array) -> np.ndarray:
    vectors = widen(components, prepared.columns, len(prepared.data.scale))
    scores = to_host(prepared.data.combine_columns(vectors))[:, compact(prepared.rows)]
    scores /= np.sqrt(np.vecdot(scores, scores))[:, None]
    return scores


@dataclass(frozen=True)
class Spectrum:
    values: np.ndarray  # the leading ones, without zeros
    is_complete: bool  # no other is above zero
    weights: np.ndarray  # of the features that vary
    is_correlation: bool
    components: np.ndarray | None  # in all features
    unit_scores: np.ndarray | None = None  # leading modes by rows, in the order of time

    @property
    def features(self) -> int:
        return len(self.weights)


def _are_equal(variances: np.ndarray) -> bool:
    """Which chance never brings about: the data were standardised beforehand."""
    return len(variances) > 1 and bool(np.ptp(variances) <= 1e-6 * variances.max())


def is_correlation(prepared: Prepared) -> bool:
    """Whether the model, or the user before the fit, gave all features one variance."""
    return prepared.standardised or _are_equal(to_host(prepared.moments.squares)[prepared.columns])


def _build_spectrum(prepared: Prepared, squares: np.ndarray, *, is_complete: bool) -> Spectrum:
    weights = to_host(prepared.weights)
    return Spectrum(
        prepared.variances(squares), is_complete, weights, is_correlation(prepared), None
    )


class Analysis:
    """A model of real data, and those data if the user gave them."""

    def __init__(self, model: Any, X: Any, task: str) -> None:
        require_real_pca(model, task)
        self.model, self.task, self.count = model, task, rank_of(model)
        self.sample = None if X is None else Sample(model, X)
        self.labels = Labels.of(model)
        self.variances = to_host(model.explained_variance_)[: self.count]
        self.total = model.total_variance_

    @property
    def samples(self) -> float:
        """With `sample_weight`, their sum."""
        model = self.model
        if model.n_samples_ is None:
            raise ValueError(
                f"{self.task} needs the number of samples. Give n_samples to fit_covariance."
            )
        return round(
            float(model.singular_values_[0] ** 2) / float(self.variances[0]) + model.ddof, 6
        )

    def freedom(self, samples: Any) -> Any:
        """Of so many independent samples. A baseline takes the share that it takes of them all."""
        model = self.model
        if model._calendar is None:
            return samples - model.center
        return (samples - 1) * (model.n_samples_ - terms_of(model)) / (model.n_samples_ - 1)

    def get_time_series(self) -> np.ndarray | None:
        if self.sample is not None:
            order = self.sample.time_order
            scores = None if order is None else self.sample.scores[order]
        elif getattr(self.model, "scores_", None) is not None:
            order = self.model._rows.time_order()
            scores = to_host(self.model.scores_)[slice(None) if order is None else order]
        else:
            return None
        return None if scores is None else scores[~np.isnan(scores[:, 0]), : self.count]

    def effective_samples(self, given: Any = None) -> np.ndarray:
        """For each mode, how many independent samples would give its variance as well."""
        if given is not None:
            return np.full(self.count, check_positive(given, "n_effective", 1))
        series = self.get_time_series()
        inflation = np.ones(self.count) if series is None else variance_inflation(series)
        return np.maximum(self.samples / inflation, min(self.samples, 2))

    def spectrum(
        self, count: int | None = None, with_components: bool = False, *, with_scores: bool = False
    ) -> Spectrum:
        """At least `count` eigenvalues, or all of them, as far as the data at hand allow."""
        if self.sample is None:
            return self._own()
        sample = self.sample

        def job(backend: Backend) -> tuple[Spectrum]:
            prepared = sample.prepare(backend)
            return (self._computed(sample, prepared, count, with_components, with_scores),)

        return backends.run(sample.backend_name, sample.table.values, job)[0]

    def estimate_whole_spectrum(self) -> Spectrum:
        """Much faster for a large table, but eigenvalues that rounding could hide count as zero."""
        sample = self.sample
        if sample is None or min(sample.table.values.shape) <= QUICK_SPECTRUM_FROM:
            return self.spectrum()

        def decompose_gram(backend: Backend) -> tuple[Spectrum]:
            prepared = sample.prepare(backend)
            order = prepared.tiles.size
            require_within_limit("dense_order", order, self.task, "select fewer features")
            backend.require_memory(24 * order**2, f"Finding {order} eigenvalues", "Omit X.")
            squares = to_host(backend.xp.linalg.eigvalsh(prepared.tiles.gram()))[::-1]
            squares = squares[: _most(prepared)]
            squares = squares[squares > order * np.finfo(float).eps * squares[0]]
            return (_build_spectrum(prepared, squares, is_complete=True),)

        return backends.run(sample.backend_name, sample.table.values, decompose_gram)[0]

    def whole_spectrum(
        self, with_components: bool = False, *, with_scores: bool = False
    ) -> Spectrum:
        spectrum = self.spectrum(None, with_components, with_scores=with_scores)
        if not spectrum.is_complete:
            raise ValueError(
                f"{self.task} needs every eigenvalue, but the model has only {self.count}. Pass X "
                "too, or fit with n_components=None."
            )
        return spectrum

    def _own(self) -> Spectrum:
        model, components = self.model, to_host(self.model.components_)[: self.count].astype(float)
        weights = to_host(model.weights_)
        is_used = (weights > 0) & ~self.labels.mask
        most = min(int(is_used.sum()), (model.n_samples_ or np.inf) - terms_of(model))
        is_complete = self.count >= most or self.count < model.n_components_
        is_correlation = model._recipe().is_correlation
        if is_complete:
            diagonal = self.variances @ components**2
            is_used &= diagonal > 0
            is_correlation |= _are_equal(diagonal[is_used] / weights[is_used] ** 2)
        return Spectrum(self.variances, is_complete, weights[is_used], is_correlation, components)

    def _computed(
        self,
        sample: Sample,
        prepared: Prepared,
        count: int | None,
        with_components: bool,
        with_scores: bool,
    ) -> Spectrum:
        data, most, components = prepared.data, _most(prepared), None
        count = min(count or most, most)
        unit_scores = None
        if with_components:
            is_projected = count == most and len(prepared.rows) > MIN_ROWS_PER_MODE * most
            score_count = count
            if is_projected:
                score_count = min(max(self.count + WINDOW_LENGTH, MIN_SCORE_COUNT), count)
            with_scores = with_scores and prepared.backend.has_memory_for(
                32 * score_count * len(prepared.rows)
            )
            axes = principal_axes(sample, prepared, count, with_scores and not is_projected)
            if with_scores and is_projected:
                unit_scores = _compute_unit_scores(prepared, axes.right[:score_count])
            elif with_scores:
                unit_scores = to_host(axes.left)
            squares, components = axes.values**2, np.zeros((len(axes.values), len(data.scale)))
            components[:, prepared.columns] = to_host(axes.right)
        else:
            goal, double = ComponentRequest(count), np.dtype(float)
            require_svd_memory(
                prepared.backend,
                data.values,
                ComponentRequest(1),
                "gram" if count == most else "auto",
                False,
            )
            require_within_limit(
                "dense_order",
                count,
                f"{self.task}, which needs {count} eigenvalues,",
                "select fewer features",
            )
            gram = GramOperator(data, prepared.moments, prepared.centred, double)
            pairs = compute_leading_eigenpairs(
                gram, goal, SolverOptions("auto", None, 0), Tolerance.for_dtype(double, None), []
            )
            squares = pairs.values * gram.unit**2
        is_complete = count == most or len(squares) < count
        spectrum = _build_spectrum(prepared, squares, is_complete=is_complete)
        return replace(spectrum, components=components, unit_scores=unit_scores)
