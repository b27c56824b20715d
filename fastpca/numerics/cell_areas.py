"""Areas of cells on the unit sphere. Points are unit vectors along the first axis."""

from typing import Any

import numpy as np

from fastpca_kernels.matrices import slices

_RADIANS = np.pi / 180
_BLOCK_SIZE = 4096  # polygons, whose temporary arrays stay in the CPU cache
# More polygons get areas to about 1e-6, as NumPy's sines are 7 times faster in single precision.
_MAX_DOUBLE_PRECISION_COUNT = 10_000
_GAP_RATIO = 1.5  # a step this many times its neighbors spans a gap in the grid, not a wide cell
_MAX_IRREGULAR_FRACTION = 0.1  # of the cells of a curvilinear grid; seams and folds are allowed


def convert_to_unit_vectors(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    north, east = np.radians(latitude), np.radians(longitude)
    cosine = np.cos(north)
    return np.stack([cosine * np.cos(east), cosine * np.sin(east), np.sin(north)])


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", first, second)


def estimate_half_widths(centers: np.ndarray) -> np.ndarray:
    """Return the distances from each center to its lower and upper edges, with shape (2, n)."""
    ordered = np.unique(centers)
    steps = np.diff(ordered) if len(ordered) > 1 else np.ones(1)
    if steps.max() > _GAP_RATIO * steps.min():
        adjacent_steps = np.maximum(np.r_[0, steps[:-1]], np.r_[steps[1:], 0])
        is_gap = steps > _GAP_RATIO * adjacent_steps
        # The outermost step has one neighbor, and stretched grids are widest there.
        is_gap[[0, -1]] = steps[[0, -1]] > 2 * _GAP_RATIO * adjacent_steps[[0, -1]]
        steps = np.where(is_gap, adjacent_steps, steps)
    return steps.take(np.searchsorted(ordered, centers) + np.array([[-1], [0]]), mode="clip") / 2


def _project_vertices(
    centers: list[np.ndarray], vertices: list[np.ndarray], dtype: type
) -> np.ndarray:
    """Return the vertices as complex numbers, in a stereographic projection about each center.

    Only the offsets are rounded to `dtype`, so the relative error does not grow for small cells.
    """
    center_sine = np.sin((centers[0] * _RADIANS).astype(dtype))
    center_cosine = np.sin(((90 - abs(centers[0])) * _RADIANS).astype(dtype))
    turns = (vertices[1] - centers[1]) * (1 / 360)
    half_east = (turns - np.rint(turns)).astype(dtype) * np.pi
    north = (vertices[0] - centers[0]).astype(dtype) * _RADIANS
    half_sine, north_sine, north_cosine = np.sin(half_east), np.sin(north), np.cos(north)
    chord = 2 * half_sine * (center_cosine * north_cosine - center_sine * north_sine)
    sagitta = chord * half_sine
    scale = 1 / (1 + north_cosine - center_cosine * sagitta)
    points = np.empty(north.shape, np.result_type(dtype, 1j))
    np.multiply(chord * np.cos(half_east), scale, out=points.real)
    np.multiply(north_sine + center_sine * sagitta, scale, out=points.imag)
    return points


def _compute_projected_areas(points: np.ndarray) -> np.ndarray:
    """The triangle of the center and the points v and w has the area 2 arg(1 + conj(v) w)."""
    if (is_missing := np.isnan(points.real)).any():
        points = np.where(is_missing, points[:1], points)
    products = points.conj() * np.roll(points, -1, axis=0)
    is_unordered = (products.imag > 0).any(axis=0) & (products.imag < 0).any(axis=0)
    if is_unordered.any():  # or the center is outside
        unordered = points[:, is_unordered]
        centroids = unordered.mean(axis=0)
        offsets = unordered - centroids
        ordered = np.take_along_axis(unordered, np.argsort(np.angle(offsets), axis=0), axis=0)
        ordered[:, abs(centroids) > 2**0.5 * abs(offsets).max(axis=0)] = np.nan
        products[:, is_unordered] = ordered.conj() * np.roll(ordered, -1, axis=0)
    products += 1
    return 2 * abs(np.angle(products.prod(axis=0)))


def compute_polygon_areas(
    latitude: np.ndarray, longitude: np.ndarray, latitudes: Any, longitudes: Any
) -> np.ndarray:
    """Return the areas of convex polygons from their centers and vertices, in degrees.

    `latitudes` and `longitudes` have an array of the centers' shape for each vertex. Vertices may
    be NaN, repeated or in any order. The area is NaN for a polygon that is not near its center.
    """
    areas = np.empty(latitude.size)
    dtype = np.float64 if latitude.size <= _MAX_DOUBLE_PRECISION_COUNT else np.float32
    centers = latitude.ravel(), longitude.ravel()
    vertices = [[vertex.reshape(-1) for vertex in items] for items in (latitudes, longitudes)]
    with np.errstate(divide="ignore", invalid="ignore"):
        for block in slices(len(areas), _BLOCK_SIZE):
            points = _project_vertices(
                [center[block] for center in centers],
                [np.array([vertex[block] for vertex in items]) for items in vertices],
                dtype,
            )
            areas[block] = _compute_projected_areas(points)
    return areas.reshape(latitude.shape)


def _estimate_steps(points: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the vector across each cell along `axis`, and where the grid line turns back."""
    points = np.moveaxis(points, axis, 1)
    steps = np.full((3, points.shape[1] + 1, *points.shape[2:]), np.nan)
    np.subtract(points[:, 1:], points[:, :-1], out=steps[:, 1:-1])
    squares = _dot(steps, steps)
    squares[~(squares > 0)] = np.inf  # a missing or repeated neighbor
    before, after = steps[:, :-1], steps[:, 1:]
    result = before + after
    result *= 0.5
    for step, is_shorter in [
        (before, squares[1:] > 1.2 * _GAP_RATIO**2 * squares[:-1]),
        (after, squares[:-1] > 1.2 * _GAP_RATIO**2 * squares[1:]),
    ]:
        np.copyto(result, step, where=is_shorter)
    return np.moveaxis(result, 1, axis), _dot(before, after) < 0


def compute_curvilinear_areas(points: np.ndarray) -> np.ndarray | None:
    """Return areas from the steps between adjacent centers along the last two axes.

    The area is NaN for a cell without neighbors. Return None if the axes are not grid lines.
    """
    row_steps, rows_reverse = _estimate_steps(points, -2)
    column_steps, columns_reverse = _estimate_steps(points, -1)
    max_squares = _dot(row_steps, row_steps) * _dot(column_steps, column_steps)
    squares = np.maximum(max_squares - _dot(row_steps, column_steps) ** 2, 0)
    is_parallel = squares < 0.05 * max_squares
    irregular_count = max(rows_reverse.sum(), columns_reverse.sum(), is_parallel.sum())
    if irregular_count >= _MAX_IRREGULAR_FRACTION * (squares > 0).sum():
        return None
    return np.sqrt(squares)


def fill_from_nearest(areas: np.ndarray) -> np.ndarray:
    """Replace each area that is not positive with the one at the nearest index."""
    is_missing = ~(areas > 0)
    if not is_missing.any():
        return areas
    from scipy.ndimage import distance_transform_edt

    indices = distance_transform_edt(is_missing, return_distances=False, return_indices=True)
    return areas[tuple(indices)]
