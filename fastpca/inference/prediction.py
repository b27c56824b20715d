"""Cross-validation of a regression over its numbers of components (Jolliffe, Section 8.2)."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca import backends
from fastpca.backends import resources
from fastpca.inputs.counts import to_goal
from fastpca.limits import require_within_limit
from fastpca.models.derived import real_values
from fastpca.models.projection import whitening
from fastpca.models.regression.partial import PLS
from fastpca.models.regression.principal import PCR
from fastpca.models.scatter import Scatter
from fastpca.models.spans import leading
from fastpca.numerics.regression import inverses, left_out_terms, partial_least_squares
from fastpca.operators.constant_columns import get_constant_tolerance
from fastpca.solvers.deflation import ComponentRequest
from fastpca.solvers.options import SolverOptions

CANCELLED = 1e-6  # a fold that leaves less than this share of a sum of squares is refitted


@dataclass(frozen=True, eq=False)
class Press:
    """What `press` found. Arrays run over 1, 2, ... components.

    Attributes
    ----------
    press : the sum of the squared errors of the held-out samples, over all responses
    rmsep : the root of their mean
    baseline : float, the `press` of the mean alone
    n_components : int, with the least `press`
    predictions : samples by components, and by responses if there are several
    """

    press: np.ndarray
    rmsep: np.ndarray
    baseline: float
    n_components: int
    predictions: np.ndarray

    def summary(self) -> str:
        """A table of the errors, up to a little beyond the best."""
        shown = range(min(len(self.press), max(20, self.n_components + 2)))
        lines = [f"{i + 1:10d} {self.press[i]:12.6g} {self.rmsep[i]:12.6g}" for i in shown]
        title = (
            f"{self.n_components} component(s) predict best; the mean alone gives "
            f"{self.baseline:.6g}"
        )
        return "\n".join([title, f"{'components':>10} {'PRESS':>12} {'RMSEP':>12}", *lines])

    __repr__ = summary


def _by_components(S: Scatter, cross: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Filters, and the slopes of the responses on their scores."""
    values, axes = S.leading(min(count, S.size, S.size if S.root is None else len(S.root)))
    return axes, axes @ cross * inverses(values)[:, None]


def _by_covariance(S: Scatter, cross: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return partial_least_squares(S.times, cross, count)[1::2]  # type: ignore[return-value]


class _Folds:
    """The cross-products of the rest are those of all the samples less those of the fold."""

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        constant_stds: np.ndarray | None,
        path: Callable[..., Any],
    ) -> None:
        """`constant_stds` are the largest at which columns are constant, or None not to scale."""
        self._X, self._y, self._constant_stds, self._path = X, y, constant_stds, path
        self._gram = X.T @ X if X.shape[1] <= len(X) else None
        self._cross = X.T @ y

    def _rest(
        self, train: Any, test: np.ndarray
    ) -> tuple[Scatter, np.ndarray, np.ndarray, np.ndarray]:
        X, y, count = self._X[test], self._y[test], len(self._y) - len(test)
        if self._gram is not None and (train is None or len(train) == count):
            mean, level = -X.sum(axis=0) / count, -y.sum(axis=0) / count
            gram = self._gram - X.T @ X - np.outer(mean * count, mean)
            if (gram.diagonal() >= CANCELLED * self._gram.diagonal()).all():
                return (
                    Scatter(gram),
                    self._cross - X.T @ y - np.outer(mean * count, level),
                    mean,
                    level,
                )
        train = np.delete(np.arange(len(self._y)), test) if train is None else train
        X, y = self._X[train], self._y[train]
        origin, X = X[0], X - X[0]  # so that a constant column vanishes
        X -= (mean := X.mean(axis=0))
        S = Scatter(root=X) if self._gram is None else Scatter(X.T @ X)
        return S, X.T @ y, origin + mean, y.mean(axis=0)

    def predict(self, train: Any, test: np.ndarray, count: int) -> np.ndarray:
        """Samples by 0 to `count` components by responses."""
        S, cross, mean, level = self._rest(train, test)
        scale = np.ones(S.size)
        if self._constant_stds is not None:
            train_count = len(self._y) - len(test) if train is None else len(train)
            scale = whitening(S.diagonal) * (
                (S.diagonal / train_count) ** 0.5 > self._constant_stds
            )
        filters, slopes = self._path(S.scaled(scale), cross * scale[:, None], count)
        terms = np.zeros((len(test), count + 1, len(level)))
        terms[:, 0] = level
        terms[:, 1 : len(slopes) + 1] = ((self._X[test] - mean) @ (filters * scale).T)[
            :, :, None
        ] * slopes
        return terms.cumsum(axis=1)


