"""The user's tables, read and checked, with one number for every row.

Rows are numbered through the labeled, dev and test tables, the pool, and any classes' names.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from raysst.data.columns import Reading, listing
from raysst.data.labels import Classes
from raysst.data.pool import Pool, survey, text_hashes
from raysst.data.records import SUGGESTED, Reader, check_pairs, is_blank
from raysst.data.shares import given_shares
from raysst.data.sources import Source, parts_of, stored_as
from raysst.errors import InputError
from raysst.methods.problem import Labeled, Problem, Shares
from raysst.methods.settings import Settings
from raysst.model.lesson import Array
from raysst.model.tokens import spans

MAX_LABELED = 200_000
MAX_CLASSES = 2_000
_DEFAULTS = Settings()


@dataclass(frozen=True)
class Inputs:
    labeled: Source
    pool: Source = None  # None: the labeled table's rows that have no label
    dev: Source = None
    test: Source = None
    noisy: bool = False  # whether the pool's labels are read


@dataclass(frozen=True)
class Table:
    """A table with trusted labels, held whole."""

    name: str
    records: pd.DataFrame
    without_label: int  # rows left out
    without_text: int


@dataclass(frozen=True)
class Task:
    classes: Classes
    pairs: bool
    noisy: bool
    tables: dict[str, Table]  # "labeled", then "dev" and "test" if given
    known: dict[str, Labeled]  # the same tables as row numbers and class codes
    pool: Pool
    keeps_overlap: bool = False
    learns_names: bool = False
    stated: Shares | None = None

    @property
    def first_pool_row(self) -> int:
        return sum(map(len, self.known.values()))

    @property
    def size(self) -> int:
        return self.first_pool_row + len(self.pool)

    @cached_property
    def leaked(self) -> Array:
        """Which of the pool's rows also stand in the dev or test table."""
        held = [text_hashes(t.records) for role, t in self.tables.items() if role != "labeled"]
        leaked: Array = np.isin(self.pool.text_hashes, np.concatenate([np.empty(0, "u8"), *held]))
        return leaked

    @cached_property
    def overlap(self) -> Array:
        """Which of the pool's rows are labeled rows too."""
        labeled = [text_hashes(t.records) for role, t in self.tables.items() if role == "labeled"]
        found = np.isin(self.pool.text_hashes, np.concatenate([np.empty(0, "u8"), *labeled]))
        overlap: Array = found & ~self.leaked
        return overlap

    @property
    def drops_overlap(self) -> bool:
        """It stays if nothing else would: one table may be given as both clean and noisy."""
        rest = ~self.pool.empty & ~self.leaked & ~self.overlap
        useful = rest & (self.pool.labels >= 0) if self.noisy else rest
        return not self.keeps_overlap and bool(useful.any())

    @cached_property
    def names(self) -> Labeled:
        """With many classes, each has few rows, and its name is worth one more."""
        worded = len(set(self.classes.phrases) - {""}) == len(self.classes)
        wanted = self.learns_names and worded and not self.pairs and len(self.classes) >= 20
        codes = np.arange(len(self.classes) * wanted)
        return Labeled(self.size + codes, codes)

    @cached_property
    def suggested(self) -> Array:
        """Which labeled rows a run asked for. A class that has no others counts them as drawn."""
        labels, asked = self.known["labeled"].labels, self.tables["labeled"].records[SUGGESTED]
        suggested: Array = asked.to_numpy() & np.isin(labels, labels[~asked.to_numpy()])
        return suggested

    @cached_property
    def usable(self) -> Labeled:
        """The pool's rows that training may use."""
        positions = np.flatnonzero(
            ~self.pool.empty & ~self.leaked & ~(self.overlap & self.drops_overlap)
        )
        return Labeled(positions + self.first_pool_row, self.pool.labels[positions])

    @property
    def problem(self) -> Problem:
        labeled = self.known["labeled"]
        drawn, extra = labeled[~self.suggested], labeled[self.suggested] + self.names
        return Problem(len(self.classes), drawn, self.usable, None, self.stated, extra)

    def spans(self) -> list[Array]:
        """All rows in spans that start afresh in each table, so cached features carry over."""
        tables = [labeled.rows for labeled in self.known.values()]
        tables += [np.arange(self.first_pool_row, self.size), self.names.rows]
        return [span for rows in tables for span in spans(rows)]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.classes.names, list(self.known))).encode())
        for role, table in self.tables.items():
            labels = self.known.get(role, Labeled.empty()).labels
            digest.update(text_hashes(table.records).tobytes() + labels.tobytes())
        for column in (self.pool.text_hashes, self.pool.labels):
            digest.update(column.tobytes())
        if self.known:
            digest.update(np.flatnonzero(self.suggested).tobytes())
        return digest.hexdigest()


