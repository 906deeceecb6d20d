"""Train a method and its labels-only rival, both for the verdict and to ship."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raysst.data.task import Task
from raysst.methods import rst, wct
from raysst.methods.baselines.labels_only import side_by_side
from raysst.methods.committee import Committee, Stage
from raysst.methods.lessons import score_model
from raysst.methods.problem import Labeled, Problem, generator
from raysst.methods.settings import Settings, WctSettings
from raysst.model.lesson import Array, State
from raysst.runs.verdict import LABELS_ONLY

METHODS: dict[str, Any] = {"rst": rst, "wct": wct}
DISTILLED = "wct-distilled"

Models = dict[str, list[State]]


@dataclass(frozen=True)
class Contest:
    outcome: Any  # the method's own record of the run that is shipped
    models: Models  # each has learned every labeled row
    judges: Labeled  # rows that the compared models neither learned nor were steered by
    judges_are: str
    logits: dict[str, Array]  # for the judges, (members, n, classes)


class _Part:
    """A committee whose stages are reported as one part of a longer run, all as `name` if given."""

    def __init__(self, committee: Committee, name: str, start: float, stop: float) -> None:
        self._committee, self._name, self._start, self._stop = committee, name, start, stop

    def __getattr__(self, name: str) -> Any:
        return getattr(self._committee, name)

    def announce(self, stage: Stage) -> None:
        done = self._start + (self._stop - self._start) * stage.done
        stage = Stage(self._name, done) if self._name else replace(stage, done=done)
        self._committee.announce(stage)


def stops_early(settings: Settings) -> bool:
    return isinstance(settings, WctSettings) and settings.patience is not None


def prepare(
    problem: Problem, committee: Any, settings: Settings
) -> tuple[Any, Callable[[Labeled], list[State]]]:
    """A method up to its closing stage, and a function that runs that stage on labeled rows."""
    if stops_early(settings) and problem.steering is None:
        kept, steering = problem.labeled.split(0.15, generator(settings.seed, "steering"))
        problem = replace(problem, labeled=kept, steering=steering)
    method = METHODS[settings.method]
    outcome = method.prepare(problem, committee, settings)
    committee.checkpoint()
    return outcome, lambda rows: method.close(outcome, rows, problem.classes, committee, settings)


def hold_contest(task: Task, committee: Committee, settings: Settings) -> Contest:
    labeled, rng = task.known["labeled"], generator(settings.seed, "verdict")
    whole = Problem(len(task.classes), labeled, task.usable)
    if "dev" in task.known:
        judges = task.known["dev"]
        if stops_early(settings):
            judges, steering = judges.split(0.5, rng)
            whole = replace(whole, steering=steering)
        outcome, [models] = _train(whole, [labeled], _Part(committee, "", 0, 0.95), settings)
        return Contest(outcome, models, judges, "dev rows", score_models(committee, models, judges))

    if not settings.frozen:
        kept, judges = labeled.split(settings.holdout, rng)
        part = _Part(committee, "", 0, 0.95)
        outcome, [trial, models] = _train(
            replace(whole, labeled=kept), [kept, labeled], part, settings
        )
        logits = score_models(committee, trial, judges)
        return Contest(outcome, models, judges, "held-out labeled rows", logits)

    folds, step = labeled.folds(settings.folds, rng), 0.95 / (settings.folds + 1)
    scored = list(_cross_validate(whole, folds, committee, settings, step))
    outcome, [models] = _train(whole, [labeled], _Part(committee, "", 0.95 - step, 0.95), settings)
    judges = labeled[np.argsort(folds, kind="stable")[(folds < 0).sum() :]]
    empty = np.empty((1, 0, whole.classes), np.float32)
    logits = {name: np.hstack([empty, *(fold[name] for fold in scored)]) for name in models}
    return Contest(outcome, models, judges, "cross-validated labeled rows", logits)


def score_models(committee: Committee, models: Models, rows: Labeled) -> dict[str, Array]:
    return {name: score_model(committee, model, rows.rows) for name, model in models.items()}


def _cross_validate(
    whole: Problem, folds: Array, committee: Committee, settings: Settings, step: float
) -> Iterator[dict[str, Array]]:
    for fold in range(folds.max() + 1):
        part = _Part(
            committee, f"cross-validating, fold {fold + 1}", fold * step, (fold + 1) * step
        )
        kept = whole.labeled[folds != fold]
        _, [models] = _train(replace(whole, labeled=kept), [kept], part, settings)
        yield score_models(committee, models, whole.labeled[folds == fold])


def _train(
    problem: Problem, closings: Sequence[Labeled], committee: Any, settings: Settings
) -> tuple[Any, list[Models]]:
    """Prepare once. Then close, and train the rival, on each of `closings`."""
    outcome, close = prepare(problem, _Part(committee, "", 0, 0.88), settings)
    results, at_once = [], min(len(closings), settings.classifiers) if settings.paired_rivals else 1
    rivals: list[State] = []
    for index, labeled in enumerate(closings):
        done = 0.88 + 0.12 * index / len(closings)
        committee.announce(Stage(f"closing on {len(labeled):,} labeled rows", done))
        models = {settings.method: close(labeled)}
        if index == len(rivals):
            committee.announce(Stage("training labels-only", done + 0.05 / len(closings)))
            sets = closings[index : index + at_once]
            rivals += side_by_side(committee, sets, problem.classes, settings)
        models[LABELS_ONLY] = [rivals[index]]
        if isinstance(settings, WctSettings) and settings.distill:
            committee.announce(Stage("distilling the ensemble", done + 0.1 / len(closings)))
            seen = replace(problem, labeled=labeled)
            models[DISTILLED] = wct.distill(models["wct"], seen, committee, settings)
        committee.checkpoint()
        results.append(models)
    return outcome, results
