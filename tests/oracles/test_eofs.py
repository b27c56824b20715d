"""Results of the eofs package on real climate files."""

import json

import numpy as np
import pytest
import xarray as xr
from support import HERE, outside_data, signed_like

import fastpca as fp
from fastpca.cli import main
from fastpca.io.netcdf import read_fields

NAMES = sorted(path.stem for path in (HERE / "data/eofs").glob("*.json"))
PACIFIC = "pacific_ssta_2deg_1970-2003"


def read_field(path, variable):
    # The reference does not apply valid ranges, and that of the RegCM file excludes real values.
    return read_fields([path], [variable] if variable else [], ignore_valid_range=True)


def oracle(name):
    case = json.loads((HERE / "data/eofs" / f"{name}.json").read_text())
    return case, outside_data(f"data/climate/{case['file']}")


def assert_scores(found, expected):
    expected = np.transpose(expected)
    np.testing.assert_allclose(
        signed_like(found.values, expected), expected, atol=1e-4 * expected.std()
    )


def assert_results(case, variances, shares, components, scores):
    np.testing.assert_allclose(variances, case["eigenvalues"], rtol=1e-5)
    np.testing.assert_allclose(shares, case["variance_fraction"], rtol=1e-5)
    flat = components.values.reshape(5, -1)
    np.testing.assert_allclose(
        abs(flat[range(5), case["eof_peak_flat_index"]]), case["eof_peak_value"], rtol=1e-4
    )
    assert (~np.isnan(flat)).sum(axis=1).tolist() == [case["n_features_used"]] * 5
    assert_scores(scores, case["pcs"])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "options", [{}, {"solver": "lanczos", "backend": "numba"}], ids=["auto", "lanczos"]
)
def test_every_file(name, options):
    case, path = oracle(name)
    field, steps = read_field(path, case["variable"]), " ".join(case["preprocessing"])
    if "select time" in steps:
        field = field.sel(time=slice("1970-01", "2014-10"))
    options = options | {"anomalies": "month" if "calendar month" in steps else None}
    # The reference weights the curvilinear grid by latitude too.
    eof = fp.EOF(5, weights="coslat" if "curvilinear" in name else "auto", **options).fit(field)
    assert_results(
        case,
        eof.explained_variance(),
        eof.explained_variance_ratio(),
        eof.components(),
        eof.scores(),
    )
    assert eof.total_variance_ == pytest.approx(case["total_variance"], rel=1e-9)
    north = fp.north(eof, n_effective=eof.n_samples_)
    np.testing.assert_allclose(north.explained_variance.standard_error, case["north_error"], 1e-5)
    if "projection" in case:
        other = read_field(path.with_name(case["projection"]["file"]), None)
        assert_scores(eof.transform(other), case["projection"]["pcs"])


@pytest.mark.parametrize("options", [[], ["--solver", "lanczos", "--backend", "numba"]])
def test_the_command_finds_el_nino(options, tmp_path, capsys):
    case, path = oracle(PACIFIC)
    with pytest.raises(SystemExit, match="0"):
        main(["eof", str(path), "--modes", "5", "-o", str(tmp_path / "out.nc"), *options])
    printed = capsys.readouterr().out
    assert "39.7%" in printed
    assert not options or "solver lanczos, backend numba" in printed
    out = xr.load_dataset(tmp_path / "out.nc")
    assert_results(
        case, out.explained_variance, out.explained_variance_ratio, out.components, out.scores
    )
    nino34 = read_field(path, None).sel(lat=slice(-5, 5), lon=slice(190, 240)).mean(["lat", "lon"])
    assert xr.corr(out.scores.sel(mode=1), nino34) > 0.94


@pytest.mark.parametrize("name", NAMES)
def test_the_command_takes_every_file(name, tmp_path):
    case, path = oracle(name)
    outputs = ["-o", str(tmp_path / "out.nc"), "--plot", str(tmp_path / "out.png")]
    outputs += ["--ignore-valid-range"] * ("regcm" in name)
    with pytest.raises(SystemExit, match="0"):
        main(["eof", str(path), "--var", case["variable"], "--modes", "1", *outputs])
    field, scores = read_field(path, case["variable"]), read_field(tmp_path / "out.nc", "scores")
    np.testing.assert_array_equal(scores.time, field.time)
    np.testing.assert_array_equal(scores, fp.EOF(1).fit_transform(field))
    assert (tmp_path / "out.png").stat().st_size > 10000


def test_packed_values_are_unpacked():
    path = oracle("era5land_t2m_packed")[1]
    packed, plain = (
        fp.EOF(3).fit(xr.load_dataset(path, mask_and_scale=flag)) for flag in (False, True)
    )
    xr.testing.assert_allclose(packed.scores(), plain.scores())
