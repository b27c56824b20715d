"""Parameter and attribute descriptions that several public docstrings share.

`add_shared_entries` copies them into a numpydoc docstring. The tables omit default values, which
come from the signature.
"""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

_SECTION_HEADING = re.compile(r"\n\n(.+)\n-{3,}\n")
_ENTRY_SEPARATOR = re.compile(r"\n(?=\S)")


def _split_entries(section: str) -> list[str]:
    return _ENTRY_SEPARATOR.split(section.strip()) if section else []


def _parse_entries(section: str) -> dict[str, str]:
    """Map the name of each entry of a numpydoc section to the entry's full text."""
    return {entry.partition(" : ")[0]: entry for entry in _split_entries(section)}


def _complete_parameters(section: str, target: Any, shared_entries: Mapping[str, str]) -> str:
    local_entries = _parse_entries(section)
    entries = []
    for name, parameter in inspect.signature(target).parameters.items():
        if name in local_entries:
            entries.append(local_entries.pop(name))
        elif name in shared_entries:
            header, description = shared_entries[name].split("\n", 1)
            if parameter.default is not parameter.empty:
                header += f", default={parameter.default!r}".replace("'", '"')
            entries.append(f"{header}\n{description}")
    return "\n".join([*entries, *local_entries.values()])


def _complete_attributes(section: str, shared_entries: Mapping[str, str]) -> str:
    entries = []
    for entry in _split_entries(section):
        if " : " in entry:
            entries.append(entry)
        else:
            entries.extend(shared_entries[name] for name in entry.split(", "))
    return "\n".join(entries)


def add_shared_entries[T](*tables: Mapping[str, str]) -> Callable[[T], T]:
    """Return a decorator that completes the docstring of a class, function or method.

    Parameters that the docstring lacks are inserted in the order of the signature. Under
    Attributes, a line of comma-separated names without a type is replaced by their entries.
    An entry comes from the last of `tables` that has it, and otherwise from `DEFAULT_ENTRIES`.
    """
    shared_entries = DEFAULT_ENTRIES.copy()
    for table in tables:
        shared_entries.update(table)

    def complete_docstring(target: T) -> T:
        if sys.flags.optimize >= 2:  # python -OO removes docstrings
            return target
        summary, *parts = _SECTION_HEADING.split(inspect.cleandoc(target.__doc__ or ""))
        sections = {"Parameters": ""} | dict(zip(parts[::2], parts[1::2], strict=True))
        sections["Parameters"] = _complete_parameters(
            sections["Parameters"], target, shared_entries
        )
        if "Attributes" in sections:
            sections["Attributes"] = _complete_attributes(sections["Attributes"], shared_entries)
        blocks = [
            f"{title}\n{'-' * len(title)}\n{body}" for title, body in sections.items() if body
        ]
        target.__doc__ = "\n\n".join([summary, *blocks]) + "\n"
        return target

    return complete_docstring


