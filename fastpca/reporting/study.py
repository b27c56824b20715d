"""The steps of a careful PCA: diagnose, fit, count, interpret and check."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fastpca import exceptions
from fastpca.backends.host import NumpyBackend
from fastpca.inference.bootstrap import bootstrap
from fastpca.inference.diagnostics.outliers import Outliers, outliers
from fastpca.inference.selection.choice import choose_components
from fastpca.inference.selection.parallel import ParallelAnalysis, parallel_analysis
from fastpca.inputs.roles import Roles
from fastpca.models.pca import PCA
from fastpca.models.projection import whitening
from fastpca.models.tables.robust import RobustPCA
from fastpca.numerics.robust import MAD
from fastpca.reporting.markup import format_percent
from fastpca_kernels.matrices import slices

EXTREME = 3.5  # robust standard deviations
MOST_KEPT = 10  # components that are interpreted, unless more are asked for
RULES_UP_TO = 20_000  # rows, for the rules that refit
UNEVEN = 5  # the ratio of standard deviations from which units may decide
ROBUST_ROWS = 10_000  # a random choice of so many fixes the robust fit well enough
BINS = 24
RESAMPLE_COUNT = 20  # the default intervals of loadings come from the bootstrap's jackknife
MIN_BOOTSTRAP_ROWS, MAX_BOOTSTRAP_VALUES = 10, 5_000_000
DIAGNOSIS = ["missing", "mean", "sd", "min", "median", "max", "skewness", "extreme"]


def scale_warning(spreads: pd.Series) -> str | None:
    """If the units may decide a covariance PCA."""
    shares = (spreads / spreads.max()) ** 2
    if spreads.max() < UNEVEN * spreads.min():
        return None
    return (
        f"The standard deviations differ by a factor of {spreads.max() / spreads.min():,.0f}, "
        f"and {spreads.idxmax()} alone has {format_percent(1 / shares.sum())} of the variance."
    )


def _middles(ordered: np.ndarray, counts: np.ndarray) -> np.ndarray:
    rows = np.arange(len(ordered))
    return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2


def _describe(rows: np.ndarray, extreme: float) -> np.ndarray:
    """The statistics of `DIAGNOSIS`, for each row's values other than NaN."""
    ordered = np.array(rows, order="C")
    ordered.sort()
    is_known = ~np.isnan(ordered)
    counts = is_known.sum(axis=1)
    means, medians = ordered.sum(axis=1, where=is_known) / counts, _middles(ordered, counts)
    white = np.where(is_known, ordered - means[:, None], 0)
    spreads = np.sqrt(np.vecdot(white, white) / (counts - 1))
    white /= spreads[:, None]
    apart = abs(ordered - medians[:, None])
    apart.sort()
    robust = MAD * _middles(apart, counts)
    far = (apart > extreme * np.where(robust > 0, robust, spreads)[:, None]).sum(axis=1)
    last, skewness = ordered[np.arange(len(rows)), counts - 1], np.vecdot(white**2, white) / counts
    return np.c_[
        rows.shape[1] - counts, means, spreads, ordered[:, 0], medians, last, skewness, far
    ]


