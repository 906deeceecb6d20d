"""What training hands to the evaluation: models, and their outputs on rows of three kinds."""

from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import spread
from raysst.core.settings import Settings, WctSettings
from raysst.methods.history import GivenLabels
from raysst.methods.method import Findings
from raysst.methods.noise import withheld
from raysst.predict.predictor import Classifier

_FOR_HEADS, _FOR_NETWORKS = 50_000, 600  # pool rows to sample: a network encodes each anew
_FOR_TEACHERS, _A_CLASS, _MOST_FOR_TEACHERS = 1200, 25, 20_000


@dataclass(frozen=True)
class Outcome:
    """What a method's rounds found, and why they stopped."""

    problem: Problem  # as the method saw it
    findings: Findings | None
    stopped: str

    @property
    def unlearned(self) -> Array:
        """The pool rows that were audited, but that no member trained on."""
        rows = self.findings.unlearned if isinstance(self.findings, GivenLabels) else None
        return np.empty(0, np.int64) if rows is None else rows


@dataclass(frozen=True)
class FittedModel:
    """A model that has learned every labeled row. Logits are (members, n, classes)."""

    classifiers: list[Classifier]
    test: Array  # logits
    rows: Array  # a rising sample of the pool
    sample: Array  # its logits
    features: Array  # its features, by the first classifier


@dataclass(frozen=True)
class Fitted:
    models: dict[str, FittedModel]
    whole: Problem  # as surveyed, with no row held out
    outcome: Outcome
    validation: Labeled  # rows that the compared models neither learned nor stopped by
    validation_is: str
    logits: dict[str, Array]  # for those rows, by the models trained without them
    pool: Array | None  # the method's logits for the whole pool, if it has no findings


def has_student(problem: Problem, settings: Settings) -> bool:
    """Whether the encoder learns the committee's labels. WCT with clean rows gains nothing so."""
    gains = settings.method == "rst" or not problem.has_clean_rows
    return bool(settings.teacher) and settings.tuning == "once" and gains


def pool_sample(problem: Problem, settings: Settings) -> Array:
    """The pool rows that a finished model is looked at on."""
    most = _FOR_NETWORKS if settings.tuning == "every-round" else _FOR_HEADS
    return _sample(problem, settings, most, 0)


def teachers_sample(problem: Problem, settings: Settings) -> Array:
    """The pool rows that teachers read: more, where they have less help from clean rows."""
    more = settings.family == "wct" or not problem.has_clean_rows
    usual = max(_FOR_TEACHERS, _A_CLASS * problem.classes) * (1 + more)
    most = settings.teacher_rows or min(usual, _MOST_FOR_TEACHERS)
    return _sample(problem, settings, most, most // 2)


def unlearned_in(problem: Problem, settings: Settings) -> Array:
    """The pool rows that WCT withholds."""
    pool = problem.pool
    return pool.rows[withheld(pool, settings) if isinstance(settings, WctSettings) else []]


def _sample(problem: Problem, settings: Settings, most: int, fewest: int) -> Array:
    """It has the pool's share of the rows out of scope, and all that WCT withholds."""
    pool, found = problem.pool, problem.out_of_scope
    unlearned = unlearned_in(problem, settings)
    rest = np.setdiff1d(np.union1d(pool.rows, found.flagged if found else pool.rows), unlearned)
    return np.union1d(unlearned, spread(rest, max(most - len(unlearned), fewest), settings.seed))
