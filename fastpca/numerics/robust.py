"""Centres, scales and row weights that a minority of outliers cannot move far."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq
from scipy.special import chdtr, chdtri, ndtri

MAD = 1.4826  # makes it the standard deviation of normal data
REGULAR = 0.975  # of normal samples are kept by reweighting
PILOT_ROWS = 1500

# From squared distances, the weights for the centre and those for the scatter.
Weighing = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Singular(Exception):
    """Most of the samples lie in a hyperplane."""


def deviations(values: np.ndarray) -> np.ndarray:
    """From the median, along the last axis."""
    return abs(values - np.median(values, axis=-1, keepdims=True))


def mad(values: np.ndarray) -> np.ndarray:
    return MAD * np.median(deviations(values), axis=-1)


def tau(values: np.ndarray) -> np.ndarray:
    """The root mean square of deviations clipped at 2.5 MADs: as robust, and far less noisy."""
    sizes = deviations(values)
    limits = 2.5 * MAD * np.median(sizes, axis=-1, keepdims=True)
    normal = chdtr(3, 6.25) + 6.25 * (1 - chdtr(1, 6.25))
    return np.sqrt((np.minimum(sizes, limits) ** 2).mean(axis=-1) / normal)


def squared_lengths(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", rows, rows)


def orthogonal_cutoff(distances: np.ndarray, level: float, is_robust: bool) -> float:
    """Wilson and Hilferty's: their powers of 2/3 are close to normal."""
    roots = distances ** (2 / 3)
    centre = np.median(roots) if is_robust else roots.mean()
    spread = mad(roots) if is_robust else roots.std(ddof=1)
    return float(max(centre + spread * ndtri(level), 0) ** 1.5)


def consistency(share: float, size: int) -> float:
    """The factor that makes up for keeping only the inner share of normal samples."""
    return share / chdtr(size + 2, chdtri(size, 1 - share)) if share < 1 else 1.0


def spatial_median(rows: np.ndarray) -> np.ndarray:
    """By Vardi and Zhang's form of Weiszfeld's steps. The rows must be centred roughly."""
    squares, centre = squared_lengths(rows), np.zeros(rows.shape[1])
    unit = np.sqrt(np.median(squares)) or np.sqrt(squares.mean())
    for _ in range(2000 if unit else 0):
        distances = np.sqrt((squares - 2 * (rows @ centre) + centre @ centre).clip(0))
        is_apart = distances > 1e-7 * unit
        weights = np.divide(1, distances, out=np.zeros(len(rows)), where=is_apart)
        pull = weights @ rows - weights.sum() * centre
        step = max(1 - (~is_apart).sum() / max(np.linalg.norm(pull), 1e-300), 0) * pull
        centre = centre + (step := step / max(weights.sum(), 1e-300))
        if np.linalg.norm(step) <= 1e-10 * unit:
            break
    return centre


def mahalanobis(rows: np.ndarray, centre: np.ndarray, scatter: np.ndarray) -> tuple[Any, float]:
    """The squared distances, and the log determinant."""
    try:
        lower = np.linalg.cholesky(scatter)
    except np.linalg.LinAlgError:
        raise Singular from None
    if (lower.diagonal() ** 2 <= 1e-12 * np.maximum(scatter.diagonal(), 1e-6)).any():
        raise Singular
    inverse = solve_triangular(lower, np.eye(len(lower)), lower=True, check_finite=False).T
    white = rows @ inverse
    white -= centre @ inverse
    return squared_lengths(white), 2 * float(np.log(lower.diagonal()).sum())


