"""The minimum spanning tree of some points."""

import numpy as np

from fastpca.numerics.robust import squared_lengths


def spanning_tree(points: np.ndarray) -> np.ndarray:
    """The pairs of rows that the shortest tree joins, by Prim's method."""
    lengths, count = squared_lengths(points), len(points)
    nearest, gaps, is_in = np.zeros(count, int), np.full(count, np.inf), np.zeros(count, bool)
    edges, last = np.empty((count - 1, 2), int), 0
    for edge in edges:
        is_in[last], gaps[last] = True, np.inf
        found = lengths - 2 * (points @ points[last]) + lengths[last]
        is_nearer = (found < gaps) & ~is_in
        nearest[is_nearer], gaps[is_nearer] = last, found[is_nearer]
        last = int(gaps.argmin())
        edge[:] = nearest[last], last
    return edges
