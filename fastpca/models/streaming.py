"""What `partial_fit` remembers of the batches so far."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastpca.backends import Backend, resources
from fastpca.backends.devices import is_sparse, to_host
from fastpca.inputs.axes import Axis, Table
from fastpca.inputs.units import estimate_levels
from fastpca.inputs.values import survey
from fastpca.models.preparing import Analysed, Preparation
from fastpca.models.recipe import Recipe, checked_weights
from fastpca.numerics.factors import triangle, truncated
from fastpca.operators.centered import result_type
from fastpca.operators.constant_columns import is_constant
from fastpca.solvers.deflation import DEFLATION_THRESHOLD
from fastpca_kernels.matrices import double, slices

COPIES = 6  # of the factor, while rows are merged into it
SPARE_MODES = 40
MAX_SCATTER_OPERATIONS = 2**18  # n_samples * n_features**2 that adds no noticeable time to a fit
VARIANCE_RTOL = 1e-8  # the accuracy contract


@dataclass(frozen=True)
class Stream:
    """The scatter about ``shift + offset`` is that of the rows of `blocks`, and what was lost."""

    columns: Axis
    weights: np.ndarray | None
    weighting: str
    mask: np.ndarray
    shift: np.ndarray  # the value of a constant feature, so that its scatter is exactly zero
    offset: np.ndarray
    squares: np.ndarray
    lost: np.ndarray  # a diagonal matrix that is no smaller than the scatter that was dropped
    blocks: tuple[np.ndarray, ...] = ()
    samples: int = 0
    count: float = 0.0  # their total weight
    is_single: bool = False  # some batch was in single precision
    is_weighted: bool = False  # some batch had sample_weight

    def compute_levels(self) -> np.ndarray:
        return estimate_levels(self.shift + self.offset, self.squares / self.count, self.mask)

    def _exclude_constant_columns(self, recipe: Recipe) -> np.ndarray:
        """`squares`, with zeros for the constant columns if the columns are scaled."""
        if not recipe.standardize:
            return self.squares
        stds = (self.squares / max(self.count, 1e-300)) ** 0.5
        dtype = np.float32 if self.is_single else np.float64
        return self.squares * ~is_constant(stds, self.shift + self.offset, dtype)

    def _factors(self, recipe: Recipe) -> np.ndarray:
        """Of the columns, as far as the batches so far tell."""
        weights = checked_weights(self.weights, self.mask, self.columns)
        variances = self._exclude_constant_columns(recipe) / max(self.count - recipe.ddof, 1e-300)
        return weights / recipe.divisors(variances, weights, self.columns) * (variances > 0)

    def _reduced(self, recipe: Recipe, approximate: bool) -> Self:
        """With no more rows than twice a triangle's, or than memory allows."""
        height, size = sum(map(len, self.blocks)), len(self.shift)
        row_bytes = COPIES * size * self.shift.itemsize
        if height > 2 * size + 256 and resources.has_memory_for(size * row_bytes):
            return replace(self, blocks=(triangle(list(self.blocks)),))
        wanted = recipe.n_components
        kept = 2 * int(wanted) + SPARE_MODES if isinstance(wanted, Integral) else 0
        if height <= 2 * kept or (
            not self.lost.any() and resources.has_memory_for(min(height, size) * row_bytes)
        ):
            is_scattered = len(self.blocks) > 64
            return replace(self, blocks=(np.concatenate(self.blocks),)) if is_scattered else self
        if not (kept and approximate):
            raise MemoryError(
                f"An exact partial_fit of {size} features does not fit in memory. To keep only the "
                "leading components, give n_components as an integer and pass approximate=True; "
                "variances are then too low by up to error_bound_."
            )
        factors = self._factors(recipe)
        rows, square = truncated(np.concatenate(self.blocks), factors, kept)
        return replace(
            self,
            blocks=(rows,),
            lost=self.lost + square / np.where(factors > 0, factors, np.inf) ** 2,
        )

    def _with(self, values: np.ndarray, frequencies: np.ndarray | None, center: bool) -> Self:
        rows = np.subtract(values, self.shift, dtype=double(np.result_type(values, self.shift)))
        rows[:, self.mask] = 0
        added = len(rows) if frequencies is None else float(frequencies.sum())
        blocks, offset = [rows], self.offset
        if center:
            mean = (np.ones(len(rows)) if frequencies is None else frequencies) @ rows / added
            rows -= mean
            blocks.append(
                (mean - offset)[None] * (self.count * added / (self.count + added)) ** 0.5
            )
            blocks, offset = (
                blocks[len(rows) == 1 :],
                offset + (mean - offset) * added / (self.count + added),
            )
        if frequencies is not None:
            rows *= np.sqrt(frequencies)[:, None]
        squares = self.squares + sum(
            np.einsum("ij,ij->j", each, each.conj()).real for each in blocks
        )
        return replace(
            self,
            offset=offset,
            squares=squares,
            blocks=(*self.blocks, *blocks),
            count=self.count + added,
            is_single=self.is_single or result_type(values.dtype) != double(values.dtype),
        )

    def extended(
        self,
        values: Any,
        frequencies: np.ndarray | None,
        used: np.ndarray,
        recipe: Recipe,
        approximate: bool,
    ) -> Self:
        """With the `used` rows of a batch, a few at a time."""
        stream, size = self, len(self.shift)
        is_exact = resources.has_memory_for(COPIES * size**2 * self.shift.itemsize)
        for part in slices(
            len(used), max(2**22 // size, 4 * size) if is_exact else 2 * SPARE_MODES
        ):
            some = values[part] if len(used) == values.shape[0] else values[used[part]]
            some = to_host(some.toarray() if is_sparse(some) else some)
            stream = stream._with(
                some, None if frequencies is None else frequencies[used[part]], recipe.center
            )
            stream = stream._reduced(recipe, approximate)
        return stream

    def remove_samples(self) -> Self:
        """Return an equivalent state that depends only on the mean and the scatter matrix.

        Otherwise `shift` is the first sample, and `blocks` are recent batches, centered.
        """
        mean = self.shift + self.offset
        rounding_error = (self.shift - mean) + self.offset
        is_tall = sum(map(len, self.blocks)) > len(mean)
        factor = triangle(list(self.blocks)) if is_tall else np.concatenate(self.blocks)
        # Even a QR factor starts with an input row if its first column is zero.
        norms = np.linalg.norm(factor, axis=0)
        scaled = factor / np.where(norms > 0, norms, 1)
        rotation = np.linalg.eigh(scaled @ scaled.conj().T)[1].conj().T
        return replace(self, shift=mean, offset=rounding_error, blocks=(rotation @ factor,))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.remove_samples())

    def analysed(self, backend: Backend, recipe: Recipe) -> tuple[Analysed, float, float]:
        """The factor, to be decomposed about zero; the total variance; and the error bound."""
        divisor, rows = recipe.divisor(self.samples, self.count), np.concatenate(self.blocks)
        table = Table(rows, Axis(rows.shape[:1]), self.columns).loaded(backend)
        data, moments, *_ = survey(backend, table, center=False)
        variances = backend.asarray(self._exclude_constant_columns(recipe) / divisor)
        mask = backend.asarray(self.mask)
        data = replace(data, scale=data.scale * (variances > 0))
        scale, weights = recipe.scales(variances, self.weights, mask, self.columns)
        mean = backend.asarray(self.shift + self.offset)
        own, factors = (
            Preparation(mean, scale, weights, mask, variances, recipe.policy),
            self._factors(recipe),
        )
        data = replace(data, scale=data.scale * weights / scale, masked=bool(self.mask.any()))
        moments = replace(moments, valid_weight=moments.valid_weight * ~mask)
        return (
            Analysed(own, data, moments, variances > 0, table, None, self.samples, divisor, None),
            float(self.squares @ factors**2) / divisor,
            float((self.lost * factors**2).max()) / divisor,
        )


