"""Hyvärinen's fixed-point iteration for independent components."""

import numpy as np

from fastpca.backends import Backend
from fastpca.numerics.convergence import StallDetector
from fastpca_kernels.matrices import slices

TILE = 2**16  # elements that stay in the cache through a step


STALL_STEPS = 50
MAX_SIGN_UPDATES = 5


def _log_cosh(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    np.tanh(values, out=values)
    return values, values.shape[1] - np.vecdot(values, values)


def _bell(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    bell = np.exp(-0.5 * values * values)
    slopes = values * bell
    return slopes, bell.sum(axis=1) - np.vecdot(values, slopes)


def _cube(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values * values * values, 3 * np.vecdot(values, values)


# Each gives a contrast's derivative, and the sum of its second derivative along each row.
CONTRASTS = {"logcosh": _log_cosh, "exp": _bell, "cube": _cube}


CONTRAST_VALUES = {
    "logcosh": lambda values: np.logaddexp(values, -values),
    "exp": lambda values: -np.exp(-0.5 * values * values),
    "cube": lambda values: (values * values) ** 2 / 4,
}


def _nearest_orthogonal(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _maximize_contrast(
    backend: Backend, white: np.ndarray, parts: list[slice], start: np.ndarray, signs: np.ndarray,
    contrast: str, tol: float, max_iter: int,
) -> tuple[np.ndarray, int]:  # fmt: skip
    """The rotation that maximizes ``signs @ mean(G(rotation @ white))``, and the steps taken.

    L-BFGS works on the skew-symmetric A in ``rotation = expm(A) @ start``.
    """
    from scipy.linalg import expm, expm_frechet
    from scipy.optimize import minimize

    upper = np.triu_indices(len(start), 1)

    def build_generator(angles: np.ndarray) -> np.ndarray:
        generator = np.zeros(start.shape)
        generator[upper] = angles
        return generator - generator.T

    def compute_loss(angles: np.ndarray) -> tuple[float, np.ndarray]:
        generator = build_generator(angles)
        rotation = expm(generator) @ start

        def sum_tile(part: slice) -> np.ndarray:
            sources = rotation @ white[:, part]
            values = CONTRAST_VALUES[contrast](sources).sum(axis=1)
            return np.c_[values, CONTRASTS[contrast](sources)[0] @ white[:, part].T]

        means = backend.map_reduce(sum_tile, parts) * (-signs / white.shape[1])[:, None]
        gradient = expm_frechet(generator.T, means[:, 1:] @ start.T, compute_expm=False)
        return means[:, 0].sum(), (gradient - gradient.T)[upper]

    options = {"gtol": 10 * tol, "ftol": 0, "maxiter": max_iter, "maxfun": 20 * max_iter}
    result = minimize(
        compute_loss, np.zeros(len(upper[0])), jac=True, method="L-BFGS-B", options=options
    )
    return expm(build_generator(result.x)) @ start, result.nit


def unmix(
    backend: Backend, white: np.ndarray, start: np.ndarray, contrast: str, tol: float, max_iter: int
) -> tuple[np.ndarray, int]:
    """The rotation of some white rows that makes them least normal, and the steps taken.

    The fixed-point step assumes independent sources, and can cycle on other data. A line search on
    the same contrast then takes over, and solves the same equations.
    """
    parts = slices(white.shape[1], max(TILE // len(white), 512))

    def compute_update(rotation: np.ndarray) -> np.ndarray:
        def sum_tile(part: slice) -> np.ndarray:
            slopes, curvatures = CONTRASTS[contrast](rotation @ white[:, part])
            return slopes @ white[:, part].T - curvatures[:, None] * rotation

        return backend.map_reduce(sum_tile, parts)

    rotation = _nearest_orthogonal(start)
    detector = StallDetector(STALL_STEPS)
    with backend.limit_blas_threads():
        for step_count in range(1, max_iter + 1):
            previous = rotation
            rotation = _nearest_orthogonal(compute_update(rotation))
            change = 1 - abs(np.vecdot(rotation, previous)).min()
            if change < tol:
                return rotation, step_count
            if detector.has_stalled(change):
                break
        # The signs say which sources are sub- and which super-Gaussian.
        signs = np.zeros(len(rotation))
        for _ in range(MAX_SIGN_UPDATES):
            previous_signs = signs
            signs = np.sign(np.vecdot(compute_update(rotation), rotation))
            if step_count >= max_iter or (signs == previous_signs).all():
                break
            rotation, added_steps = _maximize_contrast(
                backend, white, parts, rotation, signs, contrast, tol, max_iter - step_count
            )
            step_count += added_steps
    return rotation, step_count
