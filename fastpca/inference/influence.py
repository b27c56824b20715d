"""First-order effects of a sample, or of a change in variance (Jolliffe, 10.2 and 10.3)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import place_like, to_host
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.labels import Labels, scatter_rows
from fastpca.inference.sample import Prepared, Sample, require_real_pca
from fastpca.inference.spectrum import Analysis, Axes, principal_axes
from fastpca.inputs.alignment import align_to_modes
from fastpca.inputs.counts import check_integer
from fastpca.operators.tiles import widen
from fastpca_kernels.matrices import Array, slices


@dataclass(frozen=True, eq=False)
class Influence:
    """Deleting a sample lowers a statistic by about its influence over the number of samples."""

    explained_variance: Any  # samples by modes
    components: Any  # the length of the influence on each component: samples by modes
    loadings: Any  # the influence on the component of `mode`, if given: samples by features


class Sensitivity(NamedTuple):
    """Degrees by which each component can turn. NaN where it has no known neighbour."""

    down: Any  # as its variance falls, towards the next component
    up: Any  # as it rises, towards the one before


def _influences(
    prepared: Prepared, axes: Axes, part: slice, count: int, chosen: int | None
) -> tuple[Array, Array, Array]:
    """On the sums of squares, the components' lengths and one component, for some rows."""
    xp, divisor, right = prepared.backend.xp, prepared.divisor, axes.right
    squares = xp.asarray(axes.values**2)
    scores = axes.left[:, part].T * xp.asarray(axes.values * divisor**0.5)
    gaps = squares[:count, None] - squares
    inverses = 1 / xp.where(gaps == 0, np.nan, gaps)  # a tied component has no influence function
    inverses[xp.arange(count), xp.arange(count)] = 0
    if not prepared.standardised:
        leading = scores[:, :count]
        lengths = abs(leading) * xp.sqrt(scores**2 @ (inverses**2).T)
        vectors = (
            None if chosen is None else (scores * inverses[chosen] * leading[:, [chosen]]) @ right
        )
        return leading**2 - squares[:count], lengths, vectors
    standardised = prepared.tiles.block(part, slice(None)) * (prepared.unit / prepared.weights)
    values, lengths = xp.empty((2, len(scores), count))
    vectors = None
    for k in range(count):
        # Each variable's own variance changes too, which rescales its row and column.
        rescaled = standardised**2 * right[k]
        within = rescaled @ right.T
        products = scores * scores[:, [k]] - (squares + squares[k]) / 2 * within
        change = (products * inverses[k] + within / 2) @ right - rescaled / 2
        values[:, k], lengths[:, k] = products[:, k], xp.sqrt((change**2).sum(axis=1))
        vectors = change if k == chosen else vectors
    return values, lengths, vectors


@add_shared_entries(INFERENCE_ENTRIES)
def influence(model: Any, X: Any, mode: int | None = None) -> Influence:
    """Compute the empirical influence of each sample on the variances and components.

    For a covariance matrix, the influence of a sample with the score z on that mode's variance is
    ``z**2 - variance``. Deleting the sample lowers a statistic by about its influence divided by
    n_samples.

    Parameters
    ----------
    mode : int or None, default=None
        Mode, counted from 1, for which the influence on each loading is also computed.

    Returns
    -------
    Influence
        Its `explained_variance` and `components`, the norm of the influence on the loadings, have
        the shape (n_samples, n_components). With `mode`, `loadings` has the shape (n_samples,
        n_features).

    See Also
    --------
    leave_one_out : The exact effect of deleting each sample.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 10.2.
    * Critchley, F. (1985). Influence in principal components analysis. *Biometrika*, 72, 627-636.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[-2, 0], [0, 0], [0, 0], [0, 0], [2, 0]]
    >>> fp.influence(fp.PCA(1).fit(X), X).explained_variance.ravel().round(9)
    array([ 2., -2., -2., -2.,  2.])
    """
    require_real_pca(model, "influence")
    sample, labels = Sample(model, X), Labels.of(model)
    chosen = None if mode is None else check_integer(mode, "mode", 1, sample.count) - 1
    rows, columns = sample.table.rows, sample.table.columns

    def job(backend: Backend) -> tuple[Influence]:
        prepared = sample.prepare(backend)
        axes = principal_axes(sample, prepared)
        count, step = min(sample.count, len(axes.values)), backend.tile_elements // columns.size
        found = [
            _influences(prepared, axes, part, count, chosen)
            for part in slices(len(prepared.rows), max(step, 64))
        ]

        def joined(position: int) -> np.ndarray:
            values = np.concatenate([to_host(each[position]) for each in found])
            values = widen(values, prepared.columns, columns.size) if position == 2 else values
            return scatter_rows(values, prepared.rows, rows.size)

        loadings = None
        if chosen is not None:
            loadings = joined(2)
            loadings[:, labels.mask] = np.nan
            loadings = rows.wrap(place_like(loadings, labels.like), labels.columns, "influence")
        variances = labels.by_row(prepared.variances(joined(0)), rows, "explained_variance")
        return (
            Influence(variances, labels.by_row(joined(1), rows, "components", np.nan), loadings),
        )

    return backends.run(sample.backend_name, sample.table.values, job)[0]


@add_shared_entries(INFERENCE_ENTRIES)
def sensitivity(model: Any, X: Any = None, change: Any = 0.1) -> Sensitivity:
    """Compute how far each component can rotate for a given change in its variance.

    To first order, the angle is ``arctan(sqrt(change * variance / gap))``, where gap is the
    distance to the adjacent eigenvalue.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or None, default=None
        Training data, from which the eigenvalue after the last mode is computed.
    change : float or array-like of shape (n_components,), default=0.1
        Relative change of the variance, above 0 and at most 1.

    Returns
    -------
    Sensitivity
        Its `down` and `up`, of shape (n_components,), are the angles in degrees toward the next and
        the previous component. They are NaN where that eigenvalue is unknown.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 10.3.
    * Krzanowski, W.J. (1984b). Sensitivity of principal components. *J. R. Statist. Soc. B*, 46,
      558-563.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.sensitivity(fp.PCA().fit_covariance([[10, 0], [0, 9]])).down.round(9)
    array([45., nan])
    """
    analysis = Analysis(model, X, "sensitivity")
    count = analysis.count
    shares = np.asarray(align_to_modes(change, analysis.labels.count, "change"))
    is_valid = shares.dtype.kind in "fiu" and shares.shape in ((), (analysis.labels.count,))
    if not (is_valid and ((shares > 0) & (shares <= 1)).all()):
        raise ValueError(
            f"change must be a share between 0 and 1, or one for each mode, not {change!r}."
        )
    spectrum = analysis.spectrum(count + 1)
    following = 0 if spectrum.is_complete and count < spectrum.features else np.nan
    gaps = -np.diff(np.r_[np.nan, spectrum.values, following])
    changes = np.broadcast_to(shares, analysis.labels.count)[:count] * analysis.variances
    angles = (
        np.degrees(np.arctan2(np.sqrt(changes), np.sqrt(each[:count]))) for each in (gaps[1:], gaps)
    )
    return Sensitivity(*(analysis.labels.by_mode(each, "angles", np.nan) for each in angles))