def get_scatter_matrix(analysed: Analysed) -> np.ndarray | None:
    """Return the scatter matrix of a fit, if its first pass computed that or the table is tiny."""
    data = analysed.data
    if analysed.preparation.calendar is not None or not isinstance(data.values, np.ndarray):
        return None
    if analysed.moments.products is not None:
        return analysed.moments.products
    n_samples, n_features = data.values.shape
    if n_samples * n_features**2 > MAX_SCATTER_OPERATIONS or data.backend.xp is not np:
        return None
    deviations = data.values - analysed.preparation.mean
    deviations[np.isnan(deviations)] = 0  # masked features, and samples without weight
    weights = 1.0 if data.weights is None else data.weights
    return (deviations.conj().T * weights) @ deviations


def _factorize_scatter(scatter: np.ndarray, is_varying: np.ndarray) -> np.ndarray:
    """Return R with ``R* R = scatter``. Scaling first preserves columns of unlike magnitudes."""
    norms = np.sqrt(scatter.diagonal().real.clip(0)) * is_varying
    divisors = np.where(norms > 0, norms, np.inf)
    eigenvalues, eigenvectors = np.linalg.eigh(scatter / divisors / divisors[:, None])
    return np.sqrt(eigenvalues.clip(0))[:, None] * eigenvectors.conj().T * norms


