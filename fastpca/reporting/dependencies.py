"""Variables that are nearly linear functions of others, such as a total beside its parts."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MIN_R_SQUARED = 0.99  # adjusted for the number of predictors
MIN_RESIDUAL_FREEDOM = 5
MAX_VARIABLE_COUNT = 1000
MAX_DEPENDENCY_COUNT = 5
MIN_RELATIVE_COEFFICIENT = 0.05  # of a named predictor, in standard deviations
RIDGE = 1e-10  # makes a correlation matrix with exact dependencies invertible


class Dependency(NamedTuple):
    variable: Any
    predictors: list[Any]  # the most important first
    r_squared: float


def can_find_dependencies(shape: tuple[int, int]) -> bool:
    """With too few rows, any variable is a function of the others."""
    row_count, variable_count = shape
    return variable_count <= min(MAX_VARIABLE_COUNT, row_count - MIN_RESIDUAL_FREEDOM)


def find_dependencies(data: pd.DataFrame) -> list[Dependency]:
    """Remove the variable that the others predict best, while its R² is high enough.

    The result has one more than `MAX_DEPENDENCY_COUNT` entries if there are more dependencies.
    """
    values = data.to_numpy() - data.to_numpy().mean(axis=0)
    scales = np.maximum(values.max(axis=0), -values.min(axis=0))
    values /= np.where(scales > 0, scales, 1)
    products = values.T @ values
    norms = np.sqrt(products.diagonal())
    indices = np.flatnonzero(norms)
    dependencies: list[Dependency] = []
    while len(indices) > 1 and len(dependencies) <= MAX_DEPENDENCY_COUNT:
        correlations = products[np.ix_(indices, indices)] / np.outer(norms[indices], norms[indices])
        precision = np.linalg.inv(correlations + RIDGE * np.eye(len(indices)))
        inflations = precision.diagonal()
        # Of variables that tie, such as a column and its copy, the later one is the derived one.
        best = np.flatnonzero(inflations >= 0.999 * inflations.max())[-1]
        r_squared = 1 - (len(data) - 1) / (len(data) - len(indices)) / inflations[best]
        if r_squared < MIN_R_SQUARED:
            break
        coefficients = np.delete(abs(precision[best]), best)
        variable, indices = data.columns[indices[best]], np.delete(indices, best)
        order = np.argsort(-coefficients, kind="stable")
        order = order[coefficients[order] >= MIN_RELATIVE_COEFFICIENT * coefficients.max()]
        dependencies.append(Dependency(variable, list(data.columns[indices[order]]), r_squared))
    return dependencies
