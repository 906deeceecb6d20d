"""A committee for a task: Ray's, or the one in this process."""

from collections.abc import Iterator
from contextlib import contextmanager

from raysst.core.progress import Listener, Stage
from raysst.core.settings import Settings
from raysst.data.blocks import Blocks, local_blocks
from raysst.data.task import Task
from raysst.members.committee import Committee
from raysst.predict.tokens import TokenizerSpec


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
    task: Task, tokenizer: TokenizerSpec, settings: Settings, listener: Listener = lambda _: None
) -> Iterator[tuple[Committee, Blocks]]:
    """It has no members yet. Also the task's rows. Call it within `cluster_for`."""
    listener(Stage("reading and tokenising the pool", 0))
    if settings.engine == "local":
        from raysst.members.local import LocalCommittee

        blocks = local_blocks(task, tokenizer)
        yield LocalCommittee(blocks, task.target, settings), blocks
        return
    from raysst.engine.committee import RayCommittee
    from raysst.engine.growth import capacity_for
    from raysst.engine.placement import place
    from raysst.engine.shards import shard

    def read() -> Blocks:
        blocks = shard(task, tokenizer)
        listener(Stage(f"starting {len(settings.encoders)} members", 0))
        return blocks

    capacity = capacity_for(settings.classifiers, settings.gpus, settings.wait_minutes)
    placement = place(capacity, settings.classifiers, settings.gpus, settings.threads)
    with RayCommittee.open(read, task.target, settings, placement) as actors:
        listener(Stage(f"the members compute on {actors.devices}", 0))
        yield actors, actors.blocks
