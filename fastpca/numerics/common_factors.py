"""Loadings and uniquenesses of the common factor model, from a correlation matrix."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

FLOOR = 0.005  # the least uniqueness, as in R's factanal

# The leading eigenpairs of the matrix with its variables scaled by some factors.
Leading = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def maximum_likelihood(
    leading: Leading, start: np.ndarray, tol: float, most: int
) -> tuple[np.ndarray, np.ndarray, float, int]:
    """The loadings as rows, the uniquenesses, ``log det(Sigma) + tr(R / Sigma)`` and the steps.

    The loadings are profiled out, which leaves a smooth function of the log uniquenesses.
    """

    def profile(logs: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        values, vectors = leading(np.exp(-logs / 2))
        excess = np.maximum(values - 1, 0)
        value = (logs + np.exp(-logs)).sum() + (np.log1p(excess) - excess).sum()
        return value, 1 - np.exp(-logs) + excess @ vectors**2, vectors * excess[:, None] ** 0.5

    found = minimize(
        lambda logs: profile(logs)[:2], np.log(start.clip(FLOOR, 1)), jac=True, method="L-BFGS-B",
        bounds=[(np.log(FLOOR), 0)] * len(start),
        options={"gtol": tol, "ftol": 1e-15, "maxiter": most, "maxfun": 4 * most},
    )  # fmt: skip
    value, _, scaled = profile(found.x)
    return scaled * np.exp(found.x / 2), np.exp(found.x), value, max(found.nit, 1)


def principal_axes(
    reduced: Leading, start: np.ndarray, tol: float, most: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Iterated from some uniquenesses, which `reduced` takes off the diagonal."""

    def step(uniquenesses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = reduced(uniquenesses)
        loadings = vectors * np.sqrt(values.clip(0))[:, None]
        return (1 - (loadings**2).sum(axis=0)).clip(FLOOR), loadings

    points, images = [start], []
    for count in range(1, most + 1):  # noqa: B007
        image, loadings = step(points[-1])
        if abs(image - points[-1]).max() <= tol or most == 1:
            break
        # Anderson's mixing of the last few steps, which starts afresh when it has not helped.
        images.append(image)
        misfits = np.array(images) - points
        if len(images) > 1 and misfits[-1] @ misfits[-1] > misfits[-2] @ misfits[-2]:
            points, images = [image], []
            continue
        mix = np.linalg.lstsq(np.diff(misfits, axis=0).T, misfits[-1], rcond=1e-8)[0]
        points = [*points, (image - mix @ np.diff(images, axis=0)).clip(FLOOR, 1)][-6:]
        images = images[-5:]
    return loadings, image, count


def adequacy(R: np.ndarray, inverse: np.ndarray) -> tuple[float, np.ndarray]:
    """Kaiser, Meyer and Olkin's measure, overall and for each variable."""
    partial = inverse / np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal()))
    whole, unique = ((each - np.diag(each.diagonal())) ** 2 for each in (R, partial))
    shared, both = whole.sum(axis=0), (whole + unique).sum(axis=0)
    return float(shared.sum() / max(both.sum(), 1e-300)), shared / np.maximum(both, 1e-300)
