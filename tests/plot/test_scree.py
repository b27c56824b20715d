import io

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import make_field

import fastpca as fp

FIELD = make_field().assign_attrs(units=r"$\bad$")
EOF = fp.EOF(5).fit(FIELD)


def bars(figure):
    return np.array(figure.axes[0].collections[0].get_segments())[:, :, 1].T


@pytest.mark.parametrize("log", [False, True])
def test_the_variances_their_intervals_and_the_null_are_drawn(log):
    boot, null = fp.bootstrap(EOF, FIELD, 30), fp.parallel_analysis(FIELD, standardize=False)
    figure = fp.plot.scree(EOF, 4, errors=boot, null=null, log=log, level=0.8)
    figure.savefig(io.BytesIO())
    axes = figure.axes[0]
    assert_allclose(
        [line.get_ydata() for line in axes.lines], [EOF.explained_variance_[:4], null.mean[:4]]
    )
    limits = np.array(boot.explained_variance.interval(0.8))[:, :4]
    assert_allclose(bars(figure), limits[:, ~np.isnan(limits[0])])
    assert axes.get_yscale() == ("log" if log else "linear")


def test_the_default_intervals_are_those_of_north_where_they_apply():
    limits = np.array(fp.north(EOF).explained_variance.interval())
    assert_allclose(bars(fp.plot.scree(EOF)), limits[:, ~np.isnan(limits[0])])
    for figure in (
        fp.plot.scree(EOF, errors=False),
        fp.plot.scree(fp.PCA().fit_covariance(np.eye(2))),
    ):
        assert not figure.axes[0].collections


def test_the_null_of_another_analysis_is_refused():
    with pytest.raises(ValueError, match="standardize and weights"):
        fp.plot.scree(EOF, null=fp.parallel_analysis(FIELD, n_resamples=9))
    with pytest.raises(TypeError, match="errors must be"):
        fp.plot.scree(EOF, errors=[1, 2])
