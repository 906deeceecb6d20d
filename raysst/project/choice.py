"""Which rows would teach the model most."""

import numpy as np

from raysst.core.arrays import Array, unit

_CLOSE, _COMPARED = 0.25, 600  # the share of the rows that are close calls, and a sample of those
_CHOSEN = 60


def most_useful(margins: Array, vectors: Array, open_: Array, labeled: Array) -> Array:
    """The `open_` rows, which come in random order, in the order to ask. Arrays are by row.

    Of the close calls, each next is the one that brings the others nearest to a labeled row. So
    it is typical of many, and unlike those before it.
    """
    order = open_[np.argsort(margins[open_], kind="stable")]
    close = open_[np.isin(open_, order[: int(_CLOSE * len(order))])][:_COMPARED]
    if not len(close):
        return order
    centre = vectors[open_[:_COMPARED]].mean(0)
    points, known = (unit(vectors[rows] - centre) for rows in (close, labeled))
    likeness, nearest = points @ points.T, (points @ known.T).max(1, initial=-1)
    chosen = []
    for _ in range(min(_CHOSEN, len(close))):
        chosen.append(at := (likeness - nearest).clip(0).sum(1).argmax())
        nearest = np.maximum(nearest, likeness[at])
    first = close[list(dict.fromkeys(chosen))]
    return np.append(first, order[~np.isin(order, first)])
