"""The schemas of the objects that models contain."""

from fastpca.io.records import Attribute, Schema
from fastpca.io.value_types import (
    ANY,
    ARRAY,
    BOOLEAN,
    DICT,
    INTEGER,
    NONE,
    NUMBER,
    TEXT,
    expect_array,
    expect_instance,
    expect_sequence,
)

_SHAPE = {"shape": Attribute("shape", expect_sequence(INTEGER))}
_FRAME_LABELS = _SHAPE | {"labels": Attribute("labels", ANY)}

ARRAY_LABELS = Schema("array_labels", "fastpca.inputs.axes:Axis", _SHAPE)
PANDAS_LABELS = Schema("pandas_labels", "fastpca.inputs.frames:PandasAxis", _FRAME_LABELS)
POLARS_LABELS = Schema("polars_labels", "fastpca.inputs.frames:PolarsAxis", _FRAME_LABELS)
XARRAY_LABELS = Schema(
    "xarray_labels",
    "fastpca.inputs.fields:FieldAxis",
    _SHAPE
    | {
        "dims": Attribute("dims", expect_sequence(ANY)),
        "coords": Attribute("coords", ANY),
        "name": Attribute("name", ANY),
        "attrs": Attribute("attrs", DICT | NONE),
    },
)
CONCATENATED_LABELS = Schema(
    "concatenated_labels",
    "fastpca.inputs.fields:CombinedAxis",
    _SHAPE
    | {
        "fields": Attribute("parts", expect_sequence(expect_instance(XARRAY_LABELS))),
        "variable_names": Attribute("names_of_parts", expect_sequence(ANY) | NONE),
    },
)
_LABEL_SCHEMAS = (ARRAY_LABELS, PANDAS_LABELS, POLARS_LABELS, XARRAY_LABELS, CONCATENATED_LABELS)
LABELS = expect_instance(*_LABEL_SCHEMAS)
FEATURE_LABELS = expect_instance(*_LABEL_SCHEMAS, dim="features")
FEATURE_VECTOR = expect_array("features")

SOLVER_INFO = Schema(
    "solver_info",
    "fastpca.solvers.options:SolverInfo",
    {
        "solver_history": Attribute("routes", expect_sequence(TEXT)),
        "backend": Attribute("backend", TEXT),
        "precision": Attribute("precision", TEXT),
        "n_passes": Attribute("passes", INTEGER),
        "residuals": Attribute("residuals", ARRAY),
        "n_chunks": Attribute("chunks", INTEGER),
    },
)
SEASONAL_ENCODER = Schema(
    "seasonal_encoder",
    "fastpca.inputs.seasons:Calendar",
    {
        "cycle": Attribute("cycle", TEXT | INTEGER | NONE),
        "has_trend": Attribute("has_trend", BOOLEAN),
        "time_coordinate": Attribute("coordinate", ANY),
        "time_kind": Attribute("kind", TEXT),
        "time_units": Attribute("units", TEXT),
        "n_times": Attribute("length", INTEGER),
        "start_time": Attribute("start", NUMBER),
        "time_step": Attribute("step", NUMBER | NONE),
        "time_bounds_status": Attribute("bounds_status", TEXT),
        "season_labels": Attribute("seasons", expect_array("seasons")),
        "member_labels": Attribute("members", DICT),
        "season_member_indices": Attribute("season_members", expect_array("seasons") | NONE),
        "season_mean_times": Attribute("centres", expect_array("seasons")),
        "mean_time": Attribute("middle", NUMBER),
    },
)
IMPUTATION_OPTIONS = Schema(
    "imputation_options",
    "fastpca:Filling",
    {name: Attribute(name, ANY) for name in ("rank", "regularize", "max_rank", "tol")},
)
LOW_RANK_IMPUTER = Schema(
    "low_rank_imputer",
    "fastpca.numerics.completion:Filler",
    {
        "mean": Attribute("mean", FEATURE_VECTOR),
        "seasonal_coefficients": Attribute("terms", expect_array(None, "features") | NONE),
        "patterns": Attribute("patterns", expect_array("modes", "features")),
        "feature_weights": Attribute("factors", FEATURE_VECTOR),
        "ridge_penalties": Attribute("ridge", expect_array("modes")),
    },
)
MISSING_VALUE_SUMMARY = Schema(
    "missing_value_summary",
    "fastpca.inputs.gaps:Gaps",
    {
        "method": Attribute("method", TEXT),
        "n_values": Attribute("values", INTEGER),
        "n_samples": Attribute("samples", INTEGER),
        "n_features": Attribute("features", INTEGER),
        "rank": Attribute("rank", INTEGER),
        "n_iter": Attribute("iterations", INTEGER),
        "validation_errors": Attribute("errors", ARRAY),
    },
)
CATEGORICAL_ENCODER = Schema(
    "categorical_encoder",
    "fastpca.inputs.categories:Coding",
    {"categories": Attribute("levels", expect_sequence(ANY))},
)
HILBERT_FILTER = Schema(
    "hilbert_filter",
    "fastpca.models.series.hilbert:Analytic",
    {"padding_decay": Attribute("decay", NUMBER | NONE)},
)
MULTITAPER_FILTER = Schema(
    "multitaper_filter",
    "fastpca.models.series.multitaper:Band",
    {
        "frequencies": Attribute("frequencies", ARRAY),
        "bandwidth": Attribute("bandwidth", NUMBER),
        "n_tapers": Attribute("count", INTEGER),
    },
)
LAG_WINDOWS = Schema(
    "lag_windows",
    "fastpca.models.series.windows:Windows",
    {
        "sample_indices": Attribute("rows", ARRAY),
        "start_indices": Attribute("starts", ARRAY),
        "length": Attribute("length", INTEGER),
        "step": Attribute("step", INTEGER),
        "label_offset": Attribute("anchor", INTEGER),
    },
)
INCREMENTAL_STATE = Schema(
    "incremental_state",
    "fastpca.models.streaming:Stream",
    {
        "feature_labels": Attribute("columns", FEATURE_LABELS),
        "weights": Attribute("weights", FEATURE_VECTOR | NONE),
        "weighting": Attribute("weighting", TEXT),
        "mask": Attribute("mask", FEATURE_VECTOR),
        "shift": Attribute("shift", FEATURE_VECTOR),
        "mean_minus_shift": Attribute("offset", FEATURE_VECTOR),
        "sum_squares": Attribute("squares", FEATURE_VECTOR),
        "discarded_scatter_bound": Attribute("lost", FEATURE_VECTOR),
        "scatter_factor_blocks": Attribute("blocks", expect_sequence(ARRAY)),
        "n_samples": Attribute("samples", INTEGER),
        "total_sample_weight": Attribute("count", NUMBER),
        "has_single_precision": Attribute("is_single", BOOLEAN),
        "has_sample_weights": Attribute("is_weighted", BOOLEAN),
    },
)

COMPONENT_SCHEMAS = (
    *_LABEL_SCHEMAS,
    SOLVER_INFO,
    SEASONAL_ENCODER,
    IMPUTATION_OPTIONS,
    LOW_RANK_IMPUTER,
    MISSING_VALUE_SUMMARY,
    CATEGORICAL_ENCODER,
    HILBERT_FILTER,
    MULTITAPER_FILTER,
    LAG_WINDOWS,
    INCREMENTAL_STATE,
)
