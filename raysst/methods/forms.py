"""The statistics that hold for only one form of labels. `form_for` chooses among them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import given, strata
from raysst.core.problem import Problem, Shares, Votes
from raysst.core.seeds import spread
from raysst.core.settings import Settings, WctSettings
from raysst.members.committee import Committee, Model, abstaining
from raysst.methods import flips, votes
from raysst.methods.calibration import align, thresholds
from raysst.methods.corrections import explained, likelier, safely_flipped
from raysst.methods.noise import noise_matrix, posterior
from raysst.methods.shares import Evidence, class_shares, label_shares
from raysst.methods.weighting import ByLabel, DataMap, NoiseModel, Unanchored


@dataclass(frozen=True)
class Form(ABC):
    problem: Problem
    needs_unanimity: ClassVar[bool]  # of the members, for a pseudo-label

    def shares(self, evidence: Evidence | None, settings: Settings) -> Shares:
        """Of each class in the pool."""
        problem = self.problem
        if problem.stated:
            return problem.stated
        if not problem.labeled:
            noisy = problem.pool.with_labels().shares(problem.classes)
            return Shares(noisy, "noisy", "there are no clean rows to tell them")
        if settings.shares == "labeled":
            return Shares(problem.shares, "labeled", "the settings ask for them")
        return self._estimated_shares(evidence)

    def weighting(self, settings: WctSettings) -> DataMap:
        kind = self._noise_model() if settings.correct else DataMap
        return kind(self.problem, settings, self.truth)

    def with_thresholds(self, model: Model, committee: Committee, seed: int) -> Model:
        """With any that decide its labels put into its bias."""
        return model

    @abstractmethod
    def aligned(self, logits: Array, taken: Array) -> Array:
        """Each member's, shifted to the shares that the pseudo-labels `taken` leave in the pool."""

    @abstractmethod
    def within_quotas(self, ranked: Array, taken: Array, size: int) -> Array:
        """Positions among `ranked` labels, in the order that they may join those `taken`."""

    @abstractmethod
    def truth(self, beliefs: Array, prior: float) -> Array:
        """P(true class | text, labels) for the pool's rows, from what their texts alone suggest."""

    @abstractmethod
    def corrected(self, truth: Array, by_text: Array, counted: float | None, right: Array) -> Array:
        """The pool's labels, with the safe corrections. Votes need no evidence but each other.

        `counted` and `right` are as for `explained`.
        """

    @abstractmethod
    def _estimated_shares(self, evidence: Evidence | None) -> Shares: ...

    @abstractmethod
    def _noise_model(self) -> type[DataMap]: ...

    @property
    def _votes(self) -> Votes | None:
        return self.problem.votes and self.problem.votes.among(self.problem.pool.rows)


class OneClass(Form):
    needs_unanimity = True

    def aligned(self, logits: Array, taken: Array) -> Array:
        problem = self.problem
        expected = problem.shares * len(problem.pool)
        left = np.maximum(expected - np.bincount(taken, minlength=problem.classes), 0.5)
        return np.stack([align(member, left / left.sum(), problem.target) for member in logits])

    def within_quotas(self, ranked: Array, taken: Array, size: int) -> Array:
        quotas = np.ceil(self.problem.shares * size).astype(int)
        allowed = np.ones(len(ranked), bool)
        for label, left in enumerate(quotas - np.bincount(taken, minlength=len(quotas))):
            allowed[np.flatnonzero(ranked == label)[max(0, left) :]] = False
        return np.flatnonzero(allowed)

    def truth(self, beliefs: Array, prior: float) -> Array:
        if cast := self._votes:
            return votes.truth_from(beliefs, cast)
        labels = self.problem.pool.labels
        return posterior(beliefs, labels, noise_matrix(beliefs, labels, prior))

    def corrected(self, truth: Array, by_text: Array, counted: float | None, right: Array) -> Array:
        labels, present = self.problem.pool.labels, given(self.problem.pool.labels)
        replaced = present & likelier(truth, labels)
        if not self.problem.votes and present.any():
            replaced[present] &= explained(by_text[present], labels[present], counted, right)
        return np.where(replaced | ~present, self.problem.target.decide(truth), labels)

    def _estimated_shares(self, evidence: Evidence | None) -> Shares:
        return class_shares(self.problem, evidence)

    def _noise_model(self) -> type[DataMap]:
        return NoiseModel if self.problem.labeled else Unanchored


class SeveralLabels(Form):
    needs_unanimity = False  # members differ on some one of a row's labels too often

    def with_thresholds(self, model: Model, committee: Committee, seed: int) -> Model:
        rows = spread(self.problem.pool.rows, 20_000 if committee.only_heads else 600, seed)
        cuts = thresholds(abstaining(committee.score_model(model, rows)).mean(0), self.problem)
        return [own and own | {"head.bias": own["head.bias"] - cuts} for own in model]

    def aligned(self, logits: Array, taken: Array) -> Array:
        return np.stack([member - thresholds(member, self.problem) for member in logits])

    def within_quotas(self, ranked: Array, taken: Array, size: int) -> Array:
        """The same share of each stratum's rows, from its front."""
        _, stratum, sizes = np.unique(strata(ranked), return_inverse=True, return_counts=True)
        places = np.argsort(stratum, kind="stable").argsort() - (sizes.cumsum() - sizes)[stratum]
        return np.argsort((places + 0.5) / sizes[stratum], kind="stable")

    def truth(self, beliefs: Array, prior: float) -> Array:
        if cast := self._votes:
            return flips.truth_from(beliefs, cast)
        return flips.posterior(beliefs, self.problem.pool.labels)

    def corrected(self, truth: Array, by_text: Array, counted: float | None, right: Array) -> Array:
        labels, likeliest = self.problem.pool.labels, self.problem.target.decide(truth)
        safe = safely_flipped(truth, None if self.problem.votes else by_text, labels)
        mended = np.where(safe, likeliest, labels)
        # A row keeps its only label until it is safe to put another in its place.
        emptied = (mended.sum(1) == 0) & (likeliest.sum(1) > 0)
        mended = np.where(emptied[:, None], labels, mended)
        return np.where(given(labels)[:, None], mended, likeliest)

    def _estimated_shares(self, evidence: Evidence | None) -> Shares:
        return label_shares(self.problem)

    def _noise_model(self) -> type[DataMap]:
        return ByLabel


def form_for(problem: Problem) -> Form:
    return (SeveralLabels if problem.target.several else OneClass)(problem)
