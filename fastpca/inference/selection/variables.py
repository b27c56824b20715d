"""A few variables that stand for all of them (Jolliffe, Section 6.3)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca import settings
from fastpca.backends.host import NumpyBackend
from fastpca.docstrings import add_shared_entries
from fastpca.inputs.counts import check_integer
from fastpca.inputs.tables import to_table
from fastpca.limits import require_within_limit
from fastpca.models.options import TableOptions
from fastpca.models.scatter import Scatter, from_matrix, from_table
from fastpca.numerics import subsets
from fastpca.numerics.subsets import Criterion
from fastpca.solvers.options import SolverOptions

RULES = ("b2", "b2-iterated", "b4")
CRITERIA = ("rm", "gcd", "rv", "determinant", "residual", "canonical", *RULES)
SEARCHES = ("auto", "stepwise", "swap", "anneal", "genetic", "exact")
USUALLY_EXACT = 10**5  # subsets
UNBOUNDED_COST = 20  # of a subset, under a criterion that has no bound to prune with


@dataclass(frozen=True, eq=False)
class Selection:
    """What `select_variables` found.

    Attributes
    ----------
    variables : list of the names of the kept variables, or of their positions if they have none
    positions : ndarray of int, rising
    rm, gcd, rv : float
        The root of the share of the variance that they explain; how close their span is to that
        of the leading components; and how close the samples' configuration stays. One is best.
    criterion, search : str
    """

    variables: list[Any]
    positions: np.ndarray
    rm: float
    gcd: float
    rv: float
    criterion: str
    search: str


def require_subset_size(n_variables: Any) -> None:
    if isinstance(n_variables, int | np.integer):  # other values are refused once the rank is known
        require_within_limit(
            "selected_variables", int(n_variables), "The search for a subset", "lower n_variables"
        )


def best_subset(
    criterion: Criterion, count: int, way: str, random_state: Any = 0
) -> tuple[Any, str]:
    """The positions, and the search that "auto" stood for."""
    total = math.comb(size := len(criterion.R), count)
    way = way if way != "auto" else "exact" if total <= USUALLY_EXACT else "anneal"
    if way == "exact":
        require_within_limit(
            "exact_subsets",
            total * (1 if criterion.precision is None else UNBOUNDED_COST),
            f"search='exact' for {count} of {size} variables",
            "use search='anneal'",
        )
    with NumpyBackend(2**20) as backend, backend.limit_blas_threads():
        if way == "exact":
            backend.progress.begin(total, "subsets")
            for settled, found in subsets.branch_and_bound(criterion, count):  # noqa: B007
                backend.progress.advance(settled)
        elif way in ("anneal", "genetic"):
            wander = subsets.anneal if way == "anneal" else subsets.breed
            found = wander(criterion, count, SolverOptions("auto", None, random_state).rng())
        else:
            found = (subsets.swap if way == "swap" else subsets.stepwise)(criterion, count)
    return np.sort(found), way


def _criteria(S: np.ndarray, values: np.ndarray, axes: np.ndarray, pcs: int) -> Any:
    """A function from a name to its criterion. The trace of S is one."""
    scale = np.outer(*[S.diagonal() ** -0.5] * 2)

    def power(exponent: int, count: int = len(values)) -> np.ndarray:
        return axes[:count].T * values[:count] ** exponent @ axes[:count] * scale

    def of(name: str) -> Criterion:
        R = S * scale
        if name == "canonical":
            if np.linalg.eigvalsh(R)[0] < 1e-10:
                raise ValueError(
                    "criterion='canonical' needs variables that do not depend on each other "
                    "exactly, and more samples than variables. Use criterion='rm'."
                )
            return Criterion(R, precision=np.linalg.inv(R))
        return {
            "rm": lambda: Criterion(R, power(2)),
            "gcd": lambda: Criterion(R, power(1, pcs)),
            "rv": lambda: Criterion(R, quadratic=power(2)),
            "residual": lambda: Criterion(R, 2 * power(3), power(2), -1),
            "determinant": lambda: Criterion(R, logs=np.log(S.diagonal())),
        }[name]()

    return of


def _by_rule(S: np.ndarray, axes: np.ndarray, count: int, rule: str) -> np.ndarray:
    kept = np.arange(len(S))
    if rule == "b4":
        return np.sort(subsets.by_loadings(axes[:count]))
    if rule == "b2":
        return np.delete(kept, subsets.by_loadings(axes[count:][::-1]))
    while len(kept) > count:
        last = Scatter(-S[kept][:, kept]).leading(1)[1]
        kept = np.delete(kept, subsets.by_loadings(last))
    return kept


@add_shared_entries()
def select_variables(
    X: Any,
    n_variables: int,
    criterion: str = "rm",
    *,
    search: str = "auto",
    standardize: bool = True,
    covariance: bool = False,
    n_components: int | None = None,
    missing: Any = "raise",
    random_state: Any = 0,
) -> Selection:
    """Select the subset of variables that best represents the principal components.

    For the covariance or correlation matrix S and the subset K, the default criterion is
    ``rm**2 = trace((S @ S)[K, K] @ inv(S[K, K])) / trace(S)``, the fraction of the variance that
    regression on K explains.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features) or (n_features, n_features)
        Data, or their covariance or correlation matrix.
    n_variables : int
        Number of variables to select.
    criterion : str, default="rm"
        "rm" maximizes the explained variance, "gcd" the agreement with the span of the leading
        components, and "rv" the similarity of the configurations of the samples. McCabe's other
        criteria maximize the "determinant" of the subset, minimize the sum of squared "residual"
        covariances, or maximize the "canonical" correlations with the other variables. "b4" keeps
        one variable for each leading component. "b2" drops one for each of the last components, and
        "b2-iterated" refits after each.
    search : {"auto", "stepwise", "swap", "anneal", "genetic", "exact"}, default="auto"
        Search algorithm. "swap" is at least as good as "stepwise", and the two random searches are
        at least as good as "swap". "exact" is branch and bound, within the limit "exact_subsets".
        "auto" is "exact" for up to 100,000 subsets, and otherwise "anneal".
    standardize : bool, default=True
        Whether to use correlations, which makes the result independent of units.
    covariance : bool, default=False
        Whether `X` is a covariance or correlation matrix.
    n_components : int or None, default=None
        Number of components for "gcd". None means `n_variables`.
    random_state : int, Generator, RandomState or None, default=0
        Seed of the random searches.

    Returns
    -------
    Selection
        Its `variables` are the names of the selected variables, or their indices if they have no
        names, and `positions` are their indices. `rm`, `gcd` and `rv` are the criteria, each at
        most 1.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 6.3.
    * McCabe, G.P. (1984). Principal variables. *Technometrics*, 26, 137-144.
    * Cadima, J.F.C.L. and Jolliffe, I.T. (2001). Variable selection and the interpretation of
      principal subspaces. *J. Agri. Biol. Environ. Statist.*, 6, 62-79.

    Examples
    --------
    >>> import fastpca as fp
    >>> R = [[1, 0.9, 0.8, 0], [0.9, 1, 0.9, 0], [0.8, 0.9, 1, 0], [0, 0, 0, 1]]
    >>> fp.select_variables(R, 2, covariance=True).variables
    [1, 3]
    """
    settings.check_choice("criterion", criterion, CRITERIA)
    settings.check_choice("search", search, SEARCHES)
    options = TableOptions(standardize=standardize, missing=missing)
    table = to_table(X, dim=X.dims[0] if covariance and hasattr(X, "dims") else None)
    limit_name = "elimination_features" if criterion == "b2-iterated" else "selection_features"
    require_within_limit(
        limit_name,
        table.columns.size,
        f"select_variables with criterion={criterion!r}",
        "pass fewer columns",
    )
    if criterion not in RULES:
        require_subset_size(n_variables)
    found = from_matrix(options, X, None)[0] if covariance else from_table(options, table)
    used = np.flatnonzero(found.scatter.diagonal)
    S = found.scatter.to_dense()[used][:, used] / found.scatter.diagonal.sum()
    values, axes = Scatter(S).leading(len(S))
    rank = int((values > 1e-12 * values[0]).sum())
    count = check_integer(n_variables, "n_variables", 1, rank, "the rank of the data")
    pcs = check_integer(count if n_components is None else n_components, "n_components", 1, rank)
    criteria = _criteria(S, values[:rank], axes[:rank], pcs)
    if criterion in RULES:
        kept, search = _by_rule(S, axes, count, criterion), "none"
    else:
        kept, search = best_subset(criteria(criterion), count, search, random_state)
    rm, gcd, rv = (float(criteria(name)(kept[None])[0]) for name in ("rm", "gcd", "rv"))
    names = table.columns.names() or range(table.columns.size)
    return Selection(
        [names[i] for i in used[kept]], used[kept], rm**0.5, gcd / (pcs * count) ** 0.5,
        float(rv / (values @ values)) ** 0.5, criterion, search,
    )  # fmt: skip
