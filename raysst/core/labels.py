"""Arrays of labels in either form.

With one class a row, they are (n,) class codes. With several, they are (n, classes) of 0 and 1.
A row with no label holds `NO_LABEL` throughout, and a table with no labels may have either shape.
"""

import numpy as np

from raysst.core.arrays import Array

NO_LABEL = -1
MANY_CLASSES = 20  # among so many, the luck of the rare ones evens out


def given(labels: Array) -> Array:
    """Which rows have a label."""
    found: Array = (labels if labels.ndim == 1 else labels[:, 0]) != NO_LABEL
    return found


def same(labels: Array, others: Array) -> Array:
    """Which rows have just the same labels in both."""
    equal: Array = labels == others
    return equal if equal.ndim == 1 else np.asarray(equal.all(1))


def counts(labels: Array, classes: int) -> Array:
    """The rows of each class."""
    known = labels[given(labels)]
    return np.bincount(known, minlength=classes) if labels.ndim == 1 else known.sum(0, dtype=int)


def keys(labels: Array) -> Array:
    """A number for each row, which is equal where the labels are."""
    if labels.ndim == 1:
        return labels
    weights = np.random.default_rng(0).integers(1 << 62, size=labels.shape[1])
    hashed: Array = np.einsum("rc,c->r", labels, weights, dtype=np.int64)
    return np.where(given(labels), hashed, NO_LABEL)


def strata(labels: Array) -> Array:
    """One class to stratify each row by: of several, the rarest. A row of no class gets -1."""
    if labels.ndim == 1:
        return labels
    rarest = np.argsort((labels > 0).sum(0), kind="stable")
    lacking = labels[:, rarest] <= 0
    return np.where(lacking.all(1), -1, rarest[lacking.argmin(1)])


def joined(first: Array, second: Array) -> Array:
    if first.ndim != second.ndim:
        shape = (first if first.ndim > 1 else second).shape[1:]
        first, second = (
            part if part.ndim > 1 else np.full((len(part), *shape), NO_LABEL, np.int8)
            for part in (first, second)
        )
    return np.concatenate([first, second])
