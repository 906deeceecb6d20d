"""Which pool rows RST pseudo-labels next."""

from dataclasses import dataclass, fields

import numpy as np

from raysst.methods.settings import RstSettings
from raysst.model.lesson import Array, softmax


@dataclass(frozen=True)
class PseudoLabels:
    """The set S."""

    rows: Array  # (n,)
    logits: Array  # (n, classes) the members' mean
    rounds: Array  # (n,) from 1
    scores: Array  # (n,) Eq. 2

    @classmethod
    def empty(cls, classes: int) -> "PseudoLabels":
        none = np.empty(0, np.int64)
        return cls(none, np.empty((0, classes), np.float32), none, np.empty(0))

    @property
    def labels(self) -> Array:
        labels: Array = self.logits.argmax(1)
        return labels

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array) -> "PseudoLabels":
        return PseudoLabels(*(getattr(self, f.name)[chosen] for f in fields(self)))

    def __add__(self, other: "PseudoLabels") -> "PseudoLabels":
        names = [f.name for f in fields(self)]
        return PseudoLabels(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))


def entropy(probabilities: Array) -> Array:
    """In nats, along the last axis."""
    nats: Array = -(probabilities * np.log(np.maximum(probabilities, 1e-300))).sum(-1)
    return nats


def selection_score(probabilities: Array, alpha: float) -> Array:
    """Eq. 2, from (members, n, classes) to (n,): certain members that agree score highest."""
    probabilities = probabilities.astype(np.float64)
    each = entropy(probabilities)
    certainty = np.clip(1 - each / np.log(probabilities.shape[-1]), 0, 1).prod(0)
    divergence = np.maximum(entropy(probabilities.mean(0)) - each.mean(0), 0)
    score: Array = (certainty + alpha) / (divergence + alpha)
    return score


def unanimous(logits: Array) -> Array:
    votes = logits.argmax(-1)
    same: Array = (votes == votes[0]).all(0)
    return same


def goal(pool: int, settings: RstSettings) -> int:
    """The size of S at which the rounds end."""
    return min(settings.max_pseudo_labels, int(np.ceil(settings.pool_share * pool)))


def size_after(round_: int, have: int, labeled: int, pool: int, settings: RstSettings) -> int:
    """How large S may be after a round."""
    last = goal(pool, settings)
    if settings.step is not None:
        return min(last, have + min(settings.step, max(1, (labeled + have) // 10)))
    first = min(labeled, last / settings.rounds)
    rest = (settings.rounds - round_) / max(1, settings.rounds - 1)
    return int(np.ceil(last * (first / last) ** rest))


def select(
    rows: Array,
    logits: Array,
    pseudo: PseudoLabels,
    size: int,
    shares: Array,
    round_: int,
    settings: RstSettings,
) -> PseudoLabels:
    """The best of `rows`, to bring S up to `size`. `logits` is (members, n, classes)."""
    probabilities = softmax(logits)
    scores = selection_score(probabilities, settings.alpha)
    candidates = PseudoLabels(rows, logits.mean(0), np.full(len(rows), round_), scores)
    confident = probabilities.mean(0).max(-1) >= settings.min_confidence
    candidates = candidates[unanimous(logits) & confident]
    candidates = candidates[np.lexsort((candidates.rows, -candidates.scores))]
    allowed = np.ones(len(candidates), bool)
    if settings.quotas:
        room = np.ceil(shares * size).astype(int) - np.bincount(
            pseudo.labels, minlength=len(shares)
        )
        labels = candidates.labels
        for label, left in enumerate(room):
            allowed[np.flatnonzero(labels == label)[max(0, left) :]] = False
    return candidates[np.flatnonzero(allowed)[: max(0, size - len(pseudo))]]