DEFAULT_ENTRIES = _parse_entries("""
X : array-like of shape (n_samples, n_features)
    Training data: an array, a sparse matrix, a data frame or a DataArray.
y : None
    Ignored. It is accepted for compatibility with scikit-learn.
dim : str, list of str or None
    Dimensions of an xarray input that index the samples. None selects the time dimension, or the
    first dimension of a table without one.
n_components : int, float or None
    Number of components. A float between 0 and 1 selects the fewest components that explain that
    fraction of the variance. None keeps all components.
center : bool
    Whether to subtract the mean of each feature.
standardize : bool
    Whether to divide each feature by its standard deviation.
weights : array-like, DataArray, {"auto", "coslat"} or None
    Factor of each feature, applied after standardizing. Labeled weights are matched by label.
    "coslat" is ``sqrt(cos(latitude))``. "auto" is the same on a regular grid,
    ``sqrt(area / max(area))`` on other grids, and 1 without a latitude coordinate.
whiten : bool
    Whether to scale the scores to unit variance.
missing : str or Filling
    Treatment of NaN, in `fit` and in new data. "raise" raises an error. "drop_samples" and
    "drop_features" omit the samples or features that contain NaN. "mean" imputes the feature's
    mean. "fill", or a `Filling`, imputes from the leading components. "pairwise", which only `PCA`
    and `EOF` accept, computes each covariance from the samples that have both features.
ddof : float
    Delta degrees of freedom: variances have the divisor ``n_samples - ddof``.
anomalies : {"month", "day", "dayofyear"}, int or None
    Seasonal cycle to subtract: the mean of each calendar month, of each date (29 February counts
    as the 28th), of each day of the year, or of each step of a cycle with this many samples.
detrend : bool
    Whether to subtract each feature's linear trend, fitted jointly with the seasonal cycle.
pool_members : bool
    Whether all members of an ensemble share one seasonal cycle and trend. If False, they are
    fitted to each member separately. Members are the sample dimensions other than time.
solver : {"auto", "lanczos", "power", "randomized", "gram", "full"}
    Algorithm of the decomposition. All have the same accuracy; "auto" selects by estimated cost.
backend : {"auto", "numpy", "numba", "cupy"}
    Library that computes the decomposition. "auto" selects by the size and location of the data,
    unless `config` sets a backend.
tol : float or None
    Largest residual norm of an eigenpair, relative to its eigenvalue. None means 1e-6, or 1e-5 in
    single precision.
random_state : int, Generator, RandomState or None
    Seed of the solver's starting vectors, which affect the result only within `tol`, and of any
    imputation.
covariance_type : {"auto", "classical"}
    Estimator of the standard errors. "classical" assumes independent errors of equal variance.
    "auto" uses a robust estimator instead if the residuals are heteroscedastic, or autocorrelated
    between dated samples.
max_iter : int
    Maximum number of iterations. Reaching it raises `ConvergenceError`, unless it is 1.
normalized : bool or None
    Whether the scores are scaled to unit variance in the training data. None selects the model's
    default: unit variance with ``whiten=True`` and in `ICA`, and otherwise its natural scale.
with_mean : bool
    Whether to add the fitted mean, seasonal cycle and trend to the result.
input_features : array-like of str or None
    Names of the input features. They are only checked against those seen in `fit`.
components_ : ndarray of shape (n_components, n_features)
    Orthonormal components, in order of decreasing variance. The loading of largest magnitude in
    each row, or the first of several, is real and positive.
explained_variance_ : ndarray of shape (n_components,)
    Variance of each component's scores, before any whitening.
explained_variance_ratio_ : ndarray of shape (n_components,)
    Fraction of the total variance that each component explains.
singular_values_ : ndarray of shape (n_components,)
    Euclidean norm of each component's training scores, before any whitening.
total_variance_ : float
    Sum of the variances of the preprocessed features.
scores_ : ndarray of shape (n_samples, n_components)
    Scores of the training data.
mean_ : ndarray of shape (n_features,)
    Mean that is subtracted from each feature.
scale_ : ndarray of shape (n_features,)
    Divisor of each feature; ones without standardization.
weights_ : ndarray of shape (n_features,)
    Factor of each feature; ones without weights.
weighting_ : str
    Source of the weights, such as "none", "given", "coslat" or "area".
var_ : ndarray of shape (n_features,)
    Variance of each feature, before scaling and weighting.
mask_ : ndarray of shape (n_features,)
    True for the features that are left out, such as land cells, with fields flattened in C order.
gaps_ : Gaps or None
    Counts of the missing values and their treatment, or None if there were none.
coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    Regression coefficients, in the units of the data.
intercept_ : float or ndarray of shape (n_targets,)
    Intercept of each response.
classes_ : ndarray of shape (n_classes,)
    Sorted class labels.
means_ : ndarray of shape (n_classes, n_features)
    Mean of each class.
n_iter_ : int
    Number of iterations run.
n_components_ : int
    Number of fitted components.
n_samples_ : int
    Number of training samples.
n_features_in_ : int
    Number of features seen in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    Names of those features. It exists only if all names are strings.
info_ : Info
    Solver, backend, precision, number of passes over the data and residuals.
""")

# For the models that preprocess their input as PCA and EOF do.
PCA_ENTRIES = _parse_entries("""
X : array-like, DataArray, Dataset or list of DataArray
    Training data. A table has the shape (n_samples, n_features). A field is flattened to that
    shape, and the fields of a Dataset or list are concatenated.
standardize : bool or "field"
    If True, divide each feature by its standard deviation, or by its root mean square if
    ``center=False``. Constant features get zero loadings. "field" scales each of several combined
    fields to a total variance of 1.
""")

# For the methods of a fitted model.
NEW_DATA_ENTRIES = _parse_entries("""
X : array-like of shape (n_samples, n_features)
    Data with the features seen in `fit`, or a field on the same grid.
""")

# For the models that reduce the data with a fixed solver.
FIXED_SOLVER_ENTRIES = _parse_entries("""
solver : str
    Not used by this model's decomposition.
tol : float or None
    Not used by this model's decomposition.
random_state : int, Generator, RandomState or None
    Seed for the imputation with ``missing="fill"``.
""")

# For the models of labeled classes.
CLASS_ENTRIES = _parse_entries("""
y : array-like of shape (n_samples,)
    Class of each sample. A Series or DataArray is matched to the rows of `X` by label.
priors : array-like, Series, dict or None
    Prior probability of each class, by label or in the order of `classes_`. None uses the class
    proportions of the training data.
""")

