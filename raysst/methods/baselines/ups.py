"""UPS (Rizve et al. 2021): learn the classes that a row surely is, and those it surely is not.

Uncertainty is the spread between members with different samples, as a head has no dropout.
"""

from dataclasses import replace

import numpy as np

from raysst.methods import lessons, selection
from raysst.methods.baselines.shared import own_samples
from raysst.methods.committee import Committee
from raysst.methods.problem import Labeled, Problem
from raysst.methods.selection import PseudoLabels
from raysst.methods.settings import RstSettings
from raysst.model.lesson import Array, Lesson, State, softmax

# The published gates: a probability, and the most that it may vary.
_POSITIVE, _NEGATIVE = (0.7, 0.05), (0.05, 0.005)


def ups(problem: Problem, committee: Committee, settings: RstSettings) -> list[State]:
    classes, none = problem.classes, PseudoLabels.empty(problem.classes)
    rows, logits = none.rows, np.empty((1, 0, classes), np.float32)

    def retrain(labeled: dict[int, Labeled], at: str) -> None:
        lessons.start_afresh(committee, labeled, classes, settings, at)
        seeds = {k: lessons.draw_seed(settings, k, at) for k in labeled}
        committee.learn({k: _lesson(labeled[k], rows, logits, settings, seeds[k]) for k in labeled})

    for round_ in range(1, settings.rounds + 1):
        retrain(own_samples(problem.labeled, 2, settings), str(round_))
        rows = selection.candidates(problem.pool.rows, none, settings, round_)
        logits = selection.aligned(lessons.score_all(committee, 2, rows), problem, none, settings)
    retrain({0: problem.labeled}, "final")
    return committee.snapshot([0])


def gates(probabilities: Array) -> tuple[Array, Array]:
    """Which classes each row surely is, and surely is not, from (members, n, classes)."""
    mean, spread = probabilities.mean(0), probabilities.std(0)
    positive = (mean >= _POSITIVE[0]) & (spread <= _POSITIVE[1])
    negative = (mean <= _NEGATIVE[0]) & (spread <= _NEGATIVE[1])
    return positive, negative & ~positive.any(1, keepdims=True)


def _lesson(
    labeled: Labeled, rows: Array, logits: Array, settings: RstSettings, seed: int
) -> Lesson:
    positive, negative = gates(softmax(logits))
    guessed = Labeled(rows, positive.argmax(1))[np.flatnonzero(positive.any(1))]
    lesson = lessons.augmented_lesson(labeled, guessed, 1.0, logits.shape[-1], settings, seed)
    rows, negative = rows[negative.any(1)], negative[negative.any(1)]
    return replace(
        lesson,
        rows=np.concatenate([lesson.rows, rows]),
        targets=np.concatenate([lesson.targets, np.zeros(negative.shape, np.float32)]),
        weights=np.concatenate([lesson.weights, np.ones(len(rows))]),
        ruled_out=np.concatenate([np.zeros(lesson.targets.shape, bool), negative]),
    )
