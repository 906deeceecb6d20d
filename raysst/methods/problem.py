"""What a method is given: row numbers and class codes, never text."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from raysst.methods.votes import Votes
from raysst.model.lesson import Array

NO_LABEL = -1
AUGMENTED, CONCEPTS = "augmented", ("first concept", "second concept")


def generator(seed: int, *where: int | str) -> np.random.Generator:
    """The random stream of one place in a run, such as (member, round, "sample")."""
    return np.random.default_rng([seed, *(zlib.crc32(str(part).encode()) for part in where)])


@dataclass(frozen=True)
class Labeled:
    rows: Array  # (n,) row numbers
    labels: Array  # (n,) class codes

    @classmethod
    def empty(cls) -> "Labeled":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "Labeled") -> "Labeled":
        return Labeled(np.append(self.rows, other.rows), np.append(self.labels, other.labels))

    def __getitem__(self, chosen: Array) -> "Labeled":
        return Labeled(self.rows[chosen], self.labels[chosen])

    def _shuffled_classes(self, rng: np.random.Generator) -> list[Array]:
        return [rng.permutation(np.flatnonzero(self.labels == c)) for c in np.unique(self.labels)]

    def sample(self, share: float, rng: np.random.Generator) -> "Labeled":
        """That share of each class, and at least one row of it."""
        kept = [own[: max(1, round(share * len(own)))] for own in self._shuffled_classes(rng)]
        return self[np.sort(np.concatenate(kept))]

    def folds(self, count: int, rng: np.random.Generator) -> Array:
        """A fold for each row, with each class spread evenly. A class's only row gets -1."""
        folds = np.full(len(self), -1)
        dealt = 0
        for own in self._shuffled_classes(rng):
            if len(own) > 1:
                folds[own] = (dealt + np.arange(len(own))) % count
                dealt += len(own)
        return folds

    def split(self, share: float, rng: np.random.Generator) -> tuple["Labeled", "Labeled"]:
        """The rows kept, and about `share` (at most half) held out. Every class keeps a row."""
        held = np.zeros(len(self), bool)
        dealt = 0
        for own in self._shuffled_classes(rng):
            if len(own) > 1:
                count = round((dealt + len(own)) * share) - int(held.sum())
                held[own[: min(max(count, 0), len(own) - 1)]] = True
                dealt += len(own)
        return self[~held], self[held]

    def at_most(self, count: int, rng: np.random.Generator) -> "Labeled":
        if len(self) <= count:
            return self
        return self[np.sort(rng.choice(len(self), count, replace=False))]

    def shares(self, classes: int) -> Array:
        """Class shares, smoothed by one row a class."""
        counts = np.bincount(self.labels, minlength=classes) + 1.0
        shares: Array = counts / counts.sum()
        return shares


@dataclass(frozen=True)
class Shares:
    """Of each class in the pool."""

    values: Array
    source: str  # "given", "labeled", "estimated" or "noisy"
    why: str
    slack: float = 0.0  # how far RST's rounds may move them towards the members' predictions

    def towards(self, predicted: Array) -> "Shares":
        counts = np.bincount(predicted, minlength=len(self.values)) + 1.0
        moved = (1 - self.slack) * self.values + self.slack * counts / counts.sum()
        return replace(self, values=moved)


@dataclass(frozen=True)
class Problem:
    classes: int
    labeled: Labeled
    pool: Labeled  # the given labels, or NO_LABEL
    steering: Labeled | None = None  # rows that decide when to stop
    stated: Shares | None = None  # None: not looked into yet
    # Learned as labeled rows, but no draw from the pool, so they neither validate nor give shares.
    extra: Labeled = field(default_factory=Labeled.empty)
    votes: Votes | None = None  # with these, the pool's labels are the majority's
    # By row, the row that holds another wording of its text. With none, that is the row itself.
    views: Mapping[str, Array] = field(default_factory=dict)

    @property
    def shares(self) -> Array:
        return self.labeled.shares(self.classes) if self.stated is None else self.stated.values

    @property
    def noisy(self) -> bool:
        return bool((self.pool.labels != NO_LABEL).any())
