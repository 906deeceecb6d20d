"""What a method is given: row numbers and class codes, never text."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import counts, given, joined, keys, strata
from raysst.core.target import Target

AUGMENTED, CONCEPTS = "augmented", ("first concept", "second concept")


@dataclass(frozen=True)
class Labeled:
    """Copies of a text share a group, and no fold or split parts a group."""

    rows: Array  # (n,) row numbers
    labels: Array  # as in `core/labels.py`
    copy_of: Array | None = None  # (n,) the first row of each one's group. None: it has no copies

    @classmethod
    def empty(cls) -> "Labeled":
        return cls(np.empty(0, np.int64), np.empty(0, np.int64))

    @property
    def groups(self) -> Array:
        return self.rows if self.copy_of is None else self.copy_of

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: "Labeled") -> "Labeled":
        columns = (self.rows, other.rows), (self.labels, other.labels), (self.groups, other.groups)
        return Labeled(*(joined(*column) for column in columns))

    def __getitem__(self, chosen: Array) -> "Labeled":
        return Labeled(self.rows[chosen], self.labels[chosen], self.groups[chosen])

    def with_labels(self) -> "Labeled":
        return self[given(self.labels)]

    def distinct(self) -> "Labeled":
        """One row for each label in each group: copies count once."""
        _, first = np.unique(self._group_and_label, return_index=True)
        return self[np.sort(first)]

    def copies_in(self, whole: "Labeled") -> Array:
        """For each of these rows, those of `whole` that have its group and its label."""
        theirs, ours = np.sort(whole._group_and_label), self._group_and_label
        copies: Array = theirs.searchsorted(ours, "right") - theirs.searchsorted(ours)
        return copies

    @property
    def _group_and_label(self) -> Array:
        both: Array = (self.groups.astype(np.int64) << 16) + keys(self.labels)
        return both

    def by_group(self, values: Array) -> Array:
        """Each row takes the value of the first row of its group."""
        _, first, group = np.unique(self.groups, return_index=True, return_inverse=True)
        shared: Array = values[first][group]
        return shared

    def _shuffled_classes(
        self, rng: np.random.Generator, among: Array | bool = True
    ) -> list[Array]:
        classes = strata(self.labels)
        return [rng.permutation(np.flatnonzero((classes == c) & among)) for c in np.unique(classes)]

    def _shuffled_groups(self, rng: np.random.Generator) -> list[Array]:
        """By class, the first row of each group. A class that has only one is left out."""
        places = np.arange(len(self))
        classes = self._shuffled_classes(rng, self.by_group(places) == places)
        return [firsts for firsts in classes if len(firsts) > 1]

    def _whole_classes(self, folds: Array) -> Array:
        """The groups of each class that lies in a single fold, which must never be held out."""
        of_row = strata(self.labels)
        classes, spread = np.unique(np.unique([of_row, folds], axis=1)[0], return_counts=True)
        return np.isin(self.groups, self.groups[np.isin(of_row, classes[spread == 1])])

    def sample(self, share: float, rng: np.random.Generator) -> "Labeled":
        """That share of each class, and at least one row of it."""
        kept = [rows[: max(1, round(share * len(rows)))] for rows in self._shuffled_classes(rng)]
        return self[np.sort(np.concatenate(kept))]

    def folds(self, count: int, rng: np.random.Generator) -> Array:
        """A fold for each row, with each class spread evenly. A class's only group gets -1."""
        folds = np.full(len(self), -1)
        dealt = 0
        for firsts in self._shuffled_groups(rng):
            folds[firsts] = (dealt + np.arange(len(firsts))) % count
            dealt += len(firsts)
        folds = self.by_group(folds)
        return np.where(self._whole_classes(folds), -1, folds)

    def split(self, share: float, rng: np.random.Generator) -> tuple["Labeled", "Labeled"]:
        """The rows kept, and about `share` (at most half) held out. Every class keeps a row."""
        held = np.zeros(len(self), bool)
        dealt = 0
        for firsts in self._shuffled_groups(rng):
            count = round((dealt + len(firsts)) * share) - int(held.sum())
            held[firsts[: min(max(count, 0), len(firsts) - 1)]] = True
            dealt += len(firsts)
        held = self.by_group(held)
        held &= ~self._whole_classes(held)
        return self[~held], self[held]

    def at_most(self, count: int, rng: np.random.Generator) -> "Labeled":
        if len(self) <= count:
            return self
        return self[np.sort(rng.choice(len(self), count, replace=False))]

    def shares(self, classes: int) -> Array:
        """The share of the rows that has each class, smoothed."""
        several, rows = self.labels.ndim > 1, counts(self.labels, classes)
        shares: Array = (rows + 0.5) / (len(self) + 1) if several else (rows + 1) / (rows + 1).sum()
        return shares


