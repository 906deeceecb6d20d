"""The pool as a Ray Dataset: read and tokenised once, then left in the object store."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa
import ray

from raysst.data.blocks import Blocks, known_blocks, shards_of
from raysst.data.sources import Part
from raysst.data.task import Task
from raysst.engine.coordinator import fetch
from raysst.predict.tokens import TokenizerSpec

_SMALL = 10_000  # rows of one local file, which tokenise sooner than a Dataset's workers start


def read_parts(parts: Sequence[Part], read: Callable[[int], Iterator[Any]]) -> Any:
    """A Dataset of what `read` yields for each part's index, with one task a part."""
    import ray.data  # it takes seconds, and a small pool does without

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.target_max_block_size = 16 << 20
    logging.getLogger("ray.data").setLevel(logging.ERROR)

    def read_part(batch: pa.Table) -> Iterator[Any]:
        for index in batch["item"].to_pylist():
            yield from read(index)

    # Only the driver's node is known to see the driver's files.
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    remote = all(part.is_remote for part in parts)
    cpus = ray.cluster_resources().get("CPU", 1) if remote else ray._private.utils.get_num_cpus()
    indices = [pa.table({"item": [index]}) for index in range(len(parts))]
    # Not from_arrow: its own tasks need a free CPU, and the members may hold them all.
    return ray.data.from_blocks(indices).map_batches(
        read_part,
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.TaskPoolStrategy(size=max(1, min(len(parts), int(cpus)))),
        # Reserving no CPU lets a head with none read, and a lost block be rebuilt beside members.
        num_cpus=0,
        label_selector=None if remote else here,
    )


def batches_of(dataset: Any, **options: Any) -> closing[Any]:
    """Its batches, for a `with` block inside the session, whose end stops the job.

    A job that outlives its Ray ends the process with no message, or starts another Ray.
    """
    return closing(iter(dataset.iter_batches(**options)))


def shard(task: Task, vocabulary: TokenizerSpec) -> Blocks:
    shards = shards_of(task)
    if len(shards) == 1 and shards[0].piece.read <= _SMALL and not shards[0].piece.part.is_remote:
        pool = list(map(ray.put, shards[0].blocks(vocabulary)))
    else:
        stored = list(map(ray.put, shards))  # a DataFrame travels once, and only to its task

        def read(index: int) -> Iterator[pa.Table]:
            yield from ray.get(stored[index]).blocks(vocabulary)

        pool = (
            read_parts([shard.piece.part for shard in shards], read).materialize().to_arrow_refs()
        )
    known = list(map(ray.put, known_blocks(task, vocabulary)))
    return Blocks.index(task, vocabulary, [*known, *pool], fetch)
