"""Fast, exact principal component analysis and empirical orthogonal functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fastpca import plot
    from fastpca.backends import GpuError
    from fastpca.comparing.comparison import compare
    from fastpca.inference.bootstrap import bootstrap
    from fastpca.inference.diagnostics.control_charts import control_chart
    from fastpca.inference.diagnostics.outliers import outlier_statistics, outliers
    from fastpca.inference.hypothesis_tests.eigenvalue import eigenvalue_test
    from fastpca.inference.hypothesis_tests.eigenvector import eigenvector_test
    from fastpca.inference.hypothesis_tests.permutation import permutation_test
    from fastpca.inference.hypothesis_tests.sphericity import bartlett_test, sphericity_test
    from fastpca.inference.hypothesis_tests.subspaces import compare_subspaces, subspace_test
    from fastpca.inference.influence import influence, sensitivity
    from fastpca.inference.interpretation import biplot, interpret
    from fastpca.inference.jackknife import leave_one_out
    from fastpca.inference.montecarlo import monte_carlo
    from fastpca.inference.normal_theory import normal_theory
    from fastpca.inference.north import north
    from fastpca.inference.prediction import press
    from fastpca.inference.selection.choice import choose_components
    from fastpca.inference.selection.cross_validation import cross_validate
    from fastpca.inference.selection.parallel import parallel_analysis
    from fastpca.inference.selection.variables import select_variables
    from fastpca.inference.simplification import relations, sign_table, simplify
    from fastpca.inputs.weights import area_weights
    from fastpca.io.model_file import load, save
    from fastpca.io.tables.reader import read_table
    from fastpca.models.classes.discriminant import PLSDA, CanonicalVariates, Discriminant
    from fastpca.models.classes.mixture import MixturePPCA
    from fastpca.models.classes.pooled import CommonPCA, PooledPCA
    from fastpca.models.classes.simca import SIMCA
    from fastpca.models.coupled.covariance import CCA, RDA, MaxCovariance
    from fastpca.models.coupled.detection import OptimalFingerprint, SignalToNoise
    from fastpca.models.eigh import eigh
    from fastpca.models.eof import EOF
    from fastpca.models.general.cells import WeightedPCA
    from fastpca.models.general.curves import PrincipalCurve
    from fastpca.models.general.independent import ICA, Sphering
    from fastpca.models.general.kernel import KernelPCA
    from fastpca.models.general.metrics import ConstrainedPCA, GeneralizedPCA, PartialPCA
    from fastpca.models.general.multiway import Tucker
    from fastpca.models.general.responses import ResponseCurves
    from fastpca.models.loadings import rotate_loadings
    from fastpca.models.pca import PCA
    from fastpca.models.ppca import PPCA
    from fastpca.models.regression.joint import LatentRootRegression, TotalLeastSquares
    from fastpca.models.regression.partial import PLS
    from fastpca.models.regression.principal import PCR
    from fastpca.models.regression.ridge import Ridge
    from fastpca.models.rotated import Rotated, rotate
    from fastpca.models.series.autocorrelation import MaxAutocorrelation
    from fastpca.models.series.frequency import FrequencyPCA
    from fastpca.models.series.hilbert import HilbertEOF
    from fastpca.models.series.multitaper import MultitaperSVD
    from fastpca.models.series.pop import POP, CyclostationaryPOP
    from fastpca.models.series.ssa import SSA, CyclostationaryEOF, ExtendedEOF
    from fastpca.models.series.teleconnections import EOT
    from fastpca.models.special.compositions import CompositionalPCA, ShapePCA
    from fastpca.models.special.functional import FunctionalPCA
    from fastpca.models.special.interaction import InteractionPCA
    from fastpca.models.special.ranks import RankPCA
    from fastpca.models.svd import svd
    from fastpca.models.tables.coordinates import PrincipalCoordinates
    from fastpca.models.tables.correspondence import CorrespondenceAnalysis, MixedPCA
    from fastpca.models.tables.factor import FactorAnalysis, kmo
    from fastpca.models.tables.robust import RobustPCA
    from fastpca.models.tables.simple import SCoT, SCoTLASS, SparsePCA
    from fastpca.numerics.filling import Filling
    from fastpca.reporting.page import report
    from fastpca.settings import config
    from fastpca.solvers.problem import ConvergenceError
    from fastpca.storage.export import to_netcdf

__version__ = "0.1.0"
__all__ = [
    "CCA",
    "EOF",
    "EOT",
    "ICA",
    "PCA",
    "PCR",
    "PLS",
    "PLSDA",
    "POP",
    "PPCA",
    "RDA",
    "SIMCA",
    "SSA",
    "CanonicalVariates",
    "CommonPCA",
    "CompositionalPCA",
    "ConstrainedPCA",
    "ConvergenceError",
    "CorrespondenceAnalysis",
    "CyclostationaryEOF",
    "CyclostationaryPOP",
    "Discriminant",
    "ExtendedEOF",
    "FactorAnalysis",
    "Filling",
    "FrequencyPCA",
    "FunctionalPCA",
    "GeneralizedPCA",
    "GpuError",
    "HilbertEOF",
    "InteractionPCA",
    "KernelPCA",
    "LatentRootRegression",
    "MaxAutocorrelation",
    "MaxCovariance",
    "MixedPCA",
    "MixturePPCA",
    "MultitaperSVD",
    "OptimalFingerprint",
    "PartialPCA",
    "PooledPCA",
    "PrincipalCoordinates",
    "PrincipalCurve",
    "RankPCA",
    "ResponseCurves",
    "Ridge",
    "RobustPCA",
    "Rotated",
    "SCoT",
    "SCoTLASS",
    "ShapePCA",
    "SignalToNoise",
    "SparsePCA",
    "Sphering",
    "TotalLeastSquares",
    "Tucker",
    "WeightedPCA",
    "area_weights",
    "bartlett_test",
    "biplot",
    "bootstrap",
    "choose_components",
    "compare",
    "compare_subspaces",
    "config",
    "control_chart",
    "cross_validate",
    "eigenvalue_test",
    "eigenvector_test",
    "eigh",
    "influence",
    "interpret",
    "kmo",
    "leave_one_out",
    "load",
    "monte_carlo",
    "normal_theory",
    "north",
    "outlier_statistics",
    "outliers",
    "parallel_analysis",
    "permutation_test",
    "plot",
    "press",
    "read_table",
    "relations",
    "report",
    "rotate",
    "rotate_loadings",
    "save",
    "select_variables",
    "sensitivity",
    "sign_table",
    "simplify",
    "sphericity_test",
    "subspace_test",
    "svd",
    "to_netcdf",
]

# Each name is imported on first use, so that a call loads only the libraries that it needs.
_HOMES = {
    "CCA": "models.coupled.covariance",
    "CanonicalVariates": "models.classes.discriminant",
    "CommonPCA": "models.classes.pooled",
    "CompositionalPCA": "models.special.compositions",
    "ConstrainedPCA": "models.general.metrics",
    "ConvergenceError": "solvers.problem",
    "CorrespondenceAnalysis": "models.tables.correspondence",
    "CyclostationaryEOF": "models.series.ssa",
    "CyclostationaryPOP": "models.series.pop",
    "Discriminant": "models.classes.discriminant",
    "EOF": "models.eof",
    "EOT": "models.series.teleconnections",
    "ExtendedEOF": "models.series.ssa",
    "FactorAnalysis": "models.tables.factor",
    "Filling": "numerics.filling",
    "FrequencyPCA": "models.series.frequency",
    "FunctionalPCA": "models.special.functional",
    "GeneralizedPCA": "models.general.metrics",
    "GpuError": "backends",
    "HilbertEOF": "models.series.hilbert",
    "ICA": "models.general.independent",
    "InteractionPCA": "models.special.interaction",
    "KernelPCA": "models.general.kernel",
    "LatentRootRegression": "models.regression.joint",
    "MaxAutocorrelation": "models.series.autocorrelation",
    "MaxCovariance": "models.coupled.covariance",
    "MixedPCA": "models.tables.correspondence",
    "MixturePPCA": "models.classes.mixture",
    "MultitaperSVD": "models.series.multitaper",
    "OptimalFingerprint": "models.coupled.detection",
    "PCA": "models.pca",
    "PCR": "models.regression.principal",
    "PLS": "models.regression.partial",
    "PLSDA": "models.classes.discriminant",
    "POP": "models.series.pop",
    "PPCA": "models.ppca",
    "PartialPCA": "models.general.metrics",
    "PooledPCA": "models.classes.pooled",
    "PrincipalCoordinates": "models.tables.coordinates",
    "PrincipalCurve": "models.general.curves",
    "RDA": "models.coupled.covariance",
    "RankPCA": "models.special.ranks",
    "ResponseCurves": "models.general.responses",
    "Ridge": "models.regression.ridge",
    "RobustPCA": "models.tables.robust",
    "Rotated": "models.rotated",
    "SCoT": "models.tables.simple",
    "SCoTLASS": "models.tables.simple",
    "SIMCA": "models.classes.simca",
    "SSA": "models.series.ssa",
    "ShapePCA": "models.special.compositions",
    "SignalToNoise": "models.coupled.detection",
    "SparsePCA": "models.tables.simple",
    "Sphering": "models.general.independent",
    "TotalLeastSquares": "models.regression.joint",
    "Tucker": "models.general.multiway",
    "WeightedPCA": "models.general.cells",
    "area_weights": "inputs.weights",
    "bartlett_test": "inference.hypothesis_tests.sphericity",
    "biplot": "inference.interpretation",
    "bootstrap": "inference.bootstrap",
    "choose_components": "inference.selection.choice",
    "compare": "comparing.comparison",
    "compare_subspaces": "inference.hypothesis_tests.subspaces",
    "config": "settings",
    "control_chart": "inference.diagnostics.control_charts",
    "cross_validate": "inference.selection.cross_validation",
    "eigenvalue_test": "inference.hypothesis_tests.eigenvalue",
    "eigenvector_test": "inference.hypothesis_tests.eigenvector",
    "eigh": "models.eigh",
    "influence": "inference.influence",
    "interpret": "inference.interpretation",
    "kmo": "models.tables.factor",
    "leave_one_out": "inference.jackknife",
    "load": "io.model_file",
    "monte_carlo": "inference.montecarlo",
    "normal_theory": "inference.normal_theory",
    "north": "inference.north",
    "outlier_statistics": "inference.diagnostics.outliers",
    "outliers": "inference.diagnostics.outliers",
    "parallel_analysis": "inference.selection.parallel",
    "permutation_test": "inference.hypothesis_tests.permutation",
    "press": "inference.prediction",
    "read_table": "io.tables.reader",
    "relations": "inference.simplification",
    "report": "reporting.page",
    "rotate": "models.rotated",
    "rotate_loadings": "models.loadings",
    "save": "io.model_file",
    "select_variables": "inference.selection.variables",
    "sensitivity": "inference.influence",
    "sign_table": "inference.simplification",
    "simplify": "inference.simplification",
    "sphericity_test": "inference.hypothesis_tests.sphericity",
    "subspace_test": "inference.hypothesis_tests.subspaces",
    "svd": "models.svd",
    "to_netcdf": "storage.export",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fastpca' has no attribute {name!r}")
    if name not in _HOMES:
        return import_module(f"fastpca.{name}")
    globals()[name] = getattr(import_module(f"fastpca.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
