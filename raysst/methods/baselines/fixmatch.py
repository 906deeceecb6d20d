"""FixMatch (Sohn et al. 2020): a text's confident prediction is the label of its paraphrase."""

from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import AUGMENTED
from raysst.core.seeds import generator
from raysst.core.settings import RstSettings
from raysst.core.target import OneOf
from raysst.members.committee import Committee
from raysst.methods import lessons
from raysst.methods.baselines.base import Exchanging, Learned, own_samples, retrain, temperatures

_THRESHOLD = 0.95
_POOL_WEIGHT = 0.2 / 0.8  # the WCT paper's two loss weights


@dataclass(frozen=True, kw_only=True)
class Calibrated(Learned):
    temperature: float


class FixMatch(Exchanging[RstSettings, Calibrated]):
    family = "rst"
    members = 1
    needs_views = (AUGMENTED,)

    @staticmethod
    def trust(batch: Array, pool: Array) -> Array:
        """A weight for each row of a batch, from its probabilities and the whole pool's latest."""
        return np.asarray(batch.max(1) >= _THRESHOLD, float)

    def start(self, committee: Committee) -> Calibrated:
        """The member is calibrated, as a regularised head would never reach the threshold."""
        problem, settings = self.problem, self.settings
        sample = own_samples(problem.labeled, settings)
        retrain(committee, sample, {}, settings, "start")
        [temperature] = temperatures(committee, problem.labeled, sample)
        epochs = settings.rounds if committee.only_heads else settings.pool_epochs
        return Calibrated(epochs=epochs, temperature=temperature)

    def step(self, state: Calibrated, committee: Committee) -> Calibrated:
        settings, labeled, target = self.settings, self.problem.labeled, self.target
        pool = self.problem.pool.at_most(settings.max_scored, generator(settings.seed, "pool")).rows
        rows = np.concatenate([self.problem.views[AUGMENTED][pool], labeled.rows])
        targets = target.encode(np.concatenate([np.zeros_like(pool), labeled.labels]))
        # The labels weigh as they would with a batch of each kind in every step.
        repeats = max(1, len(pool) / len(labeled))
        weights = np.zeros(len(rows))
        weights[len(pool) :] = (
            lessons.class_weights(targets[len(pool) :], target, settings) * repeats
        )
        c = target.scaled_c(settings.pool_c) / repeats
        latest = self._beliefs(state, pool, committee)
        for batch, schedule in self.exchanges(state, len(rows), c, committee):
            if len(at := batch[batch < len(pool)]):
                latest[at] = self._beliefs(state, pool[at], committee)
                targets[at] = target.encode(target.decide(latest[at]))
                weights[at] = _POOL_WEIGHT * self.trust(latest[at], latest)
            lesson = self.lesson(rows[batch], targets[batch], weights[batch], schedule, 0)
            committee.learn({0: lesson})
        return state.after_epoch()

    def _beliefs(self, state: Calibrated, rows: Array, committee: Committee) -> Array:
        return self.target.probabilities(committee.score({0: rows})[0] / state.temperature)


class FlexMatch(FixMatch):
    """FlexMatch (Zhang et al. 2021): FixMatch, with a lower threshold for a class that lags."""

    @staticmethod
    def trust(batch: Array, pool: Array) -> Array:
        sure = pool.max(1) >= _THRESHOLD
        learned = np.bincount(OneOf.likeliest(pool)[sure], minlength=pool.shape[1])
        status = learned / max(learned.max(), (~sure).sum())  # the second is the warm-up
        thresholds = _THRESHOLD * status / (2 - status)
        return np.asarray(batch.max(1) >= thresholds[OneOf.likeliest(batch)], float)


class SoftMatch(FixMatch):
    """SoftMatch (Chen et al. 2023): FixMatch, with half a Gaussian in place of the threshold.

    The pool's latest predictions stand in for its moving averages, which need thousands of steps.
    """

    @staticmethod
    def trust(batch: Array, pool: Array) -> Array:
        uniform = pool.mean(0) + 1e-12
        aligned, usual = (((p / uniform).max(1) / (p / uniform).sum(1)) for p in (batch, pool))
        variance = usual.var() / 4 + 1e-12  # the published range of two deviations
        weights: Array = np.exp(-(np.minimum(aligned - usual.mean(), 0) ** 2) / (2 * variance))
        return weights
