import numpy as np
import pytest
import xarray as xr
from grids import make_dataset
from numpy.testing import assert_allclose
from support import make_field

import fastpca as fp

STATIONS = make_dataset(
    {"station": 5},
    {"lat": ("station", [41.0, 47, 52, 58, 44]), "lon": ("station", [3.0, 15, -2, 11, 24])},
).tas


@pytest.mark.parametrize("station_count", range(1, 6))
def test_few_stations_have_equal_weights(station_count):
    field = STATIONS[:, :station_count]
    expected = np.linalg.eigvalsh(np.atleast_2d(np.cov(field.T)))[::-1]
    assert_allclose(fp.EOF().fit(field).explained_variance_, expected)


@pytest.mark.parametrize("sample_count", [2, 5, 10, 11, 12])
def test_default_count_follows_the_samples(sample_count):
    assert fp.EOF().fit(make_field()[:sample_count]).n_components_ == min(sample_count - 1, 10)


def test_explicit_count_is_still_checked():
    with pytest.raises(ValueError, match="n_components=10 is too many"):
        fp.EOF(10).fit(STATIONS)


def test_loaded_model_keeps_its_default(tmp_path):
    fp.save(fp.EOF(), tmp_path / "model")
    assert fp.load(tmp_path / "model").fit(STATIONS).n_components_ == 5


@pytest.mark.parametrize("field", [STATIONS[:, :2], make_field()[:8]], ids=["stations", "samples"])
@pytest.mark.parametrize(
    "name", ["HilbertEOF", "EOT", "SSA", "POP", "MaxAutocorrelation", "FrequencyPCA"]
)
def test_other_field_models_fit_small_data(name, field):
    assert 1 <= getattr(fp, name)().fit(field).n_components_ <= 10


def test_multitaper_default_follows_the_bands():
    assert fp.MultitaperSVD().fit(STATIONS[:, :2]).n_components_ == 2


def test_coupled_model_fits_a_single_index():
    assert fp.MaxCovariance().fit(STATIONS, STATIONS[:, :1]).n_components_ == 1


@pytest.mark.parametrize(
    "fit",
    [
        lambda fields: fp.MaxCovariance(1).fit(make_field(), fields),
        lambda fields: fp.HilbertEOF(1).fit(fields),
        lambda fields: fp.ExtendedEOF(1, window=2).fit(fields),
        lambda fields: fp.SSA(1, window=2).fit(fields),
    ],
    ids=["MCA", "Hilbert", "extended", "SSA"],
)
def test_figure_shows_every_combined_field(fit):
    figure = fp.plot.modes(fit(xr.Dataset({"east": make_field(), "north": 2 * make_field()})))
    titles = " ".join(axes.get_title(loc="left") for axes in figure.axes)
    assert "east" in titles
    assert "north" in titles


@pytest.mark.parametrize(("sample_count", "expected"), [(36, 1), (60, 2), (96, 3), (97, 4)])
def test_cyclostationary_default_follows_the_cycles(sample_count, expected):
    field = make_field(sample_count)
    model = fp.CyclostationaryPOP().fit(field)
    assert_allclose(model.eigenvalues_, fp.CyclostationaryPOP(expected).fit(field).eigenvalues_)
    with pytest.raises(ValueError, match="too many"):
        fp.CyclostationaryPOP(expected + 1).fit(field)


@pytest.mark.parametrize("sample_count", range(9, 20))
def test_multitaper_default_finds_an_oscillation_in_a_short_record(sample_count):
    phases = np.arange(sample_count)[:, None] * np.pi / 2 + np.linspace(0, 2 * np.pi, 8, False)
    noise = 0.01 * np.random.default_rng(0).standard_normal(phases.shape)
    assert 2.5 < fp.MultitaperSVD().fit(np.cos(phases) + noise).periods_[0] < 8
