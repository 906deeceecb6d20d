"""A sweep's trials on Ray Tune. Each has a committee of its own, on data prepared once."""

from collections.abc import Mapping, Sequence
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
from raysst.train.context import Context
from raysst.train.fit import fit
from raysst.train.splits import Trial
from raysst.train.trials import Shared


def run_sweep(
    trials: Mapping[int, Settings],
    base: Settings,
    shared: Shared,
    asha: bool,
    out: StoragePath,
    ended: Ended,
    callbacks: Sequence[tune.Callback] = (),
) -> None:
    members = max(settings.classifiers for settings in trials.values())
    capacity = capacity_for(members, base.gpus, base.wait_minutes)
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
        callbacks,
        metric="macro_f1",
        mode="max",
        max_concurrent_trials=max(1, base.gpus // members) if base.gpus else None,
        scheduler=scheduler if asha else None,
    )


def _placement(settings: Settings, capacity: Capacity) -> Placement:
    """One core a member: a sweep gets its speed from running trials side by side."""
    placement = place(capacity, settings.classifiers, settings.gpus, settings.threads or 1)
    return replace(placement, scorers=0)


def _bundles(settings: Settings, capacity: Capacity) -> tune.PlacementGroupFactory:
    share = _placement(settings, capacity).share
    bundle = {name: size for name, size in (("CPU", share.cpus), ("GPU", share.gpus)) if size}
    return tune.PlacementGroupFactory([{}] + [bundle] * settings.classifiers)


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
    trial = Trial.of(task.problem, task.scored.get("dev"), replace(settings, seed=seed))
    target, placement = task.target, _placement(settings, capacity)

    def report(logits: Array, finished: bool) -> None:
        score = target.macro_f1(trial.held.labels, target.decide(target.ensemble(logits)))
        tune.report({"macro_f1": score, "finished": finished})

    opening = RayCommittee.open(lambda: shared.blocks, target, settings, placement, shared.features)
    with opening as committee:

        def after_round(_: Stage) -> None:
            report(committee.score_all(settings.classifiers, trial.held.rows), False)

        monitor = Monitor(committee.announce, after_round)
        run = Context(committee, settings, shared.featurizer, shared.teachers, monitor, trial=trial)
        evaluation = fit(task, run)
    report(evaluation.held.logits[settings.method], True)
