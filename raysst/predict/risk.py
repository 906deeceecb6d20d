"""How sure a finished model must be for its answers to be right as often as is asked."""

from dataclasses import dataclass, replace

import numpy as np

from raysst.core.arrays import Array

SURE = 0.95
"""The confidence level of each threshold's test. The lowest that passes holds nine times in ten."""


@dataclass(frozen=True)
class SelectiveRisk:
    """How the model did on rows that it had not learned: (n,) each, from the surest row down."""

    confidence: Array  # on the saved model's own scale
    coverage: Array  # the share of the pool that is answered down to here
    precision: Array  # counted on the held-out rows down to here
    rows: Array  # how many those are, in rows of equal weight
    in_scope: Array  # the share of the answered pool rows that belong to some class
    bound: Array  # a lower one, on the precision in the pool

    @classmethod
    def counted(cls, **counts: Array) -> "SelectiveRisk":
        """From every field but the bound."""
        bare = cls(**counts, bound=np.empty(0))
        return replace(bare, bound=bare._bound(1.0))

    @classmethod
    def of(
        cls,
        confidence: Array,
        right: Array,
        weights: Array,
        pool: Array,
        out_of_scope: Array,
        answerable: Array,
        same_model: bool,
    ) -> "SelectiveRisk":
        """From the held-out rows' outcomes, and the saved model's confidence in the pool.

        If other models scored the held-out rows, only their order carries over: a row takes the
        confidence that stands at its rank in the pool. `out_of_scope` holds each pool row's chance
        of having no class, and `answerable` whether it is familiar enough to be answered at all.
        """
        if len(right) == 0:
            return cls(*np.empty((6, 0)))
        order = np.argsort(-confidence, kind="stable")
        confidence, right = confidence[order].astype(float), right[order]
        weights = weights[order]
        mass = weights.cumsum()
        if not same_model:
            ranks = (1 - mass / mass[-1]).clip(0)
            confidence = np.quantile(
                pool.astype(float), ranks, weights=1 - out_of_scope + 1e-9, method="inverted_cdf"
            )
        surest = np.argsort(-pool[answerable], kind="stable")
        answered = np.searchsorted(-pool[answerable][surest], -confidence, side="right")
        classless = np.append(0, out_of_scope[answerable][surest].cumsum())[answered]
        return cls.counted(
            confidence=confidence,
            coverage=answered / len(pool),
            precision=(weights * right).cumsum() / mass,
            rows=mass**2 / np.square(weights).cumsum(),
            in_scope=1 - classless / answered.clip(1),
        )

    @property
    def best(self) -> float:
        """The highest precision that can be promised, in hundredths."""
        return float(np.floor(100 * self.bound[self._last_of_ties].max(initial=0)) / 100)

    def threshold(self, precision: float) -> tuple[float, float] | None:
        """The lowest confidence that gives `precision`, and the share of rows that reach it."""
        passing = np.flatnonzero((self.bound >= precision) & self._last_of_ties)
        if len(passing) == 0:
            return None
        return float(self.confidence[passing[-1]]), float(self.coverage[passing[-1]])

    def shortfall(self, precision: float) -> str:
        """Why a precision cannot be promised, and what can."""
        said = self.obstacle(precision)
        if self.best >= 0.5 and (found := self.threshold(self.best)):
            least = shown_threshold(found[0])
            said += f" A precision of {self.best:g} can be had now, from a confidence of {least}."
        return said

    def obstacle(self, precision: float) -> str:
        if (count := len(self.rows)) == 0:
            fewest = int(np.ceil(np.log(1 - SURE) / np.log(precision)))
            return (
                "The run held out no row with a trusted label. Train again with new labeled or dev "
                f"rows: a precision of {precision:g} takes at least {fewest:,}."
            )
        if more := self.more_rows_for(precision):
            return (
                f"The held-out rows ({count:,}) are too few to vouch for a precision of "
                f"{precision:g}. About {more:,} more labeled rows, drawn at random, would do if "
                "they go as well."
            )
        why = "the model is wrong too often"
        if self.in_scope.min() < 1:
            why += ", or they may be rows of no class"
        return (
            f"A precision of {precision:g} is out of reach: even among its surest answers, {why}."
        )

    def more_rows_for(self, precision: float) -> int | None:
        """The further held-out rows that would vouch for it, if they went as these did."""
        # A few rows at the very top, all of them right, promise nothing.
        enough = np.arange(1, len(self.rows) + 1) >= len(self.rows) / 5
        for times in np.geomspace(1.1, 200, 60):
            if (self._bound(times)[enough] >= precision).any():
                return int(np.ceil((times - 1) * len(self.rows) / 10) * 10)
        return None

    @property
    def _last_of_ties(self) -> Array:
        return np.diff(self.confidence, append=-1) < 0

    def _bound(self, times: float) -> Array:
        """The Clopper-Pearson lower bound, if there were that many times the rows.

        The share in scope is known from no more rows than the precision is, so it is bounded too.
        """
        from scipy.special import betaincinv

        right, rows = self.precision * self.in_scope * self.rows * times, self.rows * times
        bound: Array = betaincinv(right.clip(1e-9), rows - right + 1, 1 - SURE)
        return bound


def shown_threshold(confidence: float) -> str:
    """With three digits after any leading nines."""
    return f"{confidence:.{3 + int(-np.log10(max(1 - confidence, 1e-6)))}f}"
