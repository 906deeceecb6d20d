"""A comparison's trials on Ray Tune, side by side: a core or a GPU each.

A trial's members share its process, so they can exchange on every batch.
"""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from ray import tune

from raysst.core.arrays import Array
from raysst.core.progress import Monitor, Stage
from raysst.core.settings import Settings
from raysst.core.storage import StoragePath
from raysst.engine.growth import capacity_for
from raysst.engine.placement import place
from raysst.engine.trials import run_trials
from raysst.members.local import LocalCommittee
from raysst.methods.registry import METHODS
from raysst.train.context import Context
from raysst.train.fit import fit
from raysst.train.splits import Trial
from raysst.train.trials import Shared


def run_comparison(
    trials: Mapping[int, Settings],
    shared: Shared,
    drift: bool,
    out: StoragePath,
    keep: Callable[[int, dict[str, Any]], None],
) -> None:
    """Hand each result to `keep` as it comes. A failed trial's result is its `error`."""
    first = next(iter(trials.values()))
    capacity = capacity_for(1, first.gpus, first.wait_minutes)
    placement = place(capacity, 1, first.gpus, first.threads or 1)
    trials = {number: replace(trials[number], threads=placement.threads) for number in trials}
    trainable = tune.with_resources(
        tune.with_parameters(_reported, trials=trials, shared=shared, drift=drift),
        {"CPU": placement.share.cpus, "GPU": placement.share.gpus},
    )

    def ended(number: int, report: dict[str, Any], error: str) -> None:
        keep(number, {"error": error} if error else json.loads(report["json"]))

    # A worker goes on to the next trial, so torch is imported once.
    at_once = first.gpus or None
    run_trials(
        trainable, list(trials), out, ended, reuse_actors=True, max_concurrent_trials=at_once
    )


def _reported(
    config: dict[str, Any], trials: Mapping[int, Settings], shared: Shared, drift: bool
) -> dict[str, str]:
    """As text, since Tune would read a class name with a slash as a path into the result."""
    return {"json": json.dumps(run_trial(trials[config["number"]], shared, drift))}


def run_trial(settings: Settings, shared: Shared, drift: bool) -> dict[str, Any]:
    """The scores and the training time; with `drift`, also the scores as pseudo-labels grow.

    With both tables, the test rows are reported, and the dev rows rank the methods.
    """
    task, target = shared.task, shared.task.target
    reported = task.scored.get("test") or task.scored.get("dev")
    trial = Trial.of(task.problem, reported, settings)
    held, dev = trial.held, task.scored.get("dev") if "test" in task.scored else None
    committee = LocalCommittee(shared.blocks, target, settings, shared.features)
    teachers = shared.teachers if settings.teacher else ()
    curve, watching, pseudo_labels = [], 0.0, 0

    def predicted(logits: Array) -> Array:
        probabilities = target.ensemble(logits)
        if METHODS[settings.method].votes:  # the mean only breaks a tie
            probabilities = probabilities + target.encode(target.predict(logits)).sum(0)
        return target.decide(probabilities)

    def measure(labels: Array) -> dict[str, Any]:
        return target.scores(held.labels, labels) | {"pseudo_labels": pseudo_labels}

    def after_round(stage: Stage) -> None:
        nonlocal watching, pseudo_labels
        if drift and "pseudo_labels" in stage.figures:
            began = time.perf_counter()
            curve.append(measure(predicted(committee.score_all(settings.classifiers, held.rows))))
            watching += time.perf_counter() - began
        pseudo_labels = int(stage.figures.get("pseudo_labels", 0))

    start, trial = time.perf_counter(), replace(trial, held=held + dev if dev else held)
    monitor = Monitor(after_round=after_round)
    run = Context(committee, settings, shared.featurizer, teachers, monitor, trial=trial)
    logits = fit(task, run).held.logits[settings.method]
    seconds = time.perf_counter() - start - watching
    labels, ranking = np.split(predicted(logits), [len(held)])
    final: dict[str, Any] = {"dev_macro_f1": target.macro_f1(dev.labels, ranking)} if dev else {}
    final |= measure(labels) | {
        "rows": [part.tolist() for part in (held.rows, held.labels, labels)]
    }
    points = [[scores["pseudo_labels"], scores["macro_f1"]] for scores in (*curve, final)]
    return final | {"seconds": seconds, "drift": points if curve else []}
