"""The schema of each model."""

from fastpca.io.records import Attribute, Keys, ModelSchema
from fastpca.io.schema import groups
from fastpca.io.schema.components import FEATURE_VECTOR, INCREMENTAL_STATE, LABELS
from fastpca.io.schema.groups import (
    FIELD_PARAMETERS,
    ITERATIONS,
    LINEAR,
    MODE_MATRIX,
    MODE_VECTOR,
    PER_RESPONSE,
    SOLVER_PARAMETERS,
    STANDARDIZED_PARAMETERS,
    TABLE_PARAMETERS,
    TRANSFORMED,
    declare_public,
)
from fastpca.io.value_types import (
    ARRAY,
    DICT,
    INTEGER,
    LABEL_ARRAY,
    NONE,
    NUMBER,
    TEXT,
    expect_array,
    expect_instance,
    expect_sequence,
    expect_tuple,
)

MODEL_SCHEMAS: list[ModelSchema] = []


def _declare(
    tag: str,
    class_path: str,
    parameters: tuple[str, ...],
    keys: Keys,
    *,
    unsaved: tuple[str, ...] = (),
    is_incremental: bool = False,
) -> ModelSchema:
    """Add a schema. A `class_path` without a module is a public name."""
    if ":" not in class_path:
        class_path = f"fastpca:{class_path}"
    incremental_state = expect_instance(INCREMENTAL_STATE) if is_incremental else None
    MODEL_SCHEMAS.append(ModelSchema(tag, class_path, keys, parameters, unsaved, incremental_state))
    return MODEL_SCHEMAS[-1]


def _declare_incremental(
    tag: str, class_path: str, parameters: tuple[str, ...], keys: Keys
) -> ModelSchema:
    # A scatter matrix would disclose more of the data than the components that were asked for.
    keys = {**keys, **groups.ERROR_BOUND, **groups.WEIGHTED}
    return _declare(tag, class_path, parameters, keys, unsaved=("_scatter",), is_incremental=True)


# Decompositions

_PCA = _declare_incremental("pca", "PCA", (*TABLE_PARAMETERS, "whiten"), LINEAR)
_EOF = _declare_incremental("eof", "EOF", (*FIELD_PARAMETERS, "whiten"), LINEAR)
_PPCA = _declare_incremental(
    "ppca", "PPCA", STANDARDIZED_PARAMETERS, LINEAR | declare_public(noise_variance=NUMBER)
)
_declare(
    "rotated",
    "Rotated",
    groups.ROTATION_PARAMETERS,
    LINEAR
    | groups.ROTATION
    | groups.ERROR_BOUND
    | groups.WEIGHTED
    | declare_public(retained_ratio=NUMBER)
    | {
        "noise_variance": Attribute("noise_variance_", NUMBER, may_be_absent=True),
        "resampling_model": Attribute("_unrotated", expect_instance(_PCA, _EOF, _PPCA) | NONE),
    },
)
_declare(
    "factor_analysis",
    "FactorAnalysis",
    (*SOLVER_PARAMETERS, "method", "rotation", "scoring", "missing", "max_iter"),
    LINEAR
    | ITERATIONS
    | groups.LIKELIHOOD_RATIO_TEST
    | declare_public(
        uniquenesses=FEATURE_VECTOR,
        communalities=FEATURE_VECTOR,
        heywood=FEATURE_VECTOR,
        phi=ARRAY,
        objective=NUMBER,
    ),
)
_declare("ica", "ICA", (*STANDARDIZED_PARAMETERS, "contrast", "max_iter"), LINEAR | ITERATIONS)
_declare("sphering", "Sphering", STANDARDIZED_PARAMETERS, LINEAR)
_declare(
    "robust_pca",
    "RobustPCA",
    (*STANDARDIZED_PARAMETERS, "method", "support", "df", "scale"),
    LINEAR
    | declare_public(method=TEXT, sample_weights=ARRAY)
    | {"distance_inflation": Attribute("_inflation", NUMBER)},
)
_declare(
    "sparse_pca",
    "SparsePCA",
    (*TABLE_PARAMETERS, "max_iter", "n_nonzero", "penalty", "ridge"),
    groups.SPARSE_LOADINGS,
)
_declare(
    "scotlass",
    "SCoTLASS",
    (*TABLE_PARAMETERS, "max_iter", "uncorrelated", "bound"),
    groups.SPARSE_LOADINGS,
)
_declare(
    "scot", "SCoT", (*TABLE_PARAMETERS, "max_iter", "uncorrelated", "psi"), groups.SPARSE_LOADINGS
)
_declare("eot", "EOT", FIELD_PARAMETERS, LINEAR | declare_public(base_points=MODE_VECTOR))
_declare(
    "mixture_ppca",
    "MixturePPCA",
    (*SOLVER_PARAMETERS, "n_clusters", "n_init", "max_iter"),
    groups.SIZES
    | groups.FEATURES
    | ITERATIONS
    | declare_public(
        weights=expect_array("clusters"),
        means=expect_array("clusters", "features"),
        components=expect_array("clusters", "modes", "features"),
        explained_variance=expect_array("clusters", "modes"),
        noise_variance=expect_array("clusters"),
    )
    | {
        "overall_mean": Attribute("_origin", FEATURE_VECTOR),
        "centered_means": Attribute("_offsets", expect_array("clusters", "features")),
    },
)

