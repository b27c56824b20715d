"""scikit-learn's own checks, on every exported estimator."""

import numpy as np
import pytest
from estimators import ESTIMATOR_CLASSES, build_estimator
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastpca as fp
from fastpca.models.derived import real_values
from fastpca.models.special import compositions


class TargetFreeMixin:
    """The checks pass class labels as `y`, and only to `fit`. This derives `y` from X instead."""

    def fit(self, X, y=None):
        return super().fit(X, self.derive_target(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


class SignalToNoise(TargetFreeMixin, fp.SignalToNoise):
    def derive_target(self, X):
        return X


class OptimalFingerprint(TargetFreeMixin, fp.OptimalFingerprint):
    def derive_target(self, X):
        return np.arange(1.0, 1 + convert_to_array(X).shape[-1])


class PartialPCA(TargetFreeMixin, fp.PartialPCA):
    def derive_target(self, X):
        return np.zeros(convert_to_array(X).shape[:1])

    def transform(self, X, y=None):
        return super().transform(X, self.derive_target(X))


def convert_to_array(X):
    return X if sparse.issparse(X) else np.asarray(X)


ADAPTERS = {
    fp.OptimalFingerprint: OptimalFingerprint,
    fp.PartialPCA: PartialPCA,
    fp.SignalToNoise: SignalToNoise,
}
# The checks fit as few as ten samples of one feature.
SMALL_DATA_PARAMETERS = {
    fp.CyclostationaryEOF: {"period": 2},
    fp.CyclostationaryPOP: {"period": 2},
    fp.FactorAnalysis: {"method": "principal"},
    fp.MixturePPCA: {"n_clusters": 1},
    fp.MultitaperSVD: {"bandwidth": 1},
}
VARIANTS = [
    fp.PCA(1, missing="fill"),
    fp.PrincipalCoordinates(1, metric="cityblock"),
    fp.RobustPCA(1, method="pursuit"),
]
SAMPLE_CHECKS = ["check_methods_sample_order_invariance", "check_methods_subset_invariance"]
SHAPE_CHECKS = ["check_transformer_general", "check_transformer_data_not_an_array"]
SPARSE_CHECKS = ["check_estimator_sparse_array", "check_estimator_sparse_matrix"]
# By reason, the classes and the checks that they fail by design.
EXPECTED_FAILURES = {
    "complex data are supported": ([fp.PCA, fp.EOF, fp.Rotated], ["check_complex_data"]),
    "one series is valid input": (
        [fp.SSA, fp.ExtendedEOF, fp.CyclostationaryEOF, fp.FrequencyPCA],
        ["check_fit1d"],
    ),
    "scores depend on the order of the samples": (
        [
            fp.CyclostationaryEOF,
            fp.CyclostationaryPOP,
            fp.ExtendedEOF,
            fp.HilbertEOF,
            fp.MultitaperSVD,
            fp.SSA,
        ],
        SAMPLE_CHECKS,
    ),
    "there is one score for each window": (
        [fp.SSA, fp.ExtendedEOF, fp.CyclostationaryEOF],
        SHAPE_CHECKS,
    ),
    "the phase of unlabelled new samples is unknown": (
        [fp.CyclostationaryEOF, fp.CyclostationaryPOP],
        ["check_fit_idempotent"],
    ),
    "a class named CCA must return a tuple from fit_transform": ([fp.CCA], SHAPE_CHECKS),
    "the check takes predict for a regressor's": ([fp.POP], SPARSE_CHECKS),
    "the check takes predict_proba for a classifier's": ([fp.MixturePPCA], SPARSE_CHECKS),
    "the check has fewer samples than variables": (
        [fp.TotalLeastSquares],
        ["check_regressor_multioutput"],
    ),
    "a column of responses stays a column": ([fp.LatentRootRegression], ["check_supervised_y_2d"]),
}


def build_checked_estimator(estimator_class):
    estimator = build_estimator(ADAPTERS.get(estimator_class, estimator_class), n_components=1)
    return estimator.set_params(**SMALL_DATA_PARAMETERS.get(estimator_class, {}))


def get_expected_failures(estimator):
    return {
        check: reason
        for reason, (classes, checks) in EXPECTED_FAILURES.items()
        if type(estimator) in classes
        for check in checks
    }


@pytest.fixture(autouse=True)
def accept_zero_parts(monkeypatch):
    """scikit-learn's positive data contain zeros, which have no logarithm."""
    compute_log_ratios = compositions.log_ratios

    def compute_shifted_log_ratios(table, name):
        values = real_values(table, name)
        return compute_log_ratios(table._replace(values=values + (values >= 0)), name)

    monkeypatch.setattr(compositions, "log_ratios", compute_shifted_log_ratios)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [*map(build_checked_estimator, ESTIMATOR_CLASSES), *VARIANTS],
    expected_failed_checks=get_expected_failures,
    xfail_strict=True,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
