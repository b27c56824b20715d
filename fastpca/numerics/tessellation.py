"""The area that each of some scattered points on the sphere stands for."""

import numpy as np

NEIGHBOURS = 6


def voronoi_areas(points: np.ndarray) -> np.ndarray | None:
    """Return the Voronoi areas of unit vectors, or None if they span no surface.

    Triangles that bridge a hole, such as land in an ocean mesh, are left out. A point on an edge
    is then given as much area in the directions that it lacks as in those that it has, from
    mixed areas (Meyer et al. 2003) where necessary. A point in no triangle gets NaN.
    """
    from scipy.spatial import ConvexHull, KDTree, QhullError

    points, places, repeats = np.unique(points.round(12), False, True, True, axis=0)
    if len(points) <= NEIGHBOURS:
        return None
    try:
        hull = ConvexHull(points)  # on a sphere, the Delaunay triangulation
    except QhullError:
        return None
    corners = hull.simplices[hull.equations[:, 3] < -1e-9]
    first, second = (points[np.roll(corners, turn, 1)] - points[corners] for turn in (1, -1))
    doubled, dots = np.linalg.norm(np.cross(first, second), axis=2), (first * second).sum(axis=2)
    sides = ((first - second) ** 2).sum(axis=2)  # squared, opposite each corner
    with np.errstate(divide="ignore", invalid="ignore"):
        radii, products = np.sqrt(sides.prod(axis=1)) / doubled[:, 0] / 2, sides * dots / doubled
    nearest = np.full(len(points), np.inf)
    np.minimum.at(nearest, corners, radii[:, None])
    reach = np.maximum(KDTree(points).query(points, [NEIGHBOURS + 1])[0][:, 0], 1.5 * nearest)
    is_kept = (radii <= np.median(reach[corners], axis=1)) | (
        radii[:, None] == nearest[corners]
    ).any(axis=1)
    exact_parts = (products.sum(axis=1, keepdims=True) - products) / 8
    mixed_parts = np.where(
        (dots < 0).any(axis=1, keepdims=True),
        doubled * np.where(dots < 0, 1 / 4, 1 / 8),
        exact_parts,
    )
    turns, is_used = np.arctan2(doubled, dots), np.broadcast_to(is_kept[:, None], corners.shape)
    is_inside = np.bincount(corners[is_used], turns[is_used], len(points)) > 6.28
    is_used = is_used & (is_inside[corners] | (radii[:, None] <= 1.25 * nearest[corners]))
    exact_areas, mixed_areas, angles = (
        np.bincount(corners[is_used], values[is_used], len(points))
        for values in (exact_parts, mixed_parts, turns)
    )
    # At an edge, an obtuse triangle's circumcenter may lie outside the mesh.
    areas = np.where(is_inside | (exact_areas > mixed_areas / 2), exact_areas, mixed_areas)
    # A large triangle that touches an edge may cut across a bay.
    is_bridge = (radii[:, None] > 1.25 * nearest[corners]) & ~is_inside[corners].all(1)[:, None]
    bay_points = corners[is_used & is_bridge]
    areas[bay_points] = np.minimum(areas, mixed_areas)[bay_points]
    with np.errstate(divide="ignore", invalid="ignore"):
        areas = 2 * np.pi * areas / angles / repeats
    return areas[places.ravel()] if (areas > 0).any() else None
