"""From a project's answers so far to its model, and the rows to ask about next."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.problem import Labeled
from raysst.core.settings import Settings
from raysst.data.labels import Classes
from raysst.predict.tokens import spans
from raysst.project import progress
from raysst.project.choice import most_useful
from raysst.project.classes import ClassList
from raysst.project.find import Finder
from raysst.project.model import Heads, learn
from raysst.project.rows import Rows
from raysst.project.store import Store
from raysst.project.vectors import Vectors

ANSWERS = "SELECT row, label, picked FROM answers WHERE label IS NOT NULL ORDER BY serial"


def answers_in(store: Store, rows: Rows) -> pd.DataFrame:
    """In the order given, less those for rows that were added since `rows` were read."""
    answers = store.table(ANSWERS).astype({"row": int})
    return answers[answers["row"] < len(rows)]


@dataclass(frozen=True)
class Advice:
    """It is replaced whole, so that no reader sees half of one."""

    rows: Array = field(default_factory=lambda: np.empty(0, int))  # to ask about, in order
    picked: Array = field(default_factory=lambda: np.empty(0, str))  # why
    heads: Heads | None = None
    figures: dict[str, Any] = field(default_factory=dict)  # for the status
    labels: int = 0  # that it was made from


@dataclass
class Learner:
    store: Store
    rows: Rows
    vectors: Vectors
    settings: Settings
    find: str | None

    def advice(self) -> Advice:
        with self.store.transaction():
            answers, classes = answers_in(self.store, self.rows), ClassList(self.store)
            noisy = self.store.table("SELECT row, noisy FROM rows WHERE noisy IS NOT NULL")
        rows = self.rows
        self.vectors.encode(answers["row"].to_numpy())
        unread = rows.draw[~np.isin(rows.groups[rows.draw], rows.groups[answers["row"]])]
        if self.find:
            return self._finding(answers, classes, unread)
        return self._teaching(answers, noisy.set_index("row")["noisy"], classes, unread)

    def _teaching(
        self, answers: pd.DataFrame, noisy: pd.Series, classes: ClassList, unread: Array
    ) -> Advice:
        rows, vectors = self.rows, self.vectors
        known = rows.draw[vectors.known[rows.draw]]
        heads, guide = learn(answers, noisy, classes, rows, vectors, self.settings) or (None, None)
        figures = progress.scored(heads, answers, classes, rows, vectors, self.store)
        figures |= {"noise": progress.noise_in(answers, noisy, classes)} if len(noisy) else {}
        if heads is None or guide is None:
            return Advice(figures=figures, labels=len(answers))
        progress.remember(heads, len(answers), self.store)
        target, margins = heads.target, np.ones(len(rows))
        for span in spans(np.sort(known)):
            margins[span] = target.margins(guide.probabilities(vectors.matrix[span]))
        open_ = unread[~rows.set_aside[unread] & np.isin(unread, known)]
        chosen = answers["row"][answers["picked"] != "random"].to_numpy()
        order = most_useful(margins, vectors.matrix, open_, chosen)
        given = order[np.isin(order, noisy.index)]
        marks = classes.marks(noisy[given].tolist(), target.names)
        given = given[marks.any(1) | target.several]
        labels = classes.labels(noisy[given].tolist(), target)
        chances = target.likelihood(labels, heads.probabilities(vectors.matrix[given]))
        suspects = given[np.argsort(chances, kind="stable")[: (chances < 0.5).sum()]]
        order = np.append(suspects, order[~np.isin(order, suspects)])
        picked = np.where(np.arange(len(order)) < len(suspects), "suspect", "uncertain")
        return Advice(order, picked, heads, figures, len(answers))

    def _finding(self, answers: pd.DataFrame, classes: ClassList, unread: Array) -> Advice:
        name = classes.name_of(self.find or "") or ""
        hits = classes.marks(answers["label"].tolist(), [name])[:, 0].astype(int)
        description = classes.described[name] or Classes([name]).phrases[0]
        order = self._finder.likeliest(
            Labeled(answers["row"].to_numpy(), hits), unread, description
        )
        return Advice(order, np.full(len(order), "likely"), labels=len(answers))

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self.rows, self.vectors, self.settings)
