"""The baselines with no rounds: one classifier learns labels as they are."""

from collections.abc import Sequence
from dataclasses import replace

from raysst.core.problem import AUGMENTED, Labeled, Problem
from raysst.core.seeds import draw_seed
from raysst.core.settings import LABELS_ONLY, Settings, WctSettings
from raysst.members.committee import Committee, Model
from raysst.methods.lessons import labeled_lesson, reinitialize
from raysst.methods.method import C, Method, Rounds
from raysst.methods.names import by_names
from raysst.methods.noise import withheld
from raysst.methods.selection import PseudoLabels


class NoRounds(Method[C, Rounds]):
    """One member, which learns everything in `finish`."""

    members = 1
    several = True

    def start(self, committee: Committee) -> Rounds:
        return Rounds(stopped="the method has no rounds")

    def step(self, state: Rounds, committee: Committee) -> Rounds:
        return state


class LabelsOnly(NoRounds[Settings]):
    """The labeled rows alone: what the extra data has to beat."""

    reads_names = True

    def finish(self, state: Rounds, labeled: Labeled, committee: Committee) -> Model:
        if not self.problem.examples:
            return by_names(committee, [0], self.problem)
        return side_by_side(committee, [labeled], self.settings)

    def audit(self, state: Rounds) -> PseudoLabels | None:
        return None if self.problem.noisy else PseudoLabels.empty(self.problem.classes)


def side_by_side(committee: Committee, sets: Sequence[Labeled], settings: Settings) -> Model:
    """A state for each set of rows. Members like the first learn several sets at once."""
    alike, seed, states = committee.alike, draw_seed(settings.seed, LABELS_ONLY), []
    for first in range(0, len(sets), len(alike)):
        labeled = dict(zip(alike, sets[first:], strict=False))
        reinitialize(committee, labeled, settings, LABELS_ONLY)
        target = committee.target
        committee.learn({k: labeled_lesson(labeled[k], target, settings, seed) for k in labeled})
        states += committee.snapshot(list(labeled))
    return states


class DistantSupervision(NoRounds[WctSettings]):
    """Distant supervision (DS): the clean and noisy rows together, unweighted."""

    family = "wct"
    needs_noisy = True

    def finish(self, state: Rounds, labeled: Labeled, committee: Committee) -> Model:
        both = labeled + self.problem.pool.with_labels()
        return as_given(committee, both, self.settings)


def as_they_are(committee: Committee, problem: Problem, settings: Settings) -> Model:
    """What WCT has to beat when there are no clean rows. It withholds the same rows."""
    assert isinstance(settings, WctSettings)
    rows = problem.pool[~withheld(problem.pool, settings)].with_labels()
    return as_given(committee, rows, settings)


def as_given(committee: Committee, rows: Labeled, settings: WctSettings) -> Model:
    """Learn labels as they stand, for as long and as firmly as WCT learns the pool."""
    as_head = committee.target.scaled_c(settings.pool_c)
    c = as_head if committee.members[0].is_head else settings.labeled_c
    longer = replace(settings, epochs=settings.pool_epochs, labeled_c=c)
    return side_by_side(committee, [rows], longer)


class BackTranslation(NoRounds[Settings]):
    """Back-translation (Yu et al. 2018): the labeled rows, and a paraphrase of each."""

    needs_views = (AUGMENTED,)

    def finish(self, state: Rounds, labeled: Labeled, committee: Committee) -> Model:
        reworded = replace(labeled, rows=self.problem.views[AUGMENTED][labeled.rows])
        both = labeled + reworded[reworded.rows != labeled.rows]
        return side_by_side(committee, [both], self.settings)
