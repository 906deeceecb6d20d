"""When a finished model may be trusted: how sure it must be, and what its texts were like."""

from dataclasses import dataclass, replace

import numpy as np

from raysst.model.lesson import Array

_SURE = 0.85  # that a threshold's precision is what was asked, or more
_FEWEST_ROWS = 15  # above a threshold
_REFERENCES, _RANKED, _NEIGHBOURS = 2000, 500, 3


@dataclass(frozen=True)
class Record:
    """How the model did on rows that it had not learned: (n,) each, from the surest row down."""

    confidence: Array  # on the saved model's own scale
    coverage: Array
    precision: Array
    bound: Array  # a lower one, on the precision

    @classmethod
    def of(cls, held: Array, labels: Array, weights: Array, pool: Array | None) -> "Record":
        """From the probabilities of held-out rows.

        If other models made those, only their order carries over: a row takes the confidence
        that stands at its rank among the saved model's probabilities for the `pool`.
        """
        if len(labels) == 0:
            return cls(*np.empty((4, 0)))
        order = np.argsort(-held.max(1), kind="stable")
        confidence, right = held.max(1)[order].astype(float), (held.argmax(1) == labels)[order]
        weights = weights[order] / weights.mean()
        coverage = (weights.cumsum() / weights.sum()).clip(max=1)
        precision = (weights * right).cumsum() / weights.cumsum()
        bound = _lower_bound(confidence, right, weights, precision)
        return cls(
            confidence if pool is None else np.quantile(pool.max(1), 1 - coverage),
            coverage,
            precision,
            bound,
        )

    def threshold(self, precision: float) -> tuple[float, float] | None:
        """The lowest confidence that gives `precision`, and the share of rows that reach it."""
        last_of_ties = np.diff(self.confidence, append=-1) < 0
        passing = np.flatnonzero((self.bound >= precision) & last_of_ties)
        if len(passing) == 0:
            return None
        return float(self.confidence[passing[-1]]), float(self.coverage[passing[-1]])


def _lower_bound(confidence: Array, right: Array, weights: Array, precision: Array) -> Array:
    """Of a logistic curve of being right against confidence, by the delta method.

    All rows shape the curve, so one unlucky mistake among the surest does not rule them out.
    Where the curve fits badly, Jeffreys's upper bound on the rows' own precision caps it.
    """
    from scipy.special import betaincinv, expit, logit, ndtri

    odds = logit(confidence.clip(1e-6, 1 - 1e-6))
    inputs = np.stack([np.ones(len(odds)), (odds - odds.mean()) / max(odds.std(), 1e-6)], 1)
    fit, pull, answered = np.zeros(2), np.diag([0.05, 0.3]), weights.cumsum()
    for _ in range(30):  # Newton's method, which unlike scikit-learn takes rows that are all right
        chance = expit(inputs @ fit)
        slopes = inputs * (weights * chance * (1 - chance))[:, None]
        inverse = np.linalg.inv(slopes.T @ inputs + pull)
        fit += inverse @ (inputs.T @ (weights * (right - chance)) - pull @ fit)
    covariance = inverse @ ((slopes * weights[:, None]).T @ inputs + pull) @ inverse
    mean = ((weights * chance).cumsum() / answered).clip(1e-12, 1 - 1e-12)
    gradient = slopes.cumsum(0) / (answered * mean * (1 - mean))[:, None]
    error = np.sqrt((gradient @ covariance * gradient).sum(1))
    worth = answered**2 / np.square(weights).cumsum()  # in rows of equal weight
    cap = betaincinv(worth * precision + 0.5, worth * (1 - precision) + 0.5, _SURE)
    return np.where(
        worth >= _FEWEST_ROWS, np.minimum(expit(logit(mean) - ndtri(_SURE) * error), cap), 0
    )


@dataclass(frozen=True)
class Familiar:
    """The features of some training texts, and how far from those the pool's others lie.

    Three distances are summed, each in units of its spread. Those to the nearest labeled text and
    to the nearest of any find a new class. Mahalanobis's finds a new domain.
    """

    labeled: Array  # (m, width) of unit length
    pool: Array
    mean: Array  # (width,)
    whitening: Array  # (width, width)
    spreads: Array  # (3,)
    usual: Array  # (n,) rising: the sum for pool texts that are not among the above

    @classmethod
    def of(cls, labeled: Array, pool: Array, rng: np.random.Generator) -> "Familiar":
        ranked, others = np.split(rng.permutation(len(pool)), [min(_RANKED, len(pool) // 4)])
        labeled, rest = (
            _unit(own).astype(np.float16) for own in (labeled, pool[others[:_REFERENCES]])
        )
        both = np.concatenate([labeled, rest]).astype(np.float32)
        variances, axes = np.linalg.eigh(np.cov(both.T, bias=True))
        # With fewer texts than features, most directions only seem to be empty.
        floor = variances.mean() * max(0.01, both.shape[1] / len(both) - 0.25) + 1e-12
        whitening = (axes / np.sqrt(variances.clip(0) + floor)).astype(np.float32)
        bare = cls(labeled, rest, both.mean(0), whitening, np.ones(3), np.empty(0))
        if len(ranked) < 2:
            return bare
        distances = bare._distances(pool[ranked])
        spreads = distances.std(0).clip(1e-6)
        return replace(bare, spreads=spreads, usual=np.sort((distances / spreads).sum(1)))

    def unfamiliar(self, features: Array) -> Array:
        """About the share of the pool's texts that lie nearer. Beyond them all, it still rises."""
        far = (self._distances(features) / self.spreads).sum(1)
        knots = np.concatenate([[0], self.usual, [3 * self.usual.max(initial=1)]])
        ranks: Array = np.interp(far, knots, np.linspace(0, 1, len(knots)))
        return ranks

    def _distances(self, features: Array) -> Array:
        unit = _unit(features)
        labeled, pool = (1 - unit @ own.T.astype(np.float32) for own in (self.labeled, self.pool))
        nearest = np.sort(np.hstack([labeled, pool]), axis=1)[:, :_NEIGHBOURS]
        whitened = np.linalg.norm((unit - self.mean) @ self.whitening, axis=1)
        return np.stack([(labeled if labeled.size else pool).min(1), nearest.mean(1), whitened], 1)


@dataclass(frozen=True)
class Assurance:
    record: Record
    familiar: Familiar


def _unit(vectors: Array) -> Array:
    unit: Array = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
    return unit
