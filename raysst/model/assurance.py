"""When a finished model may be trusted: how sure it must be, and what its texts were like."""

from dataclasses import dataclass

import numpy as np

from raysst.model.lesson import Array

CONFIDENCE = 0.8  # that a threshold's precision is what was asked, or more
_REFERENCES, _RANKED, _NEIGHBOURS = 2500, 500, 3


@dataclass(frozen=True)
class Record:
    """How the model did on rows that it had not learned, from the surest down."""

    confidence: Array  # (n,) on the saved model's own scale
    right: Array  # (n,)
    weights: Array  # (n,)

    @classmethod
    def of(cls, held: Array, labels: Array, weights: Array, pool: Array | None) -> "Record":
        """From the probabilities of held-out rows.

        If other models made those, only their order carries over: a row takes the confidence
        that stands at its rank among the saved model's probabilities for the `pool`.
        """
        order = np.argsort(-held.max(1), kind="stable")
        confidence, weights = held.max(1)[order], weights[order]
        if pool is not None and len(order):
            confidence = np.quantile(
                pool.max(1), np.clip(1 - weights.cumsum() / weights.sum(), 0, 1)
            )
        return cls(confidence, (held.argmax(1) == labels)[order], weights)

    def curve(self) -> tuple[Array, Array, Array]:
        """Down to each row: the share answered, its precision, and a lower bound on that.

        The bound is Jeffreys's, for as many rows as the weighted ones are worth.
        """
        from scipy.special import betaincinv

        answered = self.weights.cumsum()
        precision = (self.weights * self.right).cumsum() / answered
        worth = answered**2 / np.square(self.weights).cumsum()
        bound = betaincinv(worth * precision + 0.5, worth * (1 - precision) + 0.5, 1 - CONFIDENCE)
        return answered / self.weights.sum(), precision, bound

    def threshold(self, precision: float) -> tuple[float, float] | None:
        """The lowest confidence that gives `precision`, and the share of rows that reach it."""
        coverage, _, bound = self.curve()
        last_of_ties = np.diff(self.confidence, append=-1) < 0
        passing = np.flatnonzero((bound >= precision) & last_of_ties)
        if len(passing) == 0:
            return None
        return float(self.confidence[passing[-1]]), float(coverage[passing[-1]])


@dataclass(frozen=True)
class Familiar:
    """The features of some training texts, and how far from those the others lie."""

    centre: Array  # (width,)
    references: Array  # (m, width) of unit length
    distances: Array  # (n,) rising

    @classmethod
    def of(cls, labeled: Array, pool: Array, rng: np.random.Generator) -> "Familiar":
        ranked, rest = np.split(rng.permutation(pool), [min(_RANKED, len(pool) // 4)])
        chosen = np.concatenate([rng.permutation(labeled), rest])[:_REFERENCES]
        centre = chosen.mean(0)
        bare = cls(centre, _unit(chosen - centre).astype(np.float16), np.empty(0))
        return cls(centre, bare.references, np.sort(bare._distances(ranked)))

    def unfamiliar(self, features: Array) -> Array:
        """About the share of the pool's texts that lie nearer. Beyond them all, it still rises."""
        knots = np.concatenate([[0], self.distances, [2]])
        ranks: Array = np.interp(self._distances(features), knots, np.linspace(0, 1, len(knots)))
        return ranks

    def _distances(self, features: Array) -> Array:
        alike = _unit(features - self.centre) @ self.references.T.astype(np.float32)
        distances: Array = 1 - np.sort(alike, axis=1)[:, -_NEIGHBOURS:].mean(1)
        return distances


@dataclass(frozen=True)
class Assurance:
    record: Record
    familiar: Familiar


def _unit(vectors: Array) -> Array:
    unit: Array = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return unit
