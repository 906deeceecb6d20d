"""What the baselines share, so that each gets the care that RST and WCT get."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from raysst.methods import lessons
from raysst.methods.committee import Committee
from raysst.methods.problem import NO_LABEL, Labeled, generator
from raysst.methods.settings import RstSettings, Settings
from raysst.model.lesson import Array, Lesson, Schedule


def given_labels(pool: Labeled) -> Labeled:
    return pool[pool.labels != NO_LABEL]


def own_samples(labeled: Labeled, members: int, settings: RstSettings) -> dict[int, Labeled]:
    """A sample for each member. Heads that start from the same rows would never differ."""
    return {
        member: labeled.sample(settings.sample, generator(settings.seed, member, "sample"))
        for member in range(members)
    }


def retrain(
    committee: Committee,
    labeled: Mapping[int, Labeled],
    guessed: Mapping[int, Labeled],
    classes: int,
    settings: RstSettings,
    at: int | str,
) -> None:
    """Members start afresh, and learn their labeled rows with their pseudo-labels, if any."""
    lessons.start_afresh(committee, labeled, classes, settings, str(at))
    course = {}
    for member, own in labeled.items():
        seed = lessons.draw_seed(settings, member, at)
        extra = guessed.get(member, Labeled.empty())
        course[member] = lessons.augmented_lesson(own, extra, 1.0, classes, settings, seed)
    committee.learn(course)


def steps(
    count: int, epochs: int, c: float, settings: Settings
) -> Iterator[tuple[Array, Schedule]]:
    """Positions and a slice of the schedule for each exchange of a pair of members.

    Fine-tuning exchanges on every batch. A head is solved on all rows, so once an epoch.
    """
    rng, per_epoch = generator(settings.seed, "steps"), -(-count // settings.batch_size)
    batches = [
        batch
        for _ in range(epochs)
        for batch in np.array_split(rng.permutation(count), 1 if settings.frozen else per_epoch)
    ]
    whole = Schedule(settings.learning_rate, 1, settings.batch_size, c)
    for step, batch in enumerate(batches):
        yield batch, replace(whole, start=step / len(batches), stop=(step + 1) / len(batches))


def step_lesson(
    rows: Array, targets: Array, weights: Array, schedule: Schedule, settings: Settings, member: int
) -> Lesson:
    return Lesson(
        rows, targets, weights, schedule, lessons.draw_seed(settings, member, str(schedule))
    )
