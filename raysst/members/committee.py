"""The seam between the methods and whatever runs the members."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import TYPE_CHECKING, Literal

import numpy as np

from raysst.core.arrays import Array, State
from raysst.core.progress import Stage
from raysst.core.settings import Settings
from raysst.core.target import Target
from raysst.members.features import Features
from raysst.members.lesson import Lesson, Trace
from raysst.predict.tokens import Corpus

if TYPE_CHECKING:  # it can load torch, which checking the settings must not
    from raysst.predict.featurizer import Featurizer

Model = list[State]
"""The states of a committee's first members. It predicts the mean of their probabilities."""


@dataclass(frozen=True)
class Member:
    """A featurizer and a learner: a linear head on its features, or a network that tunes it."""

    featurizer: "Featurizer"
    learner: Literal["head", "network"]

    @property
    def is_head(self) -> bool:
        return self.learner == "head"

    def reading(self, chunks: int) -> "Member":
        return Member(self.featurizer.reading(chunks), self.learner)


class Committee(ABC):
    """Members numbered from 0, which need not be alike. Those in one call may work at once.

    Teachers are numbered after the members. Each is a head on a frozen encoder of its own, reads
    only a sample of the pool, and stays while the members are replaced.
    """

    def __init__(self, corpus: Corpus, target: Target, features: Mapping[str, Features]) -> None:
        self.corpus, self.target = corpus, target
        self.members: list[Member] = []
        self.teachers: dict[int, Featurizer] = {}
        self._taught = np.empty(0, np.int64)
        self.features = dict(features)  # that the heads read, by their featurizer's key

    def seat(self, members: Sequence[Member], rows: Array | None = None) -> None:
        """Replace the members with new ones, which are to be reset or restored.

        Heads can then read these rising rows, or all. Each featurizer encodes them once.
        """
        self.members, spans = list(members), self.corpus.spans(rows)
        keys = {k: each.featurizer.key for k, each in enumerate(members) if each.is_head}
        self.features = {
            key: known
            for key, known in self.features.items()
            if key in keys.values() and known.covers(spans)
        }
        self._hold({k: member.featurizer for k, member in enumerate(members)})
        if new := [g for g in self.groups if g[0] in keys and keys[g[0]] not in self.features]:
            encoded = self._encode(new, spans)
            self.features |= {keys[g[0]]: found for g, found in zip(new, encoded, strict=True)}
        self._begin({k: self.features.get(keys.get(k, "")) for k in range(len(members))})

    def appoint(self, teachers: Sequence["Featurizer"]) -> None:
        """Call it once the members are seated. The teachers can work after `show_teachers`."""
        self.teachers = dict(enumerate(teachers, len(self.members)))

    def show_teachers(self, rows: Array) -> None:
        """The teachers encode these rising rows, and then let go of their transformers."""
        self._hold(self.teachers)
        encoded = self._encode([[k] for k in self.teachers], self.corpus.spans(rows))
        self._begin(dict(zip(self.teachers, encoded, strict=True)))
        self._taught = rows

    def shown(self, rows: Array) -> Array:
        """Which of these rows the teachers can read."""
        return np.isin(rows, self._taught)

    def is_head(self, member: int) -> bool:
        return member in self.teachers or self.members[member].is_head

    @property
    def groups(self) -> list[list[int]]:
        """The members that are alike, the first member's group first. A state fits its group."""
        groups: dict[tuple[str, str], list[int]] = {}
        for k, member in enumerate(self.members):
            groups.setdefault((member.featurizer.key, member.learner), []).append(k)
        return list(groups.values())

    @property
    def only_heads(self) -> bool:
        return all(member.is_head for member in self.members)

    def score_all(self, members: int, rows: Array) -> Array:
        """Logits of the first `members` members, (members, n, classes)."""
        logits = self.score(dict.fromkeys(range(members), rows))
        return np.stack([logits[member] for member in range(members)])

    def seats_of(self, model: Model, joint: bool = False) -> list[int]:
        """Whose states it holds. Those of a `joint` model end with the teachers'."""
        teachers = list(self.teachers) if joint else []
        return [*range(len(model) - len(teachers)), *teachers]

    def score_model(self, model: Model, rows: Array, joint: bool = False) -> Array:
        """Logits of a saved model, (its members, n, classes)."""
        seats = self.seats_of(model, joint)
        self.restore(dict(zip(seats, model, strict=True)))
        logits = self.score(dict.fromkeys(seats, rows))
        return np.stack([logits[k] for k in seats])

    def announce(self, stage: Stage) -> None:  # noqa: B027 (only a dashboard listens)
        """Say what the coming calls are for."""

    @abstractmethod
    def reset(self, seeds: Mapping[int, int | None]) -> None:
        """Forget everything learned. No seed means a zero head."""

    @abstractmethod
    def learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]: ...

    @abstractmethod
    def score(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        """Each member's logits for its rows, (n, classes)."""

    @abstractmethod
    def embed(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        """The features that each member's head reads, (n, width)."""

    @abstractmethod
    def snapshot(self, members: Sequence[int], with_optimizer: bool = False) -> list[State]: ...

    @abstractmethod
    def restore(self, states: Mapping[int, State]) -> None: ...

    @abstractmethod
    def _hold(self, featurizers: Mapping[int, "Featurizer"]) -> None:
        """Make each member ready to encode rows with its featurizer, or to tune it."""

    @abstractmethod
    def _encode(self, groups: Sequence[Sequence[int]], spans: Sequence[Array]) -> list[Features]:
        """The spans' features, for each group of members that hold one featurizer."""

    @abstractmethod
    def _begin(self, features: Mapping[int, Features | None]) -> None:
        """Make each member a head on its features or, with none, a network."""


def members_for(featurizers: Sequence["Featurizer"], settings: Settings) -> list[Member]:
    """The members that a run starts with. They take the featurizers in turn."""
    dealt = islice(cycle(featurizers), settings.classifiers)
    return [Member(featurizer, "head" if settings.frozen else "network") for featurizer in dealt]
