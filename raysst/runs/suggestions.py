"""Which pool rows are most worth labeling next."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from raysst.methods.problem import Labeled
from raysst.model.lesson import Array

SUGGESTED_ROWS = 100
_CANDIDATES = 4  # times the rows suggested


def label_next(
    rows: Array,
    probabilities: Array,
    features: Array,
    names: Sequence[str],
    draw: np.random.Generator | None = None,
) -> pd.DataFrame:
    """Close calls that are unlike each other and spread over the classes, the closest first.

    A task's first clean rows must stand for its pool, so with a `draw` they are drawn at random.
    """
    ranked, predicted = np.sort(probabilities, axis=1), probabilities.argmax(1)
    margins = ranked[:, -1] - ranked[:, -2]
    if draw is None:
        chosen = _varied(margins, predicted, features)
    else:
        share = min(1, SUGGESTED_ROWS / len(rows))
        chosen = Labeled(np.arange(len(rows)), predicted).sample(share, draw).rows
    table = {
        "label": "",
        "predicted": pd.Categorical.from_codes(predicted[chosen], pd.Index(names)),
        "confidence": ranked[chosen, -1],
        "margin": margins[chosen],
    }
    return pd.DataFrame(table, index=rows[chosen]).sort_values("margin", kind="stable")


def _varied(margins: Array, predicted: Array, features: Array) -> Array:
    """Each pick is the closest call, less for being like an earlier pick or of its class."""
    by_class = pd.Series(margins).groupby(predicted).rank(method="first").to_numpy()
    overall = margins.argsort(kind="stable").argsort()
    few = -(-SUGGESTED_ROWS // len(np.unique(predicted)))
    open_ = np.flatnonzero((overall < _CANDIDATES * SUGGESTED_ROWS) | (by_class <= few))
    centred = features[open_] - features[open_].mean(0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
    cost = overall[open_].clip(max=_CANDIDATES * SUGGESTED_ROWS) / (_CANDIDATES * SUGGESTED_ROWS)
    nearness, chosen = np.zeros(len(open_)), []
    for _ in range(min(SUGGESTED_ROWS, len(open_))):
        best = int(np.argmin(cost + 2 * nearness**2))
        chosen.append(best)
        nearness = np.maximum(nearness, unit @ unit[best])
        cost = cost + (predicted[open_] == predicted[open_[best]]) / few
        cost[best] = np.inf
    return open_[chosen]
