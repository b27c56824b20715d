"""Parameters and state keys that several models share, grouped by content."""

from fastpca.io.records import Attribute, ValueType
from fastpca.io.schema.components import (
    CATEGORICAL_ENCODER,
    FEATURE_LABELS,
    FEATURE_VECTOR,
    HILBERT_FILTER,
    LABELS,
    LAG_WINDOWS,
    LOW_RANK_IMPUTER,
    MISSING_VALUE_SUMMARY,
    MULTITAPER_FILTER,
    SEASONAL_ENCODER,
    SOLVER_INFO,
)
from fastpca.io.value_types import (
    ARRAY,
    BOOLEAN,
    INTEGER,
    LABEL_ARRAY,
    NONE,
    NUMBER,
    TEXT,
    expect_array,
    expect_instance,
    expect_sequence,
    expect_size,
    expect_tuple,
)


def declare_public(**value_types: ValueType) -> dict[str, Attribute]:
    """Keys whose attribute is the key with a trailing underscore."""
    return {key: Attribute(f"{key}_", value_type) for key, value_type in value_types.items()}


SOLVER_PARAMETERS = ("n_components", "solver", "backend", "tol", "random_state")
STANDARDIZED_PARAMETERS = (*SOLVER_PARAMETERS, "standardize")
TABLE_PARAMETERS = (*STANDARDIZED_PARAMETERS, "center", "weights", "missing", "ddof")
FIELD_PARAMETERS = (*TABLE_PARAMETERS, "anomalies", "detrend", "pool_members")
TWO_VIEW_PARAMETERS = (*FIELD_PARAMETERS, "n_pcs", "lag", "pair_by")
ROTATION_PARAMETERS = (
    "model",
    "method",
    "n_modes",
    "modes",
    "scaling",
    "kaiser",
    "restarts",
    "gamma",
    "power",
    "random_state",
)

MODE_VECTOR = expect_array("modes")
MODE_MATRIX = expect_array("modes", "features")
PER_RESPONSE = ARRAY | NUMBER  # one dimension fewer if y was a vector

INPUT = declare_public(n_features_in=INTEGER) | {
    "feature_names_in": Attribute("feature_names_in_", LABEL_ARRAY, may_be_absent=True)
}
FEATURES = {"feature_labels": Attribute("_columns", FEATURE_LABELS)}
SIZES = INPUT | declare_public(n_components=expect_size("modes"), n_samples=INTEGER | NONE)
SOLVER = {"solver_info": Attribute("info_", expect_instance(SOLVER_INFO))}
ITERATIONS = declare_public(n_iter=INTEGER)
VARIANCES = declare_public(explained_variance=MODE_VECTOR, explained_variance_ratio=MODE_VECTOR)

PREPROCESSOR = {
    "preprocessor.mean": Attribute("mean_", FEATURE_VECTOR),
    "preprocessor.variance": Attribute("var_", FEATURE_VECTOR | NONE),
    "preprocessor.scale": Attribute("scale_", FEATURE_VECTOR),
    "preprocessor.weights": Attribute("weights_", FEATURE_VECTOR),
    "preprocessor.weighting": Attribute("weighting_", TEXT),
    "preprocessor.mask": Attribute("mask_", FEATURE_VECTOR),
    "preprocessor.seasonal_encoder": Attribute(
        "_calendar", expect_instance(SEASONAL_ENCODER) | NONE
    ),
    "preprocessor.seasonal_coefficients": Attribute(
        "_terms", expect_array(None, "features") | NONE
    ),
    "preprocessor.imputer": Attribute("_filler", expect_instance(LOW_RANK_IMPUTER) | NONE),
    "preprocessor.missing_values": Attribute(
        "gaps_", expect_instance(MISSING_VALUE_SUMMARY) | NONE
    ),
}
_LOW_WEIGHT_COLUMNS = {
    "projection.low_weight_columns": Attribute("_faint", expect_array("low-weight columns")),
    "projection.low_weight_patterns": Attribute(
        "_slopes", expect_array(None, "low-weight columns")
    ),
}
PROJECTION = _LOW_WEIGHT_COLUMNS | {
    "projection.components": Attribute("components_", MODE_MATRIX),
    # None stands for the components.
    "projection.patterns": Attribute("_patterns", MODE_MATRIX | NONE),
    "projection.filters": Attribute("_filters", MODE_MATRIX | NONE),
    "projection.score_correlations": Attribute(
        "_correlations", expect_array("modes", "modes") | NONE
    ),
    "projection.temporal_filter": Attribute(
        "_in_time", expect_instance(HILBERT_FILTER, MULTITAPER_FILTER) | NONE
    ),
}
SCORES = {
    "scores": Attribute("scores_", expect_array(None, "modes") | NONE),
    "sample_labels": Attribute("_rows", LABELS, may_be_absent=True),
}
DECOMPOSITION = (
    SIZES
    | FEATURES
    | SOLVER
    | PREPROCESSOR
    | VARIANCES
    | SCORES
    | declare_public(singular_values=MODE_VECTOR, total_variance=NUMBER)
)
LINEAR = DECOMPOSITION | PROJECTION
ERROR_BOUND = {"error_bound": Attribute("error_bound_", NUMBER, may_be_absent=True)}
WEIGHTED = {"has_sample_weights": Attribute("_is_weighted", BOOLEAN, may_be_absent=True)}

