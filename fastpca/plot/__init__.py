"""Figures of fitted models. Each function returns a Matplotlib figure and opens no window."""

from fastpca.plot.eof import modes
from fastpca.plot.fields import maps
from fastpca.plot.samples import andrews, biplot, outlier_map, scores
from fastpca.plot.scree import scree
from fastpca.plot.series import decomposition, spectrum
from fastpca.plot.variables import correlation_circle, loadings

__all__ = [
    "andrews",
    "biplot",
    "correlation_circle",
    "decomposition",
    "loadings",
    "maps",
    "modes",
    "outlier_map",
    "scores",
    "scree",
    "spectrum",
]
