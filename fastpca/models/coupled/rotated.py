"""Rotated pairs of patterns (Cheng and Dunkerton 1995)."""

from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from sklearn.base import clone

from fastpca.backends.devices import place_like, to_host
from fastpca.inputs.axes import Axis
from fastpca.models.coupled.pair import Pair
from fastpca.models.loadings import simplest
from fastpca.models.rotated import RotationOptions
from fastpca.numerics.coupling import strengths


class RotatedPair(RotationOptions, Pair):
    """What `rotate` gives for two sets: one rotation that makes both sets of patterns simple.

    Under "sqrt", patterns have the length of the root of their singular value, or for a whitened
    side that of their scores' deviation, which an orthogonal rotation leaves uncorrelated.
    """

    @property
    def _is_whitened(self) -> tuple[bool, bool]:  # type: ignore[override]
        return self.model._is_whitened

    def _match(self, first: Axis, second: Axis) -> Any:
        return self.model._match(first, second)

    def _mixtures(
        self, patterns: list[np.ndarray], covariances: np.ndarray, chosen: np.ndarray
    ) -> tuple[Any, ...]:
        """The rotation, each side's new patterns and scores by its old, and their covariances."""
        count, values = len(patterns[0]), strengths(covariances, self._is_whitened)[0][chosen]
        lengths = []
        for index, is_whitened in enumerate(self._is_whitened):
            own = covariances.diagonal()[index * count :][chosen] ** 0.5
            each = own if is_whitened else abs(values) ** (1 if any(self._is_whitened) else 0.5)
            lengths.append(
                each / np.linalg.norm(each) if self.scaling == "sqrt" else np.ones(len(chosen))
            )
        loadings = np.concatenate(
            [side[chosen].T * each for side, each in zip(patterns, lengths, strict=True)]
        )
        rotation, shown, duals = simplest(loadings, self._criterion(), self.random_state), [], []
        for side, each in zip(patterns, lengths, strict=True):
            mixture = rotation.T * each
            mixture /= np.linalg.norm(mixture @ side[chosen], axis=1, keepdims=True)
            shown.append(mixture @ np.eye(count)[chosen])
            duals.append(np.linalg.inv(mixture).T @ np.eye(count)[chosen])
        both = block_diag(*duals)
        mixed = both @ covariances @ both.T
        order = np.argsort(-strengths(mixed, self._is_whitened)[0], kind="stable")
        twice = np.r_[order, len(order) + order]
        return (
            rotation[:, order],
            [each[order] for each in shown],
            [each[order] for each in duals],
            mixed[np.ix_(twice, twice)],
        )

    def _rotate(self, fitted: Any) -> Self:
        if self.scaling == "inverse":
            raise ValueError(
                "scaling='inverse' applies to one set of variables. Use 'sqrt' or 'unit'."
            )
        values = to_host(fitted.singular_values_)
        chosen, (x, y) = self._chosen(values * (values > 1e-12 * values.max())), fitted._sides()
        patterns = [to_host(side.components_).astype(float) for side in (x, y)]
        rotation, shown, duals, covariances = self._mixtures(patterns, fitted._covariances, chosen)
        count = len(chosen)
        sides = (
            x._mixed(shown[0], duals[0], duals[1], covariances[:count, :count]),
            y._mixed(shown[1], duals[1], duals[0], covariances[count:, count:]),
        )
        self._norm, self._pairing, self._forecast, self._ridges = (
            fitted._norm,
            fitted._pairing,
            fitted._forecast,
            fitted._ridges,
        )
        self._keep(*sides, covariances)
        self._chosen_modes, self.rotation_ = chosen, place_like(rotation, x.components_)
        return self

    def fit(self, X: Any, y: Any = None, *, dim: Any = None) -> Self:
        """Fit a copy of the model, and rotate it."""
        return self._rotate(clone(self.model).fit(X, y, dim=dim))

    def _title(self) -> str:
        return f"{self.method.capitalize()}-rotated {type(self.model).__name__}"
