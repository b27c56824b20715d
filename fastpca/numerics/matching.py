"""Which mode of a replicate is which mode of the model."""

from typing import NamedTuple

import numpy as np


class Match(NamedTuple):
    """Each is replicates by the model's modes."""

    ranks: np.ndarray  # of the replicate's mode that is paired with it
    cosines: np.ndarray  # with that mode
    is_turned: np.ndarray  # the replicate's mode of the same rank is over 45 degrees away
    losses: np.ndarray  # q less the squared cosines between the two spaces of the first q modes


def match(cosines: np.ndarray) -> Match:
    """The pairing with the most in squared cosines, given as replicates x theirs x ours."""
    count, modes = cosines.shape[:2]
    squares = (cosines * cosines.conj()).real
    is_turned = squares.diagonal(axis1=1, axis2=2) <= 0.5
    ranks, unclear = (
        np.tile(np.arange(modes), (count, 1)),
        np.flatnonzero((squares.argmax(axis=1) != np.arange(modes)).any(axis=1)),
    )
    if len(unclear):
        from scipy.optimize import linear_sum_assignment

        for i, costs in zip(unclear, -squares[unclear].mT, strict=True):
            ranks[i] = linear_sum_assignment(costs)[1]
    lower = np.tri(modes)
    gains = np.einsum("bij,ij->bi", squares, lower) + np.einsum("bij,ij->bj", squares, 1 - lower)
    paired = cosines[np.arange(count)[:, None], ranks, np.arange(modes)]
    return Match(ranks, paired, is_turned, np.maximum((1 - gains).cumsum(axis=1), 0))
