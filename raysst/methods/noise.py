"""A model of how given labels go wrong, so that systematic mistakes are undone and not learned."""

from collections.abc import Sequence

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import NO_LABEL
from raysst.core.problem import Labeled
from raysst.core.seeds import generator
from raysst.core.settings import Settings
from raysst.core.target import OneOf

_MOST_WITHHELD = 600
_PRIOR_ROWS = 4.0  # for each cell, so that many classes or a rare one do not overfit the matrix


def posterior(probabilities: Array, given: Array, noise: Array) -> Array:
    """P(true class | text, given label), (n, classes). A row with no label keeps its prediction."""
    likelihood = np.where((given == NO_LABEL)[:, None], 1.0, noise.T[given])
    joint = (probabilities + 1e-12) * likelihood
    normalised: Array = (joint / joint.sum(1, keepdims=True)).astype(np.float32)
    return normalised


def noise_matrix(probabilities: Array, given: Array, prior: float) -> Array:
    """P(given label | true class), (true, given), by expectation maximisation.

    A classifier's own confusions look like noise, so the estimate is shrunk towards uniform
    noise, as if by `prior` times as many rows.
    """
    classes = probabilities.shape[1]
    present = np.flatnonzero(given != NO_LABEL)
    present = present[:: max(1, len(present) // 50_000)]
    probabilities, given = probabilities[present], given[present]
    pull = _PRIOR_ROWS * classes + prior * len(given) / classes
    noise = _uniform_noise(classes, 0.7)
    for _ in range(20):
        counts = np.zeros((classes, classes))
        np.add.at(counts, given, posterior(probabilities, given, noise))
        right = (np.trace(counts) + 1) / (counts.sum() + 2)
        counts = counts.T + pull * _uniform_noise(classes, right)
        noise = counts / counts.sum(1, keepdims=True)
    return noise


def likeliest_temperature(
    logits: Array, given: Array, prior: float, among: Sequence[float]
) -> float:
    """The temperature under which the given labels are likeliest, noise and all."""
    present = np.flatnonzero(given != NO_LABEL)[:2000]
    logits, given = logits[present], given[present]

    def likelihood(temperature: float) -> float:
        probabilities = OneOf.probabilities(logits / temperature)
        noise = noise_matrix(probabilities, given, prior)
        return float(np.log((probabilities * noise.T[given]).sum(1)).sum())

    return max(among, key=likelihood) if len(given) else 1.0


def _uniform_noise(classes: int, right: float) -> Array:
    return np.where(np.eye(classes, dtype=bool), right, (1 - right) / (classes - 1))


def withheld(pool: Labeled, settings: Settings) -> Array:
    """Which of the pool's rows no model learns, so that they can stand for new texts."""
    order = pool.by_group(generator(settings.seed, "noisy folds").permutation(len(pool)))
    wanted = min(_MOST_WITHHELD, int(settings.withhold * len(pool)))
    # A group that would overrun the count is learned, and so are all that follow it.
    chosen: Array = order < np.sort(order)[wanted] if len(pool) else order > 0
    return chosen