ROTATION_ENTRIES = _parse_entries("""
method : {"varimax", "quartimax", "promax", "oblimin", "quartimin"}
    Simplicity criterion. Varimax and quartimax are orthogonal, and the others are oblique.
kaiser : bool
    Whether to scale each feature's loadings to unit norm during the rotation.
restarts : int
    Number of random starts in addition to the unrotated loadings. The best optimum is kept.
gamma : float
    Parameter of oblimin. Zero is quartimin, and lower values give less correlated modes.
power : float
    Exponent to which promax raises the varimax loadings to form its target.
random_state : int, Generator, RandomState or None
    Seed of the random starts.
""")

# For the models of the trajectory matrix.
WINDOW_ENTRIES = _parse_entries("""
n_components : int, float, "auto" or None
    Number of modes, or the fraction of the variance that they must explain. "auto" is at most 10,
    and None is all.
components_ : ndarray of shape (n_components, window_ * n_features)
    Orthonormal modes, with the features of one lag after those of the previous lag.
scores_ : ndarray of shape (n_windows, n_components)
    Scores of each window of the training data.
window_ : int
    Number of maps in a window.
total_variance_ : float
    Sum of the variances of the preprocessed features over all lags.
""")

# For the models of two fields.
COUPLED_ENTRIES = _parse_entries("""
n_components : int, float, "auto" or None
    Number of pairs of patterns, or the fraction of the sum of squared singular values that they
    must reach. "auto" is at most 2, and None is all.
lag : int
    Each sample of X is paired with the sample of y that is this many time steps later.
pair_by : {"auto", "label", "day", "month", "year", "position"}
    How the samples are paired. "auto" uses the labels: the month if both inputs have one sample
    per month, and likewise the day. It uses the position only if neither has labels, and raises an
    error for records of different frequencies.
ridge : float
    Shrinkage of each covariance matrix toward a multiple of the identity, from 0 to 1.
normalized : bool
    Whether the scores are scaled to unit variance in the training data.
correlations_ : ndarray of shape (n_components,)
    Correlation between the two score series of each mode.
squared_covariance_fraction_ : ndarray of shape (n_components,)
    Each mode's fraction of the sum of all squared singular values.
x_ : estimator
    Patterns and scores of X, with the attributes and methods of a fitted `EOF`.
y_ : estimator
    Patterns and scores of y, with the attributes and methods of a fitted `EOF`.
n_samples_ : int
    Number of paired training samples.
""")

# For the models with sparse or simplified loadings.
SPARSE_ENTRIES = _parse_entries("""
n_components : int or None
    Number of components. None means the rank of the data.
tol : float or None
    The iteration stops when no loading changes by more than `tol`. None means 1e-6.
uncorrelated : bool
    Whether to make the scores uncorrelated, instead of the components orthogonal.
components_ : ndarray of shape (n_components, n_features)
    Weights of the scores, of unit norm.
explained_variance_ : ndarray of shape (n_components,)
    Variance of each score. The scores may be correlated.
explained_variance_ratio_ : ndarray of shape (n_components,)
    Fraction of the total variance that regression on each score adds to the earlier scores.
adjusted_variance_ratio_ : ndarray of shape (n_components,)
    Variance of each score after regression on the earlier scores, divided by the total variance,
    as in R's elasticnet.
""")

PLOT_ENTRIES = _parse_entries("""
model : estimator
    A fitted model.
X : array-like of shape (n_samples, n_features) or None
    Data to plot. None selects the training scores, if the model stores them.
modes : pair of int
    Modes on the horizontal and vertical axes, counted from 1.
groups : array-like of shape (n_samples,) or None
    Group of each sample, shown by color. There may be up to 30 groups.
labels : "auto", bool or array-like of shape (n_samples,)
    Labels of the points. "auto" and True use the row labels, and False draws none. "auto" labels
    only the ten most extreme points, unless there are at most 60 labeled samples.
""")

# For the functions that assess a fitted model.
INFERENCE_ENTRIES = _parse_entries("""
model : PCA or EOF
    A fitted model.
X : array-like of shape (n_samples, n_features)
    Training data of the model.
n_resamples : int
    Number of resamples.
random_state : int, Generator, RandomState or None
    Seed of the resamples.
n_effective : float or None
    Number of independent samples. None means n_samples, or for an `EOF` or data labeled by time,
    n_samples divided by the sum of each mode's squared autocorrelations.
""")

# For the tests of one PCA.
TEST_ENTRIES = _parse_entries("""
model : PCA or EOF
    A fitted model of a covariance matrix.
X : array-like of shape (n_samples, n_features) or None
    Training data. It is required unless the model has all its components.
method : {"auto", "robust", "normal", "classical"}
    "robust" allows for heavy tails, autocorrelation and any number of features. It needs `X`, or
    the scores that an `EOF` stores. "normal" assumes independent normal samples, of any number of
    features. "auto" is "robust" if the samples are known, and otherwise "normal" with a warning.
    "classical" needs many more normal samples than features.
n_effective : float or None
    Number of independent samples, for "normal" and "classical". None estimates it as `north` does.
""")
