"""From the tables that a command names to a project's rows, classes and given labels."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.errors import InputError
from raysst.core.labels import given
from raysst.data.cells import as_json
from raysst.data.columns import ReadOptions, listing
from raysst.data.copies import groups_in
from raysst.data.loading import read_task, read_texts
from raysst.data.pool import text_hashes
from raysst.data.records import SUGGESTED, is_blank
from raysst.data.sources import Source, notes_on
from raysst.data.task import Inputs, Task
from raysst.data.writers import plain_rows
from raysst.project.classes import ClassList
from raysst.project.store import Store

log = logging.getLogger("raysst")

MAX_ROWS = 1_000_000  # whose features are all held in memory
_TEXTS = ["id", "text", "text_pair"]


@dataclass(frozen=True)
class Intake:
    """All is read and checked before anything is stored."""

    texts: Task
    labels: Task | None  # with the labeled table, and the noisy one as its pool
    reading: ReadOptions

    @classmethod
    def read(cls, pool: Source, labeled: Source, noisy: Source, reading: ReadOptions) -> "Intake":
        texts = read_texts(pool, {}, reading)
        if texts.pool.empty.all():
            raise InputError(f"{texts.pool.name} has no text. Give a table that has some.")
        if len(texts.pool) > MAX_ROWS:
            raise InputError(
                f"{texts.pool.name} has {len(texts.pool):,} rows, and a project holds "
                f"{MAX_ROWS:,}. Give it a random sample."
            )
        advice = "Answers name their rows by id. Make them unique, or name another --id-column."
        texts.pool.refuse(texts.pool.repeated_ids, "duplicate ids", advice)
        labels = None
        if labeled is not None or noisy is not None:
            inputs = Inputs(labeled, pool if noisy is None else noisy, noisy=noisy is not None)
            labels = read_task(inputs, reading)
            reading = replace(reading, multi_label=labels.target.several)
            if labels.noisy and not np.isin(labels.pool.text_hashes, texts.pool.text_hashes).any():
                raise InputError(f"No text of {labels.pool.name} is in the pool. Check the paths.")
        for note in notes_on([piece.part for piece in texts.pool.pieces]):
            log.warning(note)
        return cls(texts, labels, reading)

    def store_in(self, store: Store) -> None:
        """A person's answers, and changes to the classes, outlast a second reading."""
        reading, labels = self.reading, self.labels
        store.note(several=bool(reading.multi_label))
        if reading.classes:
            store.note(stated=True)
        classes = ClassList(store)
        names = labels.classes.names if labels else reading.classes
        described = dict(zip(reading.classes, reading.descriptions, strict=False))
        classes.include({name: described.get(name, "") for name in names})
        count = store.read("SELECT count(*) FROM rows")[0][0]
        self._add_pool(store)
        if labels and labels.known["labeled"]:
            _add_labeled(store, labels, classes)
        if labels and labels.noisy:
            _add_noisy(store, labels, classes)
        if store.read("SELECT count(*) FROM rows")[0][0] > count:
            groups = groups_in(_stored(store)).tolist()
            store.write("UPDATE rows SET copy_of = ? WHERE row = ?", _numbered(groups))

    def _add_pool(self, store: Store) -> None:
        """A row is known by its id, or with none, by its text: the table may be sorted anew."""
        pool, stored = self.texts.pool, _stored(store)
        hashes, own = text_hashes(stored), stored["in_pool"].to_numpy(bool)
        unnamed = ~_occurrences(pool.text_hashes).isin(_occurrences(hashes[own]))
        known, taken, seen = pd.Series(hashes, stored["id"])[own], set(stored["id"]), 0
        for piece in pool.pieces:
            for frame, every, kept in piece.rows():
                records, at = every[kept][_TEXTS], seen + np.arange(kept.sum())
                seen += len(records)
                ids, has_id = records["id"], (records["id"] != "").to_numpy()
                old = has_id & ids.isin(known.index).to_numpy()
                if (changed := known[ids[old]].to_numpy() != pool.text_hashes[at][old]).any():
                    raise InputError(
                        f"{piece.part.name} has other texts than {store.place} under these ids: "
                        f"{listing(ids[old][changed].tolist())}. Put them back, or name another "
                        f"--out, and give it --labeled {store.place}."
                    )
                new = np.where(has_id, ~old, unnamed[at]) & ~is_blank(records["text"]).to_numpy()
                records = records.assign(id=ids.where(has_id, (at + 1).astype(str)))[new]
                names = list(map(str, frame.columns))
                cells = [dict(zip(names, row, strict=True)) for row in plain_rows(frame[kept][new])]
                _insert(store, records, cells, taken, in_pool=True)


