"""A model goes over a table's texts, as a Ray Data job with an actor on each GPU or few cores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa
import ray

from raysst.core.arrays import Array
from raysst.core.settings import Settings
from raysst.data.blocks import shards_of, with_ids
from raysst.data.sources import Part
from raysst.data.task import Task
from raysst.engine.growth import capacity_for
from raysst.engine.placement import place
from raysst.engine.session import is_private
from raysst.engine.shards import batches_of, read_parts

_BATCH = 256
Frames = Iterator[pd.DataFrame]


class TextModel(Protocol):
    def move_to(self, device: Any) -> None: ...

    def columns(self, texts: Sequence[str], second: Sequence[str]) -> dict[str, Array]:
        """What to add to these rows. `second` holds the second texts of pairs."""


class Mapper:
    def __init__(self, stored: list[Any], threads: int) -> None:
        import torch

        from raysst.predict.devices import best_device

        torch.set_num_threads(threads)
        [self._model] = ray.get(stored)
        self._model.move_to(best_device(bool(ray.get_gpu_ids())))

    def __call__(self, batch: pa.Table) -> pa.Table:
        texts, second = (batch[name].to_pylist() for name in ("text", "text_pair"))
        for name, values in self._model.columns(texts, second).items():
            batch = batch.append_column(name, pa.array(values if values.ndim == 1 else [*values]))
        return batch


def pool_mapped_by(
    model: TextModel, task: Task, gpus: int | None
) -> AbstractContextManager[Frames]:
    """The pool's ids and texts in their order, with what the model adds."""
    shards = shards_of(task)
    stored = list(map(ray.put, shards))

    def read(index: int) -> Frames:
        shard = ray.get(stored[index])
        for records in with_ids(shard.piece, shard.first_id):
            yield records[["id", "text", "text_pair"]]

    return mapped_by(model, [shard.piece.part for shard in shards], read, gpus)


@contextmanager
def mapped_by(
    model: TextModel,
    parts: Sequence[Part],
    read: Callable[[int], Frames],
    gpus: int | None,
) -> Iterator[Frames]:
    """The rows that `read` yields for each part's index, in order, with what the model adds."""
    placement = place(capacity_for(1, gpus, Settings.wait_minutes), 1, gpus, None)

    def tables(index: int) -> Iterator[pa.Table]:
        for frame in read(index):
            yield pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()

    rows = read_parts(parts, tables)
    rows.context.execution_options.preserve_order = True
    rows = rows.materialize()
    if not (batches := -(-rows.count() // _BATCH)):
        yield iter(())
        return
    # Ray Data asks an autoscaler for nodes while its actors are busy and the pool may grow.
    grows = gpus is None and placement.share.gpus > 0 and not is_private()
    most = max(min(1 + placement.scorers, batches), batches * grows)
    mapped = (
        rows.repartition(batches)
        .materialize()  # first: the actors may take every core
        .map_batches(
            Mapper,
            batch_size=_BATCH,  # Ray Data needs one to use GPUs
            batch_format="pyarrow",
            fn_constructor_args=([ray.put(model)], placement.threads),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=most),
            **placement.share.options,
        )
    )
    with batches_of(mapped, batch_size=None, batch_format="pyarrow") as found:
        yield (batch.to_pandas() for batch in found)
