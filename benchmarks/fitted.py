"""A case trained through `fit`, as a command trains it, in this process on one thread."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.tasks import Case
from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.settings import LABELS_ONLY
from raysst.data.blocks import Blocks
from raysst.evaluate.evaluation import Evaluation
from raysst.evaluate.fitted import has_student
from raysst.members.committee import Committee, Member, Model
from raysst.methods.baselines.supervised import as_given, side_by_side
from raysst.train.committees import open_committee
from raysst.train.fit import fit
from raysst.train.run import load_inputs
from raysst.train.tuning import heads_on, tune


@dataclass(frozen=True)
class FittedCase:
    """The committee stays open, for the peers' features."""

    case: Case
    evaluation: Evaluation
    committee: Committee
    blocks: Blocks
    first_members: list[Member]

    @classmethod
    def of(cls, case: Case, **changes: Any) -> "FittedCase":
        """`changes` replaces tables or settings."""
        logging.getLogger("raysst").setLevel(logging.ERROR)
        plan, task, pretrained, _ = load_inputs(case.plan(engine="local", threads=1, **changes))
        opening = open_committee(
            task, [pretrained.featurizer], plan.settings, teachers=pretrained.teachers
        )
        with opening as (committee, blocks):
            first = committee.members
            return cls(case, fit(task, plan.settings, committee), committee, blocks, first)

    @property
    def problem(self) -> Problem:
        return self.evaluation.fitted.outcome.problem

    @property
    def test(self) -> Labeled:
        return self.evaluation.scored[0]

    @property
    def read_by_all(self) -> Problem:
        """With only the pool rows that the teachers have read."""
        pool = self.problem.pool.rows  # with no teacher, none is shown, and all stay
        return self.problem.within(pool[self.committee.shown(pool)])

    def features(self, rows: Array) -> list[Array]:
        """Those of labels-only's encoder, and then each teacher's."""
        committee = self.committee
        if has_student(self.evaluation.fitted.whole, self.evaluation.settings):
            models = self.evaluation.fitted.models
            [baseline] = (
                models[LABELS_ONLY].classifiers if LABELS_ONLY in models else self.first_members[:1]
            )
            committee.seat([Member(baseline.featurizer, "head")], np.unique(rows))
        return list(committee.embed(dict.fromkeys([0, *committee.teachers], rows)).values())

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
        models = self.evaluation.fitted.models
        return {name: self.points(self.evaluation.predicted(name)) for name in models}

    def points_as_given(self, rows: Labeled) -> float:
        """Of the head of `ds`, on these labels."""
        return self._points_of(as_given(self.committee, rows, self.evaluation.settings))

    def points_with_true_labels(self) -> float:
        """Of the same student, had the committee been right about every row."""
        committee, settings, problem = self.committee, self.evaluation.settings, self.read_by_all
        true = Labeled(problem.pool.rows, self.gold(problem.pool.rows))
        rows = problem.labeled + true
        committee.seat(self.first_members)
        [tuned] = tune(committee, [problem], settings, [true])
        committee.seat(heads_on(self.first_members, tuned), np.union1d(rows.rows, self.test.rows))
        return self._points_of(side_by_side(committee, [rows], settings))

    def _points_of(self, model: Model) -> float:
        [logits] = self.committee.score_model(model, self.test.rows)
        return self.points(self.problem.target.predict(logits))
