"""Co-teaching (Han et al. 2018): each member learns the rows on which the other's loss is small.

Co-teaching+ (Yu et al. 2019) chooses among the rows on which the two disagree. Both are given the
share of wrong labels by their authors. Here it is estimated with WCT's noise model. The share
that is forgotten rises to it over the first half of training.
"""

from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Problem
from raysst.core.seeds import draw_seed, generator
from raysst.core.settings import WctSettings
from raysst.core.target import OneOf
from raysst.members.committee import Committee
from raysst.methods import lessons
from raysst.methods.baselines.base import PAIR, Exchanging, Learned
from raysst.methods.calibration import fit_temperature
from raysst.methods.noise import noise_matrix, posterior


@dataclass(frozen=True, kw_only=True)
class Forgetting(Learned):
    wrong: float  # the estimated share of wrong labels


class CoTeaching(Exchanging[WctSettings, Forgetting]):
    family = "wct"
    needs_noisy = True
    plus = False

    def start(self, committee: Committee) -> Forgetting:
        wrong = _warm_up(self.problem, committee, self.settings)
        return Forgetting(epochs=self.settings.pool_epochs, wrong=wrong)

    def step(self, state: Forgetting, committee: Committee) -> Forgetting:
        both, target = self.problem.labeled + self.problem.pool.with_labels(), self.target
        targets = target.encode(both.labels)
        weights = lessons.class_weights(targets, target, self.settings)
        c = target.scaled_c(self.settings.pool_c)
        for batch, schedule in self.exchanges(state, len(both), c, committee):
            beliefs = target.probabilities(committee.score_all(2, both.rows[batch]))
            course, clean = {}, batch < len(self.problem.labeled)
            forget = min(1.0, 2 * schedule.stop) * state.wrong
            for k in PAIR:
                given = both.labels[batch[~clean]]
                picked = small_loss(beliefs[:, ~clean], given, 1 - k, forget, self.plus)
                at = np.concatenate([batch[clean], batch[~clean][picked]])
                course[k] = self.lesson(both.rows[at], targets[at], weights[at], schedule, k)
            committee.learn(course)
        return state.after_epoch()


class CoTeachingPlus(CoTeaching):
    plus = True


def small_loss(beliefs: Array, labels: Array, peer: int, wrong: float, plus: bool) -> Array:
    """The positions that `peer` passes on. `beliefs` is (2, n, classes)."""
    votes = OneOf.likeliest(beliefs)
    open_ = np.flatnonzero(votes[0] != votes[1]) if plus else np.arange(len(labels))
    order = np.argsort(-beliefs[peer, open_, labels[open_]], kind="stable")
    picked: Array = open_[order[: round((1 - wrong) * len(open_))]]
    return picked


def _warm_up(problem: Problem, committee: Committee, settings: WctSettings) -> float:
    """Each member learns three quarters of the clean rows. Returns the share of wrong labels."""
    splits = [problem.labeled.split(0.25, generator(settings.seed, k, "warm-up")) for k in PAIR]
    clean, target = {k: splits[k][0] for k in PAIR}, problem.target
    lessons.reinitialize(committee, clean, settings, "warm-up")
    seeds = [draw_seed(settings.seed, k, "warm-up") for k in PAIR]
    committee.learn({k: lessons.labeled_lesson(clean[k], target, settings, seeds[k]) for k in PAIR})
    unseen, noisy = splits[0][1], problem.pool.with_labels()
    temperature = fit_temperature(committee.score_all(1, unseen.rows), unseen.labels, target)
    belief = target.ensemble(committee.score_all(1, noisy.rows), temperature)
    truth = posterior(
        belief, noisy.labels, noise_matrix(belief, noisy.labels, settings.noise_prior)
    )
    return float(1 - truth[np.arange(len(noisy)), noisy.labels].mean())
