"""Which pool rows RST pseudo-labels next."""

from dataclasses import dataclass, fields, replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import joined, keys, same
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import generator
from raysst.core.settings import RstSettings
from raysst.core.target import Target
from raysst.methods.forms import form_for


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
        kept, rounds = keys(self.labels[now]) == keys(earlier.labels[then]), self.rounds.copy()
        rounds[now[kept]] = earlier.rounds[then[kept]]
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
    return np.asarray(np.all([same(own, votes[0]) for own in votes], 0))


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
    return form_for(problem).aligned(logits, pseudo.labels) if settings.align else logits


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
    rows, logits, target, form = scored.rows, scored.logits, problem.target, form_for(problem)
    probabilities, mean = target.probabilities(logits), logits.mean(0)
    scores = ranking(probabilities, target, settings) if ranks is None else ranks
    ranked = PseudoLabels(rows, target.predict(mean), mean, np.full(len(rows), round_), scores)
    confident = target.confidence(probabilities.mean(0)) >= settings.min_confidence
    ranked = ranked[confident & unanimous(logits, target) if form.needs_unanimity else confident]
    ranked = ranked[np.lexsort((ranked.rows, -ranked.scores))]
    if settings.quotas:
        ranked = ranked[form.within_quotas(ranked.labels, pseudo.labels, size)]
    return ranked[: max(0, size - len(pseudo))]
