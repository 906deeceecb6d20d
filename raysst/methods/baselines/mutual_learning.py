"""Mutual learning (Zhang et al. 2018): two members learn the labels and each other's outputs."""

import numpy as np

from raysst.methods import lessons
from raysst.methods.baselines.shared import own_samples, retrain, step_lesson, steps
from raysst.methods.committee import Committee
from raysst.methods.problem import Problem
from raysst.methods.settings import RstSettings
from raysst.model.lesson import State, softmax


def mutual_learning(problem: Problem, committee: Committee, settings: RstSettings) -> list[State]:
    labeled, classes = problem.labeled, problem.classes
    retrain(committee, own_samples(labeled, 2, settings), {}, classes, settings, "start")
    rows = np.concatenate([labeled.rows, problem.pool.rows])
    labels = np.zeros((len(rows), classes), np.float32)
    hot = lessons.one_hot(labeled.labels, classes)
    # The labels weigh as much as the pool, as they would with a batch of each in every step.
    repeats = max(1, len(problem.pool) / len(labeled))
    labels[: len(labeled)] = hot * lessons.class_weights(hot, settings)[:, None] * repeats
    epochs = settings.rounds if settings.frozen else settings.pool_epochs
    c = lessons.scaled_c(settings.pool_c, classes) / repeats  # repeated rows are no new evidence
    for batch, schedule in steps(len(rows), epochs, c, settings):
        beliefs, course = softmax(lessons.score_all(committee, 2, rows[batch])), {}
        for member in (0, 1):
            both = labels[batch] + beliefs[1 - member]  # CE(label) + KL(peer), up to a constant
            mass = both.sum(1)
            targets = both / mass[:, None]
            course[member] = step_lesson(rows[batch], targets, mass, schedule, settings, member)
        committee.learn(course)
    return committee.snapshot([0, 1])
