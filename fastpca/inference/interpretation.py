"""What components mean for the variables and the samples (Jolliffe, Sections 2.3, 5.3 and 11.3)."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.inference.sample import is_plain
from fastpca.inputs.axes import Axis
from fastpca.inputs.companions import to_companion_frame
from fastpca.inputs.counts import mode_positions
from fastpca.models.derived import by_feature
from fastpca.models.mapped import times
from fastpca.models.projection import whitening
from fastpca.models.rows import place_rows, project_unscaled, require_linear


@dataclass(frozen=True, eq=False)
class Interpretation:
    """What `interpret` found. Each table has a column for each mode, and shares are of one.

    Attributes
    ----------
    correlations, cos2, contributions
        For each variable: its correlation with the score, the square of that, and its share in
        the making of the component.
    communalities : the share of each variable's variance that the modes explain together
    scores, row_cos2, row_contributions
        For each sample of X, if given: its score, the share of its squared distance from the centre
        that lies along the mode, and its share of the mode's variance.
    supplementary_correlations, supplementary_cos2
        For each supplementary column of numbers.
    category_scores : the mean score in each category of the other supplementary columns
    """

    correlations: Any
    cos2: Any
    contributions: Any
    communalities: Any
    scores: Any = None
    row_cos2: Any = None
    row_contributions: Any = None
    supplementary_correlations: Any = None
    supplementary_cos2: Any = None
    category_scores: Any = None


def correlations_of(model: Any) -> np.ndarray:
    """Modes by features, and NaN where those are masked."""
    found = to_host(model._following() * model._compute_inverse_stds()).clip(-1, 1)
    return np.where(to_host(model.mask_), np.nan, found)


def _with_scores(column: np.ndarray, scores: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Correlations, over the samples that have both."""
    masses = masses * ~(np.isnan(column) | np.isnan(scores[:, 0]))
    both = np.nan_to_num(np.column_stack([column - np.nanmax(column, initial=0), scores]))
    both -= masses @ both / (masses.sum() or 1)
    spreads = whitening(masses @ both**2)
    return (masses * both[:, 0] @ both * spreads * spreads[0])[1:]


def _supplementary(
    given: Any, rows: Axis, scores: np.ndarray, masses: np.ndarray
) -> dict[str, Any]:
    from fastpca.inputs.categories import Coding, are_categorical, find_constant_frame_columns

    table = to_companion_frame(given, rows, "supplementary")
    coding = Coding.learn(table.values, are_categorical(table.values))
    coded, found, is_scored = coding.encode(table), {}, ~np.isnan(scores[:, 0])
    if len(numbers := np.flatnonzero(~coding.is_indicator)):
        values = table.values.iloc[:, coding.owners[numbers]].to_numpy(float, na_value=np.nan)
        if np.isinf(values).any():
            raise ValueError("supplementary contains infinity. Replace it, or make it NaN.")
        correlations = np.array([_with_scores(column, scores, masses) for column in values.T]).T
        numeric_columns = table.values.iloc[:, coding.owners[numbers]]
        correlations[:, find_constant_frame_columns(numeric_columns)] = 0
        for name, power in [("supplementary_correlations", 1), ("supplementary_cos2", 2)]:
            found[name] = by_feature(coded.columns.take(numbers), correlations**power, name)
    if len(categories := np.flatnonzero(coding.is_indicator)):
        weighted = np.column_stack([np.nan_to_num(scores), is_scored]) * masses[:, None]
        sums = weighted.T @ coded.values[:, categories]
        means = sums[:-1] / np.where(sums[-1] > 0, sums[-1], np.nan)
        found["category_scores"] = by_feature(coded.columns.take(categories), means, "scores")
    return found


def _compute_contributions(model: Any) -> np.ndarray:
    """Modes by features: the terms of each component's squared length in the model's metric."""
    components, metric_root = to_host(model.components_), model._compute_metric_root()
    if metric_root is None:
        return components**2.0
    return components * times(times(components, metric_root), metric_root.T)