def _splits(cv: Any, X: np.ndarray, y: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    from sklearn.model_selection import check_cv

    if cv is None:
        return [(None, np.array([i])) for i in range(len(X))]
    splits = [(np.asarray(a), np.asarray(b)) for a, b in check_cv(cv).split(X, y)]
    tested = np.concatenate([test for _, test in splits])
    if len(np.unique(tested)) < len(tested) or any(np.isin(b, a).any() for a, b in splits):
        raise ValueError("cv must hold each sample out at most once, and not train on it then.")
    return splits


def press(model: Any, X: Any, y: Any, *, cv: Any = None) -> Press:
    """Cross-validate a regression for each number of components.

    PRESS is ``sum((y - prediction)**2)`` over the held-out samples. The mean, scales and components
    are refitted in every fold.

    Parameters
    ----------
    model : PCR or PLS
        Model whose `n_components` is the largest number to try. It need not be fitted.
    X : array-like of shape (n_samples, n_features)
        Features.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Responses.
    cv : int, scikit-learn splitter or None, default=None
        Number of consecutive folds, or a splitter. None leaves out each sample in turn.

    Returns
    -------
    Press
        Its `press` and `rmsep`, the root mean squared error, have one value for each number of
        components from 1. `n_components` is the best number, `baseline` is the PRESS of the mean,
        and `predictions` holds the held-out predictions.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 8.2.
    * Allen, D.M. (1974). The relationship between variable selection and data augmentation and a
      method for prediction. *Technometrics*, 16, 125-127.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((60, 3)) * [9, 3, 1]
    >>> fp.press(fp.PCR(), X, X[:, 2] + 0.1 * rng.standard_normal(60)).rmsep.round(1)
    array([1. , 1. , 0.1])
    """
    if not isinstance(model, PCR | PLS):
        raise TypeError(f"model must be a fp.PCR or a fp.PLS, not a {type(model).__name__}.")
    if getattr(model, "modes", None) is not None or getattr(model, "select", None):
        raise ValueError("press tries the leading components in turn. Leave out modes and select.")
    problem = model._problem(X, y)
    values = real_values(problem.table, type(model).__name__)
    y = problem.y
    splits, samples = _splits(cv, values, y), len(y)
    fewest = min(samples - 1 if train is None else len(train) for train, _ in splits)
    most = min(fewest - 1, values.shape[1])
    reason = f"the smallest training set has {fewest} samples of {values.shape[1]} features"
    count = to_goal(model.n_components, max(most, 1), reason).count
    resources.require_memory(
        8.0 * samples * (3 * values.shape[1] + 3 * count * y.shape[1]),
        "press",
        "Lower n_components.",
    )
    constant_stds = None
    if model.standardize:
        constant_stds = get_constant_tolerance(problem.table.values.dtype) * abs(
            values.mean(axis=0)
        )
    values = values - values[0]
    values -= values.mean(axis=0)
    is_downdated = cv is None and isinstance(model, PCR) and not model.standardize
    if cv is None and not is_downdated:
        require_within_limit(
            "repeated_order", min(values.shape), "press with one fold for each sample", "pass cv=10"
        )
    require_within_limit("dense_order", min(values.shape), "press", "select fewer features")
    if is_downdated or (not model.standardize and values.shape[1] > samples):
        svd_result = leading(
            values, ComponentRequest(min(values.shape)), SolverOptions("auto", None, 0)
        )
        values = (svd_result.left.T * svd_result.values)[
            :, : max(np.count_nonzero(svd_result.values), 1)
        ]
    path = _by_components if isinstance(model, PCR) else _by_covariance
    folds = _Folds(values, y, constant_stds, path)
    predictions = np.full((samples, count + 1, y.shape[1]), np.nan)

    def job(backend: Any) -> tuple[()]:
        left = splits
        if is_downdated and values.any():
            terms = np.zeros(predictions.shape)
            terms[:, 0], known = -y / (samples - 1), min(count, values.shape[1])
            terms[:, 1 : known + 1] = left_out_terms(backend, values, y, known)
            np.cumsum(terms, axis=1, out=predictions)
            left = [splits[i] for i in np.flatnonzero(np.isnan(predictions[:, -1, 0]))]
        backend.progress.begin(len(left), "folds")
        with backend.limit_blas_threads() if len(left) > 20 else nullcontext():
            for train, test in left:
                predictions[test] = folds.predict(train, test, count)
                backend.progress.advance(1)
        return ()

    is_long = is_downdated and values.size * count >= backends.NUMBA_FROM
    name = (
        "numba"
        if is_long and model.backend != "numpy" and not backends.numba_problem()
        else "numpy"
    )
    backends.run(name, values, job, 0, backends.REPLICATES_PER_FIT * count)
    is_tested = ~np.isnan(predictions[:, 0, 0])
    errors = ((predictions[is_tested] - y[is_tested, None]) ** 2).sum(axis=(0, 2))
    predictions = predictions[:, 1:] + problem.mean
    return Press(
        errors[1:], np.sqrt(errors[1:] / (is_tested.sum() * y.shape[1])), float(errors[0]),
        int((errors[1:] <= errors[1:].min() * (1 + 1e-12)).argmax()) + 1,
        predictions if problem.responses.columns.shape else predictions[:, :, 0],
    )  # fmt: skip