def _stored(store: Store) -> pd.DataFrame:
    rows = store.table("SELECT id, text, text_pair, in_pool FROM rows ORDER BY row")
    return rows.astype(dict.fromkeys(_TEXTS, "string[pyarrow]"))


def _numbered(values: list[Any]) -> list[tuple[Any, int]]:
    return [(value, row) for row, value in enumerate(values)]


def _occurrences(hashes: np.ndarray) -> pd.MultiIndex:
    return pd.MultiIndex.from_arrays([hashes, pd.Series(hashes).groupby(hashes).cumcount()])


def _insert(
    store: Store, records: pd.DataFrame, cells: list[Any], taken: set[str], in_pool: bool
) -> None:
    first, rows = store.read("SELECT coalesce(max(row) + 1, 0) FROM rows")[0][0], []
    for row, ((id_, text, pair), own) in enumerate(zip(records.values, cells, strict=True), first):
        while id_ in taken:
            id_ = f"row-{id_}"
        taken.add(id_)
        stored = as_json(own).encode(errors="replace").decode()
        rows.append((row, id_, text, pair, in_pool, row, stored))
    store.write("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, NULL, ?)", rows)


def _add_labeled(store: Store, task: Task, classes: ClassList) -> None:
    """Rows that the pool lacks join the project, but are never asked about."""
    records, stored = task.tables["labeled"].records, _stored(store)
    hashes, known = pd.Series(text_hashes(records)), text_hashes(stored)
    lacking = (~hashes.isin(known) & ~hashes.duplicated()).to_numpy()
    new = records[lacking][_TEXTS]
    new["id"] = "labeled-" + new["id"].where(new["id"] != "", new.index.astype(str))
    _insert(store, new, [None] * len(new), set(stored["id"]), in_pool=False)
    rows = dict(reversed(_numbered([*known.tolist(), *hashes[lacking].tolist()])))  # the first
    names = task.target.listed(task.known["labeled"].labels)
    first = store.read("SELECT coalesce(max(serial), 0) FROM answers")[0][0] + 1
    each = enumerate(zip(hashes.tolist(), records[SUGGESTED], names, strict=True), first)
    store.write(
        """INSERT INTO answers (row, picked, label, serial) VALUES (?1, ?2, ?3, ?4)
           ON CONFLICT DO UPDATE SET picked = ?2, label = ?3, serial = ?4 WHERE serial IS NULL""",
        [
            (rows[text], "uncertain" * was, classes.cell_of(own), at)
            for at, (text, was, own) in each
        ],
    )


def _add_noisy(store: Store, task: Task, classes: ClassList) -> None:
    present = given(task.pool.labels)
    names = list(map(tuple, task.target.listed(task.pool.labels[present])))
    cells = {own: classes.cell_of(own) for own in set(names)}
    by_text = dict(zip(task.pool.text_hashes[present].tolist(), map(cells.get, names), strict=True))
    found = list(map(by_text.get, text_hashes(_stored(store)).tolist()))
    store.write("UPDATE rows SET noisy = ?1 WHERE row = ?2 AND noisy IS NOT ?1", _numbered(found))
