"""How unlike the rows that a model was made for a text is. It keeps no single row's features."""

from dataclasses import dataclass, replace

import numpy as np

from raysst.core.arrays import Array, softmax, unit

_SUMMARISED, _RANKED = 3000, 500  # pool rows
_ROWS_AN_AXIS, _MOST_AXES = 40, 32  # more axes would remember single rows
_ROWS_A_CLUSTER, _FEWEST_A_CLUSTER = 15, 6
_SAME = 0.25  # of the usual distance to the nearest row: a row that is closer is a copy
_SHARPNESS = 15.0  # of a text's pull to its nearest clusters
_STEPS = 200  # quantiles of the pool's scores
_ANSWERED = 0.9  # where the pool has rows of no class, `--precision` answers up to this rank


@dataclass(frozen=True)
class NoveltyDetector:
    """An out-of-distribution score: the sum of three terms, the first two standardised on the pool.

    The model's entropy detects a new class. The PCA reconstruction error detects a new domain.
    The third term is the out-of-scope share of the nearest k-means clusters of the pool.
    """

    mean: Array  # (width,) of the rows in scope
    axes: Array  # (width, k) their principal ones
    middle: Array  # (width,) the mean of all rows
    clusters: Array  # (m, width) directions from there. None, if all rows are in scope
    out_of_scope: Array  # (m,) the share of each one's rows that is
    offsets: Array  # (2,)
    spreads: Array  # (2,)
    usual: Array  # rising quantiles of the sum, over rows in scope that shaped none of the above

    @classmethod
    def of(
        cls,
        features: Array,
        entropy: Array,
        out_of_scope: Array,
        groups: Array,
        rng: np.random.Generator,
    ) -> "NoveltyDetector":
        """From the pool's rows, the model's entropy on each, and its chance of having no class.

        A summary of copies is the text itself, so each of the `groups` of copies counts once.
        """
        order = rng.permutation(len(features))
        ranked, shaping = np.split(order, [min(_RANKED, len(order) // 4)])
        shaping = shaping[np.sort(np.unique(groups[shaping], return_index=True)[1])][:_SUMMARISED]
        shaping = shaping[_distinct(unit(features[shaping]))]
        rows, chances = unit(features[shaping]), out_of_scope[shaping]
        weights = 1 - chances + 1e-9
        middle, mean = np.zeros((2, rows.shape[1]), np.float32)
        if len(rows) >= _FEWEST_A_CLUSTER:
            middle = mean = rows.mean(0)
            # The two means differ by this mix of the rows, which no few of them may make up.
            mix = np.abs(weights / weights.sum() - 1 / len(rows))
            if _FEWEST_A_CLUSTER * mix.max() <= mix.sum() / 2:
                mean = np.average(rows, 0, weights).astype(np.float32)
        count = min(int(weights.sum()) // _ROWS_AN_AXIS, _MOST_AXES, len(mean) // 4)
        _, axes = np.linalg.eigh(((rows - mean).T * weights) @ (rows - mean))
        axes = axes[:, len(mean) - count :].astype(np.float32)
        clusters, shares = _clusters(unit(rows - middle), chances, rng)
        bare = cls(mean, axes, middle, clusters, shares, np.zeros(2), np.ones(2), np.zeros(1))
        ranked = ranked[out_of_scope[ranked] < 0.5]
        if len(ranked) < 2:
            return bare
        terms = bare._terms(features[ranked], entropy[ranked])
        scaled = replace(bare, offsets=terms.mean(0), spreads=terms.std(0).clip(1e-3))
        sums = scaled._sum(features[ranked], entropy[ranked])
        return replace(scaled, usual=np.quantile(sums, np.linspace(0, 1, min(_STEPS, len(sums)))))

    @property
    def most_answered(self) -> float:
        """The `unfamiliar` beyond which `--precision` answers no row."""
        return _ANSWERED if len(self.clusters) else np.inf

    def unfamiliar(self, features: Array, entropy: Array) -> Array:
        """About the share of the rows in scope that score lower. Beyond all, it still rises."""
        knots = np.concatenate([[self.usual[0] - 10], self.usual, [self.usual[-1] + 200]])
        sums = self._sum(features, entropy)
        ranks: Array = np.interp(sums, knots, np.linspace(0, 1, len(knots)))
        return ranks

    def _sum(self, features: Array, entropy: Array) -> Array:
        entropy_term, distance = ((self._terms(features, entropy) - self.offsets) / self.spreads).T
        # Within its usual range, the distance says less than the entropy does.
        total: Array = entropy_term + 0.2 * distance + 3 * (distance - 1.5).clip(0)
        if len(self.clusters):
            likeness = unit(unit(features) - self.middle) @ self.clusters.T
            total += 10 * softmax(_SHARPNESS * likeness) @ self.out_of_scope
        return total

    def _terms(self, features: Array, entropy: Array) -> Array:
        centred = unit(features) - self.mean
        outside = np.square(centred - centred @ self.axes @ self.axes.T).sum(1)
        terms: Array = np.log(np.column_stack([entropy, outside]).astype(float) + 1e-12)
        return terms


def _distinct(rows: Array) -> Array:
    """False where the encoder reads a row much as an earlier one, as if only their ends differ."""
    distances = 1 - rows @ rows.T
    np.fill_diagonal(distances, 2)
    radius = max(_SAME * np.quantile(distances.min(1), 0.75), 1e-5)
    distinct: Array = ~np.tril(distances < radius).any(1)
    return distinct


def _clusters(directions: Array, chances: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Their directions, and each one's mean chance. A small one would give its rows away."""
    if not chances.any() or len(directions) < _ROWS_A_CLUSTER:
        return directions[:0], chances[:0]
    from sklearn.cluster import KMeans

    count = len(directions) // _ROWS_A_CLUSTER
    found = KMeans(count, max_iter=20, random_state=int(rng.integers(2**31))).fit(directions)
    members = found.labels_ == np.arange(count)[:, None]
    members = members[members.sum(1) >= _FEWEST_A_CLUSTER]
    return unit(members @ directions), members @ chances / members.sum(1)