@dataclass(frozen=True)
class Votes:
    """One entry for each vote cast."""

    rows: Array
    sources: Array
    labels: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array) -> "Votes":
        return Votes(self.rows[chosen], self.sources[chosen], self.labels[chosen])

    def among(self, rows: Array) -> "Votes":
        """The votes on these rising rows, each of which is now named by its position."""
        votes = self[np.isin(self.rows, rows)]
        return Votes(np.searchsorted(rows, votes.rows), votes.sources, votes.labels)

    def majority(self, rows: int, classes: int) -> Array:
        """Each row's commonest label, or -1. Ties are drawn, alike for every seed."""
        if self.labels.ndim > 1:
            return self._majority_by_label(rows)
        cells, votes = np.unique(
            self.rows.astype(np.int64) * classes + self.labels, return_counts=True
        )
        order = np.argsort(votes + np.random.default_rng(0).random(len(votes)))
        labels = np.full(rows, -1, np.int32)
        labels[cells[order] // classes] = cells[order] % classes
        return labels

    def _majority_by_label(self, rows: int) -> Array:
        """A source that never gives a label, as a rule for another one, is not against it."""
        uses = np.zeros((self.sources.max(initial=0) + 1, self.labels.shape[1]), np.int8)
        np.maximum.at(uses, self.sources, self.labels)
        ayes, voters = np.zeros((2, rows, self.labels.shape[1]), np.int16)
        np.add.at(ayes, self.rows, self.labels)
        np.add.at(voters, self.rows, uses[self.sources])
        labels: Array = ((ayes > 0) & (2 * ayes >= voters)).astype(np.int8)
        labels[np.bincount(self.rows, minlength=rows) == 0] = -1
        return labels


@dataclass(frozen=True)
class Shares:
    """The share of each class in the pool."""

    values: Array
    source: str  # "given", "labeled", "estimated", "noisy" or "names"
    why: str
    slack: float = 0.0  # how far RST's rounds may move them towards the members' predictions

    def weights_for(self, labels: Array) -> Array:
        """What a row of each class counts for, so that these rows stand for the pool."""
        if self.source in ("labeled", "noisy", "names") or len(labels) == 0 or labels.ndim > 1:
            return np.ones(len(self.values))
        weights: Array = self.values * len(labels) / counts(labels, len(self.values)).clip(1)
        return weights

    def towards(self, predicted: Array) -> "Shares":
        rows = counts(predicted, len(self.values)) + 1.0
        moved = (1 - self.slack) * self.values + self.slack * rows / rows.sum()
        return replace(self, values=moved)


@dataclass(frozen=True)
class OutOfScope:
    """The part of the pool that the labeled rows do not cover. With no sign of one, it is empty."""

    rows: Array = field(default_factory=lambda: np.empty(0, np.int64))  # looked at, rising
    chances: Array = field(default_factory=lambda: np.empty(0))  # that each is of no class
    flagged: Array = field(default_factory=lambda: np.empty(0, np.int64))  # the likeliest first
    tested_on: int = 0  # labeled rows. 0: there was no test

    @property
    def share(self) -> float:
        return len(self.flagged) / max(len(self.rows), 1)

    def chances_of(self, rows: Array) -> Array:
        """A row that was not looked at has the pool's own."""
        chances = np.full(len(rows), self.share)
        _, asked, known = np.intersect1d(rows, self.rows, return_indices=True)
        chances[asked] = self.chances[known]
        return chances


@dataclass(frozen=True)
class Problem:
    target: Target
    labeled: Labeled
    pool: Labeled  # the given labels, or NO_LABEL
    stopping_rows: Labeled | None = None  # the validation rows of early stopping
    stated: Shares | None = None  # None: not looked into yet
    # Learned as labeled rows, but no draw from the pool, so they neither validate nor give shares.
    extra: Labeled = field(default_factory=Labeled.empty)
    # The classes' names and descriptions, if some class is known by nothing else. They are extra.
    names: Labeled = field(default_factory=Labeled.empty)
    lacks_a_class: bool = False  # among the labeled rows, its name aside
    votes: Votes | None = None  # with these, the pool's labels are the majority's
    # By row, the row that holds another wording of its text. With none, that is the row itself.
    views: Mapping[str, Array] = field(default_factory=dict)
    # Rows whose labels the encoder learned before this run. They can score nothing.
    seen: Array = field(default_factory=lambda: np.empty(0, np.int64))
    # Labeled rows that the noisy table holds too, with the labels that it gives them.
    checked: Labeled = field(default_factory=Labeled.empty)
    suspicion: Array | None = None  # (checked,) the share of noisy labels that are less suspect
    out_of_scope: OutOfScope | None = None  # None: the pool has not been surveyed

    @property
    def classes(self) -> int:
        return len(self.target)

    @property
    def shares(self) -> Array:
        return self.stated.values if self.stated else self.labeled.distinct().shares(self.classes)

    @property
    def examples(self) -> Labeled:
        """The labeled rows that are texts, and not `names`."""
        return self.labeled[~np.isin(self.labeled.rows, self.names.rows)]

    @property
    def has_clean_rows(self) -> bool:
        return len(self.labeled) + len(self.extra) > len(self.names)

    def within(self, rows: Array) -> "Problem":
        """With only these rows left in its pool, unless that would leave none."""
        return replace(self, pool=self.pool[np.isin(self.pool.rows, rows)] or self.pool)

    def unseen(self, rows: Labeled) -> Array:
        return ~np.isin(rows.rows, self.seen)

    @property
    def noisy(self) -> bool:
        return bool(given(self.pool.labels).any())
