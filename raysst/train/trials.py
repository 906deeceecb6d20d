"""What a sweep and a comparison share: their checks, their data, and a file for each trial."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from raysst.core.errors import InputError
from raysst.core.problem import Labeled
from raysst.core.progress import Listener
from raysst.core.settings import Settings
from raysst.core.storage import StoragePath
from raysst.data.blocks import Blocks
from raysst.data.task import Task
from raysst.members.features import Features
from raysst.predict.featurizer import Featurizer, Pretrained
from raysst.train.plan import Plan
from raysst.train.samples import Samples
from raysst.train.splits import Trial

log = logging.getLogger("raysst")

Result = dict[str, Any]


@dataclass(frozen=True)
class Shared:
    """What the trials of a sweep or a comparison share, through the object store."""

    task: Task
    featurizer: Featurizer
    blocks: Blocks
    features: Mapping[str, Features]  # of a frozen run
    teachers: Sequence[Featurizer] = ()


def check_plan(plan: Plan, kind: str) -> None:
    inputs = plan.inputs
    if inputs.labeled is None and (inputs.noisy or inputs.dev is None):
        instead = "" if inputs.noisy else ", there or in --dev"
        raise InputError(
            f"--labeled is missing. A {kind} needs rows whose labels you trust{instead}."
        )
    if plan.settings.engine != "ray":
        raise InputError(f"A {kind} runs on Ray Tune. Leave out engine=local.")


def count_held_out(task: Task, dev: Labeled | None, settings: Settings, purpose: str) -> int:
    """The rows that will serve a `purpose` such as "rank the trials"."""
    count = len(Trial.of(task.problem, dev, settings).held)
    if not count:
        raise InputError(f"No labeled row can be held out to {purpose} on. Give --dev.")
    if count < 200:
        log.warning(f"Only {count} rows {purpose}, so chance will too. Give --dev.")
    return count


def store_result(out: StoragePath, name: object, result: Result) -> None:
    (out / "trials" / f"{name}.json").write(json.dumps(result).encode())


def stored_result(out: StoragePath, name: object) -> Result:
    """Empty, unless the trial has ended without an error and need not run again."""
    with suppress(OSError, ValueError):
        result = dict(json.loads((out / "trials" / f"{name}.json").read()))
        return {} if result.get("error") else result
    return {}


@contextmanager
def shared_by_trials(
    task: Task, pretrained: Pretrained, settings: Settings, address: str | None, listener: Listener
) -> Iterator[Shared]:
    """Joins Ray, and prepares the data. Every core is left free for the trials."""
    from raysst.engine.actors import kept_actors
    from raysst.engine.session import session
    from raysst.engine.shards import shard
    from raysst.train.committees import open_committee
    from raysst.train.seating import frozen_head

    featurizer, teachers = pretrained.featurizer, pretrained.teachers
    with session(address), kept_actors() as actors:
        if not settings.frozen:
            yield Shared(task, featurizer, shard(task, featurizer.tokenizer), {}, teachers)
            return
        alone = replace(settings, teacher=())  # a trial's seed chooses what its teachers read
        with open_committee(task, featurizer.tokenizer, alone, listener) as (committee, blocks):
            samples = Samples.of(task, task.problem, settings)
            if not task.long:  # or each trial's labeled rows choose how much is read
                reading = featurizer.reading(settings.chunks or 1)
                committee.read(frozen_head(task, reading, samples, committee))
            actors.keep_only(["coordinator"])  # it owns the features
            yield Shared(task, featurizer, blocks, committee.features, teachers)
