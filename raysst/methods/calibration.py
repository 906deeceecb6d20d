"""Temperature scaling."""

from collections.abc import Callable

import numpy as np

from raysst.methods.lessons import ensemble, one_hot
from raysst.model.lesson import Array


def fit_temperature(
    logits: Array,
    labels: Array,
    then: Callable[[Array], Array] = lambda own: own,
    weights: Array | None = None,
) -> float:
    """The divisor of (members, n, classes) logits under which held-out labels are most likely.

    `then` is what will be done to the divided logits.
    Targets are smoothed as Platt's are, so a few rows, all correct, do not yield certainty.
    """
    from scipy.optimize import minimize_scalar  # slow to load, and the registry loads this file

    count, classes = logits.shape[1:]
    if count == 0:
        return 1.0
    targets = (one_hot(labels, classes) * count + 1 / classes) / (count + 1)
    if weights is not None:
        targets = targets * weights[:, None]

    def loss(log_temperature: float) -> float:
        probabilities = ensemble(then(logits.astype(np.float64) / np.exp(log_temperature)))
        return float(-(targets * np.log(probabilities + 1e-300)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))
