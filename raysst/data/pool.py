"""One streaming pass over the pool. It keeps a few numbers a row, and no more than a few texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import joined
from raysst.core.problem import Votes
from raysst.data.columns import listing, names_of
from raysst.data.labels import Classes
from raysst.data.records import Reader, check_pairs, is_blank
from raysst.data.sources import Part
from raysst.data.votes import Tally

_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class Piece:
    """A part, and those of its rows that are the pool's."""

    part: Part
    reader: Reader
    read: int  # how many rows the reader yields
    kept: Array | None = None  # (read,) a mask of the pool's rows; None keeps all
    id_prefix: str = ""  # for the ids generated for rows that have none

    @property
    def size(self) -> int:
        return self.read if self.kept is None else int(self.kept.sum())

    def records(self) -> Iterator[pd.DataFrame]:
        seen = 0
        for records in self.reader.records(self.part):
            start, seen = seen, seen + len(records)
            if seen <= self.read:
                yield records if self.kept is None else records[self.kept[start:seen]]
        if seen != self.read:
            raise self.changed

    def rows(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, Array]]:
        """For each chunk: its original columns, its records, and a mask of the pool's rows."""
        seen = 0
        for frame, every, kept in self.reader.rows(self.part):
            start, seen = seen, seen + int(kept.sum())
            if seen <= self.read:
                if self.kept is not None:
                    kept[kept.copy()] = self.kept[start:seen]
                yield frame, every, kept
        if seen != self.read:
            raise self.changed

    @property
    def changed(self) -> InputError:
        return InputError(f"{self.part.name} changed while raysst read it. Start the run again.")


@dataclass(frozen=True)
class Pool:
    pieces: list[Piece]
    labels: Array
    empty: Array  # (n,) whether the text is blank
    text_hashes: Array  # (n,)
    id_hashes: Array  # (n,) 0 for a row with no id
    sample: pd.DataFrame  # evenly spaced records
    votes: Votes | None = None  # their rows are positions in the pool
    sources: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Pool") -> "Pool":
        """`other` has no votes."""
        arrays: Any = {key: joined(vars(self)[key], vars(other)[key]) for key in _BY_ROW}
        sample = pd.concat([self.sample, other.sample])
        return replace(self, pieces=self.pieces + other.pieces, sample=sample, **arrays)

    @property
    def name(self) -> str:
        return names_of([piece.part.name for piece in self.pieces])

    @property
    def from_labeled_table(self) -> bool:
        return self.pieces[0].reader.only_unlabeled

    @property
    def repeated_ids(self) -> Array:
        """Which rows have the id of another."""
        duplicated = pd.Series(self.id_hashes).duplicated(keep=False).to_numpy()
        repeated: Array = duplicated & (self.id_hashes != 0)
        return repeated

    def records(self) -> Iterator[pd.DataFrame]:
        return (chunk for piece in self.pieces for chunk in piece.records())

    def keeping(self, kept: Array) -> "Pool":
        """The rows in the mask `kept`. This pool must not have been filtered before."""
        masks = np.split(kept, np.cumsum([piece.read for piece in self.pieces])[:-1])
        pieces = [replace(piece, kept=mask) for piece, mask in zip(self.pieces, masks, strict=True)]
        return replace(self, pieces=pieces, **{key: vars(self)[key][kept] for key in _BY_ROW})

    def with_free_ids(self, taken: Array | None = None) -> "Pool":
        """A row with no id is named by its position, with a prefix if that is some real row's id.

        `taken` has the hashes of the ids that stand in the pool's table but not in the pool.
        """
        real = self.id_hashes if taken is None else np.append(self.id_hashes, taken)
        unnamed = np.flatnonzero(self.id_hashes == 0)
        if not (real.any() and len(unnamed)):
            return self
        prefix, places = "", pd.Series(unnamed + 1).astype("string[pyarrow]")
        while np.isin(_hashes(prefix + places), real).any():
            prefix += "row-"
        return replace(self, pieces=[replace(piece, id_prefix=prefix) for piece in self.pieces])

    def refuse(self, faulty: Array, fault: str, advice: str) -> None:
        """If any row is `faulty`, name a few of their ids, with the rows that have each."""
        if not faulty.any():
            return
        ids, rows, seen = pd.unique(self.id_hashes[faulty]), dict[str, list[str]](), 0
        shown = faulty & np.isin(self.id_hashes, ids[:5])
        for piece in self.pieces:
            prefix = f"{piece.part.name}:" if len(self.pieces) > 1 else ""
            for records in piece.records():
                for row, id_ in records["id"][shown[seen : seen + len(records)]].head(99).items():
                    rows.setdefault(id_, []).append(f"{prefix}{row}")
                seen += len(records)
        named = [f"{id_} (rows {', '.join(at[:3])})".lstrip() for id_, at in rows.items()]
        raise InputError(f"{self.name} has {fault}: {listing(named, len(ids))}. {advice}")


