"""Tri-training with disagreement (Søgaard 2010): two members that agree correct the third."""

from dataclasses import dataclass, replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled
from raysst.core.settings import RstSettings
from raysst.members.committee import Committee, Model
from raysst.methods import selection
from raysst.methods.baselines.base import own_samples, retrain
from raysst.methods.method import Method, Rounds
from raysst.methods.selection import PseudoLabels, Scored

TRIO = (0, 1, 2)


@dataclass(frozen=True, kw_only=True)
class Corrected(Rounds):
    taught: dict[int, Labeled]


class TriTraining(Method[RstSettings, Corrected]):
    family = "rst"
    members = 3
    votes = True

    def start(self, committee: Committee) -> Corrected:
        return Corrected(taught=dict.fromkeys(TRIO, Labeled.empty()))

    def step(self, state: Corrected, committee: Committee) -> Corrected:
        problem, settings, taught = self.problem, self.settings, state.taught
        round_, none = state.round + 1, PseudoLabels.empty(problem.classes)
        samples = own_samples(problem.labeled, settings)
        retrain(committee, samples, taught, settings, round_)
        rows = selection.candidates(problem.pool.rows, none, settings, round_)
        # Not aligned: with skewed classes, that costs this method ten points.
        scored = Scored(rows, committee.score_all(3, rows))
        # Corrections add up. Dropping one that has worked would bring the mistake back.
        fresh = {k: self.offered(scored[~np.isin(rows, taught[k].rows)], k, state) for k in TRIO}
        stopped = "the last round ended" if round_ == settings.rounds else ""
        return Corrected(
            round=round_,
            stopped=stopped if any(fresh.values()) else "no member was outvoted on a new row",
            taught={k: taught[k] + fresh[k] for k in TRIO},
        )

    def finish(self, state: Corrected, labeled: Labeled, committee: Committee) -> Model:
        whole = dict.fromkeys(TRIO, labeled)
        retrain(committee, whole, state.taught, self.settings, "final")
        return committee.snapshot(TRIO)

    def offered(self, scored: Scored, member: int, state: Corrected) -> Labeled:
        """What the other two give `member` in this round."""
        return outvoted(scored.rows, self.target.predict(scored.logits), member)

    def progress(self, state: Corrected) -> float:
        return state.round / self.settings.rounds


def outvoted(rows: Array, votes: Array, member: int) -> Labeled:
    """The rows on which the other two agree against `member`, with their label."""
    first, second = np.delete(votes, member, axis=0)
    return Labeled(rows, first)[(first == second) & (first != votes[member])]


class TriEntropy(TriTraining):
    """Tri-training with entropy: of the rows on which two agree, the third learns the surest."""

    def offered(self, scored: Scored, member: int, state: Corrected) -> Labeled:
        problem, taught, round_ = self.problem, state.taught[member], state.round + 1
        hot, zeros = self.target.encode(taught.labels), np.zeros(len(taught))
        pseudo = PseudoLabels(taught.rows, taught.labels, hot, zeros, zeros)
        settings = self.settings
        logits = selection.aligned(np.delete(scored.logits, member, 0), problem, pseudo, settings)
        sizes = len(taught), len(problem.labeled), len(problem.pool)
        size = selection.size_after(round_, *sizes, settings)
        others, settings = Scored(scored.rows, logits), replace(settings, score="entropy")
        return selection.select(others, pseudo, size, problem, round_, settings).hard
