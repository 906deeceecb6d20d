"""Which pool rows are most worth labeling next."""

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.labels import strata
from raysst.core.target import Target

SUGGESTED_ROWS = 100
_OUT_OF_SCOPE = 15  # of those, spread over the likelier half of such rows
_CANDIDATES = 4  # times the rows suggested


def label_next(
    rows: Array,
    probabilities: Array,
    features: Array,
    target: Target,
    out_of_scope: Array,
    taken: Array,
    draw: np.random.Generator | None = None,
) -> pd.DataFrame:
    """Close calls that are unlike each other and spread over the classes, the closest first.

    Some of the rows `out_of_scope` (places in `rows`) follow them, and none of those `taken`.
    A task's first clean rows must stand for its pool, so with a `draw` they are drawn at random
    from all rows, and stay in that order.
    """
    margins, predicted = target.margins(probabilities), target.decide(probabilities)
    outliers = np.empty(0, int)
    if draw is not None:
        chosen = draw.permutation(len(rows))[:SUGGESTED_ROWS]
    else:
        free = np.flatnonzero(~np.isin(rows, taken))
        outliers = out_of_scope[np.isin(out_of_scope, free)]
        free = np.setdiff1d(free, out_of_scope)
        wanted = max(_OUT_OF_SCOPE, SUGGESTED_ROWS - len(free))
        outliers = outliers[:: max(1, len(outliers) // (2 * wanted))][:wanted]
        count = SUGGESTED_ROWS - len(outliers)
        chosen = free[_varied(margins[free], strata(predicted)[free], features[free], count)]
        chosen = np.append(chosen[margins[chosen].argsort(kind="stable")], outliers)
    why = "uncertain" if draw is None else "random"
    table = {
        "label": "",
        "predicted": pd.Categorical(target.written(predicted[chosen])),
        "confidence": target.confidence(probabilities[chosen]),
        "margin": margins[chosen],
        "picked": np.where(np.isin(chosen, outliers), "unfamiliar", why),
    }
    return pd.DataFrame(table, index=rows[chosen])


def _varied(margins: Array, predicted: Array, features: Array, count: int) -> Array:
    """Each pick is the closest call, less for being like an earlier pick or of its class."""
    if len(margins) == 0:
        return np.empty(0, int)
    by_class = pd.Series(margins).groupby(predicted).rank(method="first").to_numpy()
    overall = margins.argsort(kind="stable").argsort()
    few = -(-SUGGESTED_ROWS // len(np.unique(predicted)))
    open_ = np.flatnonzero((overall < _CANDIDATES * SUGGESTED_ROWS) | (by_class <= few))
    centred = features[open_] - features[open_].mean(0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
    cost = overall[open_].clip(max=_CANDIDATES * SUGGESTED_ROWS) / (_CANDIDATES * SUGGESTED_ROWS)
    nearness, chosen = np.zeros(len(open_)), []
    for _ in range(min(count, len(open_))):
        best = int(np.argmin(cost + 2 * nearness**2))
        chosen.append(best)
        nearness = np.maximum(nearness, unit @ unit[best])
        cost = cost + (predicted[open_] == predicted[open_[best]]) / few
        cost[best] = np.inf
    return open_[chosen]
