"""Which rows would teach the model most."""

import numpy as np

from raysst.core.arrays import Array

_CLOSEST, _COMPARED = 1000, 8000  # rows that may be chosen, and among which their neighbours are
_NEIGHBOURS, _VARIED = 10, 60


def most_useful(margins: Array, vectors: Array, open_: Array, sample: Array) -> Array:
    """The `open_` rows in order. `margins` and `vectors` are by row, and `sample` is a random one.

    A close call teaches most if the rows around it are close calls too. The first few dozen are not
    each other's neighbours, as they are answered before the model learns again.
    """
    order, sample = open_[np.argsort(margins[open_], kind="stable")], sample[:_COMPARED]
    if len(sample) <= _NEIGHBOURS:
        return order
    closest, centre = order[:_CLOSEST], vectors[sample].mean(0)
    likeness = unit(vectors[closest] - centre) @ unit(vectors[sample] - centre).T
    around = sample[np.argpartition(-likeness, _NEIGHBOURS)[:, : _NEIGHBOURS + 1]]
    chosen: list[int] = []
    covered: set[int] = set()
    for at in np.argsort(margins[around].mean(1), kind="stable"):
        if closest[at] not in covered and len(chosen) < _VARIED:
            chosen.append(closest[at])
            covered.update(around[at].tolist())
    return np.append(np.array(chosen, int), order[~np.isin(order, chosen)])


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))
