"""Empirical orthogonal functions of a field (Jolliffe, Sections 4.3 and 12.2)."""

from dataclasses import dataclass

from fastpca.docstrings import PCA_ENTRIES, add_shared_entries
from fastpca.models.options import FieldOptions
from fastpca.models.pca import PCA


@add_shared_entries(PCA_ENTRIES)
@dataclass(repr=False, eq=False)
class EOF(FieldOptions, PCA):
    """Empirical orthogonal functions: the principal components of a field.

    Each mode is a map and a time series of scores. The maps are the components of `PCA`, applied to
    the weighted anomalies::

        C = (X - mean_ - seasonal_cycle - trend) / scale_ * weights_
        C ~ scores_ @ components_

    X is a DataArray, or an array whose first dimension is time. The fields of a Dataset or list are
    analyzed together. Cells that are always missing, such as land, and time steps that are entirely
    missing are left out, and are NaN in the results. `missing` treats all other NaN.

    Parameters
    ----------
    n_components : int, float, "auto" or None, default="auto"
        Number of modes, or the fraction of the variance that they must explain. "auto" is at most
        10, and None is all.

    Attributes
    ----------
    components_, scores_, explained_variance_, explained_variance_ratio_, singular_values_
    total_variance_, mean_, scale_, weights_, weighting_, var_, mask_, gaps_, n_components_
    n_samples_, n_features_in_, feature_names_in_, info_

    See Also
    --------
    rotate : Rotate the modes to simple structure.
    north : Test whether the modes are separated.

    References
    ----------
    * Jolliffe, I.T. (2002). *Principal Component Analysis*, 2nd ed., Section 4.3.
    * Preisendorfer, R.W. and Mobley, C.D. (1988). *Principal Component Analysis in Meteorology and
      Oceanography*. Amsterdam: Elsevier.

    Examples
    --------
    >>> import numpy as np, xarray as xr, fastpca as fp
    >>> values = np.random.default_rng(0).standard_normal((40, 3, 4))
    >>> values[:, 0, 0] = np.nan
    >>> field = xr.DataArray(values, {"lat": [0, 30, 60]}, ("time", "lat", "lon"))
    >>> eof = fp.EOF(2).fit(field, dim="time")
    >>> eof.components().dims, eof.scores().dims, eof.weighting_
    (('mode', 'lat', 'lon'), ('time', 'mode'), 'coslat')
    """
