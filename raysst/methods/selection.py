"""Which pool rows RST pseudo-labels next."""

from dataclasses import dataclass, fields, replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import joined, keys, strata
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import generator
from raysst.core.settings import RstSettings
from raysst.core.target import Target
from raysst.methods.calibration import align, thresholds


@dataclass(frozen=True)
class PseudoLabels:
    """The set S."""

    rows: Array  # (n,)
    labels: Array
    logits: Array  # (n, classes) the members' mean
    rounds: Array  # (n,) from 1
    scores: Array  # (n,) Eq. 2

    @classmethod
    def empty(cls, classes: int) -> "PseudoLabels":
        none = np.empty(0, np.int64)
        return cls(none, none, np.empty((0, classes), np.float32), none, np.empty(0))

    @property
    def hard(self) -> Labeled:
        return Labeled(self.rows, self.labels)

    def dated_by(self, earlier: "PseudoLabels") -> "PseudoLabels":
        """A row that is chosen again, with the same label, keeps its round."""
        _, now, then = np.intersect1d(self.rows, earlier.rows, return_indices=True)
        same, rounds = keys(self.labels[now]) == keys(earlier.labels[then]), self.rounds.copy()
        rounds[now[same]] = earlier.rounds[then[same]]
        return replace(self, rounds=rounds)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "PseudoLabels":
        return PseudoLabels(*(getattr(self, f.name)[chosen] for f in fields(self)))

    def __add__(self, other: "PseudoLabels") -> "PseudoLabels":
        names = [f.name for f in fields(self)]
        return PseudoLabels(*(joined(getattr(self, n), getattr(other, n)) for n in names))


@dataclass(frozen=True)
class Scored:
    rows: Array  # (n,)
    logits: Array  # (members, n, classes)

    def __getitem__(self, chosen: Array) -> "Scored":
        return Scored(self.rows[chosen], self.logits[:, chosen])


def selection_score(probabilities: Array, alpha: float, target: Target) -> Array:
    """Eq. 2, from (members, n, classes) to (n,): certain members that agree score highest."""
    probabilities = probabilities.astype(np.float64)
    each = target.uncertainty(probabilities)
    most = target.uncertainty(target.probabilities(np.zeros(len(target))))
    certainty = np.clip(1 - each / most, 0, 1).prod(0)
    divergence = np.maximum(target.uncertainty(probabilities.mean(0)) - each.mean(0), 0)
    score: Array = (certainty + alpha) / (divergence + alpha)
    return score


def ranking(probabilities: Array, target: Target, settings: RstSettings) -> Array:
    """The score that the settings ask for. Higher is better."""
    if settings.score == "hybrid":
        return selection_score(probabilities, settings.alpha, target)
    mean = probabilities.astype(np.float64).mean(0)
    return target.confidence(mean) if settings.score == "confidence" else -target.uncertainty(mean)


def unanimous(logits: Array, target: Target) -> Array:
    votes = target.predict(logits)
    agreed: Array = (votes == votes[0]).all((0, *range(2, votes.ndim)))
    return agreed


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


def candidates(pool: Array, pseudo: PseudoLabels, settings: RstSettings, round_: int) -> Array:
    """What is left of U, or a new sample of it each round if that is more than `max_scored`."""
    rows = np.setdiff1d(pool, pseudo.rows, assume_unique=True)
    if len(rows) > settings.max_scored:
        rng = generator(settings.seed, round_, "candidates")
        rows = np.sort(rng.choice(rows, settings.max_scored, replace=False))
    return rows


def aligned(logits: Array, problem: Problem, pseudo: PseudoLabels, settings: RstSettings) -> Array:
    """With `align`, each member's logits shifted to the class shares expected in the rest of U."""
    if not settings.align:
        return logits
    if problem.target.several:
        return np.stack([member - thresholds(member, problem) for member in logits])
    expected = problem.shares * len(problem.pool)
    left = np.maximum(expected - np.bincount(pseudo.labels, minlength=problem.classes), 0.5)
    return np.stack([align(member, left / left.sum(), problem.target) for member in logits])


def select(
    scored: Scored,
    pseudo: PseudoLabels,
    size: int,
    problem: Problem,
    round_: int,
    settings: RstSettings,
    ranks: Array | None = None,
) -> PseudoLabels:
    """The best of the scored rows, to bring S up to `size`. `ranks` stands in for the score."""
    rows, logits, target, shares = scored.rows, scored.logits, problem.target, problem.shares
    probabilities, mean = target.probabilities(logits), logits.mean(0)
    scores = ranking(probabilities, target, settings) if ranks is None else ranks
    ranked = PseudoLabels(rows, target.predict(mean), mean, np.full(len(rows), round_), scores)
    confident = target.confidence(probabilities.mean(0)) >= settings.min_confidence
    # Members differ on some one of a row's several labels too often for that to rule it out.
    ranked = ranked[(unanimous(logits, target) | target.several) & confident]
    ranked = ranked[np.lexsort((ranked.rows, -ranked.scores))]
    if target.several and settings.quotas:
        return ranked[_evenly(strata(ranked.labels))[: max(0, size - len(pseudo))]]
    allowed = np.ones(len(ranked), bool)
    if settings.quotas:
        taken = np.bincount(pseudo.labels, minlength=len(shares))
        for label, left in enumerate(np.ceil(shares * size).astype(int) - taken):
            allowed[np.flatnonzero(ranked.labels == label)[max(0, left) :]] = False
    return ranked[np.flatnonzero(allowed)[: max(0, size - len(pseudo))]]


def _evenly(classes: Array) -> Array:
    """Positions, in an order that takes the same share of each class's rows from its front."""
    _, of_row, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    starts, by_class = sizes.cumsum() - sizes, np.argsort(of_row, kind="stable")
    return np.argsort((by_class.argsort() - starts[of_row] + 0.5) / sizes[of_row], kind="stable")
