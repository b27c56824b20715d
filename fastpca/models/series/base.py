"""How a model of a series reads it, prepares it and checks its times."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags, TransformerTags

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import to_host
from fastpca.docstrings import PCA_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.records import record_of
from fastpca.inputs.weights import column_weights, refuse_t_mode_areas
from fastpca.models.eof import EOF
from fastpca.models.fitting import Fit
from fastpca.models.options import FieldOptions
from fastpca.models.prepared import Prepared
from fastpca.models.preparing import Analysed, prepare
from fastpca.models.recipe import Recipe
from fastpca.models.spans import Span, pcs_goal, require_real, span_of, usual_pcs

FEW = 20
ROUNDED_SPAN = 0.01  # variances down to this share of the first survive single precision

Work = Callable[[Span, Recipe, np.ndarray], tuple[Fit, dict[str, Any]]]


class FieldModel(FieldOptions, Prepared):
    """A model with the options of `EOF`, for real data."""

    def _recipe(self) -> Recipe:
        recipe = super()._recipe()
        if recipe.policy.missing == "pairwise":
            raise ValueError(
                f"missing='pairwise' gives no complete series for {type(self).__name__}. Use "
                "'fill'."
            )
        return recipe

    def _read(self, X: Any, y: Any, dim: Any) -> Table:
        table = super()._read(X, y, dim)
        require_real(table.values, type(self).__name__)
        self._recipe().divisor(table.rows.size, table.rows.size)
        return table

    def _prepare(
        self,
        backend: Backend,
        table: Table,
        used: np.ndarray | None = None,
        *,
        is_whitened: bool = False,
    ) -> tuple[Analysed, str]:
        """Also the kind of weights."""
        weights, weighting = column_weights(self.weights, table)
        refuse_t_mode_areas(weighting, "This model")
        return prepare(
            backend,
            table,
            self._recipe(),
            used,
            weights,
            weighting == "given",
            is_whitened=is_whitened,
        ), weighting

    def _principal(
        self, table: Table, n_pcs: Any, name: str = "n_pcs", used: np.ndarray | None = None
    ) -> EOF:
        """The leading EOFs under this model's options. "auto" is all of them if they are few."""
        samples, features = table.values.shape
        if isinstance(n_pcs, str) and n_pcs == "auto":
            is_few = 2 * features <= samples
            n_pcs = (
                None
                if is_few
                else min(usual_pcs(samples, self._get_n_components()), features, samples)
            )
        if name == "n_pcs":
            pcs_goal(n_pcs, min(samples, features))
        options = {field.name: getattr(self, field.name) for field in fields(FieldOptions)}
        model = EOF(**options | {"n_components": n_pcs})
        model._fit(table, used, False)
        refuse_t_mode_areas(model.weighting_, type(self).__name__)
        if not model.total_variance_:
            raise ValueError("X has no variance: every feature is constant. Check the selection.")
        return model


class SeriesModel(FieldModel):
    _has_complex_scores = False

    @add_shared_entries(PCA_ENTRIES)
    def fit(self, X: Any, y: Any = None, *, dim: Any = None) -> Self:
        """Fit the model to X, whose samples must be evenly spaced in time.

        Parameters
        ----------
        dim : str, list of str or None, default=None
            Time dimension of an xarray input, and any other dimensions that index separate series,
            such as ensemble members. None selects the time dimension.

        Returns
        -------
        self
            The fitted model.
        """
        self._analyse(self._read(X, y, dim))
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        dtypes = [] if self._has_complex_scores else ["float64", "float32"]
        tags.transformer_tags = TransformerTags(preserves_dtype=dtypes)
        return tags

    def _analyse(self, table: Table) -> None:
        raise NotImplementedError

    def _run(self, table: Table, work: Work, is_leading: bool = False) -> None:
        """`work` gets all the scores and their record, and gives a fit and more attributes.

        Single precision is tried first for a few modes, if they are the leading ones.
        """
        whole, recipe = record_of(table.rows, None), self._recipe()
        count = recipe.n_components
        may_round = is_leading and isinstance(count, Integral) and int(count) <= FEW

        def job(backend: Backend) -> tuple[Fit, dict[str, Any], str]:
            analysed, weighting = self._prepare(backend, table)
            record = (
                whole if analysed.empty is None else record_of(table.rows, to_host(analysed.empty))
            )
            span = span_of(analysed, recipe, may_round=may_round)
            if span.info.precision == "float32":
                with suppress(ValueError):  # such as for a rank that rounding has lowered
                    fit, attributes = work(span, recipe, record)
                    if (
                        len(fit.variances) == count
                        and fit.variances[-1] >= ROUNDED_SPAN * fit.variances[0]
                    ):
                        return fit, attributes, weighting
                span = span_of(analysed, recipe)
            return *work(span, recipe, record), weighting

        fit, attributes, weighting = backends.run(
            self.backend, table.values, job, min(table.values.shape)
        )
        self._keep(fit, table, weighting)
        self.__dict__.update(attributes)


def usable_spreads(model: EOF) -> np.ndarray:
    """The standard deviations of the modes that have variance."""
    variances = to_host(model.explained_variance_)
    return variances[variances > 1e-13 * variances[0]] ** 0.5


def usable_scores(model: EOF, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """Those modes' scores, scaled to one and on the host, and their record."""
    spreads = usable_spreads(model)
    scores = to_host(model.scores_)[:, : len(spreads)] / spreads
    return scores, record_of(rows, np.isnan(scores[:, 0]))
