"""Whether the leading components of several groups span the same space (Jolliffe, Section 13.5)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_resamples
from fastpca.inputs.alignment import match_axes
from fastpca.inputs.companions import to_groups
from fastpca.inputs.counts import check_integer
from fastpca.inputs.tables import require_fitted_columns, to_table
from fastpca.models.base import require_fitted
from fastpca.models.classes.base import split_rows
from fastpca.models.derived import real_values
from fastpca.models.spans import leading
from fastpca.numerics import persistence
from fastpca.numerics.coupling import TOLERANCE
from fastpca.operators.constant_columns import is_constant
from fastpca.operators.products import Products, batches, weighing
from fastpca.solvers.batch import solve_batch
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.options import SolverOptions
from fastpca_kernels.matrices import Draws

MIN_BLOCKS = 6


@dataclass(frozen=True, eq=False)
class Subspaces:
    """What `compare_subspaces` found. Angles are in degrees.

    Attributes
    ----------
    angles : ndarray of shape (groups, groups, k)
        The principal angles between each two, the smallest first, and then NaN.
    components : the directions that are closest to all of them, as rows
    departures : ndarray of shape (groups, k)
        The angle between each of those directions and each group's subspace.
    """

    angles: np.ndarray
    components: Any
    departures: np.ndarray


def _angles(smaller: np.ndarray, larger: np.ndarray) -> np.ndarray:
    """From sines and cosines. SciPy's loses digits of a small angle beside a large one."""
    products = smaller @ larger.conj().T
    cosines, sines = (np.linalg.svdvals(each) for each in (products, smaller - products @ larger))
    return np.degrees(np.arctan2(sines[::-1], cosines))


def compare_subspaces(*models: Any) -> Subspaces:
    """Compute the principal angles between the subspaces of several models.

    For orthonormal bases A and B, as rows, the cosines of the angles are the singular values of
    ``A @ B.T``.

    Parameters
    ----------
    *models : estimator or array-like of shape (n_components, n_features)
        Two or more fitted models, or matrices whose rows span the subspaces.

    Returns
    -------
    Subspaces
        Its `angles`, of shape (n_models, n_models, n_components), are in degrees, in increasing
        order and padded with NaN. `components` are the directions closest to all subspaces, and
        `departures`, of shape (n_models, n_components), are their angles to each.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 13.5.
    * Krzanowski, W.J. (1979b). Between-groups comparison of principal components. *J. Amer.
      Statist. Assoc.*, 74, 703-707 (correction 76, 1022).

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.compare_subspaces([[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 1, 1]]).angles[0, 1].round(6)
    array([ 0., 45.])
    """
    if len(models) < 2:
        raise ValueError("compare_subspaces needs two or more models. Pass each as an argument.")
    spans, columns = [], None
    for model in models:
        if hasattr(model, "fit"):
            require_fitted(model)
            own, rows = model._columns, to_host(model.components_)
        else:
            own, rows = (
                (table := to_table(model, "models")).columns,
                real_values(table, "compare_subspaces", "models"),
            )
        columns = columns or own
        indices = (
            match_axes(columns, own, "One of the models") if own.size == columns.size else None
        )
        if indices is None:
            require_fitted_columns(own, columns, "the first model")
        else:  # the components of lagged models have the features once for each lag
            rows = rows.reshape(len(rows), -1, own.size)[:, :, indices].reshape(len(rows), -1)
        svd_result = leading(
            np.asarray(rows, np.result_type(rows, float)),
            ComponentRequest(min(rows.shape)),
            SolverOptions("auto", None, 0),
        )
        spans.append(svd_result.right[svd_result.values > 1e-10 * svd_result.values[0]])
    count = max(map(len, spans))
    angles = np.full((len(spans), len(spans), count), np.nan)
    for i, j in np.ndindex(angles.shape[:2]):
        found_angles = _angles(*sorted([spans[i], spans[j]], key=len))
        angles[i, j, : len(found_angles)] = found_angles
    axes = leading(
        np.concatenate(spans), ComponentRequest(count), SolverOptions("auto", None, 0)
    ).right
    sines = [np.linalg.norm(axes - axes @ each.conj().T @ each, axis=1) for each in spans]
    assert columns is not None
    components = columns.modes(count).wrap(axes, columns, "components")
    return Subspaces(angles, components, np.degrees(np.arcsin(np.clip(sines, 0, 1))))


@dataclass(frozen=True, eq=False)
class SubspaceTest:
    """What `subspace_test` found.

    Attributes
    ----------
    statistic : float
        The sum of each group's size times the squared distance of its projector from their mean.
    p_value : float
    angles : as in `Subspaces`, for the sorted groups
    """

    statistic: float
    p_value: float
    angles: np.ndarray


def _compute_dispersion(axes: list[np.ndarray], signs: np.ndarray, sizes: np.ndarray) -> Any:
    """Of the matrices ``A.T @ diag(signs) @ A`` about their weighted mean, for a batch."""
    weights = np.diag(sizes) - np.outer(sizes, sizes) / sizes.sum()
    return sum(
        weights[i, j] * (signs @ (axes[i] @ axes[j].mT) ** 2 @ signs)
        for i, j in np.ndindex(weights.shape)
    )


