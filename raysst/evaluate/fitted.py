"""What training hands to the evaluation: models, and their outputs on rows of three kinds.

Logits are (members, n, classes). A teacher has NaN for a row that it has not read.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.methods.method import Findings
from raysst.predict.predictor import Classifier


@dataclass(frozen=True)
class Outcome:
    """What a method's rounds found, and why they stopped."""

    problem: Problem  # as the method saw it
    findings: Findings | None
    stopped: str


@dataclass(frozen=True)
class Held:
    """By each model's name, the logits of one that has not learned these labeled rows."""

    rows: Labeled
    logits: dict[str, Array]
    probed: Array  # rows of the pool, on which it can be compared with the model that ships
    on_probed: dict[str, Array]

    def read_by(self, name: str) -> Array:
        """Which probed rows all of a model's members have read. If there are none, all."""
        read = ~np.isnan(self.on_probed[name]).any((0, 2))
        return np.asarray(read | (not read.any()))

    @classmethod
    def joined(cls, parts: Sequence["Held"]) -> "Held":
        def stacked(each: list[dict[str, Array]]) -> dict[str, Array]:
            return {name: np.hstack([own[name] for own in each]) for name in each[0]}

        return cls(
            sum((part.rows for part in parts), Labeled.empty()),
            stacked([part.logits for part in parts]),
            np.concatenate([part.probed for part in parts]),
            stacked([part.on_probed for part in parts]),
        )


@dataclass(frozen=True)
class FittedModel:
    """A model that has learned every labeled row."""

    classifiers: list[Classifier]
    test: Array  # logits
    rows: Array  # the pool rows that it has read, rising
    logits: Array  # theirs
    sampled: Array  # places in `rows`
    features: Array  # of those, by the first classifier
    tapped: Array  # places in `rows`
    inner: Array  # the features of those at each early exit, (exits, n, hidden)

    def on(self, rows: Array) -> Array:
        return self.logits[:, np.searchsorted(self.rows, rows)]


@dataclass(frozen=True)
class Shipped:
    models: dict[str, FittedModel]
    outcome: Outcome
    held: Held
    learned: Array  # the rows whose labels, given or guessed, an encoder has learned
    withheld: Array  # pool rows that no model has learned
    sample: Array  # pool rows of distinct texts, which the method's model has read
    pretrained: Array  # their features before any tuning


@dataclass(frozen=True)
class Fitted:
    shipped: Shipped
    held: Held  # rows that the compared models neither learned nor stopped by
    whole: Problem  # as surveyed, with no row held out
    held_are: str

    @classmethod
    def of(cls, shipped: Shipped, folds: Sequence[Held], whole: Problem, held_are: str) -> "Fitted":
        return cls(shipped, Held.joined(folds or [shipped.held]), whole, held_are)
