"""Co-teaching (Han et al. 2018): each member learns the rows on which the other's loss is small.

Co-teaching+ (Yu et al. 2019) chooses among the rows on which the two disagree. Both are given the
share of wrong labels by their authors. Here it is estimated with WCT's noise model.
"""

import numpy as np

from raysst.methods import lessons
from raysst.methods.baselines.shared import given_labels, step_lesson, steps
from raysst.methods.calibration import fit_temperature
from raysst.methods.committee import Committee
from raysst.methods.noise import noise_matrix, posterior
from raysst.methods.problem import Labeled, Problem, generator
from raysst.methods.settings import WctSettings
from raysst.model.lesson import Array, State, softmax

PAIR = (0, 1)


def co_teaching(
    problem: Problem, committee: Committee, settings: WctSettings, plus: bool = False
) -> list[State]:
    noisy, classes = given_labels(problem.pool), problem.classes
    wrong = _warm_up(problem, noisy, committee, settings)
    both = problem.labeled + noisy
    targets = lessons.one_hot(both.labels, classes)
    weights = lessons.class_weights(targets, settings)
    c = lessons.scaled_c(settings.pool_c, classes)
    for batch, schedule in steps(len(both), settings.pool_epochs, c, settings):
        beliefs = softmax(lessons.score_all(committee, 2, both.rows[batch]))
        course, clean = {}, batch < len(problem.labeled)
        for member in PAIR:
            picked = small_loss(
                beliefs[:, ~clean], both.labels[batch[~clean]], 1 - member, wrong, plus
            )
            at = np.concatenate([batch[clean], batch[~clean][picked]])
            course[member] = step_lesson(
                both.rows[at], targets[at], weights[at], schedule, settings, member
            )
        committee.learn(course)
    return committee.snapshot(PAIR)


def co_teaching_plus(problem: Problem, committee: Committee, settings: WctSettings) -> list[State]:
    return co_teaching(problem, committee, settings, plus=True)


def small_loss(beliefs: Array, labels: Array, judge: int, wrong: float, plus: bool) -> Array:
    """The positions that `judge` passes on. `beliefs` is (2, n, classes)."""
    votes = beliefs.argmax(-1)
    open_ = np.flatnonzero(votes[0] != votes[1]) if plus else np.arange(len(labels))
    order = np.argsort(-beliefs[judge, open_, labels[open_]], kind="stable")
    picked: Array = open_[order[: round((1 - wrong) * len(open_))]]
    return picked


def _warm_up(
    problem: Problem, noisy: Labeled, committee: Committee, settings: WctSettings
) -> float:
    """Each member learns three quarters of the clean rows. Returns the share of wrong labels."""
    splits = [problem.labeled.split(0.25, generator(settings.seed, k, "warm-up")) for k in PAIR]
    clean, classes = {k: splits[k][0] for k in PAIR}, problem.classes
    lessons.start_afresh(committee, clean, classes, settings, "warm-up")
    seeds = [lessons.draw_seed(settings, k, "warm-up") for k in PAIR]
    committee.learn(
        {k: lessons.labeled_lesson(clean[k], classes, settings, seeds[k]) for k in PAIR}
    )
    unseen = splits[0][1]
    temperature = fit_temperature(lessons.score_all(committee, 1, unseen.rows), unseen.labels)
    belief = lessons.ensemble(lessons.score_all(committee, 1, noisy.rows), temperature)
    truth = posterior(
        belief, noisy.labels, noise_matrix(belief, noisy.labels, settings.noise_prior)
    )
    return float(1 - truth[np.arange(len(noisy)), noisy.labels].mean())
