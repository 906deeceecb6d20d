"""A labeling project: what the page calls, and what a program may call in its place."""

import json
import time
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Any, Self

import numpy as np
import pandas as pd

from raysst.console import progress
from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.problem import Labeled
from raysst.core.progress import Stage
from raysst.core.seeds import generator
from raysst.data.columns import ReadOptions, header_key
from raysst.data.writers import exact
from raysst.methods.survey import cross_validated
from raysst.project import explore
from raysst.project.classes import ClassList
from raysst.project.learner import ANSWERS, Advice, Learner, answers_in
from raysst.project.model import target_of
from raysst.project.progress import found_in
from raysst.project.rows import RANDOM_SHARE

_HELD = 15 * 60  # seconds, for which no one else is given a row
_FIRST_RANDOM = 20  # rows, before any is chosen
_MOST_JUDGED = 3000  # of the latest answers, when they are ranked as suspects


class Project:
    """Get one from `raysst.annotate`. It is safe in threads.

    `next`, `status`, `search`, `groups` and `predict` first encode the pool and learn the answers
    so far. Behind the page, `waits` is off: other threads do that, and these use what there is.
    """

    def __init__(self, learner: Learner, reading: ReadOptions, command: str) -> None:
        self.path, self.command, self.waits = str(learner.store.place), command, True
        self._learner, self._reading, self._advice = learner, reading, Advice()
        self._store, self._rows, self._vectors = learner.store, learner.rows, learner.vectors
        self._learned: object = None
        self._clusters: tuple[int, explore.Clusters | None] = 0, None
        self._store.write("UPDATE answers SET held_until = 0 WHERE held_until")

    def __repr__(self) -> str:
        return f"<raysst.Project {self.path}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    def next(self, n: int = 1, *, who: str | None = None) -> pd.DataFrame:
        """Rows to label: id, text, why each was `picked`, and a `suggestion` unless at random.

        No one else is given them for 15 minutes. The same `who` gets the unanswered ones again.
        """
        self._catch_up()
        store, rows, advice, now = self._store, self._rows, self._advice, time.time()
        with store.transaction():
            busy = "SELECT row FROM answers WHERE serial IS NOT NULL OR held_until > ?"
            own = "SELECT row, picked FROM answers WHERE serial IS NULL AND held_by = ? LIMIT ?"
            taken, chosen = store.read(busy, now), store.read(own, who, max(n, 0))
            free = np.ones(len(rows), bool)
            free[rows.groups[[row for row, *_ in taken + chosen if row < len(rows)]]] = False
            why = [picked for *_, picked in store.read(ANSWERS) if picked]
            chosen += self._chosen(n - len(chosen), advice, free[rows.groups], why)
            store.write(
                "REPLACE INTO answers (row, picked, held_by, held_until) VALUES (?, ?, ?, ?)",
                [(row, picked, who, now + _HELD) for row, picked in chosen],
            )
        numbers = np.array([row for row, _ in chosen], int)
        table = rows.texts(numbers).assign(picked=[picked for _, picked in chosen])
        shown = (table["picked"] != "random").to_numpy() & self._vectors.known[numbers]
        suggested = self._answers_for(self._vectors.matrix[numbers]) if advice.heads else []
        each = (suggested[at] if shown[at] and suggested else "" for at in range(len(table)))
        return exact(table.assign(suggestion=pd.Series(list(each), dtype=object)))

    def label(self, answers: Mapping[Any, Any]) -> None:
        """By id: a class, a list of them, or "no class". None takes an answer back."""
        with self._store.transaction():
            classes = ClassList(self._store)
            cells = [classes.cell_for(answer) for _, answer in answers.items()]
            self._answer([id_ for id_, _ in answers.items()], cells, skips=False)

    def skip(self, ids: Iterable[Any]) -> None:
        """These rows get no label, and are not offered again."""
        ids = [ids] if isinstance(ids, str) else list(ids)
        self._answer(ids, [None] * len(ids), skips=True)

    def status(self) -> dict[str, Any]:
        """The counts, and the `score` with its `curve`. With `find`, whether one may `stop`."""
        if not self._learner.find:
            self._catch_up()
        with self._store.transaction():
            answers, classes = answers_in(self._store, self._rows), ClassList(self._store)
            skips = "SELECT count(*) FROM answers WHERE serial IS NOT NULL AND label IS NULL"
            [[skipped]] = self._store.read(skips)
        sizes = classes.marks(answers["label"].tolist(), list(classes.described)).sum(0).tolist()
        status = {
            "rows": len(self._rows),
            "encoded": int(self._vectors.known.sum()),
            "labels": len(answers),
            "random": int((answers["picked"] == "random").sum()),
            "skipped": skipped,
            "learned": self._advice.labels,
            "classes": dict(zip(classes.described, sizes, strict=True)),
            "descriptions": classes.described,
            "multi_label": classes.several,
            "command": self.command,
        }
        status |= {"score": None, "curve": [], "sentence": ""} | self._advice.figures
        if name := classes.name_of(self._learner.find or ""):
            status |= {"find": name} | found_in(answers, name, classes, self._rows)
        return status

    def search(self, query: str, n: int = 20) -> pd.DataFrame:
        """Unlabeled rows, each `found_by` its words or its meaning. Quote a phrase."""
        if not query.strip():
            raise InputError("The search is empty. Give it some words.")
        self._catch_up(learn=False)
        rows = self._rows
        labeled = rows.groups[answers_in(self._store, self._rows)["row"]]
        open_ = rows.askable[~np.isin(rows.groups[rows.askable], labeled)]
        return exact(explore.search(query, n, open_, rows, self._vectors))

    def groups(self) -> pd.DataFrame:
        """The pool's clusters: size, labeled, keywords, and the ids and texts of typical rows.

        They rise by the `chance` that random labels would have missed each so much.
        """
        self._catch_up(learn=False)
        rows, vectors = self._rows, self._vectors
        labeled = answers_in(self._store, rows)["row"].to_numpy()
        if (encoded := int(vectors.known.sum())) != self._clusters[0]:
            self._clusters = (
                encoded,
                explore.Clusters.of(rows, vectors, self._learner.settings.seed),
            )
        clusters = self._clusters[1]
        if clusters is None:
            return pd.DataFrame(columns=["size", "labeled", "chance", "keywords", "ids", "texts"])
        return clusters.table(labeled[vectors.known[labeled]], rows, vectors)

    def answers(self) -> pd.DataFrame:
        """Every answer's id, text, label and picked. The most suspect come first.

        `doubt` is how far a model of the other answers speaks against each.
        """
        with self._store.transaction():
            answers, classes = answers_in(self._store, self._rows)[::-1], ClassList(self._store)
        at, cells = answers["row"].to_numpy(), answers["label"].tolist()
        if self.waits:
            self._vectors.encode(at)
        target, doubt = target_of(list(classes.described), classes.several), np.zeros(len(at))
        judged = np.flatnonzero(self._vectors.known[at])[:_MOST_JUDGED]
        if len(judged) >= 10 and len(target) > 1:
            labeled = Labeled(at, classes.labels(cells, target))[judged]
            features, rng = self._vectors.matrix[labeled.rows], generator(0, "suspects")
            outputs, _ = cross_validated(features, labeled, features[:0], target, rng)
            doubt[:], doubt[judged] = -np.inf, target.doubt(labeled.labels, outputs)
        labels = list(map(classes.names_in, cells)) if classes.several else cells
        columns = {"label": labels, "picked": answers["picked"].tolist(), "doubt": doubt}
        table = self._rows.texts(at).assign(**columns)
        return exact(table.sort_values("doubt", ascending=False, kind="stable", ignore_index=True))

    def labels(self) -> pd.DataFrame:
        """The labeled rows in the user's own columns, with their label and `picked`."""
        query = """SELECT row, label, picked FROM answers JOIN rows USING (row)
                   WHERE label IS NOT NULL ORDER BY row"""
        reading, found = self._reading, self._store.table(query)
        found = found[found["row"] < len(self._rows)]
        table = pd.DataFrame([self._cells(row) for row in found["row"]], dtype=object)
        name = "label" if reading.more_labels else reading.label_column
        for column in table:
            if header_key(column) in (header_key(name), "picked"):
                table = table.rename(columns={column: f"given_{column}"})
        return exact(table.assign(**{name: found["label"], "picked": found["picked"]}))

    def cells(self, id_: Any) -> dict[str, Any]:
        """A row's own columns, but for any label that came with it, which would lead the reader."""
        labels = set(map(header_key, self._reading.label_columns))
        cells = self._cells(self._rows.numbers([id_])[0])
        return {name: cell for name, cell in cells.items() if header_key(name) not in labels}

    def noisy_label(self, id_: Any) -> list[str]:
        [[cell]] = self._store.read(
            "SELECT noisy FROM rows WHERE row = ?", *self._rows.numbers([id_])
        )
        return ClassList(self._store).names_in(cell) if cell else []

    def add_class(self, name: str, description: str = "") -> None:
        """For a class that it has, this sets the description."""
        with self._store.transaction():
            ClassList(self._store).add(name, description)

    def rename_class(self, old: str, new: str) -> None:
        """If `new` is another class, the two are merged."""
        with self._store.transaction():
            ClassList(self._store).rename(old, new)

    def predict(self, texts: Iterable[str]) -> list[Any]:
        """The present model's answers for other texts, or pairs."""
        self._catch_up()
        if self._advice.heads is None:
            raise InputError("The project has no model: that takes two classes, and no `find`.")
        rows: list[Any] = list(texts)
        columns = list(map(list, zip(*rows, strict=True))) if self._rows.pairs else [rows]
        return self._answers_for(self._vectors.of_texts(*columns)) if rows else []

    def encode_more(self) -> bool:
        """A few rows. False if all are encoded."""
        if more := not self._vectors.known.all():
            self._vectors.encode_next()
        return more

    def learn(self) -> None:
        """Unless nothing has changed."""
        read = self._store.read
        state = read(ANSWERS), read("SELECT * FROM classes"), int(self._vectors.known.sum())
        if state != self._learned:
            self._advice, self._learned = self._learner.advice(), state

    def _catch_up(self, learn: bool = True) -> None:
        known = self._vectors.known
        if self.waits and not known.all():
            with progress(in_logs=False) as listener:
                while self.encode_more():
                    listener(Stage(f"encoding {len(known):,} texts", known.mean()))
        if self.waits and learn:
            self.learn()

    def _chosen(self, n: int, advice: Advice, free: Array, why: list[str]) -> list[tuple[int, str]]:
        """A quarter of all questions are random ones. `why` has the answers' `picked`."""
        rows, asked, random = self._rows, len(why), why.count("random")
        open_ = free[advice.rows]
        useful = list(zip(advice.rows[open_][:n].tolist(), advice.picked[open_][:n], strict=True))
        draw = rows.draw[free[rows.draw]]
        if useful:
            draw = draw[rows.set_aside[draw] & (self._learner.find is None)]
        drawn = [(row, "random") for row in draw[: max(n, 0)].tolist()]
        chosen: list[tuple[int, str]] = []
        while len(chosen) < n and (drawn or useful):
            due = random < max(_FIRST_RANDOM, RANDOM_SHARE * (asked + len(chosen)))
            row, picked = (drawn if drawn and (due or not useful) else useful).pop(0)
            random += picked == "random"
            chosen.append((row, str(picked)))
        return chosen

    def _answer(self, ids: list[Any], cells: list[str | None], skips: bool) -> None:
        """A changed answer keeps its place. A row that was not offered counts as searched for."""
        store, numbers = self._store, self._rows.numbers(ids)
        with store.transaction():
            first = store.read("SELECT coalesce(max(serial), 0) + 1 FROM answers")[0][0]
            each = enumerate(zip(numbers, cells, strict=True), first)
            store.write(
                """INSERT INTO answers (row, picked, label, serial) VALUES (?1, 'searched', ?2, ?3)
                   ON CONFLICT DO UPDATE SET label = ?2, held_by = NULL, held_until = 0,
                   serial = CASE WHEN ?3 IS NULL THEN NULL ELSE coalesce(serial, ?3) END""",
                [(row, cell, at if cell or skips else None) for at, (row, cell) in each],
            )

    def _answers_for(self, vectors: Array) -> list[Any]:
        heads, classes = self._advice.heads, ClassList(self._store)
        if heads is None:
            return []
        listed = heads.target.listed(heads.target.decide(heads.probabilities(vectors)))
        cells = {names: classes.cell_of(names) for names in set(map(tuple, listed))}
        found = [cells[tuple(names)] for names in listed]
        return list(map(classes.names_in, found)) if classes.several else list(found)

    def _cells(self, row: int) -> dict[str, Any]:
        reading, query = self._reading, "SELECT id, text, text_pair, cells FROM rows WHERE row = ?"
        [(id_, text, pair, stored)] = self._store.read(query, row)
        pairs = {reading.pair_column: pair} if pair else {}
        cells: dict[str, Any] = json.loads(stored) or {reading.text_column: text} | pairs
        has_id = header_key(reading.id_column) in map(header_key, cells)
        return cells if has_id else {reading.id_column: id_} | cells
