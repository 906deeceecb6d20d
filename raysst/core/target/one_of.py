"""One class a row."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from raysst.core.arrays import Array, entropy_terms, softmax
from raysst.core.target.base import TINY, Target, scores_by_class


@dataclass(frozen=True)
class OneOf(Target):
    """Each row has one class, and its label is that class's number.

    The static methods also serve the statistics that hold only for this form, such as a noise
    matrix or the estimate of class shares.
    """

    # Each class's probability counts this many times in a decision. None: all count once.
    favour: tuple[float, ...] | None = None
    function: ClassVar[str] = "softmax"
    merging = np.logaddexp, np.add

    def encode(self, labels: Array) -> Array:
        one_hot: Array = (labels[..., None] == np.arange(len(self))).astype(np.float32)
        return one_hot

    def decode(self, targets: Array) -> Array:
        return np.nonzero(targets)[1]

    def has(self, labels: Array, code: int) -> Array:
        return np.asarray(labels == code)

    def row_weights(self, labels: Array) -> Array:
        return 1 / np.bincount(labels)[labels]

    def balanced_weights(self, targets: Array) -> Array:
        weights = self.row_weights(targets.argmax(-1))
        scaled: Array = weights / weights.mean()
        return scaled

    def loss(self, targets: Any, logits: Any) -> Any:
        return -(targets * logits.log_softmax(-1)).sum(-1)

    def log_likelihood(self, targets: Array, probabilities: Array) -> Array:
        logs: Array = (targets * np.log(probabilities + TINY)).sum(-1)
        return logs

    def activation(self, logits: Any) -> Any:
        return logits.softmax(-1)

    @staticmethod
    def probabilities(logits: Array) -> Array:
        return softmax(logits)

    @staticmethod
    def logits(probabilities: Array) -> Array:
        logits: Array = np.log(probabilities + 1e-12)
        return logits

    def centred(self, logits: Array) -> Array:
        return np.asarray(logits - logits.mean(1, keepdims=True))

    def sharpened(self, logits: Array, times: float) -> Array:
        return logits * times

    def scaled_c(self, c: float) -> float:
        """More classes need more directions of the feature space, and so a weaker penalty."""
        return float(c * np.sqrt(len(self) / 2))

    @staticmethod
    def likeliest(probabilities: Array) -> Array:
        return np.asarray(probabilities.argmax(-1))

    def decide(self, probabilities: Array) -> Array:
        return self.likeliest(probabilities * self.favour if self.favour else probabilities)

    def likelihood(self, labels: Array, probabilities: Array) -> Array:
        chances = np.take_along_axis(probabilities, labels[..., None], -1)[..., 0]
        return np.where(labels >= 0, chances, 0)

    def doubt(self, labels: Array, outputs: Array) -> Array:
        return np.asarray(outputs.max(1) - 2 * outputs[np.arange(len(labels)), labels])

    def shift_to(self, shares: Array, logits: Array) -> Array:
        shift, sample = np.zeros(len(shares), np.float32), logits[:: max(1, len(logits) // 20_000)]
        for _ in range(100 if len(logits) else 0):
            gap = np.log(shares) - np.log(self.probabilities(sample + shift).mean(0) + 1e-12)
            shift += gap
            if np.abs(gap).max() < 1e-3:
                break
        return shift

    def shifted(self, shift: Array) -> Self:
        return replace(self, favour=tuple(np.exp(-shift.astype(float)).tolist()))

    def merged(self, names: tuple[str, ...], codes: Array) -> Self:
        """A class is favoured as much as it is rare, and shares add up."""
        if not self.favour:
            return replace(self, names=names)
        favour = 1 / np.bincount(codes, np.reciprocal(self.favour))
        return replace(self, names=names, favour=tuple(favour.tolist()))

    def margins(self, probabilities: Array) -> Array:
        favoured = probabilities * (self.favour or 1)
        return _ahead(favoured / favoured.sum(-1, keepdims=True))

    def leads(self, logits: Array) -> Array:
        return _ahead(logits + np.log(self.favour or 1))

    def support(self, answer: Array, logits: Array) -> Array:
        return np.asarray(logits[:, answer][:, 0] - logits[:, ~answer].max(1))

    def uncertainty(self, probabilities: Array) -> Array:
        nats: Array = entropy_terms(probabilities).sum(-1)
        return nats

    def macro_f1(self, labels: Array, predicted: Array) -> float:
        # Not scikit-learn's: its input checks would dominate a permutation test.
        right = np.bincount(labels[labels == predicted], minlength=len(self))
        true = np.bincount(labels, minlength=len(self))
        either = true + np.bincount(predicted, minlength=len(self))
        return float(np.mean(2 * right[true > 0] / either[true > 0]))

    def scores(
        self, labels: Array, predicted: Array, weights: Array | None = None
    ) -> dict[str, Any]:
        present, support = np.unique(labels, return_counts=True)
        return scores_by_class(self.names, labels, predicted, weights, present, support)

    def ranking_scores(
        self, labels: Array, probabilities: Array, weights: Array | None = None
    ) -> dict[str, float]:
        """With two classes. The precision is that of the rarer one among these rows."""
        if len(self) != 2 or len(set(labels)) != 2:
            return {}
        from sklearn.metrics import average_precision_score, roc_auc_score

        rare = int(np.average(labels, weights=weights) <= 0.5)
        return {
            key: float(score(labels == rare, probabilities[:, rare], sample_weight=weights))
            for key, score in (
                ("average_precision", average_precision_score),
                ("auroc", roc_auc_score),
            )
        }

    def listed(self, labels: Array) -> list[list[str]]:
        return [[name] if name else [] for name in self.written(labels)]

    def written(self, labels: Array) -> Array:
        cells: Array = np.array([*self.names, ""], object)[labels]
        return cells

    def stored(self) -> dict[str, Any]:
        return {"labels": self.names, "favour": self.favour}


def _ahead(values: Array) -> Array:
    second, first = np.partition(values, -2)[:, -2:].T
    return np.asarray(first - second)