def read_table(source: Source, role: str, reading: Reading, pairs: bool | None) -> Table:
    """The rows that have a text and a label. With `pairs` unknown, the table itself decides."""
    named_pair = pairs or reading.pair_column != Reading.pair_column
    reader = Reader(reading, ("text", "label", "text_pair") if named_pair else ("text", "label"))
    parts = parts_of(source, role, reading)
    name = listing([part.name for part in parts], most=2)
    kept, count, without_label = [], 0, 0
    for part in parts:
        for records in reader.records(part):
            labeled = records[~is_blank(records["label"])]
            kept.append(labeled)
            count += len(labeled)
            without_label += len(records) - len(labeled)
            if role == "labeled" and count > MAX_LABELED:
                raise InputError(
                    f"{name} has more than {MAX_LABELED:,} labeled rows, which is the limit. "
                    "Keep a sample as --labeled, and give the rest to `raysst wct` as --noisy."
                )
    records = pd.concat(kept) if count else None
    if records is None or is_blank(records["text"]).all():
        raise InputError(f"{name} has no row with both a text and a label. Add some.")
    if pairs is None:
        pairs = not is_blank(records["text_pair"]).all()
    check_pairs(records, pairs, reading, name)
    blank = is_blank(records["text"])
    return Table(name, records[~blank], without_label, int(blank.sum()))


def read_task(inputs: Inputs, reading: Reading, settings: Settings = _DEFAULTS) -> Task:
    labeled = read_table(inputs.labeled, "labeled", reading, None)
    pairs = not is_blank(labeled.records["text_pair"]).all()
    classes = Classes.found_in(labeled.records["label"])
    if len(classes) < 2:
        raise InputError(
            f'{labeled.name} has only one class, "{classes.names[0]}". Add rows of another class.'
        )
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{labeled.name} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. "
            f'If "{reading.label_column}" is not the label, name that with --label-column.'
        )
    tables = {"labeled": labeled}
    for role, source in (("dev", inputs.dev), ("test", inputs.test)):
        if source is not None:
            tables[role] = read_table(source, role, reading, pairs)
    known, first = {}, 0
    for role, table in tables.items():
        codes = classes.encode(table.records, table.name)
        known[role] = Labeled(first + np.arange(len(codes)), codes)
        first += len(codes)
    stated, pool = given_shares(settings.shares, classes), _pool(inputs, reading, classes, pairs)
    choices = settings.keep_overlap, settings.class_names, stated
    return Task(classes, pairs, inputs.noisy, tables, known, pool, *choices)


def read_texts(pool: Source, held: Mapping[str, Source], reading: Reading) -> Task:
    """A task of a pool alone. The tables in `held` only keep their texts out of it."""
    reader = Reader(reading, ("text",))
    chunks = (own for part in parts_of(pool, "unlabeled", reading) for own in reader.records(part))
    pairs = any(not is_blank(first["text_pair"]).all() for first in islice(chunks, 1))
    pairs |= reading.pair_column != Reading.pair_column
    tables = {k: read_table(own, k, reading, pairs) for k, own in held.items() if own is not None}
    none = Classes([])
    return Task(none, pairs, False, tables, {}, _pool(Inputs(None, pool), reading, none, pairs))


def require_pool(task: Task) -> None:
    """Refuse a task that gives its method nothing to learn from."""
    where = listing([part.name for part in task.pool.parts], most=2)
    if len(task.usable) == 0:
        flag = "--noisy" if task.noisy else "--unlabeled"
        kind = "without a label" if task.pool.reader.only_unlabeled else "to train on"
        why = " Its texts are all in the dev or test table." if task.leaked.any() else ""
        raise InputError(f"{where} has no text {kind}.{why} Give {flag} a table that has some.")
    if task.noisy and (task.usable.labels < 0).all():
        raise InputError(f"{where} has no labels. For unlabeled text, use `raysst rst`.")


def _pool(inputs: Inputs, reading: Reading, classes: Classes, pairs: bool) -> Pool:
    one_table = not inputs.noisy and (inputs.pool is None or _same(inputs.pool, inputs.labeled))
    required = ("text", *["label"] * (inputs.noisy or one_table), *["text_pair"] * pairs)
    if reading.id_column != Reading.id_column:
        required += ("id",)
    source = inputs.labeled if one_table else inputs.pool
    parts = parts_of(source, "noisy" if inputs.noisy else "unlabeled", reading)
    pool = survey(parts, Reader(reading, required, one_table), classes, pairs)
    repeated, count = pool.repeated_ids() if inputs.noisy else ([], 0)
    if count:
        raise InputError(
            f"{listing([part.name for part in parts], most=2)} has duplicate ids: "
            f"{listing(repeated, count)}. The audit names rows by id, so make them unique."
        )
    return pool


def _same(first: Source, second: Source) -> bool:
    return first is second or (stored_as(first) or 0) == stored_as(second)
