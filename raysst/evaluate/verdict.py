"""Did the extra data help? Two models, compared on rows that neither learned."""

from dataclasses import dataclass, field, replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.measures import MEASURES
from raysst.core.settings import DS, FAMILIES
from raysst.core.target import OneOf, Target
from raysst.evaluate.intervals import Difference, further_gap, macro_f1_gap

FEWEST_ROWS = 10  # below this an interval means nothing
_DOUBT = 0.6  # of the way to the interval's upper end: a little over one standard error
_RETRAINED = 1.25  # the saved models are another training than those that were compared
_CONFIRMED = 0.85  # the share of answers on which a method and the nearest name agree
_FEWEST_DISPUTED = 6  # to name a winner, even if they all go one way


@dataclass(frozen=True)
class Compared:
    """Rows, and what the method and its baseline predict for them."""

    labels: Array
    ours: Array
    theirs: Array
    weights: Array  # what a row of each class counts for
    rows_are: str
    noisy: bool = False  # their labels may be wrong, and so favour a model that learned as much
    by_saved_models: bool = True
    copies: Array | None = None  # how many rows each stands for
    gain: float = 0.0  # what the saved models add to the difference in macro-F1
    target: Target = field(default_factory=lambda: OneOf(()))

    @property
    def measure(self) -> str:
        return MEASURES[self.target.measure]

    def gap(self, seed: int) -> Difference:
        rows = self.labels, self.ours, self.theirs
        if self.target.measure == "macro_f1":
            gap, gain = macro_f1_gap(*rows, self.weights, seed, self.copies), self.gain
        else:
            weights = self.weights[self.labels] * (1 if self.copies is None else self.copies)
            gap, gain = further_gap(self.target, *rows, weights, seed), 0.0
        return gap if self.by_saved_models else gap.widened(_RETRAINED).moved(gain)


@dataclass(frozen=True)
class Verdict:
    outcome: str  # "better", "worse", "too close" or "no difference"
    difference: float | None  # the method's macro-F1, or kappa, minus the baseline's
    interval: tuple[float, float] | None  # 95%
    rows: int
    rows_to_settle: int | None
    sentence: str
    kept: str
    against: str


def shown(name: str) -> str:
    return name.upper() if name in FAMILIES else "the as-given model (ds)" if name == DS else name


def verdict_on(rows: Compared, method: str, baseline: str, disputed: int, seed: int) -> Verdict:
    """`disputed` counts the rows of disputed.csv."""
    name, other, count = shown(method), shown(baseline), len(rows.labels)
    if method == baseline:
        sentence = f"Only the labeled rows were learned: nothing was compared. Kept {name}."
        return Verdict("too close", None, None, count, None, sentence, method, baseline)
    advice = " The two agree on every pool row that was looked at."
    if disputed >= _FEWEST_DISPUTED:
        advice = f" To settle it, label the {disputed} rows of disputed.csv for `raysst settle`."
    elif disputed:
        advice = " The two differ on too few pool rows to tell them apart there."
    to_settle = disputed if disputed >= _FEWEST_DISPUTED else None
    if count < FEWEST_ROWS:
        why = f"fewer than {FEWEST_ROWS} {rows.rows_are}" if count else "no row"
        sentence = (
            f"Too close to tell: {why} could compare {name} with {other}. Kept {name}.{advice}"
        )
        return Verdict("too close", None, None, count, to_settle, sentence, method, baseline)

    gap = rows.gap(seed)
    outcome, kept, where = gap.outcome, method, f"{count:,} {rows.rows_are}"
    where += ", weighted to the pool's shares" * bool(np.ptp(rows.weights))
    figures = f"{gap.describe(rows.measure)} on {where}"
    if outcome == "better":
        sentence = f"{name} beats {other}: {figures}. Kept {name}."
    elif outcome == "worse":
        kept, sentence = baseline, f"{name} loses to {other}: {figures}. Kept {other}."
    elif (rows.ours == rows.theirs).all() and abs(gap.difference) < 0.005:
        outcome = "no difference"
        if to_settle:
            advice = f" In the pool they do differ: disputed.csv has {disputed} such rows."
        sentence = (
            f"No difference: {name} and {other} predict the same for all {count:,} "
            f"{rows.rows_are}. Kept {name}.{advice}"
        )
    else:
        # The method wins more often than not, so a small deficit is mostly chance.
        behind = gap.difference + _DOUBT * (gap.high - gap.difference) < 0
        follows = not rows.noisy and (behind or gap.difference > 1e-9)
        kept = baseline if follows and behind else method
        sentence = (
            f"Too close to tell: {name} against {other} is {figures}. "
            f"Kept {shown(kept)}{', which the evidence favours' * follows}.{advice}"
        )
    if rows.noisy:
        sentence += (
            " With no clean rows to judge by, a consistent mistake in the labels cannot be seen."
        )
    settle = to_settle if gap.outcome == "too close" else None
    interval = (gap.low, gap.high)
    return Verdict(outcome, gap.difference, interval, count, settle, sentence, kept, baseline)


def unmeasured(method: str, baseline: str, agreement: float, tested: bool) -> Verdict:
    """For a run that knows the classes by their names alone.

    Where the nearest name already gives nearly all of the method's answers, the pool has little to
    add, and no label could show it if the method had gone astray.
    """
    lack = "Nothing but the test rows could score it" if tested else "No score could be measured"
    kept = baseline if agreement >= _CONFIRMED else method
    sentence = (
        f"{lack}: no row is labeled, so the model knows the classes only by their names and "
        f"descriptions, and its confidence is a rough guess. Kept {shown(kept)}."
    )
    return Verdict("too close", None, None, 0, None, sentence, kept, baseline)


def contradiction(verdict: Verdict, method: str, test: Compared, seed: int) -> str | None:
    """A sentence, if the model that was not kept is clearly the better on the test rows."""
    kept, other = verdict.kept, method
    if kept == method:
        other, test = verdict.against, replace(test, ours=test.theirs, theirs=test.ours)
    gap = test.gap(seed)
    if gap.outcome != "better":
        return None
    return (
        f"The test rows contradict the verdict: {shown(other)} beats the kept {shown(kept)} by "
        f"{gap.describe(test.measure)} on {len(test.labels):,} {test.rows_are}. "
        f'They choose nothing, so to follow them, use the model "{other}".'
    )
