"""The seam between the methods and whatever runs the members."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from raysst.core.arrays import Array, State
from raysst.core.progress import Stage
from raysst.core.target import Target
from raysst.members.features import Features
from raysst.members.lesson import Lesson, Trace
from raysst.members.member import Head, Member
from raysst.predict.tokens import Corpus, TokenizerSpec, lengths_of

Model = list[State]
"""The states of a committee's first members. It predicts the mean of their probabilities.

A member that takes no part has an empty state.
"""

Done = Callable[[float], None]
"""Is told the share of some work that is done."""

_MOST_SHARED = 256 << 20  # bytes of the frozen layers' states


class Committee(ABC):
    """Members numbered from 0, which need not be alike. Those in one call may work at once."""

    def __init__(self, corpus: Corpus, target: Target, features: Mapping[str, Features]) -> None:
        self.corpus, self.target = corpus, target
        self.members: list[Member] = []
        self.features = dict(features)  # by a head's key

    def read(self, head: Head, done: Done = lambda _: None, share: bool = False) -> Features:
        """The head's features, which the workers compute together unless they are known.

        With `share`, tunings of its encoder will start from its frozen layers' outputs.
        """
        if head.key not in self.features:
            spans, tokenizer = self.corpus.spans(head.rows), head.featurizer.tokenizer
            kept = self._within_budget(spans, head) if share else 0
            self.features[head.key] = self._encode(head, spans, kept, done)
            if share:
                self._share(self.features[head.key], tokenizer)
        return self.features[head.key]

    def seat(self, members: Sequence[Member]) -> None:
        """Replace the members with new ones, which are to be reset or restored."""
        self.members = list(members)
        self._seat([self.read(each) if isinstance(each, Head) else None for each in members])

    @property
    def alike(self) -> list[int]:
        """The seats of the first member, whose states fit one another."""
        return [k for k, member in enumerate(self.members) if member is self.members[0]]

    @property
    def teachers(self) -> list[int]:
        return [k for k, member in enumerate(self.members) if not member.ships]

    @property
    def only_heads(self) -> bool:
        return all(member.is_head for member in self.members)

    def read_by(self, members: Sequence[int], rows: Array) -> Array:
        """Which of the rows all of these members have read."""
        return np.asarray(np.all([self.members[k].reads(rows) for k in members], axis=0))

    def learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]:
        """Each member learns the rows of its lesson that it has read."""
        return self._learn({k: own[self.members[k].reads(own.rows)] for k, own in lessons.items()})

    def score(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        """Each member's logits for its rows, (n, classes). A row that it has not read has NaN."""
        read = {k: self.members[k].reads(rows[k]) for k in rows}
        logits = {k: np.full((len(rows[k]), len(self.target)), np.nan, "f") for k in rows}
        for k, found in self._score({k: rows[k][read[k]] for k in rows}).items():
            logits[k][read[k]] = found
        return logits

    def score_all(self, members: int, rows: Array) -> Array:
        """Logits of the first `members` members, (members, n, classes)."""
        return np.stack(list(self.score(dict.fromkeys(range(members), rows)).values()))

    def score_model(self, model: Model, rows: Array) -> Array:
        """Logits of a saved model, (its members, n, classes)."""
        self.restore(states := {k: state for k, state in enumerate(model) if state})
        return np.stack(list(self.score(dict.fromkeys(states, rows)).values()))

    def model_of(self, members: Sequence[int]) -> Model:
        """These members as they stand."""
        states = dict(zip(members, self.snapshot(members), strict=True))
        return [states.get(k, {}) for k in range(max(members) + 1)]

    def announce(self, stage: Stage) -> None:  # noqa: B027 (only a dashboard listens)
        """Say what the coming calls are for."""

    def _within_budget(self, spans: Sequence[Array], head: Head) -> int:
        """How many of the first spans may keep their states."""
        size, tokenizer = 0, head.featurizer.tokenizer
        for at, span in enumerate(spans):
            size += (
                2 * head.featurizer.width * lengths_of(self.corpus.tokens(span, tokenizer)).sum()
            )
            if size > _MOST_SHARED:
                return at
        return len(spans)

    @abstractmethod
    def reset(self, seeds: Mapping[int, int | None]) -> None:
        """Forget everything learned. No seed means a zero head."""

    @abstractmethod
    def embed(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        """The features that each member's head reads, (n, width)."""

    @abstractmethod
    def snapshot(self, members: Sequence[int], with_optimizer: bool = False) -> list[State]: ...

    @abstractmethod
    def restore(self, states: Mapping[int, State]) -> None: ...

    @abstractmethod
    def _learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]: ...

    @abstractmethod
    def _score(self, rows: Mapping[int, Array]) -> dict[int, Array]: ...

    @abstractmethod
    def _encode(self, head: Head, spans: Sequence[Array], kept: int, done: Done) -> Features:
        """The first `kept` spans keep their states after the frozen layers."""

    @abstractmethod
    def _share(self, features: Features, tokenizer: TokenizerSpec) -> None: ...

    @abstractmethod
    def _seat(self, features: Sequence[Features | None]) -> None:
        """Make each member's learner."""


def abstaining(logits: Array) -> Array:
    """(members, n, classes), where a member that has not read a row goes along with the others."""
    return np.where(np.isnan(logits), np.nanmean(logits, 0), logits)