def _compute_row_contributions(model: Any, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    squares = weights[:, None] * scores**2
    totals = score_variances(model) * _divisor(model)
    # The variances of robust, pooled and factor models are not those of their scores.
    if not is_plain(model) and np.count_nonzero(~np.isnan(scores[:, 0])) == model.n_samples_:
        totals = np.nansum(squares, axis=0) * (totals > 0)
    return squares * whitening(totals) ** 2


def interpret(
    model: Any, X: Any = None, *, supplementary: Any = None, sample_weight: Any = None
) -> Interpretation:
    """Compute the correlations, contributions and squared cosines of features and samples.

    A feature's `cos2` is its squared correlation with the score, and its contribution is its
    squared loading as a fraction of the component's squared norm.

    Parameters
    ----------
    model : estimator
        A fitted linear model, such as `PCA` or `CorrespondenceAnalysis`.
    X : array-like of shape (n_samples, n_features) or None, default=None
        Training data, or supplementary rows. None omits the results for samples.
    supplementary : data frame, array-like or None, default=None
        Columns that were not in the fit, for the rows of `X`. They may be categorical or contain
        NaN.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Weights of the rows of `X`. Required if the fit had `sample_weight` or a diagonal
        `row_metric`.

    Returns
    -------
    Interpretation
        Its `correlations`, `cos2` and `contributions` have the shape (n_features, n_components),
        and `communalities` (n_features,). With `X`, its `scores`, `row_cos2` and
        `row_contributions` have the shape (n_samples, n_components). `supplementary` adds
        `supplementary_correlations`, `supplementary_cos2` and `category_scores`.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 2.3 and 11.3.
    * Cadima, J. and Jolliffe, I.T. (1995). Loadings and correlations in the interpretation of
      principal components. *J. Appl. Statist.*, 22, 203-214.

    Examples
    --------
    >>> import fastpca as fp
    >>> X = [[3, 0], [-3, 0], [0, 1], [0, -1]]
    >>> result = fp.interpret(fp.PCA(1).fit(X), X)
    >>> result.cos2.round(6).T, result.row_contributions.round(6).T
    (array([[1., 0.]]), array([[0.5, 0.5, 0. , 0. ]]))
    """
    require_linear(model, "interpret")
    columns, correlations = model._columns, correlations_of(model)
    squares = _compute_contributions(model) + 0 * correlations
    between = getattr(model, "phi_", model._correlations)
    explained = correlations if between is None else np.linalg.pinv(to_host(between)) @ correlations
    found = {
        "correlations": by_feature(columns, correlations, "correlations"),
        "cos2": by_feature(columns, correlations**2, "cos2"),
        "contributions": by_feature(
            columns, squares / np.nansum(squares, axis=1, keepdims=True), "contributions"
        ),
        "communalities": columns.alone(
            (explained * correlations).sum(axis=0), "communalities", "1"
        ),
    }
    if X is None:
        if supplementary is not None:
            raise ValueError("supplementary columns need the rows that they go with. Pass X too.")
        return Interpretation(**found)
    rows = place_rows(model, X)
    modes = rows.axis.modes(model.n_components_)
    weights = model._get_sample_weights(X, rows.axis, sample_weight)
    weights = np.ones(rows.axis.size) if weights is None else weights
    for name, values in {
        "scores": rows.scores,
        "row_cos2": (rows.scores * whitening(rows.squares)[:, None]) ** 2 * rows.pattern_squares,
        "row_contributions": _compute_row_contributions(model, rows.scores, weights),
    }.items():
        found[name] = rows.axis.wrap(values, modes, name)
    if supplementary is not None:
        found |= _supplementary(supplementary, rows.axis, rows.scores, weights)
    return Interpretation(**found)


def score_variances(model: Any) -> np.ndarray:
    return to_host(model._factors(True)[1]) ** 2


def _divisor(model: Any) -> float:
    """One if the model was fitted to a covariance matrix of unknown size."""
    return float(
        np.nan_to_num(float(model.singular_values_[0] ** 2 / model.explained_variance_[0]), nan=1)
    )


class Biplot(NamedTuple):
    """``rows @ columns.T`` is the prepared data's approximation by these modes."""

    rows: Any
    columns: Any
    fit: float  # the share of the variance that it holds


def biplot_of(model: Any, X: Any, alpha: Any, modes: Any) -> tuple[Axis, Any, Any, np.ndarray]:
    """Also the positions of the modes."""
    require_linear(model, "biplot")
    pair = alpha if isinstance(alpha, tuple | list) and len(alpha) == 2 else (alpha, alpha)
    if not all(isinstance(each, Real) and 0 <= float(each) <= 1 for each in pair):
        raise ValueError(f"alpha must be a number from 0 to 1, or two of them, not {alpha!r}.")
    chosen, table = mode_positions(modes, model.n_components_), model._read_new(X)
    squares = score_variances(model)[chosen] * _divisor(model)
    divisors, factors = (squares ** ((1 - float(each)) / 2) for each in pair)
    rows = project_unscaled(model, table)[:, chosen] * whitening(divisors**2)
    columns = to_host(model._mapping().patterns)[chosen] * factors[:, None]
    return table.rows, rows, np.where(to_host(model.mask_), np.nan, columns), chosen


def biplot(model: Any, X: Any, alpha: Any = 0, *, modes: Any = (1, 2)) -> Biplot:
    """Compute the coordinates of a biplot.

    For the SVD ``U @ L @ A.T`` of the preprocessed data, the rows are ``U @ L**alpha`` and the
    columns are ``A @ L**(1 - alpha)``. Their inner products approximate the data.

    Parameters
    ----------
    model : estimator
        A fitted linear model, such as `PCA`.
    X : array-like of shape (n_samples, n_features)
        Data whose rows are placed.
    alpha : float or pair of float, default=0
        Exponent from 0 to 1. With 0, the columns represent covariances and the rows Mahalanobis
        distances. With 1, the rows are the scores and represent Euclidean distances. A pair gives
        separate exponents to the rows and columns; their products then do not approximate the data.
    modes : list of int, default=(1, 2)
        Modes to use, counted from 1.

    Returns
    -------
    rows : array-like of shape (n_samples, n_modes)
        Coordinates of the samples.
    columns : array-like of shape (n_features, n_modes)
        Coordinates of the features.
    fit : float
        Fraction of the variance that the modes explain.

    See Also
    --------
    plot.biplot : Draw the coordinates.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 5.3.
    * Gabriel, K.R. (1971). The biplot graphic display of matrices with application to principal
      component analysis. *Biometrika*, 58, 453-467.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> X = np.array([[3, 0], [-3, 0], [0, 1], [0, -1]])
    >>> rows, columns, fit = fp.biplot(fp.PCA(2).fit(X), X)
    >>> np.allclose(rows @ columns.T, X), round(fit, 3)
    (True, 1.0)
    """
    axis, rows, columns, chosen = biplot_of(model, X, alpha, modes)
    return Biplot(
        axis.wrap(rows, axis.modes(model.n_components_).take(chosen), "rows"),
        by_feature(model._columns, columns, "columns", chosen),
        float(to_host(model.explained_variance_ratio_)[chosen].sum()),
    )