# Metrics and constraints

_declare(
    "generalized_pca",
    "GeneralizedPCA",
    (*SOLVER_PARAMETERS, "metric", "center"),
    LINEAR | groups.WEIGHTED,
)
_declare("constrained_pca", "ConstrainedPCA", (*STANDARDIZED_PARAMETERS, "orthogonal_to"), LINEAR)
_declare(
    "weighted_pca",
    "WeightedPCA",
    (*SOLVER_PARAMETERS, "max_iter"),
    LINEAR | ITERATIONS | groups.WEIGHTED | declare_public(residual=NUMBER),
)
_declare(
    "partial_pca",
    "PartialPCA",
    STANDARDIZED_PARAMETERS,
    TRANSFORMED
    | groups.CATEGORIES
    | declare_public(coef=expect_array("covariates", "features"))
    | {
        "covariate_mean": Attribute("_centre", expect_array("covariates")),
        "covariate_labels": Attribute("_covariate_columns", LABELS | NONE),
    },
)
_declare(
    "tucker",
    "Tucker",
    (*SOLVER_PARAMETERS, "center", "max_iter"),
    LINEAR | ITERATIONS | declare_public(factors=expect_sequence(ARRAY), core=ARRAY),
)
_declare(
    "response_curves",
    "ResponseCurves",
    (*SOLVER_PARAMETERS, "control"),
    LINEAR
    | declare_public(curves=ARRAY, treatments=LABEL_ARRAY, times=LABEL_ARRAY)
    | {"variance_ratios_by_source": Attribute("shares_", DICT)},
)

# Transformed tables

_declare(
    "compositional_pca",
    "CompositionalPCA",
    STANDARDIZED_PARAMETERS,
    TRANSFORMED | declare_public(center=FEATURE_VECTOR),
)
_declare(
    "shape_pca",
    "ShapePCA",
    SOLVER_PARAMETERS,
    TRANSFORMED
    | declare_public(allometry=MODE_VECTOR)
    | {"mean_shape": Attribute("_target", ARRAY | NONE)},
)
_declare(
    "rank_pca",
    "RankPCA",
    SOLVER_PARAMETERS,
    TRANSFORMED | {"sorted_values_and_ranks": Attribute("_scales", expect_sequence(ARRAY))},
)
_declare(
    "interaction_pca",
    "InteractionPCA",
    SOLVER_PARAMETERS,
    TRANSFORMED
    | declare_public(
        grand_mean=NUMBER,
        row_effects=ARRAY,
        column_effects=FEATURE_VECTOR,
        sums_of_squares=DICT,
        df=MODE_VECTOR,
    ),
)
_declare(
    "functional_pca",
    "FunctionalPCA",
    (*SOLVER_PARAMETERS, "grid", "basis", "n_basis", "period", "smoothing", "ddof"),
    LINEAR | declare_public(grid=FEATURE_VECTOR),
)
_declare(
    "correspondence_analysis",
    "CorrespondenceAnalysis",
    (*SOLVER_PARAMETERS, "multiple"),
    TRANSFORMED
    | groups.CATEGORIES
    | declare_public(
        inertias=MODE_VECTOR, total_inertia=NUMBER, row_masses=ARRAY, column_masses=FEATURE_VECTOR
    )
    | {"grand_total": Attribute("_total", NUMBER, may_be_absent=True)},
)
_declare(
    "mixed_pca", "MixedPCA", (*SOLVER_PARAMETERS, "categorical"), TRANSFORMED | groups.CATEGORIES
)

# Manifolds

