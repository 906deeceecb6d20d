"""A case trained through `fit`, as a command trains it, in this process on one thread."""

import logging
from dataclasses import dataclass
from typing import Any

from benchmarks.tasks import Case
from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.data.blocks import Blocks
from raysst.evaluate.evaluation import Evaluation
from raysst.members.committee import Committee
from raysst.methods.baselines.supervised import as_given
from raysst.train.committees import open_committee
from raysst.train.fit import fit
from raysst.train.run import load_inputs


@dataclass(frozen=True)
class FittedCase:
    """The committee still holds the features that the model's heads read, for the peers."""

    case: Case
    evaluation: Evaluation
    committee: Committee
    blocks: Blocks

    @classmethod
    def of(cls, case: Case, **changes: Any) -> "FittedCase":
        """`changes` replaces tables or settings."""
        logging.getLogger("raysst").setLevel(logging.ERROR)
        plan, task, pretrained, _ = load_inputs(case.plan(engine="local", threads=1, **changes))
        featurizers, teachers = [pretrained.featurizer], pretrained.teachers
        with open_committee(task, featurizers, plan.settings, teachers=teachers) as (
            committee,
            blocks,
        ):
            return cls(case, fit(task, plan.settings, committee), committee, blocks)

    @property
    def problem(self) -> Problem:
        return self.evaluation.fitted.outcome.problem

    @property
    def test(self) -> Labeled:
        return self.evaluation.scored[0]

    def features(self, rows: Array) -> Array:
        return self.committee.embed({0: rows})[0]

    def gold(self, rows: Array) -> Array:
        labels = self.case.true_labels(self.blocks.texts(rows)["id"])
        return labels.map(self.evaluation.task.classes.code_of).to_numpy(int)

    def points(self, predicted: Array) -> float:
        return self.case.points(self.problem.target.scores(self.test.labels, predicted))

    def points_by_model(self) -> dict[str, float]:
        models = self.evaluation.fitted.models
        return {name: self.points(self.evaluation.predicted(name)) for name in models}

    def points_as_given(self, rows: Labeled) -> float:
        """Of the head of `ds`, on these labels."""
        model = as_given(self.committee, rows, self.evaluation.settings)
        [logits] = self.committee.score_model(model, self.test.rows)
        return self.points(self.problem.target.predict(logits))
