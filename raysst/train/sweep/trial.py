"""A sweep's trials on Ray Tune. Each has a committee of its own, on data prepared once."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from raysst.core.arrays import Array
from raysst.core.progress import Monitor, Stage
from raysst.core.settings import Settings
from raysst.core.storage import StoragePath
from raysst.engine.committee import RayCommittee
from raysst.engine.growth import capacity_for
from raysst.engine.placement import Capacity, Placement, place
from raysst.engine.trials import Ended, run_trials
from raysst.evaluate.validation import validation_for
from raysst.train.committees import seat_first
from raysst.train.fit import fit
from raysst.train.trials import Shared


def run_sweep(
    trials: Mapping[int, Settings],
    base: Settings,
    shared: Shared,
    asha: bool,
    out: StoragePath,
    ended: Ended,
) -> None:
    members = max(settings.classifiers for settings in trials.values())
    capacity = capacity_for(members, base.gpus, base.wait_minutes, len(base.teacher))
    # What can never be met fails here, not in Tune's queue.
    bundles = {number: _bundles(settings, capacity) for number, settings in trials.items()}
    given = {"trials": trials, "seed": base.seed, "capacity": capacity, "shared": shared}
    trainable = tune.with_resources(
        tune.with_parameters(_trial, **given), lambda config: bundles[config["number"]]
    )
    scheduler = ASHAScheduler(max_t=10**9, grace_period=2, reduction_factor=2)
    run_trials(
        trainable,
        list(trials),
        out,
        ended,
        metric="macro_f1",
        mode="max",
        max_concurrent_trials=max(1, base.gpus // (members + len(base.teacher)))
        if base.gpus
        else None,
        scheduler=scheduler if asha else None,
    )


def _placement(settings: Settings, capacity: Capacity) -> Placement:
    """One core a member: a sweep gets its speed from running trials side by side."""
    threads, teachers = settings.threads or 1, len(settings.teacher)
    placement = place(capacity, settings.classifiers, settings.gpus, threads, teachers)
    return replace(placement, scorers=0)


def _bundles(settings: Settings, capacity: Capacity) -> tune.PlacementGroupFactory:
    share = _placement(settings, capacity).share
    bundle = {name: size for name, size in (("CPU", share.cpus), ("GPU", share.gpus)) if size}
    actors = len(settings.encoders) if share.gpus else settings.classifiers
    return tune.PlacementGroupFactory([{}] + [bundle] * actors)


def _trial(
    config: dict[str, Any],
    trials: Mapping[int, Settings],
    seed: int,
    capacity: Capacity,
    shared: Shared,
) -> None:
    """Reports the members' score after each round, and then the finished model's."""
    settings, task = trials[config["number"]], shared.task
    # The sweep's own seed chooses the rows, so that all trials are ranked on the same.
    validation = validation_for(task.problem, task.scored.get("dev"), replace(settings, seed=seed))
    [split], target, placement = validation.splits, task.target, _placement(settings, capacity)

    def report(logits: Array, finished: bool) -> None:
        score = target.macro_f1(split.held.labels, target.decide(target.ensemble(logits)))
        tune.report({"macro_f1": score, "finished": finished})

    opening = RayCommittee.open(lambda: shared.blocks, target, settings, placement, shared.features)
    with opening as committee:

        def after_round(_: Stage) -> None:
            report(committee.score_all(settings.classifiers, split.held.rows), False)

        seat_first(committee, task, [shared.featurizer], settings)
        committee.appoint(shared.teachers)
        monitor = Monitor(committee.announce, after_round)
        evaluation = fit(task, settings, committee, monitor, trial=split)
    report(evaluation.fitted.logits[settings.method], True)