@dataclass
class Study:
    roles: Roles
    n_components: Any = None
    standardize: bool = False
    missing: Any = "fill"

    def __post_init__(self) -> None:
        X = self.roles.variables
        self.model = PCA(self.n_components, standardize=self.standardize, missing=self.missing).fit(
            X
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self.model.transform(self.roles.variables)

    @cached_property
    def is_kept(self) -> np.ndarray:
        return self.scores.iloc[:, 0].notna().to_numpy()

    @cached_property
    def data(self) -> pd.DataFrame:
        """Without gaps, as the model has dealt with them."""
        X = self.roles.variables
        if self.model.gaps_ is None:
            return X
        return self.model.fill(X).loc[self.is_kept, ~self.model.mask_]

    @property
    def groups(self) -> Any:
        groups = self.roles.groups
        return None if groups is None else groups.to_numpy()[self.is_kept]

    def _fit(self, X: Any, standardize: bool) -> PCA:
        with exceptions.suppress_warnings():
            return PCA(min(max(self.count + 1, 20), *X.shape), standardize=standardize).fit(X)

    @cached_property
    def null(self) -> ParallelAnalysis:
        with exceptions.suppress_warnings():
            return parallel_analysis(self.data, standardize=self.standardize, n_resamples=200)

    @cached_property
    def count(self) -> int:
        """How many components are interpreted."""
        if self.n_components is not None:
            return self.model.n_components_
        return int(np.clip(self.null.n_components, 2, MOST_KEPT))

    @cached_property
    def fits(self) -> dict[bool, PCA]:
        """By whether they are standardised."""
        return {each: self._fit(self.data, each) for each in (False, True)}

    @property
    def own(self) -> PCA:
        return self.fits[self.standardize]

    @cached_property
    def rules(self) -> pd.DataFrame:
        with exceptions.suppress_warnings():
            X = self.data if len(self.data) <= RULES_UP_TO else None
            model = self.own if X is not None else PCA(standardize=self.standardize).fit(self.data)
            rules = choose_components(model, X, n_resamples=200)
        # Without X the rules could not allow for heavy tails.
        rules.loc[["recommended", "parallel analysis"], "n_components"] = self.null.n_components
        return rules

    @cached_property
    def loading_estimate(self) -> Any:
        """The bootstrap of the interpreted loadings, or None if the table's size rules it out."""
        if len(self.data) < MIN_BOOTSTRAP_ROWS or self.data.size > MAX_BOOTSTRAP_VALUES:
            return None
        with exceptions.suppress_warnings():
            model = PCA(self.count, standardize=self.standardize).fit(self.data)
            return bootstrap(model, self.data, RESAMPLE_COUNT).components

    @cached_property
    def diagnosis(self) -> pd.DataFrame:
        """A row for each variable."""
        X = self.roles.variables
        rows, found = X.to_numpy().T, np.empty((X.shape[1], len(DIAGNOSIS)))

        def work(part: slice) -> None:
            found[part] = _describe(rows[part], self.extreme)

        with NumpyBackend(rows.size) as backend:
            backend.map_reduce(work, slices(len(rows), max(2**16 // len(X), 1)))
        return pd.DataFrame(found, X.columns, DIAGNOSIS).astype({"missing": int, "extreme": int})

    def histogram(self, name: Any) -> np.ndarray:
        values = self.roles.variables[name].dropna()
        least, most = self.diagnosis.loc[name, ["min", "max"]]
        bins = ((values.to_numpy() - least) * (BINS / (most - least))).astype(int)
        return np.bincount(bins.clip(max=BINS - 1))

    @property
    def extreme(self) -> float:
        """In a long table, more than few normal values exceed 3.5 standard deviations."""
        return max(EXTREME, -float(ndtri(0.1 / len(self.roles.variables))))

    @cached_property
    def systematic_gaps(self) -> list[tuple[Any, Any]]:
        """Variables whose gaps go with high or low values of another, and that other."""
        X, counts = self.roles.variables, self.diagnosis["missing"]
        gappy = counts.index[(counts >= 5) & (counts <= len(X) - 5)]
        if not len(gappy):
            return []
        is_gap = X[gappy].isna().to_numpy() * 1.0
        is_gap -= is_gap.mean(axis=0)
        white = np.nan_to_num(((X - self.diagnosis["mean"]) / self.diagnosis["sd"]).to_numpy())
        sizes = abs(is_gap.T @ white) * whitening((is_gap**2).T @ ~np.isnan(X.to_numpy()))
        limit = -ndtri(0.005 / sizes.size)
        return [
            (name, X.columns[row.argmax()])
            for name, row in zip(gappy, sizes, strict=True)
            if row.max() > limit
        ]

    @cached_property
    def outliers(self) -> Outliers:
        """By a robust fit to the standardised variables, at a level that few normal rows pass."""
        count = max(min(self.count, min(self.data.shape) - 1), 1)
        with exceptions.suppress_warnings():
            some = np.random.default_rng(0).permutation(len(self.data))[:ROBUST_ROWS]
            model = RobustPCA(count, standardize=True).fit(self.data.iloc[np.sort(some)])
        return outliers(model, self.data, level=max(0.99, 1 - 0.25 / len(self.data)))

    def agreement(self, other: PCA, rows: Any = slice(None)) -> pd.DataFrame:
        """For each component: the closest of another fit, and how well the two scores agree."""
        X = self.data.to_numpy()[rows]
        ours, theirs = (each.transform(X)[:, : self.count + 1] for each in (self.own, other))
        ours, theirs = (each - each.mean(axis=0) for each in (ours[:, : self.count], theirs))
        ours, theirs = (each * whitening((each**2).sum(axis=0)) for each in (ours, theirs))
        sizes = abs(ours.T @ theirs)
        best = sizes.argmax(axis=1)
        return pd.DataFrame(
            {
                "share": self.own.explained_variance_ratio_[: len(best)],
                "closest": [f"PC{i + 1}" for i in best],
                "its share": other.explained_variance_ratio_[best],
                "correlation": sizes.max(axis=1),
            },
            [f"PC{i + 1}" for i in range(len(best))],
        )

    @cached_property
    def under_scaling(self) -> pd.DataFrame:
        return self.agreement(self.fits[not self.standardize])

    @cached_property
    def without_outliers(self) -> pd.DataFrame | None:
        """None if there are no outliers, or too few other rows."""
        is_regular = np.asarray(self.outliers.regular)
        if is_regular.all() or is_regular.sum() < 3:
            return None
        return self.agreement(self._fit(self.data[is_regular], self.standardize), is_regular)
