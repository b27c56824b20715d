"""Components that are easier to read (Jolliffe, Sections 3.4, 4.1 and 11.3)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.backends.devices import to_dense, to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_level, check_positive
from fastpca.inference.selection.variables import best_subset, require_subset_size
from fastpca.inference.spectrum import Analysis
from fastpca.inputs.axes import Axis
from fastpca.inputs.counts import check_integer
from fastpca.inputs.tables import to_table
from fastpca.limits import require_within_limit
from fastpca.models.derived import by_feature
from fastpca.models.projection import whitening
from fastpca.models.rows import require_linear
from fastpca.numerics.subsets import Criterion
from fastpca.solvers.basis import complete_basis
from fastpca.solvers.signs import fix_signs

METHODS = ("round", "truncate", "regress", "subset")
SHOWN_TERMS = 8


def signs_of(loadings: np.ndarray) -> np.ndarray:
    """Of variables by components."""
    shares = abs(loadings) / np.nanmax(abs(loadings), axis=0).clip(1e-300) + 1e-12
    signs = np.where(loadings > 0, "+", "-")
    return np.where(shares >= 0.5, signs, np.where(shares >= 0.25, "(" + signs + ")", ""))


def sign_table(model: Any, *, rescaled: bool = False) -> Any:
    """Summarize the loadings as a table of signs.

    A sign marks a loading of at least half the largest magnitude in its component, and a sign in
    parentheses one of at least a quarter. Smaller loadings are blank.

    Parameters
    ----------
    model : estimator or array-like of shape (n_features, n_components)
        A fitted linear model, or a matrix of loadings.
    rescaled : bool, default=False
        Whether to return numbers instead: each loading over the largest magnitude, rounded to one
        decimal, and NaN below a quarter.

    Returns
    -------
    pandas.DataFrame of shape (n_features, n_components)
        The signs or rescaled loadings.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 4.1.

    Examples
    --------
    >>> import fastpca as fp
    >>> fp.sign_table([[0.8, 0.1], [-0.5, 0.2], [0.3, -0.9]]).to_numpy().tolist()
    [['+', ''], ['-', ''], ['(+)', '-']]
    """
    import pandas

    if hasattr(model, "fit"):
        require_linear(model, "sign_table")
        variables, loadings = model._columns, to_host(model.components_).T
        modes = None
    else:
        table = to_table(model, "model")
        variables, loadings, modes = table.rows, to_dense(table.values), table.columns.names()
    values: Any = signs_of(loadings)
    if rescaled:
        values = np.where(values == "", np.nan, loadings / abs(loadings).max(axis=0)).round(1)
    names = modes or [f"PC{i}" for i in range(1, loadings.shape[1] + 1)]
    return pandas.DataFrame(values, variables.names(), names)


@dataclass(frozen=True, eq=False)
class Simplified:
    """What `simplify` found.

    Attributes
    ----------
    loadings : variables by modes
    explained_variance : of each new score, with the loadings at the length that they have
    correlations : of each new score with the exact one
    angles : between the new and the exact loadings, in degrees
    phi : ndarray of shape (k, k), the correlations of the new scores
    """

    loadings: Any
    explained_variance: Any
    correlations: Any
    angles: Any
    phi: np.ndarray


def _kept(model: Any, exact: np.ndarray, threshold: float, variables: Any) -> list[np.ndarray]:
    if variables is None:
        shares = abs(exact) / abs(exact).max(axis=1, keepdims=True)
        return [np.flatnonzero(each >= check_level(threshold, "threshold")) for each in shares]
    is_nested = isinstance(variables, list | tuple) and all(np.ndim(each) for each in variables)
    lists = variables if is_nested else [variables] * len(exact)
    if len(lists) != len(exact) or not all(np.size(each) for each in lists):
        raise ValueError(
            f"variables must be a list of variables, or one for each of the {len(exact)} modes."
        )
    return [np.unique(model._columns.positions(each, "variables")) for each in lists]


@add_shared_entries(INFERENCE_ENTRIES)
def simplify(
    model: Any,
    X: Any = None,
    method: str = "round",
    *,
    step: float = 0.2,
    threshold: float = 0.5,
    variables: Any = None,
    n_variables: int = 3,
) -> Simplified:
    """Approximate each component by simpler loadings, and measure the loss.

    Small loadings do not always identify the features that can be dropped, so compare the methods
    by the resulting `correlations`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or None, default=None
        Training data. It is required unless the model has all its components.
    method : {"round", "truncate", "regress", "subset"}, default="round"
        "round" rounds the loadings to multiples of `step`. "truncate" sets to zero the loadings
        that `threshold` or `variables` excludes. "regress" keeps the same features, with the
        coefficients of the regression of the score on them. "subset" regresses on the best
        `n_variables` features.
    step : float, default=0.2
        Rounding step of "round".
    threshold : float, default=0.5
        Smallest loading that "truncate" and "regress" keep, relative to the largest in magnitude.
    variables : list, list of lists or None, default=None
        Features that "truncate" and "regress" keep, for all modes or for each. It replaces
        `threshold`.
    n_variables : int, default=3
        Number of features that "subset" keeps.

    Returns
    -------
    Simplified
        Its `loadings` have the shape (n_features, n_components). For each mode it has the
        `explained_variance` of the new score, its `correlations` with the exact score, and the
        `angles` to the exact loadings in degrees. `phi` is the correlation matrix of the new
        scores.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 11.3.

    Examples
    --------
    >>> import fastpca as fp
    >>> model = fp.PCA().fit_covariance([[4, 1, 0.2], [1, 2, 0.2], [0.2, 0.2, 1]])
    >>> fp.simplify(model, step=0.5).loadings[:, 0]
    array([1. , 0.5, 0. ])
    """
    settings.check_choice("method", method, METHODS)
    analysis = Analysis(model, X, "simplify")
    if method == "subset":
        require_subset_size(n_variables)
        feature_count = int(np.count_nonzero(to_host(model.var_ * model.weights_)))
        require_within_limit(
            "selection_features", feature_count, "method='subset'", "use method='regress'"
        )
    spectrum, count = analysis.whole_spectrum(with_components=True), analysis.count
    root = spectrum.components * spectrum.values[:, None] ** 0.5
    exact, simple = (
        to_host(model.components_)[:count].astype(float),
        np.zeros((count, root.shape[1])),
    )
    if method == "round":
        simple = np.round(exact / check_positive(step, "step")) * step + 0.0
    elif method == "subset":
        used = np.flatnonzero(root.any(axis=0))
        size = check_integer(n_variables, "n_variables", 1, min(len(used), len(root)))
        unit = root[:, used] / np.linalg.norm(root[:, used], axis=0)
        criteria = (Criterion(unit.T @ unit, np.outer(each, each)) for each in unit[:count])
        subsets = [used[best_subset(each, size, "auto")[0]] for each in criteria]
    else:
        subsets = _kept(model, exact, threshold, variables)
    for mode, kept in enumerate([] if method == "round" else subsets):
        own = exact[mode, kept]
        slopes = (
            own if method == "truncate" else np.linalg.lstsq(root[:, kept], root @ exact[mode])[0]
        )
        simple[mode, kept] = slopes * np.linalg.norm(own) / (np.linalg.norm(slopes) or 1)
    series = simple @ root.T
    scale = whitening(variances := (series**2).sum(axis=1))
    cosines = (simple * exact).sum(axis=1) * whitening((simple**2).sum(axis=1))
    by_mode = analysis.labels.by_mode
    return Simplified(
        by_feature(model._columns, simple, "loadings"),
        by_mode(variances, "explained_variance"),
        by_mode(
            (series * (exact @ root.T)).sum(axis=1) * scale / analysis.variances**0.5,
            "correlations",
        ),
        by_mode(np.degrees(np.arccos(cosines.clip(-1, 1))), "angles"),
        series @ series.T * scale * scale[:, None],
    )


@dataclass(frozen=True, eq=False)
class Relations:
    """What `relations` found: ``X @ coefficients`` is close to `constants`.

    Attributes
    ----------
    coefficients : variables by relations, in the units of the data
        The variable of the largest loading has the coefficient one. The tightest relation is first.
    constants, spreads : ndarray
        The mean and the standard deviation of each combination.
    """

    coefficients: Any
    constants: np.ndarray
    spreads: np.ndarray
    _lines: list[str]

    def summary(self) -> str:
        """An equation for each relation. Terms with a loading below a twentieth are left out."""
        return "\n".join(self._lines)

    __repr__ = summary


def _equation(columns: Axis, loadings: np.ndarray, slopes: np.ndarray, mean: np.ndarray) -> str:
    order = np.argsort(-abs(loadings), kind="stable")
    shown = order[abs(loadings[order]) >= abs(loadings).max() / 20]
    names = columns.names()
    terms = [
        f"{'-' if slopes[i] < 0 else '+'} {abs(slopes[i]):.3g} "
        + (str(names[i]) if names else f"x{columns.describe(i)}")
        for i in shown[:SHOWN_TERMS].tolist()
    ]
    more = " + ..." * (len(shown) > SHOWN_TERMS)
    return f"{' '.join(terms).removeprefix('+ 1 ')}{more} = {slopes[shown] @ mean[shown]:.4g}"


@add_shared_entries(INFERENCE_ENTRIES)
def relations(model: Any, X: Any = None, n_relations: int = 1) -> Relations:
    """Express the last components as near-constant linear relations between the features.

    A component with a small variance gives ``X @ coefficients ~ constant``.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or None, default=None
        Training data. It is required unless the model has all its components.
    n_relations : int, default=1
        Number of relations, starting from the smallest variance.

    Returns
    -------
    Relations
        Its `coefficients`, of shape (n_features, n_relations), are in the units of the data, with
        magnitude 1 for the feature of the largest loading. `constants` and `spreads` are the mean
        and standard deviation of each combination. It prints as equations.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 3.4.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((50, 3))
    >>> X[:, 2] = 4 + X[:, 0] + 0.5 * X[:, 1]
    >>> fp.relations(fp.PCA(standardize=True).fit(X))
    x2 - 1 x0 - 0.5 x1 = 4 (sd 0)
    """
    analysis = Analysis(model, X, "relations")
    spectrum, factors = analysis.whole_spectrum(True), to_host(model.weights_ / model.scale_)
    is_used = (to_host(model.var_) * factors > 0) & ~to_host(model.mask_)
    size, rank = int(is_used.sum()), len(spectrum.values)
    if (model.n_samples_ or np.inf) <= size:
        raise ValueError(
            f"With {model.n_samples_} samples, {size} variables obey exact relations whatever the "
            "data. Select fewer variables."
        )
    count = check_integer(n_relations, "n_relations", 1, size)
    axes = complete_basis(np, spectrum.components, size, is_used, lambda: np.random.default_rng(0))
    axes, variances = axes[::-1][:count].copy(), np.r_[spectrum.values, np.zeros(size - rank)][::-1]
    fix_signs(NumpyBackend(0), axes)
    slopes, mean = axes * factors, np.nan_to_num(to_host(model.mean_))
    units = abs(slopes[np.arange(count), abs(axes).argmax(axis=1)])
    slopes, spreads = slopes / units[:, None], variances[:count] ** 0.5 / units
    lines = [
        f"{_equation(model._columns, axis, slope, mean)} (sd {spread:.3g})"
        for axis, slope, spread in zip(axes, slopes, spreads, strict=True)
    ]
    numbered = model._columns.numbered(count, "relation")
    return Relations(
        model._columns.wrap(slopes.T, numbered, "coefficients"), slopes @ mean, spreads, lines
    )
