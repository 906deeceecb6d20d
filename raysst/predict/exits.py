"""Early exits: heads on a model's inner layers, which have learned its own logits on the pool."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array
from raysst.core.target import Target
from raysst.predict.bert import Bert
from raysst.predict.tokens import Tokens


@dataclass(frozen=True)
class Exits:
    """One for each stage but the last. A row takes the first at which its lead is large enough."""

    weights: Array  # (exits, width, classes)
    biases: Array  # (exits, classes)
    leads: Array  # (exits,) in logits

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
