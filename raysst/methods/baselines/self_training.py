"""Self-training (Yarowsky 1995): a classifier's most confident predictions become labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from raysst.methods import selection
from raysst.methods.baselines.shared import retrain
from raysst.methods.committee import Committee, Model
from raysst.methods.method import Method, Rounds
from raysst.methods.problem import Labeled
from raysst.methods.selection import PseudoLabels, Scored
from raysst.methods.settings import RstSettings
from raysst.model.lesson import Array


@dataclass(frozen=True, kw_only=True)
class Grown(Rounds):
    chosen: list[PseudoLabels]  # by each member


class SelfTraining(Method[RstSettings, Grown]):
    family = "rst"
    members = 1
    uses_up_pool = True

    def start(self, committee: Committee) -> Grown:
        return Grown(chosen=[PseudoLabels.empty(self.problem.classes)] * self.settings.classifiers)

    def step(self, state: Grown, committee: Committee) -> Grown:
        round_, classes, settings = state.round + 1, self.problem.classes, self.settings
        retrain(committee, self.samples(), self.taught(state), classes, settings, round_)
        added = [self._most_confident(state, k, committee) for k in range(len(state.chosen))]
        chosen = [old + new for old, new in zip(state.chosen, added, strict=True)]
        stopped = ""
        if min(map(len, chosen)) >= selection.goal(len(self.problem.pool), settings):
            stopped = "the pseudo-labeled set reached its size"
        elif not any(added):
            stopped = "no further row passed the selection"
        elif round_ == settings.rounds:
            stopped = "the last round ended"
        return Grown(round=round_, stopped=stopped, chosen=chosen)

    def finish(self, state: Grown, labeled: Labeled, committee: Committee) -> Model:
        taught = self.taught(state)
        whole = dict.fromkeys(taught, labeled)
        retrain(committee, whole, taught, self.problem.classes, self.settings, "final")
        return committee.snapshot(list(taught))

    def samples(self) -> dict[int, Labeled]:
        """Each member's labeled rows in a round."""
        return {0: self.problem.labeled}

    def taught(self, state: Grown) -> dict[int, Labeled]:
        """Each member's pseudo-labels."""
        return {0: state.chosen[0].hard}

    def allowed(self, predicted: Labeled) -> Array:
        """Which of these predictions may be selected."""
        return np.ones(len(predicted), bool)

    def audit(self, state: Grown) -> PseudoLabels | None:
        return state.chosen[0]

    def progress(self, state: Grown) -> float:
        goal = selection.goal(len(self.problem.pool), self.settings)
        return min(map(len, state.chosen)) / goal

    def figures(self, state: Grown) -> Mapping[str, float]:
        return {"pseudo_labels": min(map(len, state.chosen))}

    def _most_confident(self, state: Grown, member: int, committee: Committee) -> PseudoLabels:
        """What one member adds, at RST's pace and within its class quotas."""
        problem, settings, pseudo = self.problem, self.settings, state.chosen[member]
        round_ = state.round + 1
        rows = selection.candidates(problem.pool.rows, pseudo, settings, round_)
        logits = committee.score({member: rows})[member][None]
        logits = selection.aligned(logits, problem, pseudo, settings)
        passed = self.allowed(Labeled(rows, logits[0].argmax(1)))
        sizes = len(pseudo), len(problem.labeled), len(problem.pool)
        return selection.select(
            Scored(rows[passed], logits[:, passed]),
            pseudo,
            selection.size_after(round_, *sizes, settings),
            problem.shares,
            round_,
            replace(settings, score="confidence"),
        )
