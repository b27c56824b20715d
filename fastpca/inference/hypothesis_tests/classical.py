"""The tests for large samples of normal data (Jolliffe, Section 3.7.3)."""

import numpy as np
from scipy.special import chdtrc, ndtr

from fastpca.inference.hypothesis_tests.common import HypothesisTestResult
from fastpca.inference.spectrum import Analysis, Spectrum
from fastpca.numerics.rules import equality_statistic


def _build_chi_squared_result(
    statistic: float, df: int, criterion: float | None = None
) -> HypothesisTestResult:
    return HypothesisTestResult(float(statistic), float(chdtrc(df, statistic)), df, criterion)


def require_full_rank(analysis: Analysis, spectrum: Spectrum, df: float) -> None:
    if len(spectrum.values) < spectrum.features or df < spectrum.features:
        raise ValueError(
            f"{analysis.task} with method='classical' needs more independent samples than "
            "features, and no feature that follows from the others, but the rank is "
            f"{len(spectrum.values)} with {df + 1:.0f} such samples of {spectrum.features}. Use "
            "the default method."
        )


def run_eigenvalue_test(ratio: float, df: float) -> HypothesisTestResult:
    """`ratio` is the sample eigenvalue over its null value."""
    statistic = float((ratio - 1) * np.sqrt(df / 2))
    return HypothesisTestResult(statistic, float(2 * ndtr(-abs(statistic))))


def run_anderson_test(
    eigenvalues: np.ndarray, cosines: np.ndarray, mode_index: int, df: float
) -> HypothesisTestResult:
    ratios = eigenvalues / eigenvalues[mode_index]
    statistic = df * cosines**2 @ ((ratios - 1) ** 2 / ratios)
    return _build_chi_squared_result(statistic, len(eigenvalues) - 1)


def run_bartlett_test(eigenvalues: np.ndarray, block: slice, df: float) -> HypothesisTestResult:
    return _build_chi_squared_result(*equality_statistic(eigenvalues, block, df))


def compute_log_criterion(spectrum: Spectrum) -> float:
    """The logarithm of Mauchly's W, or of the determinant of the correlation matrix."""
    logarithm = np.log(spectrum.values / spectrum.values.mean()).sum()
    if spectrum.is_correlation:
        # The weights multiply the determinant, and say nothing about correlation.
        logarithm -= np.log(spectrum.weights**2 / (spectrum.weights**2).mean()).sum()
    return float(logarithm)


def run_sphericity_test(spectrum: Spectrum, df: float) -> HypothesisTestResult:
    n_features, logarithm = spectrum.features, compute_log_criterion(spectrum)
    if spectrum.is_correlation:
        statistic = max(-(df - (2 * n_features + 5) / 6) * logarithm, 0)
        statistic_df = n_features * (n_features - 1) // 2
    else:
        statistic, statistic_df = equality_statistic(spectrum.values, slice(0, n_features), df)
    return _build_chi_squared_result(statistic, statistic_df, float(np.exp(logarithm)))
