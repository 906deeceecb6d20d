"""The project's model: `rst --frozen`, or `wct` with noisy labels, cut down to take a second.

Two folds each leave out half of the random rows, and have their own sample of the pool. Their mean
answers, and each is scored on the rows that it left out.

A third head, the guide, chooses the questions, and learns no random row. If it did, it would ask
nothing near those, and so they would score some four points lower than new texts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from safetensors.numpy import load, save

from raysst.core.arrays import Array, State
from raysst.core.labels import NO_LABEL, counts
from raysst.core.problem import Labeled, Problem
from raysst.core.progress import Monitor
from raysst.core.settings import RstSettings, Settings
from raysst.core.target import AnyOf, OneOf, Target
from raysst.data.cells import NONE
from raysst.data.labels import Classes
from raysst.data.task import FEW_A_CLASS
from raysst.members.committee import Committee
from raysst.members.features import Features
from raysst.members.member import Learner, Member
from raysst.project.classes import ClassList
from raysst.project.rows import Rows
from raysst.project.vectors import NO_TEXTS, Vectors

if TYPE_CHECKING:
    from raysst.members.worker import Worker

_POOL, _ROUNDS = 2000, 2  # rows for both folds, and RST's rounds
_MOST_LEARNED = 5000  # answers
_FEWEST = 10  # pool rows


@dataclass(frozen=True, eq=False, kw_only=True)
class Known(Member):
    """A linear head on features that are at hand."""

    vectors: Array

    def learner(self, worker: "Worker", features: Features | None) -> Learner:
        return worker.head(self.vectors.__getitem__, self.vectors.shape[1])


def seated(members: Sequence[Member], target: Target, settings: Settings) -> Committee:
    """Heads so small are quickest in this process, and on the CPU."""
    from raysst.members.local import LocalCommittee

    committee = LocalCommittee(NO_TEXTS, target, replace(settings, gpus=0))
    committee.seat(members)
    return committee


@dataclass(frozen=True)
class Heads:
    target: Target
    weights: Array  # (heads, classes, width)
    biases: Array  # (heads, classes)

    @classmethod
    def of(cls, target: Target, states: Sequence[State]) -> "Heads":
        each = ([state[f"head.{key}"] for state in states] for key in ("weight", "bias"))
        return cls(target, *(np.array(arrays, "f") for arrays in each))

    def probabilities(self, vectors: Array) -> Array:
        return self.target.probabilities(vectors @ self.weights.mean(0).T + self.biases.mean(0))

    def held_out(self, vectors: Array, folds: Array) -> Array:
        """Each random row's labels, by the head that has not learned it."""
        logits = vectors @ self.weights.swapaxes(1, 2) + self.biases[:, None]
        return self.target.predict(logits[folds, np.arange(len(folds))])

    def stored(self) -> bytes:
        return bytes(save({"weights": self.weights, "biases": self.biases}))

    @classmethod
    def read(cls, target: Target, stored: bytes) -> "Heads":
        return cls(target, **load(stored))


def target_of(names: Sequence[str], several: bool, none: bool = True) -> Target:
    return AnyOf(tuple(names), NONE * none) if several else OneOf(tuple(names))


def learn(
    answers: pd.DataFrame,
    noisy: pd.Series,
    classes: ClassList,
    rows: Rows,
    vectors: Vectors,
    settings: Settings,
) -> tuple[Heads, Heads] | None:
    """The model and its guide, unless it is too early. `noisy` has cells by row."""
    from raysst.methods.lessons import labeled_lesson
    from raysst.methods.survey import surveyed
    from raysst.train.checkpoints import Checkpoints
    from raysst.train.models import Trainer
    from raysst.train.splits import Split

    answers = answers.tail(_MOST_LEARNED)
    pool = rows.draw[vectors.known[rows.draw]]
    pool = pool[~np.isin(rows.groups[pool], rows.groups[answers["row"]])]
    pool = pool[np.isin(pool, noisy.index)][:_POOL] if len(noisy) else pool[:_POOL]
    if len(pool) < _FEWEST:  # nearly all is labeled, so the labeled rows stand in
        pool = rows.draw[vectors.known[rows.draw]][:_POOL]
    cells, given = answers["label"].tolist(), noisy.reindex(pool)
    target, wordings = _learnable(classes, cells, given.dropna().tolist(), rows.pairs)
    if len(target) < 2 or len(pool) < _FEWEST:
        return None

    # The members see a small table: the answers, the pool's sample, and the classes' wordings.
    named = vectors.of_wordings([text for _, text in wordings])
    table = np.vstack([vectors.matrix[np.append(answers["row"], pool)], named])
    own, sample, worded = np.split(np.arange(len(table)), np.cumsum([len(answers), len(pool)]))
    labeled, picked = Labeled(own, classes.labels(cells, target)), answers["picked"].to_numpy()
    names = Labeled(worded, target.decode(np.eye(len(target))[[code for code, _ in wordings]]))
    labels = np.full((len(pool), *labeled.labels.shape[1:]), NO_LABEL, labeled.labels.dtype)
    labels[given.notna()] = classes.labels(given.dropna().tolist(), target)
    drawn, lacks = np.isin(picked, ("random", "")), not counts(labeled.labels, len(target)).all()
    problem = Problem(
        target,
        labeled[drawn],
        Labeled(sample, labels),
        extra=labeled[~drawn] + names,
        names=names if lacks and not len(noisy) else Labeled.empty(),
        lacks_a_class=lacks,
    )
    if isinstance(settings, RstSettings):
        settings = replace(settings, rounds=_ROUNDS, classifiers=1)
    problem = surveyed(problem, sample, table.__getitem__, settings)
    committee = seated([Known(vectors=table)] * settings.classifiers, target, settings)

    def head(fold: int) -> State:
        held = own[(picked == "random") & (rows.folds[answers["row"]] == fold)]
        kept = problem.labeled[~np.isin(problem.labeled.rows, held)]
        kept = kept if kept or problem.extra or problem.noisy else problem.labeled[np.arange(1)]
        part = replace(problem, labeled=kept).within(problem.pool.rows[fold::2])
        trainer = Trainer(committee, settings, Split.of(part, Labeled.empty(), settings), Monitor())
        [state] = trainer.method([kept + part.extra], Checkpoints()).each[0][settings.method]
        return state

    committee.reset({0: None})
    committee.learn({0: labeled_lesson(labeled[picked != "random"] + names, target, settings, 0)})
    guide = Heads.of(target, committee.snapshot([0]))
    return Heads.of(target, [head(0), head(1)]), guide


def _learnable(
    classes: ClassList, cells: list[str], noisy: list[str], pairs: bool
) -> tuple[Target, list[tuple[int, str]]]:
    """The classes that can be learned, and any names and descriptions to learn them from."""
    names, descriptions = list(classes.described), list(classes.described.values())
    marks, every = classes.marks(cells + noisy, names), Classes(names)
    few = len(cells) < FEW_A_CLASS * len(names) or any(descriptions) or not marks.any(0).all()
    worded = few and not (pairs or noisy or every.unworded(descriptions))
    kept = names if worded else [names[code] for code in np.flatnonzero(marks.any(0))]
    target = target_of(kept, classes.several, none=not marks.any(1).all())
    return target, every.wordings(descriptions) if worded else []
