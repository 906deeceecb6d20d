"""Did the extra data help? A paired bootstrap on rows that neither model learned."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from raysst.methods.baselines.labels_only import LABELS_ONLY
from raysst.methods.lessons import macro_f1
from raysst.methods.problem import generator
from raysst.methods.settings import FAMILIES
from raysst.model.lesson import Array

_FEWEST_ROWS = 10  # below this a bootstrap's interval means nothing


@dataclass(frozen=True)
class Verdict:
    outcome: Literal["better", "worse", "too close"]
    difference: float | None  # the method's macro-F1 minus labels-only's
    interval: tuple[float, float] | None  # 95%
    rows: int
    rows_to_settle: int | None
    sentence: str


def verdict_on(
    labels: Array, ours: Array, baseline: Array, method: str, rows_are: str, seed: int
) -> Verdict:
    """Compare two models' predictions. `rows_are` says which rows these are, for the sentence."""
    name, count = method.upper() if method in FAMILIES else method, len(labels)
    if method == LABELS_ONLY:
        sentence = "Only the labeled rows were learned: nothing was compared. Kept labels-only."
        return Verdict("too close", None, None, count, None, sentence)
    if count < _FEWEST_ROWS:
        sentence = (
            f"Too close to tell: only {count} {rows_are} could compare {name} with labels-only. "
            f"Give a few hundred --dev rows. Kept {name}."
        )
        return Verdict("too close", None, None, count, None, sentence)

    def gap(rows: Array) -> float:
        return macro_f1(labels[rows], ours[rows]) - macro_f1(labels[rows], baseline[rows])

    rng = generator(seed, "bootstrap")
    draws = [gap(rng.integers(count, size=count)) for _ in range(2000)]
    low, high = (float(bound) for bound in np.percentile(draws, [2.5, 97.5]))
    difference = gap(np.arange(count))
    figures = (
        f"{100 * difference:+.1f} points of macro-F1 "
        f"(95% interval {100 * low:+.1f} to {100 * high:+.1f}) on {count:,} {rows_are}"
    )
    if low > 0:
        sentence = f"{name} beats labels-only: {figures}. Kept {name}."
        return Verdict("better", difference, (low, high), count, None, sentence)
    if high < 0:
        sentence = f"{name} loses to labels-only: {figures}. Kept labels-only."
        return Verdict("worse", difference, (low, high), count, None, sentence)
    # The interval narrows with the square root of the rows. Under a point is not worth settling.
    needed = count * ((high - low) / 2 / max(abs(difference), 0.01)) ** 2
    settle = 100 * math.ceil(max(needed, 2 * count) / 100)
    sentence = (
        f"Too close to tell: {name} against labels-only is {figures}. "
        f"About {settle:,} --dev rows would settle it. Kept {name}."
    )
    return Verdict("too close", difference, (low, high), count, settle, sentence)
