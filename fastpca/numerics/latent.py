"""The likelihood of probabilistic PCA with gaps, and its maximum (Tipping and Bishop 1999)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastpca.backends import Backend
from fastpca.numerics.completion import observed_grams, row_tiles
from fastpca.solvers.problem import ConvergenceError
from fastpca_kernels.matrices import Array

MOST_ITERATIONS = 10000
LEAST_NOISE = 1e-10  # of the mean variance; the likelihood of data without noise has no maximum


class Gaussian(NamedTuple):
    """Rows are ``mean + z @ loadings`` plus noise of that variance, for standard normal z."""

    mean: Array
    loadings: Array
    noise: float


class Posterior(NamedTuple):
    part: slice
    known: Array  # one or zero
    residuals: Array  # about the mean, and zero in the gaps
    means: Array
    covariances: Array
    log_likelihoods: Array


def posteriors(backend: Backend, values: Array, model: Gaussian) -> Iterator[Posterior]:
    """Of the latent variables, for a run of rows at a time."""
    xp, (mean, loadings, noise), count = backend.xp, model, len(model.loadings)
    for part in row_tiles(backend, values.shape, count):
        gaps = xp.isnan(values[part])
        known, residuals = 1.0 - gaps, xp.where(gaps, 0, values[part] - mean)
        grams = observed_grams(xp, loadings, gaps if gaps.any() else gaps[:1])
        precisions = grams / noise + xp.eye(count)
        covariances = xp.linalg.inv(precisions)
        means = (covariances @ (residuals @ loadings.T / noise)[:, :, None])[:, :, 0]
        misfit = ((residuals - means @ loadings * known) ** 2).sum(axis=1) / noise
        sizes = xp.linalg.slogdet(precisions)[1] + known.sum(axis=1) * math.log(2 * math.pi * noise)
        likelihoods = -(sizes + misfit + (means**2).sum(axis=1)) / 2
        yield Posterior(part, known, residuals, means, covariances, likelihoods)


def _step(
    backend: Backend, values: Array, weights: Array, model: Gaussian
) -> tuple[Gaussian, float]:
    """One step of EM, and the likelihood before it.

    The latent mean and covariance are estimated too, and then folded into the parameters (Liu,
    Rubin and Wu 1998). Plain EM all but stops when the noise is small.
    """
    xp, size = backend.xp, len(model.loadings) + 1
    grams, products = xp.zeros((values.shape[1], size**2)), xp.zeros((values.shape[1], size))
    latent, squares, count, likelihood = xp.zeros(size**2), 0.0, 0.0, 0.0
    for each in posteriors(backend, values, model):
        weight = weights[each.part]
        means = xp.concatenate([each.means, xp.ones((len(weight), 1))], axis=1)
        moments = means[:, :, None] * means[:, None]
        moments[:, :-1, :-1] += each.covariances
        moments = moments.reshape(len(weight), -1) * weight[:, None]
        grams += each.known.T @ moments
        products += each.residuals.T @ (means * weight[:, None])
        latent += moments.sum(axis=0)
        squares += float(weight @ (each.residuals**2).sum(axis=1))
        count += float(weight @ each.known.sum(axis=1))
        likelihood += float(weight @ each.log_likelihoods)
    found = xp.linalg.solve(grams.reshape(-1, size, size), products[:, :, None])[:, :, 0]
    noise = max(squares - float((found * products).sum()), LEAST_NOISE * squares) / count
    latent = latent.reshape(size, size) / latent[-1]
    centre, loadings = latent[-1, :-1], found[:, :-1].T
    root = xp.linalg.cholesky(latent[:-1, :-1] - centre[:, None] * centre)
    mean = model.mean + found[:, -1] + centre @ loadings
    return Gaussian(mean, root.T @ loadings, noise), likelihood / count


def maximise(
    backend: Backend, values: Array, weights: Array, model: Gaussian, tol: float
) -> tuple[Gaussian, int]:
    """Also the number of steps. It stops when less than `tol` a value is left to gain."""
    history = [-np.inf] * 2
    for step in range(1, MOST_ITERATIONS):
        model, likelihood = _step(backend, values, weights, model)
        gain, before = likelihood - history[-1], history[-1] - history[-2] if step > 2 else 0.0
        history.append(likelihood)
        if step > 2 and (gain <= 0 or gain < tol * (1 - gain / before)):
            return model, step
    raise ConvergenceError(
        f"EM has not settled in {MOST_ITERATIONS} steps. Use fewer components, or a larger tol."
    )
