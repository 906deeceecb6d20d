"""Tokenised rows in Arrow blocks, and finding them again by row number."""

from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from tokenizers import Tokenizer

from raysst.core.arrays import Array, ungroup
from raysst.data.pool import Piece
from raysst.data.records import texts_of
from raysst.data.task import Task
from raysst.predict.chunks import Chunking
from raysst.predict.tokens import SPAN, TokenizerSpec, Tokens, lengths_of, tokenize

_SHORT = 512  # rows in a span. Fewer would leave more padding in a batch


def _block(
    records: pd.DataFrame, first_row: int, tokenizer: Tokenizer, pairs: bool, chunking: Chunking
) -> pa.Table:
    tokens: Tokens = []
    for start in range(0, len(records), SPAN):
        span = records.iloc[start : start + SPAN]
        tokens += tokenize(tokenizer, *texts_of(span, pairs), chunking)
    offsets = np.concatenate([[0], np.cumsum(lengths_of(tokens))])
    columns = {
        name: pa.array(records[name], pa.large_string()) for name in ("id", "text", "text_pair")
    }
    packed = pa.LargeListArray.from_arrays(offsets, np.concatenate(tokens))
    return pa.table({"row": first_row + np.arange(len(records)), **columns, "tokens": packed})


def known_blocks(task: Task, tokenizer: TokenizerSpec) -> list[pa.Table]:
    """All rows outside the pool: labeled, dev and test rows, class names and views."""
    loaded, tables = tokenizer.load(), []
    if task.first_pool_row:
        tables.append((pd.concat(table.records for table in task.tables.values()), 0))
    if task.names:
        names = [text for _, text in task.wordings]
        tables.append((pd.DataFrame({"id": "", "text": names, "text_pair": ""}), task.size))
    tables += [(records, task.view_rows[name][0]) for name, records in task.views.items()]
    return [_block(*table, loaded, task.pairs, tokenizer.chunking) for table in tables]


@dataclass(frozen=True)
class Shard:
    """One part of the pool, with all that a worker needs to turn it into blocks."""

    piece: Piece
    pairs: bool
    first_row: int
    first_id: int  # a row with no id is named by its position in the pool, from 1

    def blocks(self, tokenizer: TokenizerSpec) -> Iterator[pa.Table]:
        loaded, seen = tokenizer.load(), 0
        for records in with_ids(self.piece, self.first_id):
            yield _block(records, self.first_row + seen, loaded, self.pairs, tokenizer.chunking)
            seen += len(records)


def with_ids(piece: Piece, first_id: int) -> Iterator[pd.DataFrame]:
    for records in piece.records():
        if len(records):
            numbers = np.char.add(piece.id_prefix, (first_id + np.arange(len(records))).astype(str))
            yield records.assign(id=records["id"].where(records["id"] != "", numbers))
            first_id += len(records)


def shards_of(task: Task) -> list[Shard]:
    shards, seen = [], 0
    for piece in task.pool.pieces:
        if piece.size:
            shards.append(Shard(piece, task.pairs, task.first_pool_row + seen, seen + 1))
        seen += piece.size
    return shards


@dataclass(frozen=True)
class Blocks:
    """The `Corpus` of a run. `fetch` turns a handle into its block. Handles come in any order."""

    handles: Sequence[Any]
    fetch: Callable[[Any], Any]
    vocabulary: TokenizerSpec  # the tokenizer that made the stored tokens
    pairs: bool
    block_of: Array  # (rows,) the block that holds each row
    slot_of: Array  # (rows,) its position in that block
    table_starts: Array
    scored: range  # the dev and test rows

    @classmethod
    def index(
        cls,
        task: Task,
        tokenizer: TokenizerSpec,
        handles: Sequence[Any],
        fetch: Callable[[Any], Any],
    ) -> "Blocks":
        sizes: list[Sized] = [*task.known.values(), task.pool, task.names, *task.views.values()]
        ends = np.cumsum(list(map(len, sizes)))
        block_of, slot_of = np.empty((2, ends[-1]), np.int32)
        for index, handle in enumerate(handles):
            block = fetch(handle)
            if len(block):
                rows = block["row"].to_numpy()
                block_of[rows], slot_of[rows] = index, np.arange(len(rows))
        scored = range(len(task.known.get("labeled", ())), task.first_pool_row)
        return cls(handles, fetch, tokenizer, task.pairs, block_of, slot_of, ends[:-1], scored)

    def spans(self, rows: Array) -> list[Array]:
        """They start afresh in each table, so that cached features carry over to other labels."""
        parts = np.split(rows, np.searchsorted(rows, self.table_starts))
        # An even number of one size, so that two workers end together.
        each = (
            np.array_split(part, 2 * -(-len(part) // (2 * _SHORT))) for part in parts if len(part)
        )
        return [span for spans in each for span in spans if len(span)]

    def tokens(self, rows: Array, tokenizer: TokenizerSpec) -> Tokens:
        if tokenizer != self.vocabulary:
            texts = texts_of(self.texts(rows), self.pairs)
            return tokenize(tokenizer.load(), *texts, tokenizer.chunking)
        column = self._take(rows, ["tokens"])["tokens"].combine_chunks()
        return np.split(column.values.to_numpy(), column.offsets.to_numpy()[1:-1])

    def texts(self, rows: Array) -> pd.DataFrame:
        """The id, text and text_pair of these rows."""
        return self._take(rows, ["id", "text", "text_pair"]).to_pandas()

    def _take(self, rows: Array, columns: list[str]) -> pa.Table:
        blocks = self.block_of[rows]
        parts = [
            self.fetch(self.handles[block])
            .select(columns)
            .take(self.slot_of[rows[blocks == block]])
            for block in (np.unique(blocks) if len(rows) else self.block_of[:1])
        ]
        return pa.concat_tables(parts).take(ungroup(blocks))


def local_blocks(task: Task, tokenizer: TokenizerSpec) -> Blocks:
    """Every row, tokenised and held in this process."""
    pool = [block for shard in shards_of(task) for block in shard.blocks(tokenizer)]
    blocks = [*known_blocks(task, tokenizer), *pool]
    return Blocks.index(task, tokenizer, blocks, lambda block: block)
