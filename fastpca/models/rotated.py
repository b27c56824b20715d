"""Rotated components (Jolliffe, Sections 7.2 and 11.1)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from fastpca import settings
from fastpca.backends.devices import place_like, to_host
from fastpca.docstrings import PCA_ENTRIES, ROTATION_ENTRIES, add_shared_entries
from fastpca.inputs.axes import Table
from fastpca.inputs.counts import mode_positions
from fastpca.models.linear import LinearModel
from fastpca.models.loadings import simplest
from fastpca.models.pca import PCA
from fastpca.models.prepared import Result
from fastpca.models.series.hilbert import HilbertEOF
from fastpca.numerics.rotation import Criterion
from fastpca_kernels.matrices import Array, compact

SCALINGS = {"sqrt": 0.5, "unit": 0.0, "inverse": -0.5}  # the power of the variance


def _option(name: str) -> Any:
    """That of the model inside."""
    return property(lambda self: getattr(self._inner(), name))


@dataclass(repr=False, eq=False)
class RotationOptions:
    model: Any = None
    method: str = "varimax"
    _: KW_ONLY
    n_modes: int | None = None
    modes: Any = None
    scaling: str = "sqrt"
    kaiser: bool = True
    restarts: int = 10
    gamma: float = 0
    power: float = 4
    random_state: Any = 0

    def _criterion(self) -> Criterion:
        settings.check_choice("scaling", self.scaling, tuple(SCALINGS))
        return Criterion(self.method, self.kaiser, self.restarts, self.gamma, self.power)

    def _chosen(self, variances: np.ndarray) -> np.ndarray:
        rank, wanted = int(np.count_nonzero(variances)), self.n_modes
        if self.modes is not None and wanted is not None:
            raise ValueError("Pass n_modes or modes, not both.")
        if self.modes is not None:
            return mode_positions(self.modes, rank)
        if not rank or not (
            wanted is None or (isinstance(wanted, Integral) and 1 <= wanted <= rank)
        ):
            raise ValueError(
                f"n_modes must be an integer from 1 to {rank}, as the model has {rank} modes with "
                f"variance, not {wanted!r}. Fit more modes to rotate more."
            )
        return np.arange(wanted or rank)


@add_shared_entries(ROTATION_ENTRIES)
class Rotated(RotationOptions, LinearModel):
    """Modes of another model, rotated to simple structure.

    The rotated loadings are ``B = A @ rotation_``, where the columns of A are the scaled
    components. Varimax, for example, maximizes ``(B**2).var(axis=0).sum()``. The rotated modes span
    the same subspace as the selected modes, and give the same reconstruction. `rotate` builds this
    model from one that is already fitted.

    Parameters
    ----------
    model : PCA, EOF, HilbertEOF or None, default=None
        Model that `fit` clones and fits. None means ``PCA()``.
    n_modes : int or None, default=None
        Number of leading modes to rotate. None selects all modes with nonzero variance.
    modes : list of int or None, default=None
        Modes to rotate, counted from 1, as an alternative to `n_modes`.
    scaling : {"sqrt", "unit", "inverse"}, default="sqrt"
        Norm of each component before the rotation: its standard deviation, 1, or the inverse of its
        standard deviation. Under an orthogonal rotation, "unit" keeps the components orthogonal,
        and the others keep the scores uncorrelated. With "inverse", `components_` holds the weights
        that give the scores; otherwise it holds the patterns that reconstruct the data.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Rotated components of unit norm, in order of decreasing variance.
    explained_variance_ : ndarray of shape (n_components,)
        Variance of each rotated score. The sum equals that of the unrotated modes, unless the
        rotation is oblique or ``scaling="inverse"``.
    rotation_ : ndarray of shape (n_components, n_components)
        Matrix that maps the scaled components, as columns, to multiples of the rotated components.
    phi_ : ndarray of shape (n_components, n_components)
        Correlation matrix of the scores.
    retained_ratio_ : float
        Fraction of the total variance that the modes explain together.
    explained_variance_ratio_, singular_values_, total_variance_, mean_, scale_, weights_
    weighting_, var_, mask_, gaps_, n_components_, n_samples_, n_features_in_, feature_names_in_
    info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 7.2 and 11.1.
    * Jolliffe, I.T. (1995). Rotation of principal components: Choice of normalization constraints.
      *J. Appl. Statist.*, 22, 29-35.
    * Richman, M.B. (1986). Rotation of principal components. *J. Climatol.*, 6, 293-335.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> factors = np.random.default_rng(0).standard_normal((500, 2))
    >>> X = factors @ [[2, 2, 0, 0], [0, 0, 1, 1]]
    >>> rotated = fp.Rotated(fp.PCA(2), "promax").fit(X)
    >>> abs(rotated.components_).round(1)
    array([[0.7, 0.7, 0. , 0. ],
           [0. , 0. , 0.7, 0.7]])
    """

    def _inner(self) -> Any:
        model = PCA() if self.model is None else self.model
        if not isinstance(model, PCA | HilbertEOF):
            raise TypeError(
                f"model must be an unrotated PCA, EOF, HilbertEOF or coupled model, not a "
                f"{type(model).__name__}. Bare loadings go to fp.rotate_loadings."
            )
        return model

    backend, standardize, whiten = _option("backend"), _option("standardize"), _option("whiten")
    missing, weights = _option("missing"), _option("weights")
    _is_for_fields, resampling_unit = _option("_is_for_fields"), _option("resampling_unit")

    @property
    def phi_(self) -> Array:
        self._require_fit()
        return self._correlations

    def _mixtures(self, axes: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rotation, and the new components, patterns and filters as mixtures of `axes`."""
        lengths = (variances / variances.max()) ** SCALINGS[self.scaling]
        rotation = simplest(axes.T * lengths, self._criterion(), self.random_state)
        shown = rotation.T * lengths
        shown /= np.linalg.norm(shown, axis=1, keepdims=True)
        dual = np.linalg.inv(shown).conj().T
        patterns, filters = (dual, shown) if self.scaling == "inverse" else (shown, dual)
        order = np.argsort(-(abs(filters) ** 2 @ variances), kind="stable")
        return rotation[:, order], shown[order], patterns[order], filters[order]

    def _rotate(self, fitted: Any) -> Self:
        self._criterion()
        chosen = self._chosen(to_host(fitted.explained_variance_))
        axes, variances = (
            to_host(fitted.components_)[compact(chosen)],
            to_host(fitted.explained_variance_)[chosen],
        )
        rotation, _, patterns, filters = self._mixtures(axes, variances)
        self._derive(fitted, chosen, patterns, filters)
        self.components_ = self._filters if self.scaling == "inverse" else self._patterns
        self.rotation_ = place_like(rotation, self.components_)
        self.retained_ratio_ = float(variances.sum()) / self.total_variance_
        self._chosen_modes = chosen
        self._unrotated = (
            fitted._replica(int(chosen.max()) + 1) if isinstance(fitted, PCA) else None
        )
        return self

    @add_shared_entries(PCA_ENTRIES)
    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None, dim: Any = None) -> Self:
        """Fit a clone of `model` to X, and rotate its modes.

        Parameters
        ----------
        sample_weight : array-like of shape (n_samples,) or None, default=None
            Frequency of each sample, as in `PCA.fit`.

        Returns
        -------
        self
            The fitted model.
        """
        self._criterion()
        options = {"sample_weight": sample_weight, "dim": dim}
        given = {name: value for name, value in options.items() if value is not None}
        return self._rotate(clone(self._inner()).fit(X, y, **given))

    def _fit(self, table: Table, sample_weight: Any, with_scores: bool) -> None:
        fitted = clone(self._inner())
        fitted._fit(table, sample_weight, False)
        self._rotate(fitted)

    def _replica(self, count: int) -> "Rotated":
        options = {"model": self._unrotated, "n_modes": None, "modes": self._chosen_modes + 1}
        return Rotated(**self.get_params(deep=False) | options | {"random_state": 0})

    def _turn(self, factors: Array) -> None:
        super()._turn(factors)
        self.rotation_ = self.rotation_ * factors

    def _results(self) -> Iterator[Result]:
        yield from super()._results()
        modes = self._columns.modes(self.n_components_)
        for name, text, dim, labels in [
            ("rotation", "rotation matrix", "unrotated_mode", self._chosen_modes + 1),
            (
                "phi",
                "correlation of the scores",
                "other_mode",
                np.arange(1, self.n_components_ + 1),
            ),
        ]:
            yield (
                name,
                text,
                self._columns.labelled({dim: labels}).wrap(getattr(self, f"{name}_"), modes, name),
                (dim, "mode"),
            )

    def _title(self) -> str:
        return f"{self.method.capitalize()}-rotated {type(self._inner()).__name__}"

    def _heading(self) -> list[str]:
        numbers = (self._chosen_modes + 1).tolist()
        is_leading = numbers == list(range(1, len(numbers) + 1))
        modes = f"1 to {len(numbers)}" if is_leading else ", ".join(map(str, numbers))
        return [
            *super()._heading(),
            f"modes {modes} hold {self.retained_ratio_:.1%} of the variance; scaling "
            f"{self.scaling}, {'with' if self.kaiser else 'without'} Kaiser normalisation",
        ]

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        table = super()._table()
        if self._criterion().is_oblique or self.scaling == "inverse":
            del table["cumulative"]
        return table


