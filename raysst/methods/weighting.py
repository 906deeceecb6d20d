"""WCT's two ways of weighting given labels: the paper's data map, and a model of the noise."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import given
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import generator
from raysst.core.settings import WctSettings
from raysst.members.committee import Committee
from raysst.methods import flips
from raysst.methods.calibration import fit_temperature
from raysst.methods.history import History, minmax, raw_weights
from raysst.methods.noise import likeliest_temperature

TruthOf = Callable[[Array, float], Array]
"""`Form.truth`."""


class DataMap:
    """A label's weight is its confidence, less or plus its variability, scaled to [0, 1]."""

    trusts_clean_head = False  # whether a head on the clean rows alone has a say
    balances_given_labels = False  # when it learns them as they stand, for lack of clean rows

    def __init__(self, problem: Problem, settings: WctSettings, truth_of: TruthOf) -> None:
        self.problem, self.settings, self._truth_of = problem, settings, truth_of

    def learned(self, clean: Labeled, member: int) -> Labeled:
        """Which of its clean rows a member learns before step 3."""
        return clean

    def calibrated(
        self, logits: dict[int, Array], unseen: Mapping[int, Labeled], committee: Committee
    ) -> dict[int, Array]:
        return logits

    def record(self, belief: Array) -> History:
        return History.begin(belief, self.problem.pool.labels, self.problem.target)

    def truth(self, recorded: Array) -> Array:
        """The chance of each class given a row's labels too, from the beliefs last recorded."""
        return self._truth_of(recorded, self.settings.noise_prior)

    def carried_over(self, histories: list[History]) -> list[History]:
        """What co-training's histories keep of step 1's."""
        return [history.last_epoch() for history in histories]

    def weights(self, history: History, member: int, epoch: int) -> Array:
        """On each given label: c - v for even members, c + v for odd."""
        settings, labeled = self.settings, given(self.problem.pool.labels)
        if settings.weights == "none":
            return np.where(labeled, 1.0, 0.0)
        sign: Array | int = 0
        if settings.weights == "opposed":
            sign = 1 if member % 2 else -1
        elif settings.weights == "random":
            sign = generator(settings.seed, member, epoch, "sign").choice([-1, 1], labeled.sum())
        weights = np.zeros(len(labeled))
        weights[labeled] = self._scaled(raw_weights(history.given[labeled], sign))
        return weights

    def targets(self, weights: Array, history: History) -> tuple[Array, Array]:
        """What to learn of each noisy row, and at what weight."""
        return self.problem.target.encode(self.problem.pool.labels), weights

    def _scaled(self, raw: Array) -> Array:
        return minmax(raw)


class Corrected(DataMap):
    """What is recorded is the chance of each class, given a row's labels as well as its text."""

    def truth(self, recorded: Array) -> Array:
        return recorded

    def carried_over(self, histories: list[History]) -> list[History]:
        """Corrected labels outgrow step 1 altogether."""
        return []

    def _scaled(self, raw: Array) -> Array:
        clipped: Array = np.clip(raw, 0, 1)
        return clipped

    def _recorded(self, by_text: Array) -> History:
        truth = self._truth_of(by_text, self.settings.noise_prior)
        return replace(super().record(truth), by_text=by_text)


class NoiseModel(Corrected):
    """A label's weight is the chance that it is right, given its text and how labels go wrong.

    That takes a member's probabilities at their word. An overconfident member would have its own
    mistakes counted as noise, so each is calibrated on clean rows that it has not learned.
    """

    trusts_clean_head = True

    def learned(self, clean: Labeled, member: int) -> Labeled:
        if self.settings.split_clean:
            return clean
        return clean.split(0.25, generator(self.settings.seed, member, "calibration"))[0]

    def calibrated(
        self, logits: dict[int, Array], unseen: Mapping[int, Labeled], committee: Committee
    ) -> dict[int, Array]:
        held = committee.score({k: unseen[k].rows for k in logits})
        fit = partial(fit_temperature, target=self.problem.target)
        return {k: logits[k] / fit(held[k][None], unseen[k].labels) for k in logits}

    def record(self, belief: Array) -> History:
        prior = self.settings.noise_prior
        if self._temperatures:
            logits, labels = self.problem.target.logits(belief), self.problem.pool.labels
            temperature = likeliest_temperature(logits, labels, prior, self._temperatures)
            belief = self.problem.target.probabilities(logits / temperature)
        return self._recorded(belief)

    @property
    def _temperatures(self) -> tuple[float, ...]:
        """A tuned encoder has learned the calibrating rows too, so its beliefs may be too sure."""
        return (1.0, 1.4, 2.0, 2.8, 4.0) if self.settings.tuning == "once" else ()

    def targets(self, weights: Array, history: History) -> tuple[Array, Array]:
        """What the weight takes from the given label goes to the other classes, as believed."""
        stated, _ = super().targets(weights, history)
        others = (history.belief + 1e-12) * (1 - stated)
        others /= others.sum(1, keepdims=True)
        mixed = weights[:, None] * stated + (1 - weights[:, None]) * others
        return mixed.astype(np.float32), np.ones(len(weights))


class Unanchored(NoiseModel):
    """With no clean rows, the given labels alone calibrate the members."""

    @property
    def _temperatures(self) -> tuple[float, ...]:
        return (1.0, 0.25, 0.35, 0.5, 0.7, 1.4, 2.0)


class ByLabel(Corrected):
    """With several labels a row, each may be added or dropped on its own.

    Rows times labels are so many cases that the given labels calibrate the members. A head on the
    clean rows alone has too few of each label.
    """

    balances_given_labels = True

    def __init__(self, problem: Problem, settings: WctSettings, truth_of: TruthOf) -> None:
        # A rare label cannot spare a clean row.
        mixed = replace(settings, mix_clean=True, pool_c=settings.pool_c / 2)
        super().__init__(problem, mixed, truth_of)

    def record(self, belief: Array) -> History:
        return self._recorded(flips.calibrated(belief, self.problem.pool.labels))

    def targets(self, weights: Array, history: History) -> tuple[Array, Array]:
        return history.belief, np.ones(len(weights))
