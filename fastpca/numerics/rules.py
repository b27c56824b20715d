"""Rules for how many components to keep that need only eigenvalues (Jolliffe, Section 6.1)."""

import numpy as np

SCREE_POINTS = 30  # as many as one would look at


def leading_run(passes: np.ndarray) -> int:
    """How many pass before the first that fails."""
    return int(np.append(passes, False).argmin())


def for_share(values: np.ndarray, total: float, share: float) -> int:
    return leading_run(values.cumsum() < share * total * (1 - 1e-14)) + 1


def above_mean(values: np.ndarray, total: float, features: int, factor: float) -> int:
    return leading_run(values > factor * total / features * (1 + 1e-12))


def broken_stick(pieces: int) -> np.ndarray:
    """The expected shares of a stick that is broken at random, longest first."""
    return (1 / np.arange(pieces, 0, -1)).cumsum()[::-1] / pieces


def before_elbow(values: np.ndarray) -> int:
    """The elbow lies furthest below the line between the ends of the scree graph."""
    values = values[:SCREE_POINTS]
    return int((np.linspace(values[0], values[-1], len(values)) - values).argmax())


def last_above(criterion: np.ndarray, cutoff: float) -> int:
    """For a criterion that may dip below the cut-off and rise again."""
    return len(criterion) - leading_run(~(criterion[::-1] > cutoff))


def partial_correlations(values: np.ndarray, components: np.ndarray, count: int) -> np.ndarray:
    """Velicer's mean squared partial correlation, without 0 to `count` components."""
    features, means = components.shape[1], []
    loadings = components * np.sqrt(values)[:, None]
    residual = loadings.T @ loadings
    for removed in loadings[: count + 1]:
        variances = residual.diagonal()
        if variances.min() <= 1e-12 * values[0]:  # a variable is used up
            break
        squares = (1 / variances) @ residual**2 @ (1 / variances)
        means.append((squares - features) / features / (features - 1))
        residual = residual - np.outer(removed, removed)
    return np.array(means)


def equality_statistic(values: np.ndarray, block: slice, freedom: float) -> tuple[float, int]:
    """Bartlett's statistic for equal eigenvalues, with Lawley's factor, and its freedom."""
    inside, others = values[block], np.r_[values[: block.start], values[block.stop :]]
    size, mean = len(inside), inside.mean()
    # The expansion fails for a neighbour that is within sampling error of the block.
    nearness = 1 / np.maximum((others / mean - 1) ** 2, 8 / freedom)
    factor = freedom - (2 * size**2 + size + 2) / (6 * size) + (nearness - 1).sum()
    return max(-factor * np.log(inside / mean).sum(), 0.0), (size + 2) * (size - 1) // 2
