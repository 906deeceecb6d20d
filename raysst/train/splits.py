"""The models of one split, on the members as they are seated: the method's, and the baselines."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.progress import Monitor, Stage
from raysst.core.seeds import spread
from raysst.core.settings import COMMITTEE, DS, JOINT, LABELS_ONLY, WITH_TEACHERS, Settings
from raysst.evaluate.fitted import Outcome
from raysst.evaluate.validation import Split
from raysst.members.committee import Committee, Model
from raysst.methods.baselines.supervised import as_they_are, side_by_side, teachers_on
from raysst.methods.calibration import thresholds
from raysst.methods.method import Method
from raysst.methods.names import by_names
from raysst.methods.registry import METHODS
from raysst.train.checkpoints import Checkpoints
from raysst.train.rounds import run_rounds
from raysst.train.tuning import Tuned


@dataclass(frozen=True)
class Trained:
    """What the rounds on one split gave. A fold hands on no model."""

    held: Labeled
    logits: dict[str, Array]  # of those rows, by each model that did not learn them
    guesses: Labeled = field(default_factory=Labeled.empty)  # the committee's, for the student
    tuned: list[Tuned] = field(default_factory=list)  # a fold's encoder in each pass
    models: dict[str, Model] = field(default_factory=dict)
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Trainer:
    """Trains the splits of one pass. A run with a student has two passes."""

    committee: Committee
    settings: Settings
    read: Array  # the pool rows that the teachers have read
    alone: bool  # the method without its baselines
    is_last: bool  # of the passes
    student: bool = False  # whether the encoder is the student

    def findings(
        self, split: Split, monitor: Monitor, checkpoints: Checkpoints
    ) -> tuple[Labeled, Outcome]:
        """The committee's labels for the pool rows that the teachers read, and its outcome."""
        method, state = self._rounds(split, monitor, checkpoints)
        guesses = method.guesses(state, self.committee)
        outcome = Outcome(method.problem, method.audit(state), state.stopped)
        return guesses[np.isin(guesses.rows, self.read)], outcome

    def train(
        self, split: Split, whole: Labeled | None, monitor: Monitor, checkpoints: Checkpoints
    ) -> Trained:
        """The rounds run once. The models that ship are then finished on the `whole` too."""
        committee, settings, extra = self.committee, self.settings, split.problem.extra
        sets, outcome = [split.learned + extra], None
        if whole is not None and len(split.learned) < len(whole):
            sets.append(whole + extra)
        each: list[dict[str, Model]] = [{} for _ in sets]
        if self.is_last:
            method, state = self._rounds(split, monitor.part(0, 0.88), checkpoints)
            monitor.announce(Stage(f"the final fit on {len(sets[-1]):,} labeled rows", 0.88))
            for models, rows in zip(each, sets, strict=True):
                model = models[settings.method] = method.finish(state, rows, committee)
                models |= {} if self.alone else method.derived(state, model, rows, committee)
            outcome = Outcome(method.problem, method.audit(state), state.stopped)
        if not (self.alone or settings.method == LABELS_ONLY):
            for models, more in zip(each, self._baselines(split, sets, monitor), strict=False):
                models |= more
        each = [{k: self._cut(model, split.problem, k) for k, model in m.items()} for m in each]
        held = split.held.rows
        logits = {k: committee.score_model(model, held, k in JOINT) for k, model in each[0].items()}
        return Trained(split.held, logits, models=each[-1], outcome=outcome)

    def _rounds(
        self, split: Split, monitor: Monitor, checkpoints: Checkpoints
    ) -> tuple[Method[Any, Any], Any]:
        """The method, and its last state."""
        problem = replace(split.problem, labeled=split.problem.labeled + split.problem.extra)
        method = METHODS[self.settings.method](problem, self.settings)
        run = partial(run_rounds, method, self.committee, monitor)
        return method, checkpoints.keep("rounds", run)

    def _cut(self, model: Model, problem: Problem, name: str) -> Model:
        """With several labels a row, each one's threshold goes into its bias."""
        committee, settings = self.committee, self.settings
        learned = METHODS[settings.method].learns_thresholds and name in (
            settings.method,
            COMMITTEE,
        )
        if learned or not (problem.target.several and settings.align):
            return model
        if settings.teacher:  # the rows that all members can read
            problem = problem.within(self.read)
        rows = spread(problem.pool.rows, 20_000 if committee.only_heads else 600, settings.seed)
        cuts = thresholds(committee.score_model(model, rows, name in JOINT).mean(0), problem)
        return [state | {"head.bias": state["head.bias"] - cuts} for state in model]

    def _baselines(
        self, split: Split, sets: list[Labeled], monitor: Monitor
    ) -> list[dict[str, Model]]:
        """For each set of labeled rows. `ds` gets the method's encoder, labels-only its own."""
        committee, settings, problem = self.committee, self.settings, split.problem
        if problem.noisy and not split.learned:
            monitor.announce(Stage("training on the labels as they are", 0.93))
            return [{DS: as_they_are(committee, problem, settings)}] if self.is_last else []
        if self.student:
            return []
        monitor.announce(Stage("training labels-only", 0.93))
        if split.learned:
            each = [
                [state, *teachers_on(committee, rows, settings)]
                for state, rows in zip(side_by_side(committee, sets, settings), sets, strict=True)
            ]
        else:
            each = [by_names(committee, [0, *committee.teachers], problem)]
        return [
            {LABELS_ONLY: states[:1]} | ({WITH_TEACHERS: states} if committee.teachers else {})
            for states in each
        ]
