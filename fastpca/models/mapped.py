"""The PCA of a table in another inner product of its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.backends.host import NumpyBackend
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import table_goal, warn_beyond_rank
from fastpca.inputs.values import survey
from fastpca.models.derived import Derived, EngineOptions, on_host, plain_table
from fastpca.models.preparing import Preparation
from fastpca.solvers.signs import fix_signs
from fastpca.solvers.svd import compute_svd


def times(rows: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """The factor is a matrix, or the diagonal of one."""
    return rows * factor if factor.ndim == 1 else rows @ factor


class Mapped(EngineOptions, Derived):
    """Scores are ``(X - mean_) @ forward @ axes.T``, and `components_` are ``axes @ backward``."""

    def _of_image(
        self, table: Table, values: np.ndarray, forward: np.ndarray, backward: np.ndarray,
        divisor: float, center: bool = True, weights: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        """The weighted cross-products of the `values` over the divisor are the covariances."""
        goal = table_goal(self.n_components, len(values), forward.shape[-1], allow_share=True)

        def job(backend: Backend) -> tuple[Any, ...]:
            own = table._replace(values=values).loaded(backend)
            data, moments, mean, *_ = survey(backend, own, center, weights)
            variances = moments.squares / divisor
            if forward.ndim == 1:
                data = replace(data, scale=data.scale * backend.asarray(forward))
            else:
                image = plain_table(data.combine_columns(backend.asarray(forward.T)).T)
                data, moments, *_ = survey(backend, image, center, weights)
            svd_result = compute_svd(data, moments, center, goal, self._options(), False)
            return replace(svd_result, right=to_host(svd_result.right)), mean, variances

        found, mean, variances = on_host(self.backend, values, job, goal.initial_count)
        patterns, ones = times(found.right, backward), np.ones(len(mean))
        filters = times(found.right, forward.T) * fix_signs(NumpyBackend(0), patterns)[:, None]
        warn_beyond_rank(self.n_components, found.values)
        self._learn(
            table, Preparation(mean, ones, ones, ones == 0, variances), (patterns, filters),
            found.values**2 / divisor, found.norm**2 / divisor, len(values), found.info,
        )  # fmt: skip
        self.singular_values_ = found.values
