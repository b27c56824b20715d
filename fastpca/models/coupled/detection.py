"""Signals against noise (Jolliffe, Sections 12.4.3 and 14.2.2)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from fastpca import backends
from fastpca.backends import Backend
from fastpca.backends.devices import is_sparse, place_like, to_host
from fastpca.docstrings import NEW_DATA_ENTRIES, PCA_ENTRIES, add_shared_entries
from fastpca.inputs.arrays import as_numbers, library_of
from fastpca.inputs.counts import to_goal
from fastpca.inputs.tables import in_memory, to_fitted_table
from fastpca.models.fitting import Fit, faint_columns
from fastpca.models.linear import LinearModel
from fastpca.models.prepared import MODES, Result
from fastpca.models.preparing import prepare
from fastpca.models.projection import Mapping
from fastpca.models.recipe import check_flag
from fastpca.models.series.base import FieldModel, usable_spreads
from fastpca.models.spans import leading, require_real
from fastpca.numerics.persistence import variance_inflation


def _whitening(noise: Any) -> tuple[np.ndarray, np.ndarray]:
    """The EOFs that have variance, and their standard deviations."""
    spreads = usable_spreads(noise)
    return to_host(noise.components_)[: len(spreads)].astype(float), spreads


@add_shared_entries(PCA_ENTRIES)
@dataclass(repr=False, eq=False)
class SignalToNoise(FieldModel, LinearModel):
    """Signal-to-noise EOFs: combinations with the largest variance relative to noise.

    Each filter a maximizes ``(a @ S @ a) / (a @ N @ a)`` within the leading EOFs of the noise,
    where S and N are the covariance matrices of the field and of the noise. The field may be an
    ensemble mean and the noise the deviations from it, or they may be a forced run and a control
    run. Any standardization uses the standard deviations of the noise.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        Number of modes. "auto" is at most 3, and None is all.
    n_pcs : int, float, "auto" or None, default="auto"
        Number of EOFs of the noise, or the fraction of its variance that they must explain. None is
        all. "auto" is all if the noise has at least twice as many samples as features, and
        otherwise about the square root of its number of samples.

    Attributes
    ----------
    ratios_ : ndarray of shape (n_components,)
        Variance of each score, divided by that of the noise under the same filter.
    components_ : ndarray of shape (n_components, n_features)
        Regression pattern of the field on each score, of unit norm.
    n_pcs_ : int
        Number of EOFs of the noise that were used.
    scores_, explained_variance_, explained_variance_ratio_, singular_values_, total_variance_
    mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_components_, n_samples_
    n_features_in_, feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Sections 12.4.3 and 14.2.2.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> rng = np.random.default_rng(0)
    >>> noise = rng.standard_normal((2000, 2)) * [10, 1]
    >>> X = rng.standard_normal((2000, 2)) * [10, 5]
    >>> abs(fp.SignalToNoise(1).fit(X, noise).components_).round()
    array([[0., 1.]])
    """

    _default_n_components = 3
    _: KW_ONLY
    n_pcs: Any = "auto"

    @add_shared_entries(PCA_ENTRIES)
    def fit(self, X: Any, y: Any = None, *, dim: Any = None) -> Self:
        """Compute the modes of X relative to the noise y.

        Parameters
        ----------
        y : array-like or DataArray, default=None
            Samples of the noise, on the grid of `X`. All its other dimensions index samples.
            Required.

        Returns
        -------
        self
            The fitted model.
        """
        if y is None:
            raise ValueError(
                "SignalToNoise requires y to be passed, but the target y is None: give the noise."
            )
        table = self._read(X, None, dim)
        samples = to_fitted_table(y, table.columns, "the noise y")._replace(columns=table.columns)
        require_real(samples.values, "SignalToNoise")
        noise = self._principal(samples, self.n_pcs)
        (axes, spreads), recipe = _whitening(noise), replace(self._recipe(), standardize=False)
        goal = to_goal(
            self._get_n_components(),
            min(len(axes), table.rows.size),
            f"{len(axes)} EOFs of the noise are searched",
        )
        factors = to_host(noise.weights_ / noise.scale_ * ~noise.mask_)

        def job(backend: Backend) -> tuple[Fit, Any]:
            analysed = prepare(backend, table, recipe, None, factors, True)
            if to_host(analysed.preparation.mask)[factors > 0].any():
                raise ValueError("X is masked where the noise is not. Give both the same mask.")
            data, faint, whitened = analysed.data, faint_columns(analysed), axes / spreads[:, None]
            series = to_host(data.combine_columns(backend.asarray(whitened))).T
            is_empty = (
                np.zeros(len(series), bool) if analysed.empty is None else to_host(analysed.empty)
            )
            series[is_empty] = 0
            svd_result = leading(series, goal, recipe.options)
            slopes = replace(data, scale=analysed.varies * 1.0).combine_rows(
                backend.asarray(svd_result.left)
            )
            lengths = to_host(((slopes * data.scale) ** 2).sum(axis=1)).clip(1e-300)[:, None] ** 0.5
            slopes /= backend.asarray(lengths)
            gains = lengths / np.where(svd_result.values > 0, svd_result.values, np.inf)[:, None]
            scores = np.where(is_empty, np.nan, svd_result.left * lengths).T
            own = analysed.preparation._replace(
                scale=noise.scale_, weights=noise.weights_ * ~noise.mask_
            )
            maps = [
                (slopes * data.scale).astype(data.dtype),
                backend.asarray(svd_result.right * gains @ whitened).astype(data.dtype),
            ]
            divisor, total = analysed.divisor, float(analysed.moments.squares @ data.scale**2)
            fit = Fit(
                Mapping(own, maps[0], maps[1], faint, slopes[:, faint]),
                backend.asarray(lengths[:, 0] ** 2 / divisor), total / divisor, analysed.samples,
                divisor, noise.info_, backend.asarray(scores).astype(data.dtype), analysed.gaps,
            )  # fmt: skip
            return fit, svd_result.values**2 / analysed.divisor

        fit, ratios = backends.run(self.backend, table.values, job)
        self._keep(fit, table, noise.weighting_)
        self.ratios_, self.n_pcs_ = ratios, len(axes)
        self._fix_signs()
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def ratios(self) -> Any:
        """Return the signal-to-noise variance ratio of each mode.

        Returns
        -------
        array-like of shape (n_components,)
            `ratios_`, labeled by mode if the training data had labels.
        """
        return self._by_mode("ratios", "1")

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        return {"signal / noise": (to_host(self.ratios_), ".4g"), **super()._table()}

    def _results(self) -> Iterator[Result]:
        yield from super()._results()
        yield "ratios", "variance over that of the noise", self.ratios(), MODES


@add_shared_entries(PCA_ENTRIES)
@dataclass(repr=False, eq=False)
class OptimalFingerprint(FieldModel, LinearModel):
    """Optimal fingerprints: the amplitudes of known signals in noisy data.

    For the signals G, as rows, `transform` returns the generalized least-squares amplitudes of each
    sample x::

        solve(G @ P @ G.T, G @ P @ (x - mean_))

    P is the inverse covariance matrix of a control run, within its leading EOFs. An amplitude of 1
    means that the signal has its given size.

    Parameters
    ----------
    n_components : int, float, "auto" or None, default="auto"
        Number of EOFs of the control run, or the fraction of its variance that they must explain.
        "auto" is at most 10, and None is all.
    split : bool, default=True
        Whether to estimate the EOFs from the first half of the control run, and the standard errors
        from the second. Standard errors from the same samples as the EOFs are too small.
        `mean_`, `scale_` and `var_` come from the same samples as the EOFs.

    Attributes
    ----------
    components_ : ndarray of shape (n_signals, n_features)
        Fingerprints, of unit norm: the filters that estimate the amplitudes.
    standard_error_ : ndarray of shape (n_signals,)
        Standard error of each amplitude in one sample of the control run.
    scores_ : ndarray of shape (n_samples, n_signals)
        Amplitudes in the control run.
    n_components_ : int
        Number of signals.
    mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_samples_, n_features_in_
    feature_names_in_, info_

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 12.4.3.
    * Hasselmann, K. (1979). On the signal-to-noise problem in atmospheric response studies. In
      *Meteorology Over the Tropical Oceans*, ed. B. D. Shaw, 251-259. Bracknell: Royal
      Meteorological Society.
    * Allen, M.R. and Tett, S.F.B. (1999). Checking for model consistency in optimal fingerprinting.
      *Climate Dynam.*, 15, 419-434.

    Examples
    --------
    >>> import numpy as np
    >>> import fastpca as fp
    >>> control = np.random.default_rng(0).standard_normal((1000, 3)) * [3, 1, 0.1]
    >>> signal = np.array([1.0, 1.0, 1.0])
    >>> fp.OptimalFingerprint(3).fit(control, signal).transform([2 * signal]).round(1)
    array([[2.]])
    """

    _: KW_ONLY
    split: bool = True

    def _signals(self, signals: Any, noise: Any) -> np.ndarray:
        if signals is None:
            raise ValueError(
                "OptimalFingerprint requires y to be passed, but the target y is None: give the "
                "signals."
            )
        if library_of(signals) == "pandas" and signals.ndim == 1:
            signals = signals.to_frame().T
        elif not library_of(signals) and not is_sparse(signals):
            signals = signals if hasattr(signals, "shape") else as_numbers(signals, "y")
            if signals.shape == noise._columns.shape:
                signals = as_numbers(signals, "y")[None]
        values = in_memory(noise._read_new(signals)).values
        values = np.where(
            to_host(noise.mask_), 0, to_host(values.toarray() if is_sparse(values) else values)
        )
        if not np.isfinite(values).all():
            raise ValueError(
                "The signals y lack values where the control run has some. Give both the same mask."
            )
        return values

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @add_shared_entries(PCA_ENTRIES)
    def fit(self, X: Any, y: Any = None, *, dim: Any = None) -> Self:
        """Compute the fingerprints of the signals y from the control run X.

        Parameters
        ----------
        y : array-like or DataArray, default=None
            One signal or several, on the grid of `X`. Required.

        Returns
        -------
        self
            The fitted model.
        """
        check_flag("split", self.split)
        table = self._read(X, None, dim)
        order = table.rows.time_order()
        order = np.arange(table.rows.size) if order is None else order
        checked = order[len(order) // 2 :] if self.split else order
        used = np.isin(np.arange(len(order)), checked, invert=True) * 1.0 if self.split else None
        noise = self._principal(table, self._get_n_components(), "n_components", used)
        (axes, spreads), signals = _whitening(noise), self._signals(y, noise)
        weighted = signals * to_host(noise.weights_ / noise.scale_)
        whitened = weighted @ axes.T / spreads
        if np.linalg.matrix_rank(
            whitened / np.linalg.norm(whitened, axis=1, keepdims=True).clip(1e-300)
        ) < len(signals):
            raise ValueError(
                f"The {len(signals)} signal(s) cannot be told apart, or from zero, in {len(axes)} "
                "EOFs. Raise n_components, or drop a signal."
            )
        self._derive(
            noise, np.arange(len(axes)), whitened * spreads, np.linalg.pinv(whitened).T / spreads
        )
        like, amplitudes = self._filters, to_host(self.scores_)[checked].astype(float)
        amplitudes = amplitudes[~np.isnan(amplitudes[:, 0])]
        self._freedom = len(amplitudes) / variance_inflation(amplitudes) - (not self.split)
        variances = (amplitudes**2).sum(axis=0) / (len(amplitudes) - (not self.split))
        self.explained_variance_, self.standard_error_ = (
            place_like(variances, like),
            place_like(variances**0.5, like),
        )
        self.explained_variance_ratio_ = place_like(
            variances * (weighted**2).sum(axis=1) / self.total_variance_, like
        )
        self.components_ = like / ((like**2).sum(axis=1) ** 0.5)[:, None]
        self._patterns, self._correlations = place_like(weighted.astype(like.dtype), like), None
        self._slopes = place_like(signals[:, to_host(self._faint)], like)
        return self

    @add_shared_entries(NEW_DATA_ENTRIES)
    def interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Return a confidence interval for each amplitude.

        A signal is detected if its interval excludes zero.

        Parameters
        ----------
        level : float, default=0.9
            Confidence level, between 0 and 1.

        Returns
        -------
        lower : array-like of shape (n_samples, n_signals)
            Lower limits.
        upper : array-like of shape (n_samples, n_signals)
            Upper limits.
        """
        from scipy.special import stdtrit

        if not 0 < level < 1:
            raise ValueError(f"level must be a share between 0 and 1, such as 0.9, not {level!r}.")
        table = self._read_new(X)
        amplitudes = self._project(table)
        reach = place_like(
            stdtrit(self._freedom, (1 + level) / 2) * to_host(self.standard_error_), amplitudes
        )
        return self._wrap_scores(amplitudes - reach, table.rows), self._wrap_scores(
            amplitudes + reach, table.rows
        )

    def _units(self, power: int = 1) -> str | None:
        return "1"

    def _table(self) -> dict[str, tuple[np.ndarray, str]]:
        errors = to_host(self.standard_error_)
        return {"standard error": (errors, ".4g"), "signal / noise": (1 / errors, ".4g")}