def _moments(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows -= (centre := rows.mean(axis=0))
    return centre, rows.T @ rows / (len(rows) - 1)


def smallest(values: np.ndarray, count: int) -> np.ndarray:
    is_kept = np.zeros(len(values), bool)
    is_kept[np.argpartition(values, count - 1)[:count]] = True
    return is_kept


def _concentrate(rows: np.ndarray, distances: np.ndarray, count: int) -> tuple[float, Any, Any]:
    """Refit to the nearest rows while that lowers the determinant."""
    last = np.inf
    while True:
        moments = _moments(rows[smallest(distances, count)])
        distances, size = mahalanobis(rows, *moments)
        if size > last - 1e-3:
            return size, moments, distances
        last = size


def _starts(rows: np.ndarray) -> list[np.ndarray]:
    """Distances under three rough but robust shapes, after Hubert, Rousseeuw and Verdonck."""
    lengths = np.sqrt(squared_lengths(rows)).clip(1e-300)
    found = []
    for tamed in (np.tanh(rows), rows / lengths[:, None], rows[lengths <= np.median(lengths)]):
        scores = np.linalg.eigh(tamed.T @ tamed)[1].T @ rows.T
        if not (spreads := tau(scores)).min() > 1e-8:
            raise Singular
        found.append(((deviations(scores) / spreads[:, None]) ** 2).sum(axis=0))
    return found


def mcd_rows(rows: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Which rows are regular under the minimum covariance determinant. They are standardised."""
    samples, size = rows.shape
    count = min(samples, max(PILOT_ROWS, 20 * size))
    pilot = rows if count == samples else rows[rng.choice(samples, count, replace=False)]
    kept = [max(int(np.ceil(share * n)), (n + size + 1) // 2) for n in (count, samples)]
    _, moments, distances = min(
        (_concentrate(pilot, start, kept[0]) for start in _starts(pilot)), key=lambda each: each[0]
    )
    if count < samples:
        distances = _concentrate(rows, mahalanobis(rows, *moments)[0], kept[1])[2]
    # The scatter of so few rows is too small, by more than normal theory says.
    distances *= chdtri(size, 0.5) / np.median(distances)
    limit = chdtri(size, 1 - REGULAR)
    return distances_from(rows, distances <= limit) <= limit


def student(size: int, df: float) -> Weighing:
    def weigh(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = (df + size) / (df + distances)
        return own, own / own.mean()  # which is one in the end, and speeds the way there

    return weigh


def huber(size: int) -> Weighing:
    limit = chdtri(size, 0.1)
    normal = chdtr(size + 2, limit) + limit * 0.1 / size

    def weigh(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = np.sqrt(limit / np.maximum(distances, limit))
        return own, own**2 / normal

    return weigh


def campbell(size: int) -> Weighing:
    """Redescending weights, with the constants 2 and 1.25 of Campbell (1980)."""
    limit = size**0.5 + 2**0.5

    def own(distances: np.ndarray) -> np.ndarray:
        roots = np.sqrt(distances).clip(limit)
        return limit / roots * np.exp(-(((roots - limit) / 1.25) ** 2) / 2)

    normal = chdtri(size, (np.arange(4000) + 0.5) / 4000)
    factor = 1 / np.average(normal / normal.mean(), weights=own(normal) ** 2)

    def weigh(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = own(distances)
        return weights, weights**2 * (factor / (weights**2).mean())

    return weigh


def biweight(size: int, breakdown: float) -> Weighing:
    """The S-estimate: the least determinant at which Tukey's loss has the mean `breakdown`."""

    def normal_loss(limit: float) -> float:
        powers = np.arange(1, 4)
        moments = np.cumprod(size + 2.0 * (powers - 1)) * chdtr(size + 2 * powers, limit)
        return float(1 - chdtr(size, limit) + moments / limit**powers @ [3, -3, 1])

    limit = brentq(lambda each: normal_loss(each) - breakdown, 1e-3, 1e4 * size)

    def weigh(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inside = (1 - distances / limit).clip(0)
        own, growth = inside**2, (1 - (inside**3).mean()) / breakdown
        return own, own * (size * growth / (own * distances).mean())

    return weigh


def distances_from(rows: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """The squared distances from the rows that reweighting kept."""
    return mahalanobis(rows, *_moments(rows[is_kept]))[0] / consistency(REGULAR, rows.shape[1])


def m_estimate(
    rows: np.ndarray, weigh: Weighing, distances: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the scatter's weights and the squared distances, from a first guess at those."""
    for _ in range(5000):
        own, weights = weigh(distances)
        centre = own @ rows / own.sum()
        scaled = (rows - centre) * np.sqrt(weights / len(rows))[:, None]
        before, distances = distances, mahalanobis(rows, centre, scaled.T @ scaled)[0]
        if (abs(distances - before) <= 1e-9 * (1 + distances)).all():
            break
    return centre, weights, distances


def pursue(scores: np.ndarray, scale: Any, count: int) -> np.ndarray:
    """A rotation whose first rows maximise a scale of ``row @ scores`` in turn, plane by plane."""
    axes = np.eye(len(scores))
    both = np.concatenate([axes, scores], axis=1)[np.argsort(-scale(scores), kind="stable")]
    for mode in range(min(count, len(scores) - 1)):
        for cycle in range(6):
            angles = (
                np.pi / 2 * 0.4**cycle * np.array([0, -0.8, -0.4, 0.4, 0.8, 1][: 6 - bool(cycle)])
            )
            turns = np.stack([np.cos(angles), np.sin(angles)], axis=1)
            for other in range(mode + 1, len(scores)):
                pair = both[[mode, other]]
                cosine, sine = turns[scale(turns @ pair[:, len(axes) :]).argmax()]
                both[[mode, other]] = np.array([[cosine, sine], [-sine, cosine]]) @ pair
    return both[:, : len(axes)]
