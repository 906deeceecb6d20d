"""Temperature scaling, thresholds, and shifting predictions to known class shares."""

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Problem
from raysst.core.target import Target


def fit_temperature(
    logits: Array, labels: Array, target: Target, weights: Array | None = None
) -> float:
    """The divisor of (members, n, classes) logits under which held-out labels are most likely.

    Targets are smoothed as in Platt scaling, so a few rows, all correct, do not yield certainty.
    """
    from scipy.optimize import minimize_scalar  # slow, and the registry loads this file

    count, classes = logits.shape[1:]
    if count == 0:
        return 1.0
    targets = (target.encode(labels) * count + 1 / classes) / (count + 1)
    worth = 1.0 if weights is None else weights * weights.sum() / np.square(weights).sum()

    def loss(log_temperature: float) -> float:
        probabilities = target.ensemble(logits.astype(np.float64), np.exp(log_temperature))
        return float(-(worth * target.log_likelihood(targets, probabilities)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))


def align(logits: Array, shares: Array, target: Target) -> Array:
    """Shift each class's logit until the mean prediction equals `shares`.

    Left alone, easy classes take over the pool a little more each round.
    """
    return np.asarray(logits + target.shift_to(shares, logits))


def thresholds(logits: Array, problem: Problem) -> Array:
    """For several labels a row: each one's cut, from a sample of the pool's (n, classes) logits.

    A cut that gives a label just its share helps a rare label, whose head is too timid. A common
    label's head knows better than a small sample's share. So the cut lies between that and zero.
    """
    shares = problem.shares
    if len(logits) == 0:
        return np.zeros(len(shares), np.float32)
    ranked = np.sort(logits[:: max(1, len(logits) // 20_000)], axis=0)
    places = ((1 - shares) * (len(ranked) - 1)).round().astype(int)
    trust = 0.5 + 1 / (2 + shares * len(problem.labeled or problem.pool))
    cuts: Array = (trust * ranked[places, np.arange(len(shares))]).astype(np.float32)
    return cuts
