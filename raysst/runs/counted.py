"""Clean rows that the noisy table holds too say how noisy it is, with no model in between."""

from typing import Any

import numpy as np
from scipy.special import betaincinv

from raysst.data.task import Task
from raysst.model.lesson import Array

_FEWEST_ROWS = 20


def counted_noise(task: Task, shares: Array) -> dict[str, Any] | None:
    """The share of those rows whose labels differ, with each class weighted as in the pool."""
    # Copies of a text are one witness, and rows that a run asked for are no fair sample.
    given = task.pool.labels[task.overlap]
    rows, first = np.unique(task.overlapped[given >= 0], return_index=True)
    fair = ~task.suggested[rows]
    true, given = task.known["labeled"].labels[rows[fair]], given[given >= 0][first[fair]]
    if len(true) < _FEWEST_ROWS or not task.drops_overlap:
        return None
    weights = shares[true] / np.bincount(true)[true]
    share = float(np.average(true != given, weights=weights))
    worth = weights.sum() ** 2 / np.square(weights).sum()  # Kish's effective number of rows
    interval = betaincinv(share * worth + 0.5, (1 - share) * worth + 0.5, [0.025, 0.975])
    return {"rows": len(true), "wrong_share": share, "interval": interval.tolist()}


def too_low(estimate: float, count: dict[str, Any]) -> list[str]:
    if estimate >= count["interval"][0]:
        return []
    return [
        f"The noisy table gets {count['wrong_share']:.0%} wrong of the {count['rows']:,} labeled "
        f"rows that it holds too. Unless you picked those as suspects, the estimate of "
        f"{estimate:.0%} is too low, and corrected.csv keeps many mistakes."
    ]
