"""One trial: a committee of its own, on data that was prepared once."""

from dataclasses import dataclass, replace
from typing import Any

from ray import tune

from raysst.config import with_values
from raysst.data.blocks import Blocks
from raysst.engine.committee import RayCommittee
from raysst.engine.placement import Capacity, Placement, place
from raysst.methods.lessons import ensemble, macro_f1, score_all, score_model
from raysst.methods.problem import Labeled, Problem
from raysst.methods.settings import Settings
from raysst.model.encoder import Encoder
from raysst.model.lesson import Array
from raysst.workflow.contest import prepare


@dataclass(frozen=True)
class Prepared:
    encoder: Encoder
    blocks: Blocks
    problem: Problem
    judges: Labeled


def placement_for(settings: Settings, capacity: Capacity) -> Placement:
    """One core a member: a sweep gets its speed from running trials side by side."""
    placement = place(capacity, settings.classifiers, settings.gpus, settings.threads or 1)
    return replace(placement, scorers=0)


def bundles_for(settings: Settings, capacity: Capacity) -> tune.PlacementGroupFactory:
    share = placement_for(settings, capacity).share
    bundle = {name: size for name, size in (("CPU", share.cpus), ("GPU", share.gpus)) if size}
    return tune.PlacementGroupFactory([{}] + [bundle] * settings.classifiers)


def run_trial(config: dict[str, Any], base: Settings, capacity: Capacity, data: Prepared) -> None:
    """Reports the members' score after each round, and then the finished model's."""
    settings = with_values(base, config["values"])
    placement, problem, judges = placement_for(settings, capacity), data.problem, data.judges

    def report(logits: Array, finished: bool) -> None:
        score = macro_f1(judges.labels, ensemble(logits).argmax(1))
        tune.report({"macro_f1": score, "finished": finished})

    with RayCommittee.open(
        data.encoder, lambda: data.blocks, problem.classes, settings, placement
    ) as members:
        watched = replace(
            problem,
            on_round=lambda: report(score_all(members, settings.classifiers, judges.rows), False),
        )
        _, close = prepare(watched, members, settings)
        logits = score_model(members, close(problem.labeled), judges.rows)
    report(logits, True)
