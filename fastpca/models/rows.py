"""Where each sample lies beside a model's subspace."""

from typing import Any, NamedTuple

import numpy as np

from fastpca.backends.devices import all_to_host, is_sparse, to_host
from fastpca.backends.host import NumpyBackend
from fastpca.inputs.axes import Axis, Table
from fastpca.models.base import require_fitted
from fastpca.models.linear import LinearModel
from fastpca.models.mapped import times
from fastpca.models.projection import completed, timing_of
from fastpca.numerics.robust import squared_lengths
from fastpca_kernels.matrices import slices


class Rows(NamedTuple):
    """In the units of the prepared data. Samples that are missing have NaN."""

    axis: Axis
    scores: np.ndarray
    squares: np.ndarray  # of the distance from the centre
    residuals: np.ndarray  # squared
    pattern_squares: np.ndarray  # the squared length of each mode's pattern


def require_linear(model: Any, task: str) -> None:
    require_fitted(model)
    if not isinstance(model, LinearModel) or model._in_time or model.components_.dtype.kind == "c":
        raise TypeError(
            f"{task} needs real components of single samples, as a fp.PCA has them, but model is "
            f"a {type(model).__name__}" + " of complex data." * isinstance(model, LinearModel)
        )


def place_rows(model: Any, X: Any) -> Rows:
    return rows_of(model, model._read_new(X))


def project_unscaled(model: Any, table: Table) -> np.ndarray:
    """The scores that multiply the patterns, without whitening or the shrinkage of a PPCA."""
    factors = to_host(model._factors(False)[0])
    return to_host(model._project(table, False)).astype(float) / np.where(factors > 0, factors, 1)


def rows_of(model: Any, table: Table) -> Rows:
    scores = project_unscaled(model, table)
    mapping = all_to_host(model._mapping())
    own, patterns = mapping.preparation, mapping.patterns.astype(float)
    factors, mean = np.where(own.mask, 0, own.weights / own.scale), np.nan_to_num(own.mean)
    metric_root = model._compute_metric_root()
    if metric_root is not None:
        patterns = times(patterns, metric_root)
    pattern_squares = squared_lengths(patterns)
    with NumpyBackend(table.rows.size * table.columns.size) as backend:
        table = table.loaded(backend)
        values, timing = table.values, timing_of(backend, table, own)
        if is_sparse(values) and timing is None and metric_root is None:
            squares = values.multiply(values) @ factors**2 - 2 * (values @ (mean * factors**2))
            squares = (squares + mean**2 @ factors**2).clip(0)
            explained = (scores @ (patterns @ patterns.T) * scores).sum(axis=1)
            return Rows(table.rows, scores, squares, (squares - explained).clip(0), pattern_squares)
        if own.policy.fills and own.filler is not None:
            values = completed(backend, table, own)
        squares, residuals = np.empty((2, len(scores)))

        def work(part: slice) -> None:
            tile = (values[part].toarray() if is_sparse(values) else values[part]) - mean
            if timing is not None:
                tile -= timing.rows(part).spread(own.terms)
            tile[:, own.mask] = 0
            tile *= factors
            if metric_root is not None:
                tile = times(tile, metric_root)
            squares[part] = squared_lengths(tile)
            tile -= scores[part] @ patterns
            residuals[part] = squared_lengths(tile)

        backend.map_reduce(work, slices(len(scores), max(2**16 // len(mean), 16)))
    residuals[
        residuals <= (30 * np.finfo(model.components_.dtype).eps) ** 2 * len(patterns) * squares
    ] = 0
    return Rows(table.rows, scores, squares, residuals, pattern_squares)