def _choose_blocks(scores: np.ndarray) -> tuple[int, float]:
    """The block length for a series, and the factor by which blocks understate a variance."""
    # The products of two series move an axis. They have about the squared autocorrelation.
    correlation = np.array((persistence.estimate_autocorrelations(scores) ** 2).max())
    length = persistence.compute_ar1_block_length(float(correlation), len(scores))
    length = max(min(round(length), len(scores) // MIN_BLOCKS), 1)
    return length, float(persistence.compute_truncation_factors(correlation, length, len(scores)))


@add_shared_entries(INFERENCE_ENTRIES)
def subspace_test(
    X: Any,
    groups: Any,
    n_components: int,
    *,
    standardize: bool = False,
    n_resamples: int = 1000,
    block_length: int | None = None,
    random_state: Any = 0,
) -> SubspaceTest:
    """Test by a bootstrap that the leading components of several groups span one subspace.

    The groups may differ in their means and variances, and each is resampled separately. The last
    component must be well separated from the next. With about as many features as samples in a
    group, or more, the test is conservative.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Samples of all groups.
    groups : array-like of shape (n_samples,)
        Group of each sample.
    n_components : int
        Dimension of the subspaces.
    standardize : bool, default=False
        Whether to divide the features by their pooled standard deviations.
    block_length : int or None, default=None
        Number of consecutive rows that are drawn together. None estimates it from the
        autocorrelation of samples labeled by time, and means 1 for others.

    Returns
    -------
    SubspaceTest
        Its `statistic` is the sum of each group's size times the squared distance of its projector
        from the mean projector. It also has `p_value`, and `angles` as in `compare_subspaces`.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 13.5.
    * Krzanowski, W.J. (1979b). Between-groups comparison of principal components. *J. Amer.
      Statist. Assoc.*, 74, 703-707 (correction 76, 1022).

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 3)) * np.repeat([[5, 1, 1], [1, 5, 1]], 100, axis=0)
    >>> fp.subspace_test(X, np.repeat(["a", "b"], 100), 1, n_resamples=200).p_value < 0.01
    True
    """
    table, n_resamples = to_table(X), check_resamples(n_resamples)
    values, time_order = real_values(table, "subspace_test"), table.rows.time_order()
    codes = to_groups(groups, table.rows, "subspace_test", "groups")[1]
    options, sizes = SolverOptions("auto", None, random_state), np.bincount(codes)
    max_count = min(values.shape[1] - 1, int(sizes.min()) - 2)
    count = check_integer(
        n_components, "n_components", 1, max_count, "for these features and groups"
    )
    if block_length is not None:
        block_length = check_integer(block_length, "block_length", 1, max(int(sizes.min()) // 2, 1))
    samples = split_rows(values, codes, time_order)
    for rows in samples:
        rows -= rows[0].copy()  # so that a constant column is exactly zero
        rows -= rows.mean(axis=0)
    if standardize:
        stds = np.sqrt(sum((rows**2).sum(axis=0) for rows in samples) / len(values))
        stds[is_constant(stds, abs(values).max(axis=0), table.values.dtype)] = np.inf
        samples = [rows / stds for rows in samples]
    if values.shape[1] > len(values):
        basis = leading(np.concatenate(samples), ComponentRequest(len(values)), options).right
        samples = [rows @ basis.T for rows in samples]
    group_axes = [leading(rows, ComponentRequest(count), options).right for rows in samples]
    draws, variance_factors = [], []
    for rows, axes in zip(samples, group_axes, strict=True):
        is_automatic = block_length is None and time_order is not None
        length, factor = _choose_blocks(rows @ axes.T) if is_automatic else (block_length or 1, 1)
        draws.append(Draws(options.key(), len(rows), length))
        variance_factors.append(factor)
    statistic, nulls = float(_compute_dispersion(group_axes, np.ones(count), sizes)), []
    with NumpyBackend(n_resamples * values.size) as backend:
        backend.progress.begin(n_resamples, "resamples")
        for batch in batches(n_resamples, max(samples, key=len)):
            changes = []
            for index, (rows, axes) in enumerate(zip(samples, group_axes, strict=True)):
                counts = backend.resample_counts(draws[index], batch)
                operator = Products(backend, len(counts), weighing(counts, True), rows)
                replicates = solve_batch(operator, count, TOLERANCE)[1]
                change = np.concatenate([replicates, np.broadcast_to(axes, replicates.shape)], 1)
                changes.append(change * variance_factors[index] ** 0.25)
            nulls.append(_compute_dispersion(changes, np.repeat([1.0, -1.0], count), sizes))
            backend.progress.advance(batch.stop - batch.start)
    p_value = (1 + (np.concatenate(nulls) >= statistic).sum()) / (1 + n_resamples)
    return SubspaceTest(statistic, float(p_value), compare_subspaces(*group_axes).angles)
