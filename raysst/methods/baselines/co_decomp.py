"""Co-Decomp (Karisani et al. 2020): co-training on two concepts that the user names by keywords.

In the rounds, a member sees only the words around its concept's keywords. The final pair learns
whole texts, so that the model needs no keywords to predict.
"""

from collections.abc import Mapping
from dataclasses import replace

from raysst.core.arrays import Array
from raysst.core.problem import CONCEPTS, Labeled
from raysst.members.committee import Committee
from raysst.methods.baselines.base import PAIR
from raysst.methods.baselines.self_training import CoTraining, Grown


class CoDecomp(CoTraining):
    needs_views = CONCEPTS

    def samples(self) -> dict[int, Labeled]:
        return dict.fromkeys(PAIR, self.problem.labeled)

    def teach(
        self,
        committee: Committee,
        labeled: Mapping[int, Labeled],
        guessed: Mapping[int, Labeled],
        at: int | str,
    ) -> None:
        if at != "final":
            labeled, guessed = (
                {k: replace(rows, rows=self._view(k)[rows.rows]) for k, rows in sets.items()}
                for sets in (labeled, guessed)
            )
        super().teach(committee, labeled, guessed, at)

    def logits(self, rows: Array, state: Grown, member: int, committee: Committee) -> Array:
        return super().logits(self._view(member)[rows], state, member, committee)

    def _view(self, member: int) -> Array:
        return self.problem.views[CONCEPTS[member]]
