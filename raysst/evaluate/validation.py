"""Which labeled rows a method learns, which stop it early, and which score it."""

from dataclasses import dataclass, replace

import numpy as np

from raysst.core import labels
from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import generator
from raysst.core.settings import Settings, WctSettings
from raysst.evaluate.fitted import has_student, teachers_sample
from raysst.methods.noise import withheld

_STOPPING_SHARE = 0.15
ENCODERS = 3  # that the folds share
_MANY_CLASSES = 20
_COMMON_CLASS = 4  # rows


@dataclass(frozen=True)
class Split:
    problem: Problem  # what the rounds see
    learned: (
        Labeled  # what the finished model learns: the problem's rows, and those of early stopping
    )
    held: Labeled  # neither learned nor used to stop, and no two of them copies
    # Heads that lack a third of the labels score under the model that ships, and each further
    # encoder is slow to tune. So smaller folds share one, which has learned none of their rows.
    parts: tuple["Split", ...] = ()

    def within(self, rows: Array) -> "Split":
        """With only these rows left in its pool."""
        return replace(self, problem=self.problem.within(rows))

    @property
    def rows(self) -> Array:
        """All that a member must be able to score."""
        problem = self.problem
        sets = (self.learned, self.held, problem.pool, problem.extra, problem.stopping_rows)
        rows = np.concatenate([part.rows for part in sets if part])
        views = (view[rows] for view in problem.views.values())
        return np.unique(np.concatenate([rows, *views, *(part.rows for part in self.parts)]))


@dataclass(frozen=True)
class Validation:
    splits: list[Split]  # the last one's rounds are those of the model that ships
    rows_are: str


def validation_for(
    whole: Problem,
    given: Labeled | None,
    settings: Settings,
    verdict: bool = False,
    long: bool = False,
) -> Validation:
    """`given` holds rows that the user set apart. With none, some labeled rows are held out.

    A `verdict` is made once, so it may cross-validate, and may spare half of `given` for stopping.
    """
    labeled, rng = whole.labeled, generator(settings.seed, "verdict")
    whole = with_scored_pool(whole, settings)

    def split(learned: Labeled, held: Labeled, whole: Problem = whole) -> Split:
        held = held.distinct()
        if not settings.stops_early:
            return Split(replace(whole, labeled=learned), learned, held)
        kept, stopping = learned.split(_STOPPING_SHARE, generator(settings.seed, "steering"))
        return Split(replace(whole, labeled=kept, stopping_rows=stopping), learned, held)

    if given is not None and verdict and settings.stops_early:
        held, stopping = given.split(0.5, rng)
        only = Split(replace(whole, stopping_rows=stopping), labeled, held.distinct())
        return Validation([only], "dev rows")
    if given is not None:
        return Validation([split(labeled, given)], "dev rows")
    if not labeled and isinstance(settings, WctSettings):
        pool = whole.pool
        held = pool[withheld(pool, settings) & labels.given(pool.labels) & whole.unseen(pool)]
        held = held[~np.isin(held.groups, whole.extra.groups)]
        return Validation([split(labeled, held)], "held-out noisy labels")
    if not labeled:
        return Validation([split(labeled, labeled)], "labeled rows")
    fit = whole.unseen(labeled) & ~np.isin(labeled.groups, whole.extra.groups)

    def without(out: Array, problem: Problem) -> Split:
        """A noisy label on a copy of a held-out row would give that row's label away."""
        pool = problem.pool
        pool = pool[~np.isin(pool.groups, labeled.groups[out]) | ~labels.given(pool.labels)]
        return split(labeled[~out], labeled[out], replace(problem, pool=pool or problem.pool))

    if not verdict or settings.tuning == "every-round":
        out = np.isin(labeled.rows, labeled[fit].split(settings.holdout, rng)[1].rows)
        return Validation([without(out, whole)], "held-out labeled rows")

    places = np.full(len(labeled), -1)
    places[fit] = labeled[fit].folds(settings.folds, rng)
    # A rare class's only row is scored too, or the mean would lack the class that fares worst.
    # Among many classes that is no loss, as those of two rows are scored with only one learned.
    lone = fit & (places < 0) & (whole.classes < _MANY_CLASSES)
    sizes = labels.counts(labeled.distinct().labels, 0)
    if lone.any() and np.median(sizes) >= _COMMON_CLASS:
        places[lone] = labeled[lone].by_group(rng.integers(settings.folds, size=lone.sum()))
    # The rounds run once for each fold, and each tuned encoder encodes the pool anew.
    rows = max(3000 if settings.frozen else 500 if long else 1000, 25 * whole.classes)
    read = whole.within(teachers_sample(whole, settings)) if settings.teacher else whole
    splits, sample = [], _cut(read, rows, settings)
    for encoder in np.unique(places[places >= 0] % ENCODERS):
        if has_student(whole, settings):  # their mean ships, so each learns other rows
            sample = read.within(read.pool.rows[encoder::ENCODERS])
        inside = (places >= 0) & (places % ENCODERS == encoder)
        each = tuple(without(places == place, sample) for place in np.unique(places[inside]))
        splits.append(replace(without(inside, sample), parts=each if len(each) > 1 else ()))
    return Validation([*splits, split(labeled, Labeled.empty())], "cross-validated labeled rows")


def with_scored_pool(problem: Problem, settings: Settings) -> Problem:
    """With `tuning=once`, no more is encoded than a round may score."""
    cuts = settings.tuning == "once" and not problem.noisy
    return _cut(problem, settings.most_scored, settings) if cuts else problem


def _cut(problem: Problem, rows: int, settings: Settings) -> Problem:
    return replace(problem, pool=problem.pool.at_most(rows, generator(settings.seed, "pool")))