# "feature_labels" are those of the transformed table.
TRANSFORMED = LINEAR | {"input_labels": Attribute("_input", LABELS)}
CATEGORIES = {
    "categorical_encoder": Attribute("_coding", expect_instance(CATEGORICAL_ENCODER) | NONE)
}
SPARSE_LOADINGS = LINEAR | ITERATIONS | declare_public(adjusted_variance_ratio=MODE_VECTOR)
ROTATION = declare_public(rotation=ARRAY) | {
    "rotated_mode_indices": Attribute("_chosen_modes", ARRAY)
}

WINDOWED = (
    DECOMPOSITION
    | _LOW_WEIGHT_COLUMNS
    | {
        "projection.components": Attribute("components_", expect_array("modes", None)),
        "windows": Attribute("_windows", expect_instance(LAG_WINDOWS)),
    }
)
LAG_EMBEDDING = WINDOWED | {
    "lag_means": Attribute("_window_means", expect_array(None, "features")),
    "score_means": Attribute("_score_means", MODE_VECTOR),
}
PHASES = {"phase_encoder": Attribute("_cycle", expect_instance(SEASONAL_ENCODER))}
PROPAGATOR = declare_public(eigenvalues=MODE_VECTOR) | {
    "propagator_steps": Attribute("_steps", INTEGER)
}

KERNEL_EMBEDDING = (
    SIZES
    | FEATURES
    | SOLVER
    | VARIANCES
    | declare_public(eigenvalues=MODE_VECTOR, spectrum=ARRAY | NONE, smallest_eigenvalue=NUMBER)
    | {
        "scores": Attribute("embedding_", expect_array("samples", "modes")),
        "sample_labels": Attribute("_rows", LABELS),
        "kernel_row_means": Attribute("_means", expect_array("samples") | NONE),
        "training_samples": Attribute("_reference", expect_array("samples", "features") | NONE),
    }
)

CROSS_COVARIANCE = (
    SIZES
    | declare_public(
        singular_values=MODE_VECTOR,
        correlations=MODE_VECTOR,
        squared_covariance_fraction=MODE_VECTOR,
    )
    | {
        "score_covariance": Attribute("_covariances", ARRAY),
        "cross_covariance_norm": Attribute("_norm", NUMBER),
        "pairing_description": Attribute("_pairing", TEXT),
        "ridge_penalties": Attribute("_ridges", expect_sequence(NUMBER)),
        "forecast_seasonal_trend": Attribute(
            "_forecast",
            expect_tuple(
                x_seasonal_encoder=expect_instance(SEASONAL_ENCODER), coefficient_map=ARRAY
            )
            | NONE,
        ),
    }
)

REGRESSION = (
    SIZES
    | FEATURES
    | SOLVER
    | declare_public(coef=ARRAY, intercept=PER_RESPONSE)
    | {
        "response_labels": Attribute("_responses", LABELS),
        "coefficient_matrix": Attribute("_slopes_of_y", expect_array("responses", "features")),
        "regression_means": Attribute(
            "_centres", expect_tuple(features=FEATURE_VECTOR, responses=expect_array("responses"))
        ),
    }
)
JOINT_REGRESSION = REGRESSION | declare_public(components=ARRAY, explained_variance=ARRAY)
PARTIAL_LEAST_SQUARES = (
    LINEAR
    | REGRESSION
    | declare_public(x_loadings=MODE_MATRIX, y_loadings=ARRAY, y_variance_ratio=MODE_VECTOR)
)

CLASSES = declare_public(classes=LABEL_ARRAY)
CLASS_MEANS = CLASSES | {"class_means": Attribute("means_", expect_array(None, "features"))}
LIKELIHOOD_RATIO_TEST = declare_public(statistic=NUMBER, df=NUMBER, p_value=NUMBER)
