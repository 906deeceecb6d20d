"""A committee for a task: Ray's, or the one in this process."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from raysst.data.blocks import Blocks, known_block, shards_of
from raysst.data.task import Task
from raysst.methods.committee import Committee, Listener, Stage
from raysst.methods.local import LocalCommittee
from raysst.methods.settings import Settings
from raysst.model.encoder import Pretrained


def cluster_for(settings: Settings, address: str | None) -> AbstractContextManager[None]:
    if settings.engine == "local":
        return nullcontext()
    from raysst.engine.session import session

    return session(address)


@contextmanager
def open_committee(
    task: Task, pretrained: Pretrained, settings: Settings, listener: Listener = lambda _: None
) -> Iterator[tuple[Committee, Blocks]]:
    """Members that are ready to learn, and the task's rows. Call it within `cluster_for`."""
    encoder, vocabulary, classes = pretrained.encoder, pretrained.vocabulary, len(task.classes)
    encoding = Stage(f"encoding {task.size:,} texts", 0)
    listener(Stage("reading and tokenising the pool", 0))
    if settings.engine == "local":
        pool = [block for shard in shards_of(task) for block in shard.blocks(vocabulary)]
        blocks = Blocks.index(task, [known_block(task, vocabulary), *pool], lambda block: block)
        local = LocalCommittee(encoder, blocks, classes, settings)
        if settings.frozen:
            listener(encoding)
            blocks = blocks.with_features([local.members[0].encode(s) for s in blocks.spans()])
        yield LocalCommittee(encoder, blocks, classes, settings), blocks
        return

    from raysst.engine.committee import RayCommittee
    from raysst.engine.placement import Capacity, place
    from raysst.engine.shards import shard

    placement = place(Capacity.of_cluster(), settings.classifiers, settings.gpus, settings.threads)

    def read() -> Blocks:
        blocks = shard(task, vocabulary)
        listener(Stage(f"starting {settings.classifiers} members, each with {placement.share}", 0))
        return blocks

    with RayCommittee.open(encoder, read, classes, settings, placement) as committee:
        blocks = committee.blocks
        if settings.frozen:
            listener(encoding)
            committee.announce(encoding)
            blocks = replace(blocks, encoded=committee.encode(blocks))
        yield committee, blocks


@contextmanager
def prepared_blocks(
    task: Task, pretrained: Pretrained, settings: Settings, listener: Listener
) -> Iterator[Blocks]:
    """Rows in the object store for other committees to use, with every core left free."""
    from raysst.engine.committee import RayCommittee, plain_errors
    from raysst.engine.shards import shard

    if not settings.frozen:
        with plain_errors():
            yield shard(task, pretrained.vocabulary)
        return
    with open_committee(task, pretrained, settings, listener) as (committee, blocks):
        assert isinstance(committee, RayCommittee)
        committee.dismiss()  # the coordinator stays: it owns the features
        yield blocks
