"""A committee for a task: Ray's, or the one in this process."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np

from raysst.core.progress import Listener, Stage
from raysst.core.settings import Settings
from raysst.data.blocks import Blocks, local_blocks
from raysst.data.task import Task
from raysst.members.committee import Committee, members_for
from raysst.members.local import LocalCommittee
from raysst.predict.featurizer import Featurizer


@contextmanager
def cluster_for(settings: Settings, address: str | None) -> Iterator[None]:
    if settings.engine == "local":
        yield
        return
    from raysst.engine.actors import kept_actors
    from raysst.engine.session import session

    with session(address), kept_actors():
        yield


@contextmanager
def open_committee(
    task: Task,
    featurizers: Sequence[Featurizer],
    settings: Settings,
    listener: Listener = lambda _: None,
    teachers: Sequence[Featurizer] = (),
) -> Iterator[tuple[Committee, Blocks]]:
    """The members that a run starts with, and the task's rows. Call it within `cluster_for`."""
    assert len(teachers) == len(settings.teacher)
    tokenizer, members, gpus = featurizers[0].tokenizer, settings.classifiers, settings.gpus
    listener(Stage("reading and tokenising the pool", 0))
    committee: Committee
    with ExitStack() as stack:
        if settings.engine == "local":
            blocks = local_blocks(task, tokenizer)
            committee = LocalCommittee(blocks, task.target, settings)
        else:
            from raysst.engine.committee import RayCommittee
            from raysst.engine.growth import capacity_for
            from raysst.engine.placement import place
            from raysst.engine.shards import shard

            def read() -> Blocks:
                blocks = shard(task, tokenizer)
                listener(Stage(f"starting {members + len(teachers)} members", 0))
                return blocks

            capacity = capacity_for(members, gpus, settings.wait_minutes, len(teachers))
            placement = place(capacity, members, gpus, settings.threads, len(teachers))
            actors = stack.enter_context(RayCommittee.open(read, task.target, settings, placement))
            listener(Stage(f"the members compute on {actors.devices}", 0))
            committee, blocks = actors, actors.blocks
        if settings.frozen and not task.long:
            listener(encoding := Stage(f"encoding {task.size:,} texts", 0))
            committee.announce(encoding)
        seat_first(committee, task, featurizers, settings)
        committee.appoint(teachers)
        yield committee, blocks


def seat_first(
    committee: Committee, task: Task, featurizers: Sequence[Featurizer], settings: Settings
) -> None:
    """Long texts are encoded only once it is known how much of them to read."""
    committee.seat(members_for(featurizers, settings), np.arange(1) if task.long else None)