_BY_ROW = ("labels", "empty", "text_hashes", "id_hashes")


def _hashes(column: pd.Series) -> Array:
    """Checkpoints identify their data by these hashes, so they must not change."""
    cells = pa.array(column, pa.large_string()).cast(pa.large_binary())
    return np.fromiter(map(xxh3_64_intdigest, np.asarray(cells)), np.uint64, len(cells))


def text_hashes(records: pd.DataFrame) -> Array:
    """Equal for rows whose texts differ only in padding."""
    return _hashes(records["text"].str.strip() + ("\x1f" + records["text_pair"].str.strip()))


def id_hashes(records: pd.DataFrame) -> Array:
    """0 for a row with no id."""
    return np.where(records["id"] == "", np.uint64(0), _hashes(records["id"]))


def scan_pool(parts: Sequence[Part], reader: Reader, classes: Classes, pairs: bool) -> Pool:
    """Read every row once, keeping its label and hashes, and an evenly spaced sample."""
    pieces, sample, stride, seen, tally = [], [], 1, 0, Tally(classes)
    none = tally.votes.labels, np.empty(0, bool), np.empty(0, np.uint64), np.empty(0, np.uint64)
    columns: list[tuple[Array, ...]] = [none]
    for part in parts:
        first = seen
        for records in reader.records(part):
            check_pairs(records, pairs, reader.options, part.name)
            if reader.takes_votes:
                tally.add(records, seen, part.name)
                records = records[["id", "text", "text_pair"]].assign(label="")
            ids = id_hashes(records)
            empty = is_blank(records["text"]).to_numpy()
            columns.append((classes.encode(records, part.name), empty, text_hashes(records), ids))
            sample.append(records.take(np.arange(-seen % stride, len(records), stride)))
            seen += len(records)
            while sum(map(len, sample)) > 2 * _SAMPLE:
                whole = pd.concat(sample)
                sample, stride = [whole.take(np.arange(0, len(whole), 2))], stride * 2
        pieces.append(Piece(part, reader, seen - first))
    labels, empty, texts, ids = (np.concatenate(column) for column in zip(*columns, strict=True))
    pool = Pool(pieces, labels, empty, texts, ids, pd.concat(sample) if sample else pd.DataFrame())
    if not reader.takes_votes:
        return pool
    return _with_votes(pool, tally, len(classes), "source" in reader.required)


def _with_votes(pool: Pool, tally: Tally, classes: int, long_format: bool) -> Pool:
    """A long-format table has a row for each vote. They are grouped by id, or else by text."""
    votes, row_of = tally.votes, np.arange(len(pool))
    if long_format:
        row_of = pd.factorize(np.where(pool.id_hashes == 0, pool.text_hashes, pool.id_hashes))[0]
        first = ~pd.Series(row_of).duplicated().to_numpy()
        conflicting = row_of[pool.text_hashes != pool.text_hashes[first][row_of]]
        pool.refuse(
            np.isin(row_of, conflicting), "two texts under one id", "Give each text its own id."
        )
        cast = pd.DataFrame({"row": row_of[votes.rows], "source": votes.sources})
        twice = np.isin(np.arange(len(pool)), votes.rows[cast.duplicated(keep=False).to_numpy()])
        pool.refuse(twice, "two votes from one source for a row", "Keep one of each.")
        pool = pool.keeping(first)
    votes = replace(votes, rows=row_of[votes.rows])
    return replace(
        pool, labels=votes.majority(len(pool), classes), votes=votes, sources=tally.sources
    )
