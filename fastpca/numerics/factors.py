"""A factor R of a scatter matrix ``R* R``, to which rows are added. On the host."""

import numpy as np

CONDITION = 1e-5  # a correlation matrix with a larger inverse condition number may be squared


def _by_cholesky(blocks: list[np.ndarray]) -> np.ndarray | None:
    """Several times as fast as Householder steps. None if it would be less accurate."""
    from scipy.linalg import get_lapack_funcs

    scatter = sum(block.conj().T @ block for block in blocks)
    lengths = np.sqrt(np.diagonal(scatter).real)
    is_zero = lengths == 0
    correlations = scatter / (lengths + is_zero) / (lengths + is_zero)[:, None] + np.diag(is_zero)
    try:
        upper = np.linalg.cholesky(correlations, upper=True)
    except np.linalg.LinAlgError:
        return None
    inverse_condition = get_lapack_funcs("pocon", (upper,))(
        upper, abs(correlations).sum(axis=0).max()
    )[0]
    return upper * lengths if inverse_condition > CONDITION else None


def triangle(blocks: list[np.ndarray]) -> np.ndarray:
    """The triangular factor of some blocks of rows."""
    upper = _by_cholesky(blocks)
    return np.asarray(np.linalg.qr(np.concatenate(blocks), mode="r")) if upper is None else upper


def truncated(rows: np.ndarray, factors: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """The best `count` rows when the columns have those factors, and the first square left out."""
    scaled = rows * factors
    values, vectors = np.linalg.eigh(scaled @ scaled.conj().T)
    rounding = len(rows) * np.finfo(float).eps * values[-1]
    return vectors[:, -count:].conj().T @ rows, float(values[-count - 1].clip(0) + rounding)
