"""The figures of a table."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.path import Path
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from support import HERE

import fastpca as fp
from fastpca.numerics.spanning import spanning_tree

STATES = pd.read_csv(HERE / "data/USArrests.csv", index_col=0)
PCA = fp.PCA(standardize=True).fit(STATES)


def boxes(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    return {text.get_text(): text.get_window_extent(renderer) for text in figure.axes[0].texts}


@pytest.mark.parametrize("draw", [fp.plot.scores, fp.plot.biplot, fp.plot.outlier_map])
def test_labels_cover_neither_each_other_nor_the_frame(draw):
    figure = draw(PCA, STATES)
    found, frame = boxes(figure), figure.axes[0].bbox
    assert len(found) >= (1 if draw is fp.plot.outlier_map else 48)
    assert not any(a.overlaps(b) for a, b in combinations(found.values(), 2))
    assert all(frame.contains(*box.p0) and frame.contains(*box.p1) for box in found.values())


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_a_calibrated_axis_reads_the_fitted_values(alpha):
    pca = fp.PCA(2, standardize=True, weights=[1, 2, 1, 1]).fit(STATES)
    axes = fp.plot.biplot(pca, STATES, alpha, calibrated="Assault", labels=False).axes[0]
    ticks = next(line for line in axes.lines if line.get_marker() == "+")
    (first, *_, last), values = ticks.get_xydata(), [float(x) for x in ticks.get_label().split()]
    along = (fp.biplot(pca, STATES, alpha).rows - first) @ (last - first) / sum((last - first) ** 2)
    fitted = pca.inverse_transform(pca.transform(STATES)).Assault
    assert_allclose(values[0] + along * (values[-1] - values[0]), fitted)
    assert {f"{value:g}" for value in values} & {text.get_text() for text in axes.texts}
    with pytest.raises(ValueError, match="calibrated names 'Arson'"):
        fp.plot.biplot(pca, STATES, calibrated=["Arson"])


def test_two_alphas_scale_the_rows_and_the_columns_apart():
    both = fp.biplot(PCA, STATES, (1, 0))
    assert_allclose(both.rows, PCA.transform(STATES).iloc[:, :2])
    assert_allclose(both.columns, fp.biplot(PCA, STATES, 0).columns)
    with pytest.raises(ValueError, match="calibrated needs"):
        fp.plot.biplot(PCA, STATES, (1, 0), calibrated="Murder")


def test_a_plane_has_one_scale_and_the_scores():
    axes = fp.plot.scores(PCA, STATES, (3, 1), labels=False).axes[0]
    assert_allclose(axes.lines[-1].get_xydata(), PCA.transform(STATES)[["PC3", "PC1"]])
    assert_allclose(
        np.ptp(axes.get_xlim()) / axes.bbox.width, np.ptp(axes.get_ylim()) / axes.bbox.height
    )
    assert axes.get_ylabel() == "PC1 (62.0%)"


def test_hulls_ellipses_and_groups():
    X = np.random.default_rng(0).standard_normal((6000, 3)) * [3, 2, 1]
    groups, pca = np.where(np.arange(6000) % 2, "odd", None), fp.PCA(2).fit(X)
    axes = fp.plot.scores(pca, X, groups=groups, hulls=True, ellipses=0.9).axes[0]
    hull, ellipse = (Path(patch.get_xy()) for patch in axes.patches[:2])
    assert hull.contains_points(pca.transform(X)[1::2] * 0.999).all()
    assert_allclose(ellipse.contains_points(pca.transform(X)[1::2]).mean(), 0.9, atol=0.02)
    assert [text.get_text().strip() for text in axes.get_legend().texts] == ["odd", "missing"]
    with pytest.raises(ValueError, match="6000 different values"):
        fp.plot.scores(pca, X, groups=X[:, 0])


def test_the_tree_is_the_shortest_in_all_dimensions():
    Z = ((STATES - STATES.mean()) / STATES.std()).to_numpy()
    edges = spanning_tree(Z)
    assert_allclose(cdist(Z, Z)[*edges.T].sum(), minimum_spanning_tree(cdist(Z, Z)).sum())
    pca = fp.PCA(2, standardize=True).fit(STATES)
    drawn = fp.plot.scores(pca, STATES, tree=True).axes[0].collections[0].get_segments()
    assert_allclose(drawn, pca.transform(STATES).to_numpy()[edges])


def test_andrews_curves_keep_distances():
    curves = np.array(fp.plot.andrews(PCA, STATES).axes[0].collections[0].get_segments())
    apart = np.trapezoid((curves[0, :, 1] - curves[1, :, 1]) ** 2, curves[0, :, 0])
    assert_allclose(apart, np.pi * (np.diff(PCA.transform(STATES)[:2], axis=0) ** 2).sum())


def test_a_million_points_draw_and_lone_ones_stay():
    X = np.random.default_rng(0).standard_normal((10**6, 2)) * [2, 1]
    X[123456] = 3, 9
    figure = fp.plot.scores(fp.PCA(2).fit(X), X)
    drawn = max((line.get_xydata() for line in figure.axes[0].lines), key=len)
    assert len(drawn) < 40_000
    assert drawn[:, 1].max() > 8.9
    figure.savefig(buffer := io.BytesIO(), format="svg")
    assert len(buffer.getvalue()) < 10**6


def test_names_stay_text():
    X = STATES.rename(columns={"Murder": r"$\bad$"}, index={"Alaska": "$x^$"})
    pca, groups = fp.PCA().fit(X), np.where(X.Rape > 20, r"$\oops$", "_low")
    found = fp.interpret(pca, X, supplementary=X.Rape.rename("$$"))
    for figure in (
        fp.plot.biplot(pca, X, 0.5, groups=groups),
        fp.plot.loadings(pca),
        fp.plot.correlation_circle(pca, interpretation=found),
        fp.plot.andrews(pca, X, groups=groups),
    ):
        figure.savefig(io.BytesIO())
    assert len(figure.axes[0].get_legend().texts) == 2
