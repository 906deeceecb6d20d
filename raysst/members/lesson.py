"""What a member is asked to learn, and what it reports. Plain arrays: no torch here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raysst.core.arrays import Array


@dataclass(frozen=True)
class Schedule:
    """How hard a lesson trains. A network reads the rate, epochs and batch size; a head, `c`.

    A lesson may be one slice, from `start` to `stop`, of a longer course of training.
    Fine-tuning follows that slice of one linear warm-up and decay. A head is solved instead,
    with an L2 pull towards its present weights whose inverse strength is `c * (stop - start)`.
    """

    learning_rate: float
    epochs: int
    batch_size: int
    c: float
    start: float = 0.0
    stop: float = 1.0


@dataclass(frozen=True)
class Lesson:
    """Minimise mean(weights * ((1 - retain) * CE(targets) + retain * CE(earlier outputs)))."""

    rows: Array  # (n,) row numbers
    targets: Array  # (n, classes) probabilities
    weights: Array  # (n,), or with several labels a row, (n, classes)
    schedule: Schedule
    seed: int
    temperature: float = 1.0  # divides the logits in the first term
    retain: float = 0.0  # lambda of RST's Eq. 1
    retain_temperature: float = 1.0
    turns: Array | None = None  # (n,) a curriculum: rows of an earlier turn are learned first
    turn_decay: bool = False  # each turn has the whole warm-up and decay
    contrast: float = 0.0  # the weight of a contrastive loss on a network's features
    head_only: bool = False
    ruled_out: Array | None = None  # (n, classes) adds the mean of -log(1 - p) over these classes
    spread: Array | None = None  # (n,) weights on how unevenly these rows use the classes

    def __getitem__(self, chosen: Array) -> "Lesson":
        """The same lesson on some of its rows."""
        by_row: dict[str, Any] = {
            name: value[chosen]
            for name, value in vars(self).items()
            if isinstance(value, np.ndarray)
        }
        return replace(self, **by_row)


@dataclass(frozen=True)
class Trace:
    """What a member predicted and lost while it trained on a lesson."""

    probabilities: Array  # (n, classes) from each row's last training pass, in the lesson's order
    loss: float
