"""Simple fine-tuning: the noisy rows unweighted, and then WCT's closing lesson on the clean."""

from dataclasses import replace

from raysst.methods.baselines.ds import as_given
from raysst.methods.baselines.shared import Learned, given_labels
from raysst.methods.committee import Committee, Model
from raysst.methods.lessons import closing_lesson, draw_seed
from raysst.methods.method import Method
from raysst.methods.problem import Labeled
from raysst.methods.settings import WctSettings


class SimpleFineTuning(Method[WctSettings, Learned]):
    family = "wct"
    needs_noisy = True
    members = 1
    doing = ("training", "trained")

    def start(self, committee: Committee) -> Learned:
        return Learned()

    def step(self, state: Learned, committee: Committee) -> Learned:
        as_given(committee, given_labels(self.problem.pool), self.problem.classes, self.settings)
        model = committee.snapshot([0], with_optimizer=True)
        return replace(state, round=1, stopped="the noisy rows were learned", model=model)

    def finish(self, state: Learned, labeled: Labeled, committee: Committee) -> Model:
        committee.restore({0: state.model[0]})
        seed = draw_seed(self.settings, "close")
        committee.learn({0: closing_lesson(labeled, self.problem.classes, self.settings, seed)})
        return committee.snapshot([0])
