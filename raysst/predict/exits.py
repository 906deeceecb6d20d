"""Early exits: heads on a model's inner layers, which have learned its own logits on the pool."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import same
from raysst.core.target import Target
from raysst.predict.bert import Bert
from raysst.predict.tokens import Tokens

FEWEST_ROWS = 300
_BUDGET = 0.006  # the share of answers that exits may change. Fewer bits change some more
_RIDGE = np.geomspace(1e-3, 1, 7)


@dataclass(frozen=True)
class Exits:
    """One for each stage but the last. A row takes the first at which its lead is large enough."""

    weights: Array  # (exits, width, classes)
    biases: Array  # (exits, classes)
    leads: Array  # (exits,) in logits

    @classmethod
    def of(cls, inner: Array, logits: Array, target: Target) -> tuple["Exits", Array, Array]:
        """From the rows' features at each exit, (exits, n, width), and the model's logits.

        Also each row's exit and its logits there, as if no head had learned that row. A row that
        takes none has the number after the last, and the model's logits.
        """
        centred = logits if target.several else logits - logits.mean(1, keepdims=True)
        heads = (_ridge(features.astype(float), centred) for features in inner)
        weights, biases, held = map(np.array, zip(*heads, strict=True))
        # A lead counts in units of its exit's own error, so that one threshold serves all.
        errors = np.sqrt(np.square(held - centred).mean((1, 2))).clip(1e-6)
        sure = np.array([target.leads(each) for each in held]) / errors[:, None]
        sure, held = np.vstack([sure, np.full(len(logits), np.inf)]), np.vstack([held, [centred]])
        wrong = np.array([~same(target.predict(each), target.predict(logits)) for each in held])
        rows, threshold = np.arange(len(logits)), 1e9

        def first_exits(threshold: float) -> Array:
            return np.asarray((sure >= threshold).argmax(0))

        for lower in np.geomspace(20, 1, 120):
            if wrong[first_exits(lower), rows].sum() + 1 > _BUDGET * len(rows):
                break
            threshold = lower
        taken = first_exits(threshold)
        exits = cls(weights.astype("f"), biases.astype("f"), threshold * errors)
        return exits, taken, held[taken, rows]

    def logits(
        self, bert: Bert, tokens: Tokens, last: Callable[[Array], Array], target: Target
    ) -> Array:
        """`last` is the model's own head."""
        early = np.full((len(tokens), self.biases.shape[1]), np.nan, np.float32)

        def stays(stage: int, rows: Array, features: Array) -> Array:
            logits = features.astype(float) @ self.weights[stage] + self.biases[stage]
            leaves: Array = target.leads(logits) >= self.leads[stage]
            early[rows[leaves]] = logits[leaves]
            return ~leaves

        features = bert.features(tokens, True, stays)
        return np.where(np.isnan(early), last(features), early)


def inner_features(bert: Bert, tokens: Tokens) -> tuple[Array, Array]:
    """At each exit and at the end, in 8 bits, as `--fast` has them."""
    inner: dict[int, Array] = {}

    def stays(stage: int, rows: Array, features: Array) -> Array:
        inner.setdefault(stage, np.empty((len(tokens), features.shape[1]), "f"))[rows] = features
        return np.ones(len(rows), bool)

    last = bert.features(tokens, True, stays)
    return np.array(list(inner.values())), last


def _ridge(features: Array, targets: Array) -> tuple[Array, Array, Array]:
    """The weights, the bias, and each row's leave-one-out prediction, at the best penalty."""
    mean, offset = features.mean(0), targets.mean(0)
    left, values, right = np.linalg.svd(features - mean, full_matrices=False)
    along, fits = left.T @ (targets - offset), []
    for penalty in _RIDGE * np.square(values).mean() + 1e-12:
        shrunk = values**2 / (values**2 + penalty)
        leverage = np.square(left) @ shrunk + 1 / len(features)
        missed = (targets - offset - (left * shrunk) @ along) / (1 - leverage[:, None])
        fits.append((np.square(missed).mean(), penalty, missed))
    _, penalty, missed = min(fits, key=lambda fit: fit[0])
    weights = (right.T * (values / (values**2 + penalty))) @ along
    return weights, offset - mean @ weights, targets - missed
