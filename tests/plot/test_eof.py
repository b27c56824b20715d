import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import make_field

import fastpca as fp

FIELD = make_field()


def test_a_map_shows_the_component_on_a_centred_scale():
    eof = fp.EOF(2).fit(FIELD.transpose("lon", "lat", "time").isel(lat=slice(None, None, -1)))
    left, right = fp.plot.modes(eof).axes[:2]
    mesh, expected = (
        left.collections[0],
        eof.components("regression")[0].transpose("lat", "lon").sortby("lat"),
    )
    np.testing.assert_array_equal(mesh.get_array().filled(np.nan), expected)
    assert mesh.norm.vmin == -mesh.norm.vmax
    np.testing.assert_array_equal(right.lines[0].get_ydata(), eof.scores(normalized=True)[:, 0])


@pytest.mark.parametrize(
    "data",
    [
        FIELD.values,
        FIELD[:, 0],
        FIELD[:, :1, :1],
        FIELD * (1 + 1j),
        pd.DataFrame(FIELD.values[:, 0]),
        xr.concat([FIELD, FIELD], "level"),
        FIELD.rename(lon=r"$\broken{$").assign_attrs(units=r"$\also^$"),
        FIELD.stack(cell=["lat", "lon"]),
        FIELD.assign_coords(time=FIELD.time.dt.strftime("%Y-%m").values),
        [FIELD, FIELD[:, 0].rename(r"$\bad$")],
    ],
    ids=[
        "array",
        "one dimension",
        "one cell",
        "complex",
        "frame",
        "levels",
        "dollars",
        "points",
        "text",
        "combined",
    ],
)
def test_any_model_draws(data):
    figure = fp.plot.modes(fp.EOF(1).fit(data))
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert figure.axes[0].get_title("left").startswith(("EOF 1: ", "Mode 1, "))


def test_stipples_are_where_the_interval_leaves_out_zero():
    eof = fp.EOF(2).fit(FIELD)
    errors = fp.bootstrap(eof, FIELD, 100)
    low, high = (end[0] for end in errors.components.interval())
    cells = ((low > 0) | (high < 0)).to_series()
    dots = fp.plot.modes(eof, errors=errors).axes[0].collections[1].get_offsets()
    assert 0 < len(dots) < 40
    assert {(lat, lon) for lon, lat in dots.tolist()} == set(cells.index[cells])


def test_maps_share_one_scale():
    fields = {r"$\bad$": FIELD[0] - 280, "double": 2 * (FIELD[0] - 280)}
    figure = fp.plot.maps(fields)
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    limits = {axes.collections[0].norm.vmax for axes in figure.axes[:2]}
    assert limits == {float(abs(fields["double"]).max())}
    assert len(fp.plot.maps(FIELD[:3], "time").axes) == 4
    with pytest.raises(ValueError, match="1 to 24 maps"):
        fp.plot.maps(FIELD, "time")
