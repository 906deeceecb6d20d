"""The user's tables as one task, with one number for every row.

Rows are numbered through the labeled, dev and test tables, the pool, any classes' names, and any
other wordings of the texts.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from raysst.data.labels import Classes
from raysst.data.pool import Pool, text_hashes
from raysst.data.records import SUGGESTED
from raysst.data.sources import Part, Source
from raysst.methods.problem import Labeled, Problem, Shares
from raysst.model.lesson import Array
from raysst.model.tokens import spans


@dataclass(frozen=True)
class Inputs:
    labeled: Source  # None: there are only noisy labels
    pool: Source = None  # None: the labeled table's rows that have no label
    dev: Source = None
    test: Source = None
    noisy: bool = False  # whether the pool's labels are read
    unlabeled: Source = None  # beside a noisy pool


@dataclass(frozen=True)
class Table:
    """A table with trusted labels, held whole."""

    name: str
    records: pd.DataFrame
    without_label: int  # rows left out
    without_text: int
    parts: Sequence[Part] = ()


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
    views: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by the row that each rewords

    @property
    def first_pool_row(self) -> int:
        return sum(map(len, self.known.values()))

    @property
    def size(self) -> int:
        return self.first_pool_row + len(self.pool)

    @cached_property
    def leaked(self) -> Array:
        """Which of the pool's rows also stand in the dev or test table."""
        return self._in_tables("dev", "test")

    @cached_property
    def overlap(self) -> Array:
        """Which of the pool's rows are labeled rows too."""
        overlap: Array = self._in_tables("labeled") & ~self.leaked
        return overlap

    @cached_property
    def overlapped(self) -> Array:
        """For each of those, the first labeled row with its text."""
        hashes, first = np.unique(text_hashes(self.tables["labeled"].records), return_index=True)
        rows: Array = first[np.searchsorted(hashes, self.pool.text_hashes[self.overlap])]
        return rows

    def _in_tables(self, *roles: str) -> Array:
        each = [text_hashes(own.records) for role, own in self.tables.items() if role in roles]
        hashes = np.concatenate([np.empty(0, "u8"), *each])
        found: Array = pd.Series(self.pool.text_hashes).isin(hashes).to_numpy()
        return found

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
        codes = np.arange(len(self.classes) * (wanted and bool(self.known["labeled"])))
        return Labeled(self.size + codes, codes)

    @cached_property
    def view_rows(self) -> dict[str, Array]:
        starts = self.size + np.cumsum([len(self.names), *map(len, self.views.values())])
        return dict(zip(self.views, map(np.arange, starts, starts[1:]), strict=True))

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
        votes = self.pool.votes and replace(
            self.pool.votes, rows=self.pool.votes.rows + self.first_pool_row
        )
        views = {name: np.arange(self.size + len(self.names)) for name in self.views}
        for name, records in self.views.items():
            views[name][records.index] = self.view_rows[name]
        classes = len(self.classes)
        return Problem(classes, drawn, self.usable, None, self.stated, extra, votes, views)

    def spans(self) -> list[Array]:
        """All rows in spans that start afresh in each table, so cached features carry over."""
        tables = [labeled.rows for labeled in self.known.values()]
        tables += [np.arange(self.first_pool_row, self.size), self.names.rows]
        tables += self.view_rows.values()
        return [span for rows in tables for span in spans(rows)]

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.classes.names, list(self.known))).encode())
        for role, table in self.tables.items():
            labels = self.known.get(role, Labeled.empty()).labels
            digest.update(text_hashes(table.records).tobytes() + labels.tobytes())
        for column in (self.pool.text_hashes, self.pool.labels):
            digest.update(column.tobytes())
        for column in vars(self.pool.votes).values() if self.pool.votes else ():
            digest.update(column.tobytes())
        for records in self.views.values():
            digest.update(text_hashes(records).tobytes())
        if self.known:
            digest.update(np.flatnonzero(self.suggested).tobytes())
        return digest.hexdigest()
