"""Who sits on the committee in each step, and which rows they read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from raysst.core.arrays import Array, State
from raysst.core.problem import Labeled, Problem
from raysst.core.progress import Monitor, Stage
from raysst.core.seeds import spread
from raysst.core.settings import Settings
from raysst.data.task import Task
from raysst.evaluate.fitted import FittedModel
from raysst.members.committee import Committee, Model
from raysst.members.layers import layers_of
from raysst.members.member import Head, Member, Network
from raysst.methods.length import Lengths
from raysst.predict.featurizer import Featurizer
from raysst.predict.predictor import Classifier
from raysst.train.checkpoints import Checkpoints
from raysst.train.exits import rows_for_exits
from raysst.train.samples import Samples
from raysst.train.splits import Split

_MOST_SAMPLED = 50_000  # pool rows whose features the driver looks at


class Seating:
    first: Head  # on the pretrained encoder

    def __init__(
        self, committee: Committee, settings: Settings, pretrained: Featurizer, samples: Samples
    ) -> None:
        self._committee, self._settings = committee, settings
        self._pretrained, self._samples = pretrained, samples
        self._lengths: Lengths | None = None
        self.teachers: list[Member] = []

    def begin(
        self,
        task: Task,
        problem: Problem,
        scored: Array,
        teachers: Sequence[Featurizer | Member],
        checkpoints: Checkpoints,
        monitor: Monitor,
    ) -> list[Head]:
        """The heads that read first: the teachers, and then the pretrained encoder."""
        committee, settings, samples = self._committee, self._settings, self._samples
        if task.long:
            monitor.announce(Stage("choosing how much of a text to read", 0))
            self._lengths = checkpoints.keep(
                "lengths", lambda _: Lengths.of(problem, self._pretrained, committee, settings)
            )
        labeled = (problem.labeled + problem.extra + (problem.stopping_rows or problem.extra)).rows
        rows = reduce(np.union1d, [labeled, scored, samples.for_teachers(settings)])
        self.teachers = [
            each if isinstance(each, Member) else Head(featurizer=each, rows=rows, ships=False)
            for each in teachers
        ]
        if settings.frozen:
            self.first = frozen_head(task, self._reading({}, Labeled.empty()), samples, committee)
        else:
            # With no clean rows, WCT's audit reads the whole pool, and then its student does.
            audits = problem.noisy and settings.has_student(problem.has_clean_rows)
            rows = np.union1d(labeled, problem.pool.rows if audits else samples.surveyed)
            self.first = Head(featurizer=self._pretrained, rows=rows)
        return [each for each in (*self.teachers, self.first) if isinstance(each, Head)]

    def read_first(self, monitor: Monitor) -> None:
        heads = [each for each in self.teachers if isinstance(each, Head)]
        for at, head in enumerate(heads):
            self._read(head, monitor.part(0.75 * at / len(heads), 0.75 * (at + 1) / len(heads)))
        frozen, _ = layers_of(self._pretrained, self._settings)
        shares = bool(frozen) and not self._settings.frozen
        self._read(self.first, monitor.part(0.75 * bool(heads), 1), shares)

    def embed(self, rows: Array) -> Array:
        """The pretrained encoder's features."""
        return self._committee.read(self._head(self.first.featurizer, np.unique(rows)))(rows)

    def seat(
        self, encoder: State, split: Split, more: Array, monitor: Monitor, ships: bool = False
    ) -> Monitor:
        """Members for a split and `more` rows. Returns the monitor of what follows."""
        featurizer, samples = self._reading(encoder, split.held), self._samples
        member: Member = Network(featurizer=featurizer)
        if self._settings.tuning != "every-round":
            if ships and split.problem.out_of_scope:  # `--unfamiliar` learns from some of those
                strays = np.intersect1d(split.problem.out_of_scope.flagged, samples.surveyed)
                more = np.append(more, strays)
            member = head = self._head(featurizer, np.union1d(split.rows, more))
            if ships and head is not self.first:
                pool, corpus = np.intersect1d(head.rows, samples.encoded), self._committee.corpus
                tapped = rows_for_exits(featurizer, pool, corpus, self.first.rows)
                member = head = replace(head, tapped=tapped)
            if head.key not in self._committee.features:
                self._read(head, monitor.part(0, 0.85))
                monitor = monitor.part(0.85, 1)
        self._committee.seat([member] * self._settings.classifiers + self.teachers)
        return monitor

    def looked_at(self, model: Model, test: Array, pool: Array) -> FittedModel:
        """While its members are seated."""
        committee = self._committee
        members = [(committee.members[k], state) for k, state in enumerate(model) if state]
        first, rows = members[0][0], pool[committee.members[0].reads(pool)]
        logits = committee.score_model(model, np.append(test, rows))
        sampled = np.searchsorted(rows, spread(rows, _MOST_SAMPLED, self._settings.seed))
        tapped, inner = rows[:0], np.empty((0, 0, 0))
        if isinstance(first, Head) and len(first.tapped):
            used = np.isin(first.tapped, rows)
            tapped, inner = first.tapped[used], committee.read(first).inner()[:, used]
        return FittedModel(
            [Classifier.of(each.featurizer, state) for each, state in members if each.featurizer],
            logits[:, : len(test)],
            rows,
            logits[:, len(test) :],
            sampled,
            committee.embed({0: rows[sampled]})[0],
            np.searchsorted(rows, tapped),
            inner,
        )

    def _reading(self, encoder: State, held: Labeled) -> Featurizer:
        """As much of a text as the rows that are not held out choose."""
        settings, chunks = self._settings, self._settings.chunks or 1
        if self._lengths:
            chunks = self._lengths.chunks(held, self._committee.target, settings.seed)
        return self._pretrained.tuned(encoder).reading(chunks)

    def _head(self, featurizer: Featurizer, rows: Array) -> Head:
        known = featurizer.key == self.first.featurizer.key and self.first.reads(rows).all()
        return self.first if known else Head(featurizer=featurizer, rows=rows)

    def _read(self, head: Head, monitor: Monitor, share: bool = False) -> None:
        who = "encoding" if head.ships else "a teacher encodes"

        def done(part: float) -> None:
            monitor.announce(Stage(f"{who} {len(head.rows):,} texts", part))

        if head.key not in self._committee.features:
            done(0)
            self._committee.read(head, done, share)


def frozen_head(task: Task, featurizer: Featurizer, samples: Samples, committee: Committee) -> Head:
    """It reads all that any split will, and the same pool rows whatever the labels."""
    outside = [np.arange(task.first_pool_row), task.names.rows, *task.view_rows.values()]
    tapped = rows_for_exits(featurizer, samples.encoded, committee.corpus)
    return Head(
        featurizer=featurizer,
        rows=np.unique(np.concatenate([*outside, samples.encoded])),
        tapped=tapped,
    )
