"""Bases of smooth functions, with the integrals of their products."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline


class Basis(NamedTuple):
    values: np.ndarray  # points by functions
    products: np.ndarray  # the integrals of each two functions
    roughness: np.ndarray  # and of their second derivatives


def splines(points: np.ndarray, breaks: np.ndarray) -> Basis:
    """Cubic, with knots at some rising places, the two ends among them."""
    knots = np.r_[[breaks[0]] * 3, breaks, [breaks[-1]] * 3]
    functions = BSpline(knots, np.eye(len(breaks) + 2), 3)
    nodes, weights = np.polynomial.legendre.leggauss(4)
    halves = np.diff(breaks)[:, None] / 2
    nodes, weights = (breaks[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()
    plain, curved = functions(nodes), functions(nodes, 2)
    return Basis(functions(points), plain.T * weights @ plain, curved.T * weights @ curved)


def fourier(points: np.ndarray, count: int, period: float) -> Basis:
    """Orthonormal over one period: a constant, and then sines and cosines in turn."""
    rates = 2 * np.pi / period * ((np.arange(count) + 1) // 2)
    angles = np.outer(points, rates)
    values = np.where(np.arange(count) % 2, np.sin(angles), np.cos(angles)) * (2 / period) ** 0.5
    values[:, 0] = period**-0.5
    return Basis(values, np.eye(count), np.diag(rates**4))


def cell_widths(points: np.ndarray, period: float | None) -> np.ndarray:
    """The weights of the trapezium rule."""
    closing = 0 if period is None else period - (points[-1] - points[0])
    steps = np.r_[closing, np.diff(points), closing]
    return (steps[:-1] + steps[1:]) / 2


def grid_roughness(points: np.ndarray, period: float | None) -> np.ndarray:
    """The integral of the squared second derivative, from second differences."""
    size, widths = len(points), cell_widths(points, period)
    inner = np.arange(1, size - 1) if period is None else np.arange(size)
    steps = np.diff(points, append=points[0] + (period or np.inf))
    before, after = 1 / steps[inner - 1], 1 / steps[inner]
    places, slopes = (
        np.array([inner - 1, inner, inner + 1]) % size,
        np.array([before, -before - after, after]),
    )
    matrix = np.zeros((size, size))
    np.add.at(matrix, (places[:, None], places), slopes[:, None] * slopes / widths[inner])
    return matrix