def _bound_discarded_variance(model: Any, variances: np.ndarray) -> float:
    """Return a bound on the variance of any component that a fit left out, or zero if none."""
    n_varying = np.count_nonzero(to_host(model.var_ * model.weights_))
    if len(variances) >= min(model.n_samples_ - model.center, n_varying):
        return 0.0
    rounding = np.finfo(model.components_.dtype).eps * model.total_variance_
    remainder = max(model.total_variance_ - variances.sum(), 0) + rounding
    return 0.0 if remainder <= VARIANCE_RTOL * variances[-1] else min(variances[-1], remainder)


def resume_fit(model: Any, approximate: bool) -> Stream:
    """Return the state from which `partial_fit` continues a `fit`."""
    if model.n_samples_ is None:
        raise ValueError(
            "partial_fit needs the number of samples. Give n_samples to fit_covariance."
        )
    if model.var_ is None:
        raise ValueError(
            "partial_fit needs var_, which a model saved in format version 1 lacks. Refit it."
        )
    if model.gaps_ is not None and model._recipe().policy.fills and not approximate:
        raise ValueError(
            "partial_fit cannot continue a fit that estimated missing values, because new samples "
            "would change the estimates. Call fit on all the data, or pass approximate=True to "
            "keep the estimates."
        )
    variances = to_host(model.explained_variance_)
    feature_variances = to_host(model.var_)
    weights = to_host(model.weights_)
    divisor = float(model.singular_values_[0]) ** 2 / (variances[0] or 1)
    discarded_variance = _bound_discarded_variance(model, variances)
    # Rounding in a scatter matrix hides the variances below TRUST times the largest.
    if (
        discarded_variance
        and model._scatter is not None
        and variances[-1] >= DEFLATION_THRESHOLD * variances[0]
    ):
        factor = _factorize_scatter(to_host(model._scatter), feature_variances > 0)
        discarded_variance = 0.0
    else:
        factor = to_host(model._mapping().in_data_units()) * np.sqrt(variances * divisor)[:, None]
    if discarded_variance and not approximate:
        raise ValueError(
            f"partial_fit cannot continue this fit exactly, because it kept only "
            f"{len(variances)} components of {model.n_features_in_} features. Use partial_fit for "
            "the first batch too, or pass approximate=True to accept variances that are too low "
            "by up to error_bound_."
        )
    column_factors = weights / to_host(model.scale_)
    mean = to_host(model.mean_)
    return Stream(
        columns=model._columns,
        weights=weights,
        weighting=model.weighting_,
        mask=to_host(model.mask_),
        shift=mean,
        offset=0 * mean,
        squares=feature_variances * divisor,
        lost=discarded_variance * divisor / np.where(column_factors, column_factors, np.inf) ** 2,
        blocks=(factor,),
        samples=model.n_samples_,
        count=divisor + model.ddof if variances[0] else float(model.n_samples_),
        is_weighted=model._is_weighted,
    )


def with_batch(
    backend: Backend, stream: Stream | None, table: Table, recipe: Recipe,
    frequencies: np.ndarray | None, weights: tuple[np.ndarray | None, str], approximate: bool,
) -> Stream:  # fmt: skip
    """A batch that is refused changes nothing."""
    found = survey(backend, table.loaded(backend), recipe.center, frequencies, recipe.policy)
    mask, counts = to_host(found.moments.valid_weight) == 0, to_host(found.data.weights)
    if found.gaps is not None and recipe.policy.missing != "drop_samples":
        raise ValueError(
            "partial_fit cannot fill gaps or drop features, which needs all the data at once. Use "
            "missing='drop_samples', or fit."
        )
    used = np.arange(table.rows.size) if counts is None else np.flatnonzero(counts)
    if stream is None:
        first = table.values[used[:1]]
        first = to_host(first.toarray() if is_sparse(first) else first)[0]
        shift, zeros = (
            np.where(mask, 0, first).astype(double(first.dtype)) * recipe.center,
            np.zeros(len(mask)),
        )
        checked_weights(weights[0], mask, table.columns)
        stream = Stream(table.columns, *weights, mask, shift, 0 * shift, zeros, zeros)
    if (mask != stream.mask).any():
        raise ValueError(
            f"Feature {stream.columns.describe(int((mask != stream.mask).argmax()))} is masked in "
            "some batches but not in others. Give all batches the same mask."
        )
    empty = 0 if found.empty_rows is None else int(found.empty_rows.sum())
    stream = stream.extended(table.values, counts, used, recipe, approximate)
    return replace(
        stream,
        samples=stream.samples + table.rows.size - empty,
        is_weighted=stream.is_weighted or frequencies is not None,
    )
