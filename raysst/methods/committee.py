"""The seam between the methods and whatever runs the classifiers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from raysst.model.lesson import Array, Lesson, State, Trace


@dataclass(frozen=True)
class Stage:
    """Where a run stands."""

    name: str
    done: float  # the share of the work behind it
    round: int = 0
    figures: Mapping[str, float] = field(default_factory=dict)


Listener = Callable[[Stage], None]


class Committee(Protocol):
    """Classifiers numbered from 0. The members named in one call may work at the same time."""

    def reset(self, seeds: Mapping[int, int | None]) -> None:
        """Return to the pretrained encoder and a new optimiser. No seed means a zero head."""

    def learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]: ...

    def score(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        """Each member's logits for its rows, (n, classes)."""

    def snapshot(self, members: Sequence[int], with_optimizer: bool = False) -> list[State]: ...

    def restore(self, states: Mapping[int, State]) -> None: ...

    def announce(self, stage: Stage) -> None:
        """Say what the coming calls are for."""

    def checkpoint(self, members: Sequence[int] = ()) -> None:
        """Mark a point to resume from. Only `members` hold state that later calls rely on."""
