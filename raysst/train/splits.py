"""Which labeled rows a method learns, which stop it early, and which score it."""

from dataclasses import dataclass, replace

import numpy as np

from raysst.core import labels
from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import generator
from raysst.core.settings import Settings
from raysst.train.samples import Samples

ENCODERS = 3  # that a run tunes and averages
_STOPPING_SHARE = 0.15
_COMMON_CLASS = 4  # rows


@dataclass(frozen=True)
class Split:
    problem: Problem  # what the rounds see
    learned: Labeled  # by the finished model: the problem's rows, and those of early stopping
    held: Labeled  # neither learned nor used to stop, and no two of them copies

    @classmethod
    def of(cls, problem: Problem, held: Labeled, settings: Settings) -> "Split":
        learned = problem.labeled
        if settings.stops_early and problem.stopping_rows is None:
            kept, stopping = learned.split(_STOPPING_SHARE, generator(settings.seed, "steering"))
            problem = replace(problem, labeled=kept, stopping_rows=stopping)
        return cls(problem, learned, held.distinct())

    def within(self, rows: Array) -> "Split":
        """With only these rows left in its pool."""
        return replace(self, problem=self.problem.within(rows))

    @property
    def rows(self) -> Array:
        """All that a member must be able to score."""
        problem = self.problem
        sets = (self.learned, self.held, problem.pool, problem.extra, problem.stopping_rows)
        rows = np.concatenate([np.empty(0, np.int64), *(part.rows for part in sets if part)])
        return np.unique(np.concatenate([rows, *(view[rows] for view in problem.views.values())]))


@dataclass(frozen=True)
class Splits:
    """Either the folds hold out the validation rows, or the final split does."""

    whole: Problem  # as surveyed, with no row held out
    folds: list[Split]
    final: Split  # its rounds are those of the model that ships
    rows_are: str


@dataclass(frozen=True)
class Trial:
    """A problem, and rows that score it. Only the model that would ship is finished."""

    problem: Problem
    held: Labeled

    @classmethod
    def of(cls, problem: Problem, given: Labeled | None, settings: Settings) -> "Trial":
        return (
            cls(*_held_out(problem, settings)) if given is None else cls(problem, given.distinct())
        )


def splits_for(
    whole: Problem, given: Labeled | None, samples: Samples, settings: Settings
) -> Splits:
    """`given` holds rows that were set apart. With none, some labeled rows are held out."""
    problem, none, held = samples.learnable(whole, settings), Labeled.empty(), given
    rows_are = "dev rows"
    if given is None and not whole.labeled:
        pool = whole.pool.with_labels()
        held = pool[np.isin(pool.rows, samples.withheld) & _can_validate(pool, whole)]
        rows_are = "held-out noisy labels" if whole.noisy else "labeled rows"
    elif given is None and settings.tuning == "every-round":
        (problem, held), rows_are = _held_out(problem, settings), "held-out labeled rows"
    final = Split.of(problem, held or none, settings)
    folds = _folds(problem.within(samples.taught), settings, validates=held is None)
    if held is None:
        return Splits(whole, folds, final, "cross-validated labeled rows")
    return Splits(whole, [replace(fold, held=none) for fold in folds], final, rows_are)


def _held_out(problem: Problem, settings: Settings) -> tuple[Problem, Labeled]:
    """A problem without a share of its labeled rows, and those rows."""
    labeled = problem.labeled
    usable = labeled[_can_validate(labeled, problem)]
    _, held = usable.split(settings.holdout, generator(settings.seed, "verdict"))
    return _without(problem, np.isin(labeled.rows, held.rows)), held.distinct()


def _folds(problem: Problem, settings: Settings, validates: bool) -> list[Split]:
    """Where encoders are tuned, each fold has a part of the pool to itself: their mean ships."""
    labeled, rng, tunes = problem.labeled, generator(settings.seed, "verdict"), settings.tunes_once
    if not (tunes or validates):
        return []
    count, usable = ENCODERS if tunes else settings.folds, _can_validate(labeled, problem)
    places = np.full(len(labeled), -1)
    if labeled:
        places[usable] = labeled[usable].folds(count, rng)
    # A rare class's only row is scored too, or the mean would lack the class that fares worst.
    # Among many classes that is no loss, as those of two rows are scored with only one learned.
    lone = usable & (places < 0) & (problem.classes < labels.MANY_CLASSES)
    if lone.any() and np.median(labels.counts(labeled.distinct().labels, 0)) >= _COMMON_CLASS:
        places[lone] = labeled[lone].by_group(rng.integers(count, size=lone.sum()))
    used, folds = np.unique(places[places >= 0]), []
    for turn, place in enumerate(used):
        own = problem.within(problem.pool.rows[turn :: len(used)]) if tunes else problem
        folds.append(Split.of(_without(own, places == place), labeled[places == place], settings))
    return folds or [Split.of(problem, Labeled.empty(), settings)]


def _can_validate(rows: Labeled, problem: Problem) -> Array:
    return np.asarray(problem.unseen(rows) & ~np.isin(rows.groups, problem.extra.groups))


def _without(problem: Problem, out: Array) -> Problem:
    """A noisy label on a copy of a held-out row would give that row's label away."""
    pool, labeled = problem.pool, problem.labeled
    pool = pool[~np.isin(pool.groups, labeled.groups[out]) | ~labels.given(pool.labels)]
    return replace(problem, labeled=labeled[~out], pool=pool or problem.pool)
