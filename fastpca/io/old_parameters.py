"""The parameters of each model class in format versions 1 to 3, for `migrations`.

Those versions stored them in one mapping with any attributes that a user had added.
"""

_SOLVER_OPTIONS = "n_components solver backend tol random_state"
_TABLE_OPTIONS = "center ddof missing standardize weights"
_FIELD_OPTIONS = f"{_TABLE_OPTIONS} anomalies detrend"

_OTHER_PARAMETERS = {
    "PCA": f"{_TABLE_OPTIONS} whiten",
    "EOF": f"{_FIELD_OPTIONS} whiten",
    "PPCA": "standardize",
    "Rotated": "model method n_modes modes scaling kaiser restarts gamma power",
    "FactorAnalysis": "method rotation scoring missing max_iter",
    "ICA": "standardize contrast max_iter",
    "Sphering": "standardize",
    "RobustPCA": "standardize method support df scale",
    "SparsePCA": f"{_TABLE_OPTIONS} max_iter n_nonzero penalty ridge",
    "SCoTLASS": f"{_TABLE_OPTIONS} max_iter uncorrelated bound",
    "SCoT": f"{_TABLE_OPTIONS} max_iter uncorrelated psi",
    "EOT": _FIELD_OPTIONS,
    "MixturePPCA": "n_clusters n_init max_iter",
    "GeneralizedPCA": "metric center",
    "ConstrainedPCA": "standardize orthogonal_to",
    "WeightedPCA": "max_iter",
    "PartialPCA": "standardize",
    "Tucker": "center max_iter",
    "ResponseCurves": "control",
    "CompositionalPCA": "standardize",
    "FunctionalPCA": "grid basis n_basis period smoothing ddof",
    "CorrespondenceAnalysis": "multiple",
    "MixedPCA": "categorical",
    "KernelPCA": "kernel gamma degree coef0",
    "PrincipalCoordinates": "metric",
    "PrincipalCurve": "standardize df max_iter",
    "Side": _FIELD_OPTIONS,
    "MaxCovariance": f"{_FIELD_OPTIONS} n_pcs lag pair_by",
    "CCA": f"{_FIELD_OPTIONS} n_pcs lag pair_by ridge",
    "RDA": f"{_FIELD_OPTIONS} n_pcs lag pair_by ridge",
    "RotatedPair": "model method n_modes modes scaling kaiser restarts gamma power",
    "SignalToNoise": f"{_FIELD_OPTIONS} n_pcs",
    "OptimalFingerprint": f"{_FIELD_OPTIONS} split",
    "HilbertEOF": f"{_FIELD_OPTIONS} padding",
    "SSA": f"{_FIELD_OPTIONS} window",
    "ExtendedEOF": f"{_FIELD_OPTIONS} window step",
    "CyclostationaryEOF": f"{_FIELD_OPTIONS} period",
    "FrequencyPCA": f"{_FIELD_OPTIONS} window",
    "MultitaperSVD": f"{_FIELD_OPTIONS} periods bandwidth n_tapers",
    "MaxAutocorrelation": f"{_FIELD_OPTIONS} n_pcs lag",
    "POP": f"{_FIELD_OPTIONS} lag",
    "CyclostationaryPOP": f"{_FIELD_OPTIONS} period",
    "PCR": "standardize modes select threshold",
    "PLS": "standardize",
    "Ridge": "standardize alpha",
    "TotalLeastSquares": "standardize errors",
    "LatentRootRegression": "standardize max_variance max_loading",
    "CanonicalVariates": "priors",
    "Discriminant": "standardize n_best kind within priors",
    "PLSDA": "standardize",
    "SIMCA": "standardize scaled",
    "PooledPCA": "standardize",
    "CommonPCA": "max_iter",
}


def get_parameter_names(class_name: str) -> list[str]:
    return f"{_SOLVER_OPTIONS} {_OTHER_PARAMETERS.get(class_name, '')}".split()
