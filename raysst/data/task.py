"""The user's tables as one task, with one number for every row.

Rows are numbered through the labeled, dev and test tables, the pool, the class names (if they are
trained on), and the views (augmented texts and keyword contexts).
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.labels import counts, given, same
from raysst.core.problem import Labeled, Problem, Shares
from raysst.core.target import Target
from raysst.data.copies import MOST_COMPARED, copies_among
from raysst.data.labels import Classes, means_no_class
from raysst.data.learned import Learned
from raysst.data.pool import Pool, text_hashes
from raysst.data.records import SUGGESTED
from raysst.data.sources import Part, Source

FEW_A_CLASS = 20  # labeled rows
_ENOUGH_CHECKED = 20  # randomly drawn rows from which noise can be estimated without the others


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
    learns_names: bool = False
    stated: Shares | None = None  # the class shares that the user gave
    views: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # indexed by the original row
    learned: Learned = field(default_factory=Learned)  # by the encoder, before this run
    columns: tuple[str, ...] = ("text",)  # that make a text
    long: bool = False  # whether the labeled rows are to choose how much of a text is read
    descriptions: tuple[str, ...] = ()  # of the classes, if the user gave any
    decided: tuple[str, ...] = ()  # what was chosen for the user, and why

    def saying(self, sentence: str) -> "Task":
        return replace(self, decided=(*self.decided, sentence)) if sentence else self

    @property
    def target(self) -> Target:
        return self.classes.target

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
        each = [text_hashes(table.records) for role, table in self.tables.items() if role in roles]
        hashes = np.concatenate([np.empty(0, "u8"), *each])
        found: Array = pd.Series(self.pool.text_hashes).isin(hashes).to_numpy()
        return found

    @property
    def drops_overlap(self) -> bool:
        """False if dropping it would empty the pool, as when one table is both clean and noisy."""
        rest = ~self.pool.empty & ~self.leaked & ~self.overlap
        useful = rest & given(self.pool.labels) if self.noisy else rest
        return bool(useful.any())

    @cached_property
    def lacking(self) -> list[str]:
        """The classes that no row is labeled with, in any table that is learned."""
        tables = self.known["labeled"].labels, self.pool.labels
        sizes = np.add(*(counts(labels, len(self.classes)) for labels in tables))
        return [name for name, size in zip(self.classes.names, sizes, strict=True) if not size]

    @cached_property
    def wordings(self) -> list[tuple[int, str]]:
        """Each class's name and description, as texts to learn. Many labels leave them no use."""
        if self.pairs or not self.learns_names or (self.noisy and not self.known["labeled"]):
            return []
        few = len(self.known["labeled"]) < FEW_A_CLASS * len(self.classes)
        wanted = few or any(self.descriptions) or self.lacking
        usable = wanted and not self.classes.unworded(self.descriptions)
        return self.classes.wordings(self.descriptions) if usable else []

    @cached_property
    def names(self) -> Labeled:
        """Those texts as extra training rows."""
        codes = np.array([code for code, _ in self.wordings], np.int64)
        labels = self.target.decode(np.eye(len(self.classes))[codes])
        return Labeled(self.size + np.arange(len(codes)), labels)

    @cached_property
    def view_rows(self) -> dict[str, Array]:
        starts = self.size + np.cumsum([len(self.names), *map(len, self.views.values())])
        return dict(zip(self.views, map(np.arange, starts, starts[1:]), strict=True))

    @cached_property
    def suggested(self) -> Array:
        """Which labeled rows a run asked to have labeled. They are no random sample of the pool.

        Without noisy labels, a class that only such rows have would get no class share, so its
        rows count as random. An answer such as "other" is exempt: it stays out of the rounds.
        """
        labels, asked = self.known["labeled"].labels, self.tables["labeled"].records[SUGGESTED]
        drawn = labels[~asked.to_numpy()]
        apart = np.full(len(labels), self.noisy or bool(len(drawn)))
        if not (self.noisy or self.target.several):
            no_class = np.array([means_no_class(name) for name in self.classes.names], bool)
            apart &= np.isin(labels, drawn) | no_class[labels]
        suggested: Array = asked.to_numpy() & apart
        return suggested

    @cached_property
    def _duplicates(self) -> tuple[Array, Array]:
        """For every row, the first row of its group of duplicates and the hash of its wording.

        Test rows never influence training or model selection, so they join no group.
        """
        tables = [table.records for role, table in self.tables.items() if role != "test"]
        trusted = sum(map(len, tables))

        def pool() -> Iterator[pd.DataFrame]:
            """Unlabeled duplicates leak no label, so a part of a large pool will do."""
            count = 0
            for records in self.pool.records():
                yield records
                if (count := count + len(records)) >= MOST_COMPARED and not self.noisy:
                    return

        firsts, found = copies_among(chain(tables, pool()), trusted)
        rows = np.append(np.arange(trusted), self.first_pool_row + np.arange(len(found) - trusted))
        groups, hashes = np.arange(self.size), np.zeros(self.size, np.uint64)
        groups[rows], hashes[rows] = rows[firsts], found
        return groups, hashes

    def grouped(self, rows: Labeled) -> Labeled:
        return replace(rows, copy_of=self._duplicates[0][rows.rows])

    def learned_with(self, rows: Array) -> Learned:
        """What the encoder will have learned, once it is tuned on these rows."""
        return self.learned.adding(self.hashes_of(rows))

    def hashes_of(self, rows: Array) -> Array:
        """Of their distinct wordings."""
        return np.unique(self._duplicates[1][rows[rows < self.size]])

    @cached_property
    def seen(self) -> Array:
        """The rows that the encoder may have learned before, and their duplicates."""
        if not self.learned:
            return np.empty(0, np.int64)
        found = []
        for role, rows in self.known.items():
            level = 1 if role == "labeled" else 0.01
            found.append(rows.rows[self.learned.among([self.tables[role].records], level)])
        if self.noisy:
            learned = self.learned.among(self.pool.records(), 0.01)
            found.append(self.first_pool_row + np.flatnonzero(learned))
        groups = self._duplicates[0]
        return np.flatnonzero(np.isin(groups, groups[np.concatenate(found)]))

    @cached_property
    def scored(self) -> dict[str, Labeled]:
        """The dev and test rows that the model has not learned. A table with none is absent."""
        scored, labeled = {}, text_hashes(self.tables["labeled"].records)
        for role in self.known.keys() - {"labeled"}:
            rows = self.grouped(self.known[role])
            learned = np.isin(text_hashes(self.tables[role].records), labeled)
            scored[role] = rows[
                ~learned & (rows.groups >= len(labeled)) & ~np.isin(rows.rows, self.seen)
            ]
        return {role: scored[role] for role in ("dev", "test") if scored.get(role)}

    @cached_property
    def checked(self) -> Labeled:
        """The labeled rows that the noisy table holds too, each with its noisy label."""
        noisy = self.pool.labels[self.overlap]
        rows, first = np.unique(self.overlapped[given(noisy)], return_index=True)
        checked = self.grouped(Labeled(rows, noisy[given(noisy)][first]))
        # One table given as both clean and noisy says nothing about the noise.
        others = ~self.overlap & given(self.pool.labels)
        if not checked or (
            not others.any() and same(checked.labels, self.known["labeled"].labels[rows]).all()
        ):
            return Labeled.empty()
        drawn = checked[~self.suggested[rows]].distinct()
        return drawn if len(drawn) >= _ENOUGH_CHECKED else checked.distinct()

    @cached_property
    def usable(self) -> Labeled:
        """The pool's rows that training may use."""
        positions = np.flatnonzero(
            ~self.pool.empty & ~self.leaked & ~(self.overlap & self.drops_overlap)
        )
        return Labeled(positions + self.first_pool_row, self.pool.labels[positions])

    @property
    def problem(self) -> Problem:
        labeled = self.grouped(self.known["labeled"])
        drawn, extra = labeled[~self.suggested], labeled[self.suggested] + self.names
        votes = self.pool.votes and replace(
            self.pool.votes, rows=self.pool.votes.rows + self.first_pool_row
        )
        views = {name: np.arange(self.size + len(self.names)) for name in self.views}
        for name, records in self.views.items():
            views[name][records.index] = self.view_rows[name]
        return Problem(
            self.target,
            drawn,
            self.grouped(self.usable),
            stated=self.stated,
            extra=extra,
            names=self.names if self.lacking and not self.noisy else Labeled.empty(),
            lacks_a_class=not counts(labeled.labels, len(self.classes)).all(),
            votes=votes,
            views=views,
            seen=self.seen,
            checked=self.checked,
        )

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
        digest.update("\n".join(self.descriptions).encode() + b"ordered" * self.classes.ordered)
        if self.known:
            digest.update(np.flatnonzero(self.suggested).tobytes())
        return digest.hexdigest()
