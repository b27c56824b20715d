"""What a bootstrap returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastpca.backends.devices import to_host
from fastpca.inference import corrections
from fastpca.inference.estimates import Bootstrapped, BootstrappedLoadings, describe
from fastpca.inference.labels import unlabelled


@dataclass(frozen=True, repr=False, eq=False)
class _Resampled:
    mixing: Any
    mixed: Any
    method: str
    block_length: int | None
    n_resamples: int

    def _describe(self, first: Bootstrapped, second: Bootstrapped, names: tuple[str, str]) -> str:
        scheme = {"rows": "rows", "residual": "residuals", "indices": "the given indices"}.get(
            self.method, f"{self.method} blocks of {self.block_length}"
        )
        notes = [corrections.MIXED if is_mixed else "" for is_mixed in unlabelled(self.mixed)]
        title = f"Bootstrap of {self.n_resamples} resamples of {scheme}"
        return describe(title, first, second, notes, names)


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(_Resampled):
    """What `bootstrap` found.

    Attributes
    ----------
    explained_variance, explained_variance_ratio
        Each has `estimate`, `bias_corrected`, ``interval(level, method)``, `reasons`,
        `standard_error`, `bias` and `replicates`. `reasons` says why a mode has no interval.
    components
        Has `estimate`, `bias_corrected`, ``interval(level, method)``, `reasons` and
        `standard_error`.
    subspace_loss
        For the first q modes, the sum of the squared sines of the angles between their space and
        the replicate's. It has `replicates` and percentile intervals; its `bias` is the mean loss.
    mixing
        The share of replicates whose mode of the same rank is over 45 degrees away.
    mixed
        Whether the mode should not be interpreted by itself. For a real `PCA` or `EOF`, a test at
        5% does not tell its eigenvalue from a neighbor's. For other models, `mixing` exceeds 5%.
    method, block_length, n_resamples
    """

    explained_variance: Bootstrapped
    explained_variance_ratio: Bootstrapped
    components: BootstrappedLoadings
    subspace_loss: Bootstrapped

    def summary(self) -> str:
        """A table of the variances and their errors."""
        return self._describe(
            self.explained_variance, self.explained_variance_ratio, ("variance", "share")
        )

    __repr__ = summary


@dataclass(frozen=True, repr=False, eq=False)
class CoupledBootstrap(_Resampled):
    """What `bootstrap` found for a model of two sets.

    Attributes
    ----------
    singular_values, correlations
        Each has the fields of a variance in `Bootstrap`. To learn whether a mode is real, use
        `permutation_test`.
    components : a tuple for X and y
    mixing, mixed, method, block_length, n_resamples : as for one set
    """

    singular_values: Bootstrapped
    correlations: Bootstrapped
    components: tuple[BootstrappedLoadings, ...]

    def summary(self) -> str:
        """A table of the singular values and correlations, and their errors."""
        return self._describe(self.singular_values, self.correlations, ("singular", "correl."))

    __repr__ = summary


def require_bootstrap_of(model: Any, result: Any, name: str) -> None:
    if not isinstance(result, Bootstrap | CoupledBootstrap):
        raise TypeError(
            f"{name} must be the result of fp.bootstrap, not a {type(result).__name__}."
        )
    is_coupled = isinstance(result, CoupledBootstrap)
    theirs = (
        result.components[0] if isinstance(result, CoupledBootstrap) else result.components
    )._estimate
    own = to_host(getattr(model, "x_", model).components_)[: len(theirs)]
    if (
        is_coupled != hasattr(model, "x_")
        or own.shape != theirs.shape
        or not np.allclose(own, theirs, atol=1e-4)
    ):
        raise ValueError(f"{name} is the bootstrap of another model. Run fp.bootstrap on this one.")
