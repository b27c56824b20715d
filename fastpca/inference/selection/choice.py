"""Every rule for the number of components, side by side (Jolliffe, Section 6.1)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import chdtrc
from sklearn.base import clone

from fastpca import backends, exceptions
from fastpca.backends import Backend
from fastpca.backends.devices import is_sparse
from fastpca.docstrings import INFERENCE_ENTRIES, add_shared_entries
from fastpca.inference.arguments import check_level, check_resamples
from fastpca.inference.bootstrap_results import MAX_MIXING
from fastpca.inference.north import find_classical_ties
from fastpca.inference.plans import make_plan
from fastpca.inference.replicates import replicate
from fastpca.inference.sample import Sample, terms_of
from fastpca.inference.selection.cross_validation import validate
from fastpca.inference.selection.independent_null import NullComparison
from fastpca.inference.selection.parallel import ParallelOptions
from fastpca.inference.spectrum import Analysis, Spectrum
from fastpca.numerics import rules
from fastpca.numerics.persistence import PERSISTENT
from fastpca.solvers.options import SolverOptions

Choice = tuple[int, str]  # how many, and a note

WHOLE_UP_TO = 4000  # of a larger matrix, only the leading eigenvalues are found
LEADING = 100
TESTED_MODES = 20  # by the rules that refit
MOST_WORK = 5e11  # multiplications for one rule: some seconds
MAX_SPARSE_WORK = 2e10
STABILITY_RESAMPLES = 200
VELICER_FEATURES = 1000


class _LeftOut(Exception):
    pass


def _require(condition: Any, reason: str) -> None:
    if not condition:
        raise _LeftOut(reason)


@dataclass
class _Rules:
    analysis: Analysis
    options: ParallelOptions

    @cached_property
    def spectrum(self) -> Spectrum:
        model = self.analysis.model
        is_large = min(model.n_samples_ or 0, model.n_features_in_) > WHOLE_UP_TO
        return (
            self.analysis.spectrum(LEADING) if is_large else self.analysis.estimate_whole_spectrum()
        )

    @property
    def _tested_count(self) -> int:
        if self.analysis.sample is None:
            return self.analysis.count
        return min(TESTED_MODES, len(self.spectrum.values))

    @cached_property
    def _effective_samples(self) -> np.ndarray:
        """Of each tested mode. Only a time series needs their scores, and so a refit."""
        sample = self.analysis.sample
        if sample is not None and sample.time_order is None:
            return np.full(self._tested_count, self._samples())
        return self.tested.effective_samples()

    @cached_property
    def tested(self) -> Analysis:
        """The model with as many modes as the rules that look at each of them should see."""
        analysis, count = self.analysis, self._tested_count
        if analysis.sample is None or analysis.count == count:
            return analysis
        X = analysis.sample.X
        with exceptions.suppress_warnings():
            model = clone(analysis.model).set_params(n_components=count)
            model.fit(X, dim=getattr(analysis.sample.table.rows, "dims", None))
        return Analysis(model, X, analysis.task)

    def _samples(self) -> float:
        _require(self.analysis.model.n_samples_, "it needs n_samples")
        return self.analysis.samples

    def _sample(self, multiplications: float, function: str) -> Sample:
        """`multiplications` are for each cell of the table."""
        if self.analysis.sample is None:
            raise _LeftOut("it needs X")
        work = self._samples() * self.spectrum.features * multiplications
        # These rules make a sparse table dense, so they cost far more fits than for a dense one.
        limit = MAX_SPARSE_WORK if is_sparse(self.analysis.sample.table.values) else MOST_WORK
        _require(work <= limit, f"X is too large for a quick answer: call {function}")
        assert self.tested.sample is not None
        return self.tested.sample

    def _require_independence(self) -> None:
        is_persistent = self._samples() > PERSISTENT * self._effective_samples.min()
        _require(not is_persistent, "successive samples are correlated")

    def _among(self, count: int, seen: int, note: str) -> Choice:
        """A rule that keeps all the `seen` modes might have kept more."""
        is_open = count >= seen and (
            seen < len(self.spectrum.values) or not self.spectrum.is_complete
        )
        return min(
            count, seen
        ), f"or more, as all {seen} that were examined pass" if is_open else note

    def _of_values(self, count: int, note: str) -> Choice:
        return self._among(count, len(self.spectrum.values), note)

    def share(self, share: float) -> Choice:
        values = self.spectrum.values
        count, note = rules.for_share(values, self.analysis.total, share), f"they hold {share:.0%}"
        return (count, note) if count <= len(values) else self._of_values(count, note)

    def above_mean(self, factor: float) -> Choice:
        spectrum = self.spectrum
        count = rules.above_mean(spectrum.values, self.analysis.total, spectrum.features, factor)
        return self._of_values(count, f"above {f'{factor} of ' * (factor != 1)}the mean eigenvalue")

    def broken_stick(self) -> Choice:
        model, values = self.analysis.model, self.spectrum.values
        pieces = int(min(self.spectrum.features, (model.n_samples_ or np.inf) - terms_of(model)))
        passes = values[:pieces] > rules.broken_stick(pieces)[: len(values)] * self.analysis.total
        return self._of_values(rules.leading_run(passes), "above the pieces of a random stick")

    def elbow(self) -> Choice:
        spectrum = self.spectrum
        is_enough = spectrum.is_complete or len(spectrum.values) >= rules.SCREE_POINTS
        _require(is_enough, "it needs X, or more components")
        values = np.r_[
            spectrum.values,
            [0] * (spectrum.is_complete and len(spectrum.values) < spectrum.features),
        ]
        _require(len(values) >= 3, "it needs 3 eigenvalues")
        return rules.before_elbow(values), "before the bend of the scree graph"

    @cached_property
    def _comparison(self) -> NullComparison | None:
        return self.options.compare(self.analysis)

    def parallel(self) -> Choice:
        sample_count, comparison = self._samples(), self._comparison
        if comparison is None:
            raise _LeftOut("it needs X, or all components")
        note = f"above {self.options.quantile:.0%} of independent noise"
        if (comparison.n_effective or sample_count) * PERSISTENT < sample_count:
            note += f" of {comparison.n_effective} effective samples"
        return self._of_values(comparison.count_significant(self.options.quantile), note)

    def recommended(self) -> Choice:
        count, note = self.parallel()
        if note.startswith("or more"):
            return count, note
        return count, "by parallel analysis" if count else "no component stands out from the noise"

    def bartlett(self) -> Choice:
        spectrum, freedom = self.spectrum, self.analysis.freedom(self._samples())
        _require(not spectrum.is_correlation, "it holds for a covariance matrix only")
        _require(freedom >= spectrum.features, "it needs more samples than features")
        _require(spectrum.is_complete, "it needs every eigenvalue")
        _require(len(spectrum.values) == spectrum.features, "it needs a matrix of full rank")
        self._require_independence()
        for kept in range(spectrum.features - 1):
            block = slice(kept, spectrum.features)
            statistic, df = rules.equality_statistic(spectrum.values, block, freedom)
            if chdtrc(df, statistic) > 0.05:
                return kept, "the rest could be equal, at the 5% level"
        return spectrum.features, "even the last two differ, at the 5% level"

    def velicer(self) -> Choice:
        spectrum = self.spectrum
        _require(
            spectrum.is_correlation and not np.ptp(spectrum.weights),
            "it needs a correlation matrix",
        )
        _require(
            3 <= spectrum.features <= VELICER_FEATURES, f"it takes 3 to {VELICER_FEATURES} features"
        )
        _require(spectrum.is_complete, "it needs X, or all components")
        spectrum = self.analysis.spectrum(with_components=True)
        assert spectrum.components is not None
        components = spectrum.components[:, spectrum.components.any(axis=0)]
        means = rules.partial_correlations(
            spectrum.values, components, min(spectrum.features - 2, LEADING)
        )
        return int(means.argmin()), "the least mean squared partial correlation"

    def north(self) -> Choice:
        self._samples()
        errors = self.spectrum.values[: self._tested_count] * np.sqrt(2 / self._effective_samples)
        count = rules.leading_run(~find_classical_ties(self.spectrum, self.analysis.total, errors))
        return self._among(count, self._tested_count, "before the first that is not separated")

    def stability(self) -> Choice:
        """Besse and de Falguerolles (1993): how far resamples turn the span of the leading modes.

        A span turns exactly as far as its complement. Beyond half of the dimensions its stability
        is therefore that of the last components, and says nothing about the first.
        """
        short = min(self._samples(), self.spectrum.features)
        is_reduced = short < self.spectrum.features and not self.spectrum.is_correlation
        each = 100 * short / self.spectrum.features if is_reduced else min(short, 200)
        sample = self._sample(STABILITY_RESAMPLES * each, "fp.bootstrap")
        dimension = min(self.analysis.freedom(self._samples()), self.spectrum.features)
        examined_count = min(sample.count, int(dimension) // 2)
        _require(examined_count, "it needs 2 features and 3 samples")
        plan = make_plan(sample, STABILITY_RESAMPLES, "auto", None, None, self.options.key)

        def job(backend: Backend) -> tuple[int]:
            losses = replicate(plan.route(sample, backend)[0], None).losses[: plan.size]
            # A loss of a half is one angle of 45 degrees.
            is_stable = (losses[:, :examined_count] > 0.5).mean(axis=0) <= MAX_MIXING
            return (rules.last_above(is_stable, 0),)

        count = backends.run(sample.backend_name, sample.table.values, job, sample.count, plan.size)
        return self._among(count[0], examined_count, "the largest subspace that resamples keep")

    def cross_validation(self, method: str) -> Choice:
        _require(self.analysis.sample, "it needs X")
        short = min(self.analysis.freedom(self._samples()), self.spectrum.features)
        _require(short >= 3, "it needs 3 features and 4 samples")
        self._require_independence()
        each = 20000 if method == "wold" else 4 * short
        sample = self._sample(each * self._tested_count, "fp.cross_validate")
        note = "while R is below 1" if method == "wold" else "up to the last W above 1"
        count = validate(sample, method, is_brief=True).n_components
        return self._among(count, sample.count, note)


@add_shared_entries(INFERENCE_ENTRIES)
def choose_components(
    model: Any, X: Any = None, *, share: float = 0.9, n_resamples: int = 1000, random_state: Any = 0
) -> Any:
    """Recommend a number of components, and tabulate the results of the usual rules.

    Parameters
    ----------
    model : PCA or EOF
        A fitted model. With `X`, its number of components does not matter.
    X : array-like of shape (n_samples, n_features) or None, default=None
        Training data. Without it, the rules that need the samples are omitted.
    share : float, default=0.9
        Fraction of the variance for the rule "cumulative share".
    n_resamples : int, default=1000
        Number of resamples for parallel analysis.

    Returns
    -------
    pandas.DataFrame
        The row "recommended", then one row for each rule, with the columns `n_components` and
        `note`. A rule that does not apply has no number, and its note gives the reason.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 6.1.

    Examples
    --------
    >>> import numpy as np, fastpca as fp
    >>> rng = np.random.default_rng(0)
    >>> X = np.repeat(rng.standard_normal((200, 3)), 4, axis=1) + rng.standard_normal((200, 12))
    >>> table = fp.choose_components(fp.PCA(standardize=True).fit(X), X)
    >>> table.n_components[["recommended", "Kaiser", "Velicer", "Bartlett"]].tolist()
    [3, 3, 3, <NA>]
    """
    import pandas

    share, key = check_level(share, "share"), SolverOptions("auto", None, random_state).key()
    options = ParallelOptions(check_resamples(n_resamples), key)
    choose = _Rules(Analysis(model, X, "choose_components"), options)
    every: dict[str, Callable[[], Choice]] = {
        "recommended": choose.recommended,
        "cumulative share": lambda: choose.share(share),
        "Kaiser": lambda: choose.above_mean(1),
        "Jolliffe": lambda: choose.above_mean(0.7),
        "broken stick": choose.broken_stick,
        "elbow": choose.elbow,
        "parallel analysis": choose.parallel,
        "Bartlett": choose.bartlett,
        "Velicer": choose.velicer,
        "Eastment-Krzanowski": lambda: choose.cross_validation("eastment-krzanowski"),
        "Wold": lambda: choose.cross_validation("wold"),
        "North": choose.north,
        "bootstrap": choose.stability,
    }
    rows: list[tuple[int | None, str]] = []
    for rule in every.values():
        try:
            rows.append(rule())
        except _LeftOut as reason:
            rows.append((None, f"left out: {reason}"))
    table = pandas.DataFrame(rows, pandas.Index(list(every), name="rule"), ["n_components", "note"])
    return table.astype({"n_components": "Int64"})
