"""A committee in one process, for a machine without Ray. It gives the same results."""

from collections.abc import Mapping, Sequence

import torch

from raysst.methods.committee import Stage
from raysst.methods.settings import Settings
from raysst.model.encoder import Encoder
from raysst.model.learner import Learner
from raysst.model.lesson import Array, Lesson, State, Trace
from raysst.model.tokens import Corpus


class LocalCommittee:
    """Members take turns."""

    def __init__(self, encoder: Encoder, corpus: Corpus, classes: int, settings: Settings) -> None:
        if settings.threads:
            torch.set_num_threads(settings.threads)
        self.members = [
            Learner(encoder, corpus, classes, settings.mode) for _ in range(settings.classifiers)
        ]

    def reset(self, seeds: Mapping[int, int | None]) -> None:
        for member, seed in seeds.items():
            self.members[member].reset(seed)

    def learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]:
        return {member: self.members[member].learn(lesson) for member, lesson in lessons.items()}

    def score(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        return {member: self.members[member].score(own) for member, own in rows.items()}

    def snapshot(self, members: Sequence[int], with_optimizer: bool = False) -> list[State]:
        return [self.members[member].snapshot(with_optimizer) for member in members]

    def restore(self, states: Mapping[int, State]) -> None:
        for member, state in states.items():
            self.members[member].restore(state)

    def announce(self, stage: Stage) -> None:
        """There is no dashboard to tell."""

    def checkpoint(self, members: Sequence[int] = ()) -> None:
        """Checkpoints are the run folder's business."""
