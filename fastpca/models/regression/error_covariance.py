"""The covariance of least-squares coefficients when errors are heteroscedastic or persistent.

Q is the prepared data in an orthonormal `basis`, and `coefficients` are ``Q.T @ y``. For
independent errors of one variance their covariance is that variance times the identity, which is
exact and free. So a test on some rows decides whether the costlier estimate is needed.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from fastpca import settings
from fastpca.backends.devices import is_chunked, is_sparse, to_host
from fastpca.numerics.persistence import MAX_AUTOCORRELATION
from fastpca.operators.centered import CenteredMatrix

RUN_COUNT, RUN_LENGTH = 50, 20  # of the consecutive rows that are tested
MIN_RESIDUAL_FREEDOM = 10
# Normal quantiles. A false alarm costs only time, which is negligible for a small sample.
HETEROSCEDASTICITY_THRESHOLD, SMALL_SAMPLE_THRESHOLD, PERSISTENCE_THRESHOLD = 2.3, 1.0, 1.3
MIN_RESIDUAL_FRACTION = 1e-20  # of a response's sum of squares; less is rounding


def is_robust_requested(covariance_type: str) -> bool:
    settings.check_choice("covariance_type", covariance_type, ("auto", "classical"))
    return covariance_type == "auto"


def _standardize(columns: np.ndarray) -> np.ndarray:
    deviations = columns - columns.mean(axis=0)
    return deviations / np.sqrt((deviations**2).sum(axis=0)).clip(1e-300)


def _apply_ar1_correlation(columns: np.ndarray, autocorrelation: float) -> np.ndarray:
    """``R @ columns``, where ``R[s, t] = autocorrelation ** abs(s - t)``."""
    forward = lfilter([1], [1, -autocorrelation], columns, axis=0)
    backward = lfilter([1], [1, -autocorrelation], columns[::-1], axis=0)[::-1]
    return np.asarray(forward + backward - columns)


def _compute_persistence_factor(scores: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """The root of the covariance under AR(1) errors, in units of the residual variance.

    The autocorrelation is the one under which the residuals are expected to have their own.
    """
    count = len(residuals)
    design = np.c_[scores, np.full(count, count**-0.5)]
    lagged = np.zeros(design.shape)
    lagged[1:] += design[:-1] / 2
    lagged[:-1] += design[1:] / 2
    lagged_products = design.T @ lagged
    observed = residuals[1:] @ residuals[:-1] / (residuals @ residuals)
    freedom = count - design.shape[1]
    autocorrelation, expected = 0.0, -lagged_products.trace() / freedom
    for _ in range(4):
        autocorrelation += (observed - expected) * np.sqrt(count / freedom)
        autocorrelation = float(np.clip(autocorrelation, -MAX_AUTOCORRELATION, MAX_AUTOCORRELATION))
        correlated = _apply_ar1_correlation(design, autocorrelation)
        products = design.T @ correlated
        residual_trace = count - products.trace()
        lag_trace = (count - 1) * autocorrelation - 2 * np.vdot(lagged, correlated)
        expected = (lag_trace + np.vdot(lagged_products, products)) / residual_trace
    values, vectors = np.linalg.eigh(products[:-1, :-1] * (freedom / residual_trace))
    return np.asarray(vectors * np.sqrt(values.clip(0)) @ vectors.T)


@dataclass(frozen=True)
class LeastSquaresFit:
    data: CenteredMatrix
    y: np.ndarray  # centered, samples by responses
    basis: np.ndarray  # components by features; a row of zeros is a component without variance
    coefficients: np.ndarray  # components by responses
    time_order: np.ndarray | None

    def _project(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows of Q, their residuals, and the fraction of an error's variance in each."""
        data, values = self.data, self.data.values
        basis = data.backend.asarray(self.basis)
        if len(rows) == len(self.y) or is_chunked(values):
            scores = to_host(data.combine_columns(basis)).T[rows]
        else:
            values = (values.tocsr() if is_sparse(values) else values)[rows]
            scores = to_host(replace(data, values=values).combine_columns(basis)).T
        fractions = (1 - 1 / len(self.y) - np.vecdot(scores, scores)).clip(1e-8)
        return scores, self.y[rows] - scores @ self.coefficients, fractions[:, None]

    def _get_order(self) -> np.ndarray:
        return np.arange(len(self.y)) if self.time_order is None else self.time_order

    def detect_violations(self) -> tuple[np.ndarray, np.ndarray]:
        """For each response, whether its errors are heteroscedastic, and whether persistent.

        The squared residuals are tested against leverage and the fitted values (Koenker 1981).
        """
        is_heteroscedastic, is_persistent = np.zeros((2, self.y.shape[1]), bool)
        positions = np.arange(len(self.y))
        if len(self.y) - 1 - np.count_nonzero(self.basis.any(axis=1)) < MIN_RESIDUAL_FREEDOM:
            return is_heteroscedastic, is_persistent
        if len(positions) > RUN_COUNT * RUN_LENGTH:
            starts = np.arange(RUN_COUNT) * len(positions) // RUN_COUNT
            positions = (starts[:, None] + np.arange(RUN_LENGTH)).ravel()
        rows = self._get_order()[positions]
        _, residuals, fractions = self._project(rows)
        sum_squares = (residuals**2).sum(axis=0)
        has_errors = sum_squares > MIN_RESIDUAL_FRACTION * (self.y[rows] ** 2).sum(axis=0)
        residuals /= np.sqrt(sum_squares).clip(1e-300)
        fitted = _standardize(self.y[rows] - residuals * np.sqrt(sum_squares))
        squares = _standardize(residuals**2 / fractions) * np.sqrt(len(rows))
        for predictor in (_standardize(fractions), fitted, _standardize(fitted**2)):
            statistics = (squares * predictor).sum(axis=0)
            is_heteroscedastic |= abs(statistics) > HETEROSCEDASTICITY_THRESHOLD
        if len(rows) == len(self.y):
            is_heteroscedastic |= -_standardize(fractions)[:, 0] @ squares > SMALL_SAMPLE_THRESHOLD
        if self.time_order is not None:
            lag_products = (residuals[1:] * residuals[:-1])[np.diff(positions) == 1].sum(axis=0)
            is_persistent = abs(lag_products) * np.sqrt(len(rows)) > PERSISTENCE_THRESHOLD
        return is_heteroscedastic & has_errors, is_persistent & has_errors

    def estimate_covariances(
        self, is_heteroscedastic: np.ndarray, is_persistent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The responses with a violation, and the covariance matrix of each one's `coefficients`.

        For heteroscedastic errors it is HC3 (MacKinnon and White 1985), scaled to be unbiased where
        all leverages are equal.
        """
        responses, size = np.flatnonzero(is_heteroscedastic | is_persistent), len(self.basis)
        if not len(responses):
            return responses, np.empty((0, size, size))
        self.data.backend.require_memory(
            8 * size * ((7 if is_persistent.any() else 2) * len(self.y) + len(responses) * size),
            "The standard errors of heteroscedastic or persistent errors",
            "Pass covariance_type='classical'.",
        )
        covariances = np.empty((len(responses), size, size))
        scores, residuals, fractions = self._project(self._get_order())
        for covariance, response in zip(covariances, responses, strict=True):
            errors = residuals[:, response]
            if is_heteroscedastic[response]:
                weighted = scores * (errors[:, None] * np.sqrt(fractions.mean()) / fractions)
                covariance[:] = weighted.T @ weighted
            else:
                covariance[:] = np.eye(size) * (errors @ errors / fractions.sum())
            if is_persistent[response]:
                factor = _compute_persistence_factor(scores, errors)
                covariance[:] = factor @ covariance @ factor
        return responses, covariances


def compute_standard_errors(covariances: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Of ``coefficients @ filters``, for each matrix of `covariances`."""
    return np.sqrt(np.array([(matrix @ filters * filters).sum(axis=0) for matrix in covariances]))
