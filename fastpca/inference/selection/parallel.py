"""Eigenvalues against those of noise: parallel analysis and Rule N (Jolliffe, 6.1.3 and 6.1.7)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_level, check_positive, check_resamples
from fastpca.inference.estimates import describe_test
from fastpca.inference.selection.classical_nulls import ClassicalNull
from fastpca.inference.selection.independent_null import (
    ALL_MODES_UP_TO,
    FIRST_MODE_COUNT,
    IndependentNull,
    NullComparison,
    fit_noise_model,
)
from fastpca.inference.spectrum import Analysis
from fastpca.inputs.counts import check_integer
from fastpca.inputs.tables import is_labelled_field
from fastpca.models.eof import EOF
from fastpca.models.pca import PCA
from fastpca.solvers.options import SolverOptions

NULLS = ("independent", "normal", "permutation", "red")
DEFAULT_PREPROCESSING = {
    "standardize": None,
    "weights": "auto",
    "anomalies": None,
    "detrend": False,
    "pool_members": False,
    "dim": None,
}


@dataclass(frozen=True, repr=False, eq=False)
class ParallelAnalysis:
    """The result of `parallel_analysis`. Each array is by mode, in the units of the eigenvalues.

    Attributes
    ----------
    n_components : int
        How many eigenvalues exceed their thresholds before the first that does not.
    observed : array
        The eigenvalues.
    threshold, lower, mean : array
        The null's `quantile`, the opposite quantile, and its mean.
    p_values : array
        The share of simulations that reach each eigenvalue.
    null : str
    n_effective : int or None
        The number of independent normal samples that the data are worth. None for the permutation
        and red-noise nulls.
    """

    n_components: int
    observed: Any
    threshold: Any
    lower: Any
    mean: Any
    p_values: Any
    null: str
    n_effective: int | None

    def summary(self) -> str:
        """A table of the leading eigenvalues beside their thresholds."""
        subject = "component stands" if self.n_components == 1 else "components stand"
        samples = "" if self.n_effective is None else f" of {self.n_effective} effective samples"
        title = f"{self.n_components} {subject} out from the {self.null} null{samples}"
        return describe_test(title, self)

    __repr__ = summary


@dataclass(frozen=True)
class ParallelOptions:
    """The checked options of `parallel_analysis`."""

    n_resamples: int
    key: int
    null: str = "independent"
    quantile: float = 0.95
    n_effective: float | None = None
    deflate: bool | None = None

    def compare(self, analysis: Analysis, mode_count: int | None = None) -> NullComparison | None:
        """None if the default null needs X, as it does for most models without all components."""
        null = self.null
        if null == "independent":
            noise = fit_noise_model(analysis, self.key, self.n_effective)
            is_correlation = analysis.model._recipe().is_correlation
            if noise is not None:
                count = ALL_MODES_UP_TO if noise.max_rank <= ALL_MODES_UP_TO else FIRST_MODE_COUNT
                comparison = IndependentNull(
                    analysis.samples, self.n_resamples, self.quantile, self.key, self.deflate
                ).run(noise, mode_count or count, is_correlation=is_correlation)
                return comparison.select(slice(mode_count))
            is_horn_valid = is_correlation and analysis.get_time_series() is None
            if not (analysis.sample or is_horn_valid or analysis.spectrum().is_complete):
                return None
            null = "normal"
        return ClassicalNull(
            analysis,
            null,
            self.n_resamples,
            self.quantile,
            self.key,
            self.n_effective,
            deflate=bool(self.deflate),
        ).run(mode_count)


def _build_result(
    analysis: Analysis, comparison: NullComparison, options: ParallelOptions
) -> ParallelAnalysis:
    statistics, simulations = comparison.statistics, comparison.simulations
    observed, count = statistics, len(statistics)
    p_values = (1 + (simulations >= statistics * (1 - 1e-9)).sum(axis=0)) / (1 + len(simulations))
    if options.null == "independent":
        observed = np.r_[analysis.spectrum(count).values, np.zeros(count)][:count]
        # The noise variance along each mode converts the whitened null to the model's units.
        is_positive = statistics > 1e-12 * statistics[0]
        simulations = simulations * np.divide(
            observed, statistics, out=np.zeros(count), where=is_positive
        )
    lower, threshold = np.quantile(simulations, [1 - options.quantile, options.quantile], axis=0)
    labels = replace(analysis.labels, count=count)
    observed, threshold, lower, mean = (
        labels.by_mode(values, "explained_variance")
        for values in (observed, threshold, lower, simulations.mean(axis=0))
    )
    return ParallelAnalysis(
        comparison.count_significant(options.quantile),
        observed,
        threshold,
        lower,
        mean,
        labels.by_mode(p_values, "p_values"),
        options.null,
        comparison.n_effective,
    )


def _read_data(X: Any, preprocessing: dict[str, Any]) -> PCA:
    """A model that only reads and checks the data, for which one rough component will do."""
    standardize = preprocessing["standardize"]
    options = {
        "standardize": True if standardize is None else standardize,
        "weights": preprocessing["weights"],
        "tol": 0.5,
    }
    baseline = {name: preprocessing[name] for name in ("anomalies", "detrend", "pool_members")}
    is_field = is_labelled_field(X) or len(getattr(X, "shape", ())) > 2
    if is_field or baseline["anomalies"] is not None or baseline["detrend"]:
        return EOF(1, **baseline, **options).fit(X, dim=preprocessing["dim"])
    return PCA(1, **options).fit(X, dim=preprocessing["dim"])


@add_shared_entries(INFERENCE_ENTRIES)
def parallel_analysis(
    X: Any,
    data: Any = None,
    *,
    standardize: bool | None = None,
    null: str = "independent",
    n_resamples: int = 1000,
    quantile: float = 0.95,
    deflate: bool | None = None,
    n_modes: int | None = None,
    n_effective: float | None = None,
    weights: Any = "auto",
    anomalies: Any = None,
    detrend: bool = False,
    pool_members: bool = False,
    dim: Any = None,
    random_state: Any = 0,
) -> ParallelAnalysis:
    """Count the eigenvalues that exceed those of uncorrelated noise.

    Call ``parallel_analysis(X)``, or ``parallel_analysis(model, X)`` to use the scaling, weights
    and anomalies of a model. The preprocessing parameters apply only to the first form.

    Parameters
    ----------
    X : array-like, PCA or EOF
        Data of shape (n_samples, n_features), a field, or a fitted model.
    data : array-like or None, default=None
        If `X` is a model, its training data. A model with all its components does not need them;
        the samples are then assumed to be independent and normal.
    standardize : bool or None, default=None
        Whether to compare correlation matrices instead of covariance matrices. For data, None means
        True.
    null : {"independent", "normal", "permutation", "red"}, default="independent"
        Model of the noise. "independent" has each column's own variance, and allows for heavy
        tails, rows of unequal variance and, in a field or a dated table, autocorrelation. "normal"
        has equal variances, as in Horn's method and Rule N. "permutation" shuffles each column.
        "red" has each column's variance and lag-1 autocorrelation.
    quantile : float, default=0.95
        Quantile of the null distribution that an eigenvalue must exceed.
    deflate : bool or None, default=None
        Whether to remove the significant components before testing the next, so that strong ones do
        not hide weak ones. With None, the independent null does so up to a gap in the spectrum.
        True continues while any is significant; with ``null="normal"`` that keeps too many unless
        the noise has equal variances.
    n_modes : int or None, default=None
        Number of eigenvalues to compare. None means all, or for a large table 20 or as many as are
        significant.
    n_effective : float or None, default=None
        Number of independent samples, for the independent and normal nulls. None estimates it.

    Returns
    -------
    ParallelAnalysis
        Its `n_components` counts the leading eigenvalues above their thresholds. `observed`,
        `threshold`, `lower`, `mean` and `p_values` have the shape (n_modes,).

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 6.1.3 and 6.1.7.
    * Horn, J.L. (1965). A rationale and test for the number of factors in a factor analysis.
      *Psychometrika*, 30, 179-185.
    * Dobriban and Owen (2019). *J. R. Statist. Soc. B*, 81, 163-183.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> rng = np.random.default_rng(0)
    >>> X = np.repeat(rng.standard_normal((200, 3)), 4, axis=1) + rng.standard_normal((200, 12))
    >>> fp.parallel_analysis(X).n_components
    3
    >>> fp.parallel_analysis(fp.PCA(2).fit(X), X).n_components
    3
    """
    settings.check_choice("null", null, NULLS)
    if (n_effective is not None or deflate) and null not in ("independent", "normal"):
        option = "deflate" if deflate else "n_effective"
        raise ValueError(
            f"{option} applies to null='independent' and null='normal' only, not to {null!r}."
        )
    options = ParallelOptions(
        check_resamples(n_resamples),
        SolverOptions("auto", None, random_state).key(),
        null,
        check_level(quantile, "quantile"),
        None if n_effective is None else check_positive(n_effective, "n_effective", 2),
        None if deflate is None else bool(deflate),
    )
    mode_count = None if n_modes is None else check_integer(n_modes, "n_modes", 1, 10**6)
    preprocessing = {
        "standardize": standardize,
        "weights": weights,
        "anomalies": anomalies,
        "detrend": detrend,
        "pool_members": pool_members,
        "dim": dim,
    }
    if hasattr(X, "fit"):
        if data is None and not hasattr(X, "n_features_in_"):
            raise TypeError("X must be data or a fitted model, not a model without a fit.")
        for name, default in DEFAULT_PREPROCESSING.items():
            value = preprocessing[name]
            if not (isinstance(value, type(default)) and value == default):
                raise ValueError(f"{name} comes from the model. Omit it, or pass only the data.")
        analysis = Analysis(X, data, "parallel_analysis")
    elif data is None:
        analysis = Analysis(_read_data(X, preprocessing), X, "parallel_analysis")
    else:
        raise TypeError(
            f"With data as the second argument, X must be a fitted model, not a {type(X).__name__}."
        )
    comparison = options.compare(analysis, mode_count)
    if comparison is None:
        raise ValueError(
            f"The model has only {analysis.count} components, which do not describe the noise. "
            "Call parallel_analysis(model, X)."
        )
    return _build_result(analysis, comparison, options)
