"""Train a method and labels-only, both to validate them and to ship."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from raysst.config import Plan
from raysst.data.task import Task
from raysst.methods.baselines.ds import DS, as_they_are
from raysst.methods.baselines.labels_only import LABELS_ONLY, side_by_side
from raysst.methods.committee import Committee, Model
from raysst.methods.lessons import score_model
from raysst.methods.problem import Labeled, Problem
from raysst.methods.progress import Stage, Watch
from raysst.methods.registry import METHODS
from raysst.methods.runner import Outcome, run_rounds
from raysst.methods.tuning import tune
from raysst.methods.validation import validation_for
from raysst.model.lesson import Array

Models = dict[str, Model]


@dataclass(frozen=True)
class Fitted:
    models: Models  # each has learned every labeled row
    tuned: Model  # with `tuning=once`, the encoders that the models are heads on
    outcome: Outcome
    validation: Labeled  # rows that the compared models neither learned nor were steered by
    validation_is: str
    logits: dict[str, Array]  # for those rows, (members, n, classes)

    @property
    def baseline(self) -> str:
        """The model that the method is compared with."""
        return LABELS_ONLY if LABELS_ONLY in self.models else DS


def fit(task: Task, committee: Committee, plan: Plan, watch: Watch) -> Fitted:
    labeled = task.problem.labeled
    validation = validation_for(task.problem, task.known.get("dev"), plan.settings, verdict=True)
    splits, scored = validation.splits, []
    tunings = tune(committee, [own.problem for own in splits], plan.settings, watch.part(0, 0.45))
    # With tuning once, most of the time goes to that and to encoding the pool.
    weights = [len(own.rows) for own in splits]
    marks = np.interp(np.cumsum([0, *weights]), [0, sum(weights)], [0.45 * bool(tunings[0]), 0.95])
    for index, (split, tuned) in enumerate(zip(splits, tunings, strict=True)):
        ships = split is splits[-1]
        name = "" if ships else f"cross-validating, fold {index + 1}"
        part = watch.part(marks[index], marks[index + 1], name)
        if tuned:
            test = task.known.get("test", Labeled.empty()) if ships else Labeled.empty()
            rows = np.union1d(split.rows, test.rows)
            part.announce(Stage(f"encoding {len(rows):,} texts", 0))
            committee.freeze(tuned, rows)
            part = part.part(0.9, 1)
        sets = [split.learned] + [labeled] * (ships and len(split.learned) < len(labeled))
        outcome, each = _train(split.problem, sets, committee, plan, part)
        if split.held:
            scored.append(score_models(committee, each[0], split.held))
    models, empty = each[-1], np.empty((1, 0, len(task.classes)), np.float32)
    logits = {name: np.hstack([own[name] for own in scored] or [empty]) for name in models}
    held = reduce(add, (split.held for split in splits))
    return Fitted(models, tunings[-1], outcome, held, validation.rows_are, logits)


def score_models(committee: Committee, models: Models, rows: Labeled) -> dict[str, Array]:
    return {name: score_model(committee, model, rows.rows) for name, model in models.items()}


def _train(
    problem: Problem, sets: Sequence[Labeled], committee: Committee, plan: Plan, watch: Watch
) -> tuple[Outcome, list[Models]]:
    """Run the rounds once. Then finish the method, and train labels-only, on each of `sets`."""
    settings = plan.settings
    outcome = run_rounds(METHODS[plan.method], problem, settings, committee, watch.part(0, 0.88))
    at_once = len(committee.twins[0]) if settings.paired_rivals else 1
    results: list[Models] = []
    plain: Model = []
    for index, labeled in enumerate(sets):
        done = 0.88 + 0.12 * index / len(sets)
        watch.announce(Stage(f"closing on {len(labeled):,} labeled rows", done))
        models = {plan.method: outcome.finish(labeled)}
        if not labeled:
            watch.announce(Stage("training on the labels as they are", done))
            models[DS] = as_they_are(committee, problem, settings)
        elif plan.method != LABELS_ONLY:
            if index == len(plain):
                watch.announce(Stage("training labels-only", done + 0.05 / len(sets)))
                named = [own + problem.extra for own in sets[index:][:at_once]]
                plain += side_by_side(committee, named, problem.classes, settings)
            models[LABELS_ONLY] = [plain[index]]
        results.append(models | outcome.derived(models[plan.method], labeled))
        watch.checkpoint(())
    return outcome, results
