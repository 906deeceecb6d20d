"""Several labels a row."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from raysst.core.arrays import Array, entropy_terms, sigmoid
from raysst.core.labels import given
from raysst.core.target.base import TINY, Target, scores_by_class


@dataclass(frozen=True)
class AnyOf(Target):
    """Each row has any number of the classes, and each class is a yes-or-no problem.

    A label is predicted above a probability of one half: its threshold is part of its bias.
    """

    none: str = ""  # marks a row of no class. Without it, each row gets its likeliest class
    several: ClassVar[bool] = True
    function: ClassVar[str] = "sigmoid"
    merging = np.maximum, np.maximum

    def encode(self, labels: Array) -> Array:
        if labels.ndim == 1:
            return np.zeros((len(labels), len(self)), np.float32)
        return labels.clip(0).astype(np.float32)

    def decode(self, targets: Array) -> Array:
        return targets.astype(np.int8)

    def has(self, labels: Array, code: int) -> Array:
        return labels[:, code] > 0

    def row_weights(self, labels: Array) -> Array:
        return np.ones(len(labels))

    def balanced_weights(self, targets: Array) -> Array:
        present = targets > 0.5
        ayes = present.sum(0).clip(1)
        odds = ((len(targets) - ayes).clip(1) / ayes).astype(np.float32)
        weights = np.where(present, odds, np.float32(1))
        scaled: Array = weights / weights.mean(0)
        return scaled

    def loss(self, targets: Any, logits: Any) -> Any:
        return logits.logaddexp(logits.new_zeros(())) - targets * logits

    def log_likelihood(self, targets: Array, probabilities: Array) -> Array:
        ayes, noes = (np.log(chance + TINY) for chance in (probabilities, 1 - probabilities))
        logs: Array = (targets * ayes + (1 - targets) * noes).sum(-1)
        return logs

    def activation(self, logits: Any) -> Any:
        return logits.sigmoid()

    @staticmethod
    def probabilities(logits: Array) -> Array:
        return sigmoid(logits)

    @staticmethod
    def logits(probabilities: Array) -> Array:
        chances = probabilities.clip(1e-7, 1 - 1e-7)
        return np.asarray(np.log(chances / (1 - chances)))

    def centred(self, logits: Array) -> Array:
        return logits

    def sharpened(self, logits: Array, times: float) -> Array:
        return np.asarray(logits * times**0.5)

    def scaled_c(self, c: float) -> float:
        """Each label has a head of its own, so their number does not matter."""
        return 6.0 * c

    def decide(self, probabilities: Array) -> Array:
        present = probabilities > 0.5
        if not self.none:
            np.put_along_axis(present, probabilities.argmax(-1)[..., None], True, -1)
        return present.astype(np.int8)

    def likelihood(self, labels: Array, probabilities: Array) -> Array:
        return np.where(given(labels), _agreeing(labels, probabilities).prod(-1), 0)

    def chance_of(self, labels: Array, probabilities: Array) -> Array:
        chances = self.likelihood(labels, probabilities)
        if self.none:
            return chances
        some = -np.expm1(np.log1p(-probabilities.astype(float).clip(TINY, 1 - 1e-12)).sum(-1))
        return np.asarray((chances / some).clip(max=1))

    def share_right(self, labels: Array, probabilities: Array) -> Array:
        named = labels.sum(1)
        right = (probabilities * labels).sum(1) / named.clip(1)
        return np.where(named, right, self.likelihood(labels, probabilities))

    def doubt(self, labels: Array, outputs: Array) -> Array:
        return np.asarray(np.abs(outputs + labels.mean(0) - labels).max(1))

    def shift_to(self, shares: Array, logits: Array) -> Array:
        """None, as a probability above one half is what gives a row a label."""
        return np.zeros(len(shares), np.float32)

    def shifted(self, shift: Array) -> Self:
        return self

    def margins(self, probabilities: Array) -> Array:
        margins: Array = np.abs(2 * probabilities - 1).min(-1)
        return margins

    def leads(self, logits: Array) -> Array:
        second, first = np.partition(logits, -2)[:, -2:].T
        if self.none:
            return np.asarray(np.abs(logits).min(-1))
        # The likeliest label is given whatever its logit, so it need only stay ahead.
        others = np.abs(np.sort(logits)[:, :-1]).min(-1)
        return np.asarray(np.where(second < 0, np.minimum(others, first - second), others))

    def support(self, answer: Array, logits: Array) -> Array:
        return np.asarray(logits[:, answer].sum(1) if answer.any() else -logits.max(1))

    def uncertainty(self, probabilities: Array) -> Array:
        nats: Array = (entropy_terms(probabilities) + entropy_terms(1 - probabilities)).sum(-1)
        return nats

    def macro_f1(self, labels: Array, predicted: Array) -> float:
        true, right = labels.sum(0), (labels & predicted).sum(0)
        f1 = 2 * right[true > 0] / (true + predicted.sum(0))[true > 0]
        return float(f1.mean()) if len(f1) else 0.0

    def scores(
        self, labels: Array, predicted: Array, weights: Array | None = None
    ) -> dict[str, Any]:
        """Accuracy is the share of rows whose labels are all right."""
        from sklearn.metrics import f1_score

        present, support = np.flatnonzero(labels.any(0)), labels.sum(0)
        micro = f1_score(labels, predicted, average="micro", sample_weight=weights, zero_division=0)
        scores = scores_by_class(self.names, labels, predicted, weights, present, support[present])
        return scores | {"micro_f1": float(micro)}

    def exceeds(self, labels: Array, others: Array) -> Array:
        return np.asarray((labels > others).any(1))

    def disagreement(self, labels: Array, predicted: Array, code: int) -> dict[str, Any]:
        """Also the rows that seem to lack it."""
        missing = self.has(predicted, code) & ~self.has(labels, code)
        return super().disagreement(labels, predicted, code) | {"missing": int(missing.sum())}

    def differences(self, labels: Array, predicted: Array, belief: Array) -> dict[str, Array]:
        """The label most in doubt, and those that the model would add and remove."""
        plain = AnyOf(self.names)
        return {
            "suspect": np.array(self.names, object)[_agreeing(labels, belief).argmin(1)],
            "add": plain.written(predicted > labels),
            "remove": plain.written(predicted < labels),
        }

    def answers(self, labels: Array) -> list[Any]:
        return self.listed(labels)

    def listed(self, labels: Array) -> list[list[str]]:
        none, rows = [self.none] * bool(self.none), zip(labels, given(labels), strict=True)
        return [
            [self.names[code] for code in np.flatnonzero(row)] or list(none) if known else []
            for row, known in rows
        ]

    def written(self, labels: Array) -> Array:
        return np.array([",".join(names) for names in self.listed(labels)], object)

    def stored(self) -> dict[str, Any]:
        return {"labels": self.names, "multi_label": True, "none": self.none}


def _agreeing(labels: Array, probabilities: Array) -> Array:
    """The probability that each label is as given, present or absent."""
    return np.where(labels > 0, probabilities, 1 - probabilities)
