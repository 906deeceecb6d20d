"""What sits on a committee: rows in, logits out. No torch here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

from raysst.core.arrays import Array, State, digest_of
from raysst.members.features import Features
from raysst.members.lesson import Lesson, Trace

if TYPE_CHECKING:  # they can load torch, which checking the settings must not
    from raysst.members.worker import Worker
    from raysst.predict.featurizer import Featurizer


class Learner(Protocol):
    """A member at work."""

    def reset(self, seed: int | None) -> None:
        """Forget everything learned."""

    def learn(self, lesson: Lesson) -> Trace: ...

    def score(self, rows: Array) -> Array:
        """Logits, (n, classes)."""

    def embed(self, rows: Array) -> Array:
        """The features that the logits are computed from, (n, width)."""

    def state(self, with_optimizer: bool = False) -> State: ...

    def load(self, state: State) -> None: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Member(ABC):
    """It answers for the rows that it has read. A teacher is a member that does not ship."""

    featurizer: "Featurizer | None" = None
    rows: Array | None = None  # rising. None: it reads any
    ships: bool = True

    is_head: ClassVar[bool] = True  # it solves each lesson whole, and scores at next to no cost

    @abstractmethod
    def learner(self, worker: "Worker", features: Features | None) -> Learner:
        """Called where the member runs. Only a `Head` is given features."""

    def reads(self, rows: Array) -> Array:
        return np.ones(len(rows), bool) if self.rows is None else np.isin(rows, self.rows)


@dataclass(frozen=True, eq=False, kw_only=True)
class Head(Member):
    """A linear head on an encoder's features, which are computed once."""

    featurizer: "Featurizer"
    rows: Array
    # The rows whose features at the inner layers are kept too, for the early exits.
    tapped: Array = field(default_factory=lambda: np.empty(0, np.int64))

    @cached_property
    def key(self) -> str:
        """Equal for heads that have the same features."""
        return digest_of([self.rows, self.tapped], self.featurizer.key)

    def learner(self, worker: "Worker", features: Features | None) -> Learner:
        assert features
        return worker.head(features, features.width)


@dataclass(frozen=True, eq=False, kw_only=True)
class Network(Member):
    """An encoder and its head, which are fine-tuned together."""

    featurizer: "Featurizer"
    is_head: ClassVar[bool] = False

    def learner(self, worker: "Worker", features: Features | None) -> Learner:
        return worker.network()
