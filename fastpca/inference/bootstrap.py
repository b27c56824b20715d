"""The bootstrap of a fitted model (Jolliffe, Sections 3.6, 3.7.2 and 10.3)."""

from dataclasses import replace
from numbers import Number
from typing import Any

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference import reduced
from fastpca.inference.arguments import check_level
from fastpca.inference.bootstrap_results import ResultBuilder, Side
from fastpca.inference.hypothesis_tests.permutation import is_ordered
from fastpca.inference.leading_modes import BLOCK_LENGTH_MODES, LeadingModes
from fastpca.inference.loadings import Loadings
from fastpca.inference.outcomes import Bootstrap
from fastpca.inference.plans import make_plan
from fastpca.inference.refits import require_resampling
from fastpca.inference.replicates import replicate
from fastpca.inference.sample import Sample
from fastpca.models.base import require_fitted

ROUNDED_SPAN = 1e-3  # down to this share of the first variance, single precision expands well


def _in_spans(model: Any, X: Any, level: float | None, *options: Any) -> Any:
    """For Hilbert and coupled models. `options` are those of `make_plan`."""
    kind: Any = reduced.Paired if hasattr(model, "x_") else reduced.Analytic
    if kind is reduced.Paired:
        fields, rows = reduced.reduce_pair(model, X, is_whole=True)
        sample = Sample(model.x_, X[0])
        sample.time_order = rows if is_ordered(model, X[0]) else None
    else:
        (field, record), sample = reduced.reduce_series(model, X), Sample(model, X)
        rows = record.ravel()
        fields = [replace(field, scores=model._in_time.of_record(field.scores, record)[rows])]
    plan = make_plan(sample, *options)
    if plan.method == "residual":
        raise ValueError("method='residual' needs a model of one real field. Use another.")
    scores = fields[0].scores[:, :BLOCK_LENGTH_MODES] if plan.is_serial(sample) else None
    modes = LeadingModes.from_scores(model.n_components_, scores)
    with NumpyBackend(plan.size * fields[0].scores.size) as backend:
        resampling = plan.build_resampling(sample, backend, rows, modes)
        route = kind(backend, model, fields, resampling.scheme)
        loadings = reduced.Several(route, plan.size, level)
        replicates = replicate(route, loadings)
    parts = zip(fields, route.references, loadings.by_field, strict=True)
    sides = [Side(field.model, reference, field.columns, each) for field, reference, each in parts]
    return ResultBuilder(model, sample, plan, resampling, replicates, level).build(sides)


@add_shared_entries(INFERENCE_ENTRIES)
def bootstrap(
    model: Any,
    X: Any,
    n_resamples: int = 1000,
    *,
    method: str = "auto",
    block_length: int | None = None,
    indices: Any = None,
    level: float | None = 0.95,
    sample_weight: Any = None,
    weight_type: str | None = None,
    random_state: Any = 0,
) -> Any:
    """Estimate standard errors and confidence intervals of a model by the bootstrap.

    Each resample is imputed, centered, standardized, weighted and rotated as the training data
    were. A seasonal cycle and a trend are held fixed. The modes of each replicate get the order and
    signs that best match those of the model.

    The default intervals are for the population values. They are corrected for bias by a grouped
    jackknife, and are NaN for a mode for which they would not hold, such as one within the noise.

    Parameters
    ----------
    model : estimator
        A fitted model.
    X : array-like of shape (n_samples, n_features), or tuple
        Training data. For a model of two fields, the tuple ``(X, y)``.
    method : {"auto", "rows", "circular", "stationary", "residual"}, default="auto"
        What is resampled: single rows; blocks of rows, of fixed or of geometrically distributed
        length; or the residuals of the model's reconstruction. "auto" is "circular" for an `EOF`,
        for samples labeled by time or with a `block_length`, and otherwise "rows". The standard
        errors of "residual" are those of a fixed signal in new noise.
    block_length : int or None, default=None
        Length of the blocks. None estimates it from the autocorrelation of the leading modes.
    indices : array-like of shape (n_resamples, n_rows) or None, default=None
        Row indices of each resample, to use instead of random ones.
    level : float or None, default=0.95
        Confidence level of the intervals of the loadings. None omits them, which is a little
        faster.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        Sample weights that were passed to `fit`.
    weight_type : {"frequency", "sampling"} or None, default=None
        Whether `sample_weight` counts repeated observations, which are drawn separately, or weights
        single observations as in a survey. It is required to resample weighted rows singly.
    random_state : int, Generator, RandomState or None, default=0
        Seed, which gives the same resamples on any backend and with any number of threads.

    Returns
    -------
    Bootstrap or CoupledBootstrap
        Its `explained_variance` and `explained_variance_ratio`, of shape (n_components,), and its
        `components`, of shape (n_components, n_features), each have `estimate`, `bias_corrected`,
        `standard_error`, ``interval(level)`` and `reasons`, which says why a mode has no interval.
        `mixed` marks the modes that are not separated. For two fields, `singular_values` and
        `correlations` replace the variances.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 3.7.2 and 10.3.
    * Efron, B. and Tibshirani, R.J. (1993). *An Introduction to the Bootstrap*. New York: Chapman
      and Hall.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> X = np.random.default_rng(0).standard_normal((500, 4)) * [4, 2, 1, 1]
    >>> boot = fp.bootstrap(fp.PCA(3).fit(X), X)
    >>> boot.explained_variance.standard_error.round(1), boot.mixed
    (array([1. , 0.2, 0.1]), array([False, False,  True]))
    """
    require_fitted(model)
    level = None if level is None else check_level(level)
    if getattr(model, "resampling_unit", None) in ("paired rows", "analytic rows"):
        if sample_weight is not None:
            raise ValueError(f"A {type(model).__name__} takes no sample_weight. Leave it out.")
        if not isinstance(n_resamples, Number):
            raise TypeError("n_resamples must be a number. Two sets go together, as (X, y).")
        return _in_spans(model, X, level, n_resamples, method, block_length, indices, random_state)
    require_resampling(model)
    sample = Sample(model, X, sample_weight, may_weigh=True)
    plan = make_plan(sample, n_resamples, method, block_length, indices, random_state)
    if weight_type is not None or plan.method == "rows":  # other methods draw whole rows
        sample.declare_weight_type(sample_weight, weight_type)
    variances = to_host(model.explained_variance_)[: sample.count]

    def job(backend: Backend) -> tuple[Bootstrap]:
        route, resampling = plan.route(sample, backend)
        may_round = variances.min() >= ROUNDED_SPAN * variances.max()
        loadings = Loadings(
            backend, route.reference, route.dimension, route.size, plan.size, level, may_round
        )
        builder = ResultBuilder(model, sample, plan, resampling, replicate(route, loadings), level)
        return (builder.build([Side(model, route.reference, route.columns, loadings)]),)

    return backends.run(sample.backend_name, sample.table.values, job, sample.count, plan.size)[0]
