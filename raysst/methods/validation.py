"""Which labeled rows a method learns, which stop it early, and which score it."""

from dataclasses import dataclass, replace

import numpy as np

from raysst.methods.problem import NO_LABEL, Labeled, Problem, generator
from raysst.methods.settings import Settings, WctSettings
from raysst.model.lesson import Array

_STEERING_SHARE = 0.15
_MOST_WITHHELD = 600


@dataclass(frozen=True)
class Split:
    problem: Problem  # what the rounds see
    learned: Labeled  # what the finished model learns: the problem's rows, and any that steered
    held: Labeled  # neither learned nor steering

    @property
    def rows(self) -> Array:
        """All that a member must be able to score."""
        problem = self.problem
        parts = (self.learned, self.held, problem.pool, problem.extra, problem.steering)
        rows = np.concatenate([own.rows for own in parts if own])
        return np.unique([rows, *(view[rows] for view in problem.views.values())])


@dataclass(frozen=True)
class Validation:
    splits: list[Split]  # the last one's rounds are those of the model that ships
    rows_are: str


def withheld(pool: Labeled, settings: WctSettings) -> Array:
    """Which of the pool's rows WCT audits but never learns."""
    order = generator(settings.seed, "noisy folds").permutation(len(pool))
    chosen: Array = order < min(_MOST_WITHHELD, int(settings.withhold * len(pool)))
    return chosen


def validation_for(
    whole: Problem, given: Labeled | None, settings: Settings, verdict: bool = False
) -> Validation:
    """`given` holds rows that the user set apart. With none, some labeled rows are held out.

    A `verdict` is made once, so it may cross-validate, and may spare half of `given` to steer.
    """
    labeled, rng = whole.labeled, generator(settings.seed, "verdict")
    if settings.tuning == "once" and not whole.noisy:  # no more is encoded than a round may score
        whole = _cut(whole, settings.most_scored, settings)

    def split(learned: Labeled, held: Labeled, whole: Problem = whole) -> Split:
        if not settings.stops_early:
            return Split(replace(whole, labeled=learned), learned, held)
        kept, steering = learned.split(_STEERING_SHARE, generator(settings.seed, "steering"))
        return Split(replace(whole, labeled=kept, steering=steering), learned, held)

    if given is not None and verdict and settings.stops_early:
        held, steering = given.split(0.5, rng)
        return Validation([Split(replace(whole, steering=steering), labeled, held)], "dev rows")
    if given is not None:
        return Validation([split(labeled, given)], "dev rows")
    if not labeled and isinstance(settings, WctSettings):
        held = whole.pool[withheld(whole.pool, settings) & (whole.pool.labels != NO_LABEL)]
        return Validation([split(labeled, held)], "held-out noisy labels")
    if not verdict or settings.tuning == "every-round":
        return Validation([split(*labeled.split(settings.holdout, rng))], "held-out labeled rows")
    folds = labeled.folds(settings.folds, rng)
    # Each fold has an encoder of its own, so a sample of the pool stands in for the whole.
    sample = whole if settings.frozen else _cut(whole, max(1000, 25 * whole.classes), settings)
    splits = [
        split(labeled[folds != k], labeled[folds == k], sample) for k in range(folds.max() + 1)
    ]
    return Validation([*splits, split(labeled, Labeled.empty())], "cross-validated labeled rows")


def _cut(problem: Problem, rows: int, settings: Settings) -> Problem:
    return replace(problem, pool=problem.pool.at_most(rows, generator(settings.seed, "pool")))
