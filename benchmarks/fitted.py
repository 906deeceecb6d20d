"""A case trained through `fit`, as a command trains it, in this process on one thread."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.tasks import Case
from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.data.blocks import Blocks
from raysst.evaluate.evaluation import Evaluation
from raysst.members.committee import Committee
from raysst.members.member import Head
from raysst.methods.baselines.supervised import as_given
from raysst.train.committees import open_committee
from raysst.train.context import Context
from raysst.train.fit import fit
from raysst.train.run import load_inputs


@dataclass(frozen=True)
class FittedCase:
    """The committee stays open, for the peers' features. Labels-only's members are seated."""

    case: Case
    evaluation: Evaluation
    committee: Committee
    blocks: Blocks

    @classmethod
    def of(cls, case: Case, **changes: Any) -> "FittedCase":
        """`changes` replaces tables or settings."""
        logging.getLogger("raysst").setLevel(logging.ERROR)
        plan, task, pretrained, _ = load_inputs(case.plan(engine="local", threads=1, **changes))
        featurizer, settings = pretrained.featurizer, plan.settings
        with open_committee(task, featurizer.tokenizer, settings) as (committee, blocks):
            evaluation = fit(task, Context(committee, settings, featurizer, pretrained.teachers))
            return cls(case, evaluation, committee, blocks)

    @property
    def problem(self) -> Problem:
        return self.evaluation.fitted.shipped.outcome.problem

    @property
    def test(self) -> Labeled:
        return self.evaluation.scored[0]

    @property
    def read_by_all(self) -> Problem:
        """With only the pool rows that any teachers have read."""
        pool, teachers = self.problem.pool.rows, self.committee.teachers
        return self.problem.within(
            pool[self.committee.read_by(teachers, pool)] if teachers else pool
        )

    def features(self, rows: Array) -> list[Array]:
        """Those of the baseline's encoder, and then each teacher's."""
        committee = self.committee
        own = committee.members[0]
        if not own.reads(rows).all():
            own = Head(featurizer=own.featurizer, rows=np.unique(rows))
        heads = [own, *(committee.members[k] for k in committee.teachers)]
        return [committee.read(head)(rows) for head in heads]

    def standardised(self, rows: Array, trained: int) -> Array:
        """Those features side by side, each centred and scaled by the first `trained` rows."""
        each = [part - part[:trained].mean(0) for part in self.features(rows)]
        scaled = [part / np.sqrt(np.square(part[:trained]).sum(1).mean()) for part in each]
        return np.hstack(scaled) / np.sqrt(len(each))

    def gold(self, rows: Array) -> Array:
        labels = self.case.true_labels(self.blocks.texts(rows)["id"])
        return self.evaluation.task.classes.known_in(labels.to_numpy(object))

    def points(self, predicted: Array) -> float:
        return self.case.points(self.problem.target.scores(self.test.labels, predicted))

    def points_by_model(self) -> dict[str, float]:
        models = self.evaluation.models
        return {name: self.points(self.evaluation.predicted(name)) for name in models}

    def points_as_given(self, rows: Labeled) -> float:
        """Of the head of `ds`, on these labels."""
        model = as_given(self.committee, rows, self.evaluation.settings)
        [logits] = self.committee.score_model(model, self.test.rows)
        return self.points(self.problem.target.predict(logits))
