"""No model's result depends on whether one of its combined fields is in hPa or Pa."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import fastpca as fp

rng = np.random.default_rng(0)
FACTORS = rng.standard_normal((90, 3))
RESPONSE = FACTORS[:, 0] + rng.standard_normal(90)
GROUPS = np.arange(90) % 3


def make_pressure(name):
    values = 20 + FACTORS @ rng.standard_normal((3, 4)) + 0.5 * rng.standard_normal((90, 4))
    return xr.DataArray(values, {"time": range(90)}, ("time", f"{name}_x"), name, {"units": "hPa"})


FIRST, SECOND, OTHER = map(make_pressure, "abc")
SAME_UNITS = [FIRST, SECOND]
MIXED_UNITS = [FIRST, (100 * SECOND).assign_attrs(units="Pa")]
TARGETS = {
    **dict.fromkeys(["PCR", "PLS", "Ridge", "PartialPCA"], RESPONSE),
    **dict.fromkeys(["CanonicalVariates", "PLSDA", "SIMCA", "CommonPCA", "PooledPCA"], GROUPS),
    **dict.fromkeys(["CCA", "MaxCovariance"], OTHER),
}
CONVERTING_MODELS = """PCA EOF POP CCA MaxCovariance FactorAnalysis RankPCA Sphering SparsePCA
PrincipalCoordinates CanonicalVariates"""
REFUSING_MODELS = """ICA PCR PLS PLSDA Ridge SIMCA CommonPCA PooledPCA CompositionalPCA
CorrespondenceAnalysis FunctionalPCA GeneralizedPCA InteractionPCA KernelPCA MixturePPCA PartialPCA
PrincipalCurve RobustPCA Tucker WeightedPCA"""


def compute_scores(name, fields, **options):
    n_components = 1 if name == "PrincipalCurve" else 2
    model = getattr(fp, name)(n_components, **options).fit(fields, TARGETS.get(name))
    return abs(np.asarray(model.transform(fields)))


@pytest.mark.parametrize("name", CONVERTING_MODELS.split())
@pytest.mark.filterwarnings("ignore:Heywood case")
def test_scores_do_not_depend_on_units(name):
    assert_allclose(compute_scores(name, MIXED_UNITS), compute_scores(name, SAME_UNITS), atol=1e-5)


@pytest.mark.parametrize("name", REFUSING_MODELS.split())
def test_model_without_conversion_refuses_mixed_units(name):
    with pytest.raises(ValueError, match=r"different units \(hPa, Pa\)"):
        compute_scores(name, MIXED_UNITS)


@pytest.mark.parametrize("name", ["PCR", "PLS", "RobustPCA"])
def test_standardize_accepts_mixed_units(name):
    actual, expected = (
        compute_scores(name, fields, standardize=True) for fields in (MIXED_UNITS, SAME_UNITS)
    )
    assert_allclose(actual, expected, atol=1e-5)
