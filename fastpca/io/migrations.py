"""Conversion of the JSON tree of an older format version to that of the current one.

Versions 1 to 3 stored class names and ``__dict__``, and only this module knows those names. It
imports no schema, so that it stays valid when the schema changes in a later version.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastpca.io.old_parameters import get_parameter_names

Node = Any


class Key(NamedTuple):
    """The key of an attribute that an old file may lack, and the node that it then gets."""

    name: str
    default: Node = None


class TupleKey(NamedTuple):
    """The key of an attribute that may be a tuple, and the keys of its items."""

    name: str
    item_names: tuple[str, ...]


# By old attribute name. None drops the attribute. Any other loses its trailing underscore.
Renames = dict[str, str | Key | TupleKey | None]

_INPUT: Renames = {
    "feature_names_in_": Key("feature_names_in"),
    "_columns": "feature_labels",
    "info_": "solver_info",
}
_DECOMPOSITION: Renames = _INPUT | {
    "mean_": "preprocessor.mean",
    "var_": Key("preprocessor.variance"),
    "scale_": "preprocessor.scale",
    "weights_": "preprocessor.weights",
    "weighting_": "preprocessor.weighting",
    "mask_": "preprocessor.mask",
    "_calendar": Key("preprocessor.seasonal_encoder"),
    "_terms": Key("preprocessor.seasonal_coefficients"),
    "_filler": Key("preprocessor.imputer"),
    "gaps_": Key("preprocessor.missing_values"),
    "scores_": Key("scores"),
    "_rows": Key("sample_labels"),
    "components_": "projection.components",
    "_faint": "projection.low_weight_columns",
    "_slopes": "projection.low_weight_patterns",
}
_LINEAR: Renames = _DECOMPOSITION | {
    "_patterns": Key("projection.patterns"),
    "_filters": Key("projection.filters"),
    "_correlations": Key("projection.score_correlations"),
    "_in_time": Key("projection.temporal_filter"),
}
_WEIGHTED: Renames = _LINEAR | {"_is_weighted": Key("has_sample_weights")}
_INCREMENTAL: Renames = _WEIGHTED | {"error_bound_": Key("error_bound")}
_TRANSFORMED: Renames = _LINEAR | {"_input": "input_labels", "_coding": "categorical_encoder"}
_ROTATION: Renames = {"_chosen_modes": "rotated_mode_indices"}
_WINDOWED: Renames = _DECOMPOSITION | {
    "_windows": "windows",
    "_window_means": "lag_means",
    "_score_means": "score_means",
    "_cycle": "phase_encoder",
}
_KERNEL_EMBEDDING: Renames = _INPUT | {
    "embedding_": "scores",
    "_rows": "sample_labels",
    "_means": "kernel_row_means",
    "_reference": "training_samples",
}
_TWO_VIEWS: Renames = _INPUT | {
    "_covariances": "score_covariance",
    "_norm": "cross_covariance_norm",
    "_pairing": "pairing_description",
    "_ridges": "ridge_penalties",
    "_forecast": TupleKey("forecast_seasonal_trend", ("x_seasonal_encoder", "coefficient_map")),
}
_REGRESSION: Renames = _INPUT | {
    "_responses": "response_labels",
    "_slopes_of_y": "coefficient_matrix",
    "_centres": TupleKey("regression_means", ("features", "responses")),
    "_info": None,
}
_CLASSES: Renames = _LINEAR | {"means_": "class_means"}

# By old class name: the tag, and the renames.
_MODELS: dict[str, tuple[str, Renames]] = {
    "PCA": ("pca", _INCREMENTAL),
    "EOF": ("eof", _INCREMENTAL),
    "PPCA": ("ppca", _INCREMENTAL),
    "Rotated": (
        "rotated",
        _INCREMENTAL
        | _ROTATION
        | {"noise_variance_": Key("noise_variance"), "_unrotated": "resampling_model"},
    ),
    "FactorAnalysis": ("factor_analysis", _LINEAR),
    "ICA": ("ica", _LINEAR),
    "Sphering": ("sphering", _LINEAR),
    "RobustPCA": ("robust_pca", _LINEAR | {"_inflation": "distance_inflation"}),
    "SparsePCA": ("sparse_pca", _LINEAR),
    "SCoTLASS": ("scotlass", _LINEAR),
    "SCoT": ("scot", _LINEAR),
    "EOT": ("eot", _LINEAR),
    "MixturePPCA": (
        "mixture_ppca",
        _INPUT | {"_origin": "overall_mean", "_offsets": "centered_means"},
    ),
    "GeneralizedPCA": ("generalized_pca", _WEIGHTED),
    "ConstrainedPCA": ("constrained_pca", _LINEAR),
    "WeightedPCA": ("weighted_pca", _WEIGHTED),
    "PartialPCA": (
        "partial_pca",
        _TRANSFORMED | {"_centre": "covariate_mean", "_covariate_columns": Key("covariate_labels")},
    ),
    "Tucker": ("tucker", _LINEAR),
    "ResponseCurves": ("response_curves", _LINEAR | {"shares_": "variance_ratios_by_source"}),
    "CompositionalPCA": ("compositional_pca", _TRANSFORMED),
    "ShapePCA": ("shape_pca", _TRANSFORMED | {"_target": "mean_shape"}),
    "RankPCA": ("rank_pca", _TRANSFORMED | {"_scales": "sorted_values_and_ranks"}),
    "InteractionPCA": ("interaction_pca", _TRANSFORMED),
    "FunctionalPCA": ("functional_pca", _LINEAR),
    "CorrespondenceAnalysis": (
        "correspondence_analysis",
        _TRANSFORMED | {"_total": Key("grand_total")},
    ),
    "MixedPCA": ("mixed_pca", _TRANSFORMED),
    "KernelPCA": ("kernel_pca", _KERNEL_EMBEDDING),
    "PrincipalCoordinates": (
        "principal_coordinates",
        _KERNEL_EMBEDDING | {"_axes": "euclidean_pca", "_signs": Key("euclidean_signs")},
    ),
    "PrincipalCurve": (
        "principal_curve",
        _INPUT | {"_vertices": "standardized_curve", "_start": "arc_length_origin"},
    ),
    "Side": (
        "view_projection",
        _LINEAR
        | {
            "_kept": "n_pcs",
            "_own": "homogeneous_covariance",
            "_other": "heterogeneous_covariance",
        },
    ),
    "MaxCovariance": ("max_covariance", _TWO_VIEWS),
    "CCA": ("cca", _TWO_VIEWS),
    "RDA": ("rda", _TWO_VIEWS),
    "RotatedPair": ("rotated_cross_decomposition", _TWO_VIEWS | _ROTATION),
    "SignalToNoise": ("signal_to_noise", _LINEAR),
    "OptimalFingerprint": ("optimal_fingerprint", _LINEAR | {"_freedom": "degrees_of_freedom"}),
    "HilbertEOF": ("hilbert_eof", _LINEAR),
    "SSA": ("ssa", _WINDOWED),
    "ExtendedEOF": ("extended_eof", _WINDOWED),
    "CyclostationaryEOF": ("cyclostationary_eof", _WINDOWED),
    "FrequencyPCA": ("frequency_pca", _WINDOWED),
    "MultitaperSVD": ("multitaper_svd", _LINEAR),
    "MaxAutocorrelation": ("max_autocorrelation", _LINEAR),
    "POP": ("pop", _LINEAR | {"_steps": "propagator_steps"}),
    "CyclostationaryPOP": (
        "cyclostationary_pop",
        _DECOMPOSITION
        | dict.fromkeys(("_faint", "_slopes", "_filters"))
        | {
            "_steps": "propagator_steps",
            "_cycle": "phase_encoder",
            "_axes": "eof",
            "_mixtures": "patterns_in_eof_basis",
        },
    ),
    "PCR": (
        "pcr",
        _LINEAR
        | _REGRESSION
        | {
            "_noise_of_y": "residual_variance_by_response",
            "_spreads": "gamma_variance_factors",
            "_robust_responses": Key("robust_responses"),
            "_gamma_covariances": Key("gamma_covariances"),
            "_shares_of_y": "y_variance_ratio",
        },
    ),
    "PLS": ("pls", _LINEAR | _REGRESSION),
    "Ridge": ("ridge", _REGRESSION),
    "TotalLeastSquares": ("total_least_squares", _REGRESSION),
    "LatentRootRegression": ("latent_root_regression", _REGRESSION),
    "CanonicalVariates": (
        "canonical_variates",
        _CLASSES | {"_rule": TupleKey("decision_function", ("coefficients", "intercepts"))},
    ),
    "Discriminant": (
        "discriminant",
        _LINEAR
        | {
            "means_": Key("class_means"),
            "_rule": TupleKey("decision_function", ("means_and_covariances", "log_priors")),
        },
    ),
    "PLSDA": ("plsda", _LINEAR | _REGRESSION),
    "SIMCA": ("simca", _INPUT | {"_left": "residual_variances"}),
    "PooledPCA": ("pooled_pca", _CLASSES),
    "CommonPCA": ("common_pca", _CLASSES),
}

# By old class name: the value of each parameter that was added later.
_ADDED_PARAMETERS: dict[str, dict[str, Node]] = {
    "PCA": {"missing": "raise"},
    "EOF": {"missing": "raise", "anomalies": None, "detrend": False},
    "PCR": {"covariance_type": "classical"},
    "Ridge": {"covariance_type": "classical"},
}

_COMPONENTS: dict[str, tuple[str, Renames]] = {
    "Axis": ("array_labels", {}),
    "PandasAxis": ("pandas_labels", {}),
    "PolarsAxis": ("polars_labels", {}),
    "FieldAxis": ("xarray_labels", {}),
    "CombinedAxis": (
        "concatenated_labels",
        {"parts": "fields", "names_of_parts": "variable_names"},
    ),
    "Info": (
        "solver_info",
        {"routes": "solver_history", "passes": "n_passes", "chunks": Key("n_chunks", 0)},
    ),
    "Calendar": (
        "seasonal_encoder",
        {
            "coordinate": "time_coordinate",
            "kind": "time_kind",
            "units": "time_units",
            "length": "n_times",
            "start": "start_time",
            "step": "time_step",
            "bounds_status": Key("time_bounds_status", "ignored"),
            "seasons": "season_labels",
            "members": Key("member_labels", {"$dict": []}),
            "season_members": Key("season_member_indices"),
            "centres": "season_mean_times",
            "middle": "mean_time",
        },
    ),
    "Filling": ("imputation_options", {}),
    "Filler": (
        "low_rank_imputer",
        {
            "terms": "seasonal_coefficients",
            "factors": "feature_weights",
            "ridge": "ridge_penalties",
        },
    ),
    "Gaps": (
        "missing_value_summary",
        {
            "values": "n_values",
            "samples": "n_samples",
            "features": "n_features",
            "iterations": "n_iter",
            "errors": "validation_errors",
        },
    ),
    "Coding": ("categorical_encoder", {"levels": "categories"}),
    "Analytic": ("hilbert_filter", {"decay": "padding_decay"}),
    "Band": ("multitaper_filter", {"count": "n_tapers"}),
    "Windows": (
        "lag_windows",
        {"rows": "sample_indices", "starts": "start_indices", "anchor": "label_offset"},
    ),
    "Stream": (
        "incremental_state",
        {
            "columns": "feature_labels",
            "offset": "mean_minus_shift",
            "squares": "sum_squares",
            "lost": "discarded_scatter_bound",
            "blocks": "scatter_factor_blocks",
            "samples": "n_samples",
            "count": "total_sample_weight",
            "is_single": Key("has_single_precision", False),
            "is_weighted": Key("has_sample_weights", False),
        },
    ),
}


def _rename_attributes(attributes: dict[str, Node], renames: Renames) -> Node:
    record = {key.name: key.default for key in renames.values() if isinstance(key, Key)}
    for name, node in attributes.items():
        key = renames.get(name, name.removesuffix("_"))
        if isinstance(key, TupleKey) and isinstance(node, dict) and "$tuple" in node:
            record[key.name] = dict(zip(key.item_names, node["$tuple"], strict=True))
        elif key is not None:
            record[key if isinstance(key, str) else key.name] = node
    return record


def _convert_model(class_name: str, attributes: dict[str, Node]) -> Node:
    tag, renames = _MODELS[class_name]
    output_config = attributes.get("_sklearn_output_config", {"$dict": []})
    parameter_names = get_parameter_names(class_name)
    parameters = {}
    user_attributes = []
    fitted = {}
    for name, node in attributes.items():
        if name in parameter_names:
            parameters[name] = node
        elif not (name.startswith("_") or name.endswith("_")):
            user_attributes.append([name, node])
        elif name not in ("_sklearn_output_config", "_stream"):
            fitted[name] = node
    if "anomalies" in parameter_names:  # any cycle or trend was pooled
        has_cycle = parameters.get("anomalies") is not None
        parameters["pool_members"] = has_cycle or parameters.get("detrend", False) is not False
    record = {
        "$type": tag,
        "parameters": _ADDED_PARAMETERS.get(class_name, {}) | parameters,
        "user_attributes": {"$dict": user_attributes},
        "output_container": dict(output_config["$dict"]).get("transform"),
        "state": _rename_attributes(fitted, renames) if "n_components_" in fitted else None,
    }
    if class_name in ("PCA", "EOF", "PPCA"):
        record["incremental_state"] = attributes.get("_stream")
    elif fitted and record["state"] is None:
        raise ValueError(f"a fitted {class_name} lacks its number of components")
    return record


def _convert_to_version_4(node: Node) -> Node:
    if isinstance(node, list):
        return [_convert_to_version_4(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node["kind"] == "array":
        return {"$array": node["name"]}
    parts = _convert_to_version_4(node["parts"])
    if node["kind"] == "dict":
        return {"$dict": [item["$tuple"] for item in parts]}
    if node["kind"] == "objects":
        return {"$object_array": parts}
    if node["kind"] != "instance":
        return {"$" + node["kind"].replace(" ", "_"): parts}
    class_name, state = parts
    attributes = dict(state["$dict"])
    if class_name in _MODELS:
        return _convert_model(class_name, attributes)
    tag, renames = _COMPONENTS[class_name]
    return {**_rename_attributes(attributes, renames), "$type": tag}


# By the version that each step produces. Versions 2 and 3 only added classes and attributes.
_MIGRATIONS: dict[int, Callable[[Node], Node]] = {4: _convert_to_version_4}


def migrate_model(node: Node, version: int) -> Node:
    """Return the tree of a model in the current version. The argument is not modified."""
    for next_version, convert in _MIGRATIONS.items():
        if version < next_version:
            node = convert(node)
    return node
