"""Mutual learning (Zhang et al. 2018): two members learn the labels and each other's outputs."""

import numpy as np

from raysst.core.settings import RstSettings
from raysst.members.committee import Committee
from raysst.methods import lessons
from raysst.methods.baselines.base import PAIR, Exchanging, Learned, own_samples, retrain


class MutualLearning(Exchanging[RstSettings, Learned]):
    family = "rst"

    def start(self, committee: Committee) -> Learned:
        problem, settings = self.problem, self.settings
        samples = own_samples(problem.labeled, settings)
        retrain(committee, samples, {}, settings, "start")
        return Learned(epochs=settings.rounds if committee.only_heads else settings.pool_epochs)

    def step(self, state: Learned, committee: Committee) -> Learned:
        labeled, pool, target = self.problem.labeled, self.problem.pool, self.target
        rows = np.concatenate([labeled.rows, pool.rows])
        labels = np.zeros((len(rows), len(target)), np.float32)
        hot = target.encode(labeled.labels)
        # The labels weigh as much as the pool, as they would with a batch of each in every step.
        repeats = max(1, len(pool) / len(labeled))
        weights = lessons.class_weights(hot, target, self.settings)
        labels[: len(labeled)] = hot * weights[:, None] * repeats
        c = target.scaled_c(self.settings.pool_c) / repeats  # repeats are no evidence
        for batch, schedule in self.exchanges(state, len(rows), c, committee):
            beliefs, course = target.probabilities(committee.score_all(2, rows[batch])), {}
            for member in PAIR:
                both = labels[batch] + beliefs[1 - member]  # CE(label) + KL(peer), up to a constant
                mass = both.sum(1)
                targets = both / mass[:, None]
                course[member] = self.lesson(rows[batch], targets, mass, schedule, member)
            committee.learn(course)
        return state.after_epoch()
