"""A member's record of the noisy rows, and the weights that WCT draws from it."""

from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import same
from raysst.core.target import Target


@dataclass(frozen=True)
class History:
    given: Array  # (n, epochs) the probability of each row's given label
    agreed: Array  # (n, epochs) whether the given label was also the most likely
    belief: Array  # (n, classes) the latest probabilities
    by_text: Array  # the same, before the given labels had a say

    @classmethod
    def begin(cls, belief: Array, labels: Array, target: Target) -> "History":
        agreed = same(target.decide(belief), labels)
        return cls(target.likelihood(labels, belief)[:, None], agreed[:, None], belief, belief)

    def __add__(self, later: "History") -> "History":
        both = np.hstack([self.given, later.given]), np.hstack([self.agreed, later.agreed])
        return History(*both, later.belief, later.by_text)

    def last_epoch(self) -> "History":
        return History(self.given[:, -1:], self.agreed[:, -1:], self.belief, self.by_text)


@dataclass(frozen=True)
class GivenLabels:
    """What a method concluded about the noisy rows."""

    histories: list[History]  # one a member
    weights: Array  # (n,) the members' mean weight on each given label
    truth: Array  # (n, classes) the chance of each class, given a row's text and its labels
    unlearned: Array | None = None  # the rows that no member trained on
    by_clean_rows: Array | None = None  # (n,) each given label's probability, to a clean-only head

    @property
    def confidence(self) -> Array:
        """In each given label. Members learn consistent mistakes, and a clean-only head cannot."""
        learned: Array = np.mean([each.given.mean(1) for each in self.histories], axis=0)
        return learned if self.by_clean_rows is None else (learned + self.by_clean_rows) / 2


def extended(histories: list[History], latest: list[History]) -> list[History]:
    return [old + new for old, new in zip(histories, latest, strict=True)] if histories else latest


def minmax(values: Array) -> Array:
    """Scale to [0, 1]. Equal values single out no row, so they all become 1."""
    spread = np.ptp(values) if len(values) else 0
    scaled: Array = (values - values.min()) / spread if spread > 0 else np.ones_like(values)
    return scaled


def raw_weights(history: Array, sign: Array | int) -> Array:
    """Confidence plus `sign` times variability, from a history of shape (n, epochs)."""
    weights: Array = history.mean(1) + sign * history.std(1)
    return weights