_declare(
    "kernel_pca",
    "KernelPCA",
    (*SOLVER_PARAMETERS, "kernel", "gamma", "degree", "coef0"),
    groups.KERNEL_EMBEDDING,
)
_declare(
    "principal_coordinates",
    "PrincipalCoordinates",
    (*SOLVER_PARAMETERS, "metric"),
    groups.KERNEL_EMBEDDING
    | {
        "euclidean_pca": Attribute("_axes", expect_instance(_PCA) | NONE),
        "euclidean_signs": Attribute("_signs", ARRAY, may_be_absent=True),
    },
)
_declare(
    "principal_curve",
    "PrincipalCurve",
    (*STANDARDIZED_PARAMETERS, "df", "max_iter"),
    groups.SIZES
    | groups.FEATURES
    | ITERATIONS
    | declare_public(
        mean=FEATURE_VECTOR,
        scale=FEATURE_VECTOR,
        curve=expect_array("vertices", "features"),
        residual=NUMBER,
        explained_variance_ratio=MODE_VECTOR,
    )
    | {
        "standardized_curve": Attribute("_vertices", expect_array("vertices", "features")),
        "arc_length_origin": Attribute("_start", NUMBER),
    },
)

# Two views

_VIEW = _declare(
    "view_projection",
    "fastpca.models.coupled.pair:Side",
    FIELD_PARAMETERS,
    LINEAR
    | {
        "n_pcs": Attribute("_kept", INTEGER | NONE),
        "homogeneous_covariance": Attribute("_own", MODE_MATRIX),
        "heterogeneous_covariance": Attribute("_other", MODE_MATRIX),
    },
)
_TWO_VIEWS = groups.CROSS_COVARIANCE | declare_public(
    x=expect_instance(_VIEW), y=expect_instance(_VIEW)
)
_declare("max_covariance", "MaxCovariance", groups.TWO_VIEW_PARAMETERS, _TWO_VIEWS)
_declare("cca", "CCA", (*groups.TWO_VIEW_PARAMETERS, "ridge"), _TWO_VIEWS)
_declare("rda", "RDA", (*groups.TWO_VIEW_PARAMETERS, "ridge"), _TWO_VIEWS)
_declare(
    "rotated_cross_decomposition",
    "fastpca.models.coupled.rotated:RotatedPair",
    groups.ROTATION_PARAMETERS,
    _TWO_VIEWS | groups.ROTATION,
)
_declare(
    "signal_to_noise",
    "SignalToNoise",
    (*FIELD_PARAMETERS, "n_pcs"),
    LINEAR | declare_public(ratios=MODE_VECTOR, n_pcs=INTEGER),
)
_declare(
    "optimal_fingerprint",
    "OptimalFingerprint",
    (*FIELD_PARAMETERS, "split"),
    LINEAR
    | declare_public(standard_error=MODE_VECTOR)
    | {"degrees_of_freedom": Attribute("_freedom", MODE_VECTOR)},
)

# Time series

_declare("hilbert_eof", "HilbertEOF", (*FIELD_PARAMETERS, "padding"), LINEAR)
_declare("ssa", "SSA", (*FIELD_PARAMETERS, "window"), groups.LAG_EMBEDDING)
_declare("extended_eof", "ExtendedEOF", (*FIELD_PARAMETERS, "window", "step"), groups.LAG_EMBEDDING)
_declare(
    "cyclostationary_eof",
    "CyclostationaryEOF",
    (*FIELD_PARAMETERS, "period"),
    groups.LAG_EMBEDDING | groups.PHASES,
)
_declare(
    "frequency_pca",
    "FrequencyPCA",
    (*FIELD_PARAMETERS, "window"),
    groups.WINDOWED | declare_public(frequencies=ARRAY, spectra=ARRAY, total_spectrum=ARRAY),
)
_declare(
    "multitaper_svd",
    "MultitaperSVD",
    (*FIELD_PARAMETERS, "periods", "bandwidth", "n_tapers"),
    LINEAR
    | declare_public(periods=MODE_VECTOR, frequencies=ARRAY, local_fractional_variance=ARRAY),
)
_declare(
    "max_autocorrelation",
    "MaxAutocorrelation",
    (*FIELD_PARAMETERS, "n_pcs", "lag"),
    LINEAR | declare_public(autocorrelations=MODE_VECTOR, n_pcs=INTEGER),
)
_declare("pop", "POP", (*FIELD_PARAMETERS, "lag"), LINEAR | groups.PROPAGATOR)
_declare(
    "cyclostationary_pop",
    "CyclostationaryPOP",
    (*FIELD_PARAMETERS, "period"),
    groups.DECOMPOSITION
    | groups.PROPAGATOR
    | groups.PHASES
    | declare_public(growth=ARRAY)
    | {
        "eof": Attribute("_axes", expect_instance(_EOF)),
        "patterns_in_eof_basis": Attribute("_mixtures", ARRAY),
    },
    unsaved=("_faint", "_slopes", "_filters"),  # copies of those in "eof"
)

