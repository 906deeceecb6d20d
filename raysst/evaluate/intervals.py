"""How far one model is ahead of another on the same rows, with an interval that holds its 95%.

A plain bootstrap is too sure of itself when the models differ on few rows. This is the Bayesian
one (Rubin 1981), and each bound is drawn with one more row that speaks against it. For accuracy,
that excludes zero just when the exact sign test does. No bootstrap sees the luck in the F1 of a
class with a row or two, so macro-F1's interval is no narrower than a paired permutation test's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from raysst.core.arrays import Array
from raysst.core.labels import strata
from raysst.core.seeds import generator
from raysst.core.target import Target

_DRAWS = 4000


@dataclass(frozen=True)
class Difference:
    difference: float
    low: float
    high: float

    @property
    def outcome(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "too close"

    def widened(self, times: float) -> "Difference":
        low, high = (
            self.difference + times * (end - self.difference) for end in (self.low, self.high)
        )
        return Difference(self.difference, low, high)

    def moved(self, by: float) -> "Difference":
        """By an estimate, which is as uncertain as it is large."""
        below, above = np.hypot([self.difference - self.low, self.high - self.difference], by)
        difference = self.difference + by
        return Difference(float(difference), float(difference - below), float(difference + above))

    def as_json(self) -> dict[str, Any]:
        interval = [self.low, self.high]
        return {"outcome": self.outcome, "difference": self.difference, "interval": interval}

    def headline(self, ours: str, theirs: str) -> str:
        """The words before `describe`."""
        return {
            "better": f"{ours} beats {theirs}:",
            "worse": f"{ours} loses to {theirs}:",
            "too close": f"Too close to tell: {ours} against {theirs} is",
        }[self.outcome]

    def describe(self, measure: str) -> str:
        return (
            f"{100 * self.difference:+.1f} points of {measure} "
            f"(95% interval {100 * self.low:+.1f} to {100 * self.high:+.1f})"
        )


def macro_f1_gap(
    labels: Array,
    ours: Array,
    theirs: Array,
    weights: Array,
    seed: int,
    copies: Array | None = None,
) -> Difference:
    """`weights` holds what a row of each class counts for, and `copies` how many rows each is."""
    copies = np.ones(len(labels), int) if copies is None else copies
    rng, classes = generator(seed, "bootstrap"), len(weights)
    columns = [part.reshape(len(labels), -1) for part in (labels, ours, theirs, copies)]
    _, first, counts = np.unique(np.hstack(columns), True, axis=0, return_counts=True)
    worth, each = (weights[strata(labels)] * copies)[first], sparse.eye_array(classes, format="csr")

    def marked(rows: Array) -> Any:
        return each[rows] if rows.ndim == 1 else sparse.csr_array(rows.astype(float))

    true, *answers = (marked(rows[first]) for rows in (labels, ours, theirs))
    present = np.flatnonzero(true.sum(0))
    if len(present) == 0:
        return Difference(0.0, -1.0, 1.0)

    def macro_f1(right: Array, either: Array) -> Array:
        scores: Array = (2 * right / np.maximum(either, 1e-12))[:, present].mean(1)
        return scores

    def tally(mass: Array, predicted: Any) -> tuple[Array, Array]:
        """For each class, its rightly predicted rows, and its true and predicted ones."""
        return mass @ (true * predicted), mass @ (true + predicted)

    def difference(swapped: Array) -> Array:
        """With that many rows of each cell given the other model's prediction."""
        masses = ((counts - swapped) * worth, swapped * worth)
        ahead, behind = (
            macro_f1(*np.add(tally(masses[0], kept), tally(masses[1], other)))
            for kept, other in (answers, answers[::-1])
        )
        return np.asarray(ahead - behind)

    lows, highs, by_chance = [], [], []
    batch = min(_DRAWS, max(50, 2**21 // len(counts)))  # to bound the memory
    for _ in range(0, _DRAWS, batch):
        mass = rng.gamma(counts, size=(batch, len(counts))) * worth
        label = rng.choice(present, batch)  # in macro-F1, a rare class counts as much as any
        other = (label + rng.integers(1, classes, batch)) % classes
        extra = (rng.exponential(size=batch) * weights[label] * copies.mean())[:, None]
        hit, miss = (extra * each[code].toarray() for code in (label, other))
        lucky, unlucky = [], []
        for right, either in (tally(mass, predicted) for predicted in answers):
            lucky.append(macro_f1(right + hit, either + 2 * hit))
            unlucky.append(macro_f1(right, either + hit + miss))
        lows.append(unlucky[0] - lucky[1])
        highs.append(lucky[0] - unlucky[1])
        by_chance.append(difference(rng.binomial(counts, 0.5, (batch, len(counts)))))
    [seen] = difference(np.zeros((1, len(counts))))
    gap = _gap(seen, np.concatenate(lows), np.concatenate(highs))
    margin = float(np.percentile(np.abs(by_chance), 95, method="higher")) + 1e-9
    return Difference(
        gap.difference,
        min(gap.low, gap.difference - margin),
        max(gap.high, gap.difference + margin),
    )


def further_gap(
    target: Target, labels: Array, ours: Array, theirs: Array, weights: Array, seed: int
) -> Difference:
    """In the target's own measure. `weights` are the rows'."""
    cells = np.column_stack([labels, ours, theirs, weights])
    _, first, counts = np.unique(cells, True, axis=0, return_counts=True)
    rng, worth = generator(seed, "bootstrap"), weights[first]

    def gap(mass: Array, predicted: Sequence[Array]) -> Array:
        ahead, behind = (target.further_scores(true, own, mass) for own in predicted)
        return np.asarray(ahead[target.measure] - behind[target.measure])

    # The further row is of the middle class, and one of the models is a step off.
    middle = len(target) // 2
    true, mass = np.append(labels[first], middle), np.append(worth, weights.mean())
    drawn = rng.gamma(np.append(counts, 1), size=(_DRAWS, len(mass))) * mass
    against, pro = (
        [np.append(own[first], middle - off) for own, off in zip((ours, theirs), offs, strict=True)]
        for offs in ((1, 0), (0, 1))
    )
    [seen] = gap(np.append(counts * worth, 0)[None], pro)
    return _gap(seen, gap(drawn, against), gap(drawn, pro))


def accuracy_gap(ours: float, theirs: float, neither: float, share: float) -> Difference:
    """From who was right on a random sample of the `share` of rows on which the models differ."""
    mass = generator(0, "bootstrap").gamma([ours, theirs, neither, 1], size=(10 * _DRAWS, 4))
    ahead, extra, whole = mass[:, 0] - mass[:, 1], mass[:, 3], mass.sum(1) / share
    difference = share * (ours - theirs) / (ours + theirs + neither)
    return _gap(difference, (ahead - extra) / whole, (ahead + extra) / whole)


def paired_accuracy_gap(gains: Array, groups: Array) -> Difference:
    """`gains` is 1 where only our model is right, and -1 where only theirs is.

    Copies are no further evidence. So the interval spans two: that of all rows, deflated by their
    design effect (Rao and Scott 1981), and that of one row for each of the `groups`.
    """

    def gap(gains: Array, deflated: float) -> Difference:
        ours, theirs, neither = ((gains == gain).sum() / deflated for gain in (1, -1, 0))
        return accuracy_gap(ours, theirs, neither, 1.0)

    group = np.unique(groups, return_inverse=True)[1]
    sums, values = np.bincount(group, gains), gains if gains.any() else np.ones(len(gains))
    effect = np.square(np.bincount(group, values)).sum() / np.square(values).sum()
    rows, distinct = gap(gains, max(effect, 1)), gap(np.sign(sums), 1)
    return Difference(
        float(gains.mean()), min(rows.low, distinct.low), max(rows.high, distinct.high)
    )


def _gap(difference: float, lows: Array, highs: Array) -> Difference:
    low, high = np.percentile(lows, 2.5), np.percentile(highs, 97.5)
    return Difference(float(difference), float(min(low, difference)), float(max(high, difference)))