@add_shared_entries(ROTATION_ENTRIES)
def rotate(model: Any, method: str = "varimax", **options: Any) -> Any:
    """Rotate the modes of a fitted model to simple structure.

    Parameters
    ----------
    model : estimator
        A fitted `PCA`, `EOF`, `HilbertEOF`, `MaxCovariance`, `CCA` or `RDA`. It is not modified.
    **options : dict
        Further parameters of `Rotated`, such as `n_modes`, `scaling` and `kaiser`.

    Returns
    -------
    estimator
        A fitted `Rotated`, or for a model of two fields a rotated model with the methods of
        `MaxCovariance`.

    See Also
    --------
    rotate_loadings : Rotate a plain matrix of loadings.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 11.1.
    * Richman, M.B. (1986). Rotation of principal components. *J. Climatol.*, 6, 293-335.

    Examples
    --------
    >>> import fastpca as fp
    >>> R = [[1, 0.8, 0.2, 0.2], [0.8, 1, 0.2, 0.2], [0.2, 0.2, 1, 0.7], [0.2, 0.2, 0.7, 1]]
    >>> rotated = fp.rotate(fp.PCA(2).fit_covariance(R), "promax")
    >>> abs(rotated.components_).round(1), rotated.phi_[0, 1].round(2)
    (array([[0.7, 0.7, 0. , 0. ],
           [0. , 0. , 0.7, 0.7]]), np.float64(0.23))
    """
    from fastpca.models.coupled.covariance import Coupled
    from fastpca.models.coupled.rotated import RotatedPair

    rotated: Any = (RotatedPair if isinstance(model, Coupled) else Rotated)(
        model, method, **options
    )
    (model if isinstance(model, Coupled) else rotated._inner())._require_fit()
    return rotated.set_params(model=clone(model))._rotate(model)