# Regression

_declare(
    "pcr",
    "PCR",
    (*STANDARDIZED_PARAMETERS, "modes", "select", "threshold", "covariance_type"),
    LINEAR
    | groups.REGRESSION
    | declare_public(
        gamma=ARRAY,
        t_values=ARRAY,
        standard_error=ARRAY,
        modes=ARRAY,
        residual_variance=PER_RESPONSE,
        r_squared=PER_RESPONSE,
    )
    | {
        "residual_variance_by_response": Attribute("_noise_of_y", expect_array("responses")),
        "gamma_variance_factors": Attribute("_spreads", MODE_VECTOR),
        "robust_responses": Attribute("_robust_responses", expect_array("robust") | NONE),
        "gamma_covariances": Attribute(
            "_gamma_covariances", expect_array("robust", "modes", "modes") | NONE
        ),
        "y_variance_ratio": Attribute("_shares_of_y", MODE_VECTOR),
    },
)
_declare("pls", "PLS", STANDARDIZED_PARAMETERS, groups.PARTIAL_LEAST_SQUARES)
_declare(
    "ridge",
    "Ridge",
    (*STANDARDIZED_PARAMETERS, "alpha", "covariance_type"),
    groups.REGRESSION
    | declare_public(
        alpha=NUMBER,
        press=ARRAY | NONE,
        gcv=ARRAY,
        standard_error=ARRAY,
        singular_values=ARRAY,
        factors=ARRAY,
    ),
)
_declare(
    "total_least_squares",
    "TotalLeastSquares",
    (*STANDARDIZED_PARAMETERS, "errors"),
    groups.JOINT_REGRESSION,
    unsaved=("_info",),
)
_declare(
    "latent_root_regression",
    "LatentRootRegression",
    (*STANDARDIZED_PARAMETERS, "max_variance", "max_loading"),
    groups.JOINT_REGRESSION | declare_public(modes=ARRAY),
    unsaved=("_info",),
)

# Classes and groups

_CANONICAL_VARIATES = _declare(
    "canonical_variates",
    "CanonicalVariates",
    (*SOLVER_PARAMETERS, "priors"),
    LINEAR
    | groups.CLASS_MEANS
    | declare_public(f_ratios=MODE_VECTOR)
    | {
        "decision_function": Attribute(
            "_rule",
            expect_tuple(
                coefficients=expect_array("classes", "features"), intercepts=expect_array("classes")
            ),
        )
    },
)
_declare(
    "discriminant",
    "Discriminant",
    (*STANDARDIZED_PARAMETERS, "n_best", "kind", "within", "priors"),
    LINEAR
    | groups.CLASSES
    | declare_public(separation=MODE_VECTOR, modes=ARRAY)
    | {
        "class_means": Attribute("means_", ARRAY, may_be_absent=True),
        "decision_function": Attribute(
            "_rule",
            expect_tuple(
                means_and_covariances=expect_sequence(expect_sequence(ARRAY)), log_priors=ARRAY
            )
            | expect_instance(_CANONICAL_VARIATES),
        ),
    },
)
_declare("plsda", "PLSDA", STANDARDIZED_PARAMETERS, groups.PARTIAL_LEAST_SQUARES | groups.CLASSES)
_declare(
    "simca",
    "SIMCA",
    (*STANDARDIZED_PARAMETERS, "scaled"),
    groups.INPUT
    | groups.FEATURES
    | groups.CLASSES
    | declare_public(
        n_components=expect_array("classes"), models=expect_sequence(expect_instance(_PCA))
    )
    | {"residual_variances": Attribute("_left", expect_array("classes"))},
)
_declare("pooled_pca", "PooledPCA", STANDARDIZED_PARAMETERS, LINEAR | groups.CLASS_MEANS)
_declare(
    "common_pca",
    "CommonPCA",
    (*SOLVER_PARAMETERS, "max_iter"),
    LINEAR
    | ITERATIONS
    | groups.CLASS_MEANS
    | groups.LIKELIHOOD_RATIO_TEST
    | declare_public(group_variances=expect_array(None, "modes")),
)
