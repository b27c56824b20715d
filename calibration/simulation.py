"""Runs the trials of a study, and compares each rate with its required range."""

import pkgutil
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
from scipy import stats

from calibration import studies
from calibration.designs import Design

OUTPUT_DIRECTORY = Path("build/calibration")
# A rate fails if it is this unlikely under every true rate in the required range.
FAILURE_PROBABILITY = 0.005


@dataclass(frozen=True)
class Criterion:
    """What a rate measures, and its required range."""

    measure: str
    lower: float
    upper: float


COVERAGE = Criterion("coverage", 0.92, 0.98)
SIZE = Criterion("size", 0.03, 0.07)
MAX_SIZE = Criterion("size", 0.0, 0.07)
ACCURACY = Criterion("correct", 0.9, 1.0)
POWER = Criterion("power", 0.8, 1.0)


@dataclass(frozen=True)
class Study:
    """Procedures that are measured on the same simulated samples.

    `run_trial(design, rng)` returns, for each procedure of `criteria` that applies to the design,
    whether the interval covered, the test rejected or the rule was correct (or the fraction of
    features or samples for which it did), and NaN if the procedure refused. The test suite runs
    `quick_designs` with `quick_trial_count` trials.
    """

    name: str
    run_trial: Callable[[Design, np.random.Generator], Mapping[str, float]]
    criteria: Mapping[str, Criterion]
    designs: Sequence[Design]
    quick_designs: Sequence[Design]
    trial_count: int = 400
    quick_trial_count: int = 100


@dataclass(frozen=True)
class Measurement:
    """The rate of one procedure on one design, among the trials that it did not refuse."""

    procedure: str
    criterion: Criterion
    design: Design
    rate: float
    answer_count: int
    refusal_count: int

    @property
    def is_calibrated(self) -> bool:
        """Whether the rate is within Monte Carlo error of the required range."""
        if not self.answer_count:
            return True
        total = self.rate * self.answer_count
        lower_tail = stats.binom.cdf(round(total), self.answer_count, self.criterion.lower)
        upper_tail = stats.binom.sf(round(total) - 1, self.answer_count, self.criterion.upper)
        return bool(min(lower_tail, upper_tail) > FAILURE_PROBABILITY)

    def __str__(self) -> str:
        refusals = f", {self.refusal_count} refused" if self.refusal_count else ""
        status = "" if self.is_calibrated else "  FAILED"
        return (
            f"{self.procedure} | {self.design} | {self.criterion.measure} {self.rate:.1%} "
            f"of {self.answer_count}{refusals}{status}"
        )


def find_studies() -> list[Study]:
    names = [module.name for module in pkgutil.iter_modules(studies.__path__)]
    modules = [import_module(f"{studies.__name__}.{name}") for name in names]
    return [study for module in modules for study in module.STUDIES]


def measure_design(
    study: Study, design: Design, trial_count: int, seed: int = 0
) -> list[Measurement]:
    rng = np.random.default_rng([seed, zlib.crc32(f"{study.name} {design}".encode())])
    outcomes: dict[str, list[float]] = {}
    for trial_rng in rng.spawn(trial_count):
        for procedure, outcome in study.run_trial(design, trial_rng).items():
            outcomes.setdefault(procedure, []).append(float(outcome))
    measurements = []
    for procedure, values in outcomes.items():
        answers = [value for value in values if not np.isnan(value)]
        measurement = Measurement(
            procedure,
            study.criteria[procedure],
            design,
            rate=float(np.mean(answers)) if answers else np.nan,
            answer_count=len(answers),
            refusal_count=len(values) - len(answers),
        )
        measurements.append(measurement)
    return measurements
