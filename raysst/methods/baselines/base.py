"""What the baselines share, so that each gets the care that RST and WCT get."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled
from raysst.core.seeds import draw_seed, generator
from raysst.core.settings import RstSettings
from raysst.members.committee import Committee, Model
from raysst.members.lesson import Lesson, Schedule
from raysst.methods import lessons
from raysst.methods.calibration import fit_temperature
from raysst.methods.method import C, Method, Rounds

PAIR = (0, 1)


def own_samples(labeled: Labeled, settings: RstSettings) -> dict[int, Labeled]:
    """A sample for each member. Heads that start from the same rows would never differ."""
    return {
        member: labeled.sample(settings.sample, generator(settings.seed, member, "sample"))
        for member in range(settings.classifiers)
    }


def temperatures(committee: Committee, labeled: Labeled, samples: Mapping[int, Labeled]) -> Array:
    """For each member, the temperature that calibrates it on the rows outside its sample."""
    rest = {k: labeled[~np.isin(labeled.rows, sample.rows)] for k, sample in samples.items()}
    logits, target = committee.score({k: rest[k].rows for k in rest}), committee.target
    return np.array([fit_temperature(logits[k][None], rest[k].labels, target) for k in rest])


def retrain(
    committee: Committee,
    labeled: Mapping[int, Labeled],
    guessed: Mapping[int, Labeled],
    settings: RstSettings,
    at: int | str,
    spread: float = 0.0,
) -> None:
    """Members start afresh, and learn their labeled rows with their pseudo-labels, if any."""
    lessons.reinitialize(committee, labeled, settings, str(at))
    course, target = {}, committee.target
    for member, rows in labeled.items():
        seed = draw_seed(settings.seed, member, at)
        extra = guessed.get(member, Labeled.empty())
        lesson = lessons.augmented_lesson(rows, extra, 1.0, target, settings, seed)
        weights = np.repeat([0, spread], [len(rows), len(extra)]) if spread else None
        course[member] = replace(lesson, spread=weights)
    committee.learn(course)


@dataclass(frozen=True, kw_only=True)
class Learned(Rounds):
    epochs: int = 1
    model: Model = field(default_factory=list)

    def after_epoch(self) -> Self:
        last = self.round + 1 == self.epochs
        return replace(self, round=self.round + 1, stopped="the last epoch ended" if last else "")


L = TypeVar("L", bound=Learned)


class Exchanging(Method[C, L]):
    """Members whose outputs shape their next batch while they learn. A round is an epoch."""

    members = 2
    keeps_members = True
    doing = ("training", "trained")

    def conclude(self, state: L, committee: Committee) -> L:
        return replace(state, model=committee.snapshot(range(self.settings.classifiers)))

    def finish(self, state: Learned, labeled: Labeled, committee: Committee) -> Model:
        """Rows that the epochs left out are learned in a final fit."""
        if len(labeled) == len(self.problem.labeled):
            return state.model
        committee.restore(dict(enumerate(state.model)))
        seed = self.seed("close")
        final = lessons.final_fit_lesson(labeled, self.target, self.settings, seed)
        members = range(len(state.model))
        committee.learn(dict.fromkeys(members, final))
        return committee.snapshot(members)

    def progress(self, state: Learned) -> float:
        return state.round / state.epochs

    def exchanges(
        self, state: Learned, count: int, c: float, committee: Committee
    ) -> Iterator[tuple[Array, Schedule]]:
        """The next epoch's positions, and a slice of the schedule, for each exchange.

        Networks exchange on every batch. A head is solved on all rows, so once an epoch.
        """
        settings, rng = self.settings, generator(self.settings.seed, "steps")
        for _ in range(state.round + 1):
            order = rng.permutation(count)
        each = 1 if committee.only_heads else -(-count // settings.batch_size)
        whole = Schedule(settings.learning_rate, 1, settings.batch_size, c)
        steps = each * state.epochs
        for step, batch in enumerate(np.array_split(order, each), each * state.round):
            yield batch, replace(whole, start=step / steps, stop=(step + 1) / steps)

    def lesson(
        self, rows: Array, targets: Array, weights: Array, schedule: Schedule, member: int
    ) -> Lesson:
        seed = self.seed(member, str(schedule))
        return Lesson(rows, targets, weights, schedule, seed)
