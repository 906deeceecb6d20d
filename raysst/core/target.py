"""What a model predicts: how labels are encoded, learned, decided and scored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import entr, expit, logit, softmax

from raysst.core.arrays import Array
from raysst.core.labels import given, same

_TINY = 1e-30


@dataclass(frozen=True)
class Target(ABC):
    """Logits and probabilities have the classes on their last axis.

    `loss` and `activation` take torch's tensors. They call only the tensors' own methods, so this
    module needs no torch.
    """

    names: tuple[str, ...]
    several: ClassVar[bool] = False  # whether a row may have several labels

    def __len__(self) -> int:
        return len(self.names)

    @abstractmethod
    def encode(self, labels: Array) -> Array:
        """Training targets, (n, classes). A row with no label is all zeros."""

    @abstractmethod
    def balanced_weights(self, targets: Array) -> Array:
        """A weight for each term of `loss`, with mean 1, under which classes count equally."""

    @abstractmethod
    def loss(self, targets: Any, logits: Any) -> Any:
        """The cross-entropy of each row, or of each of its labels."""

    @abstractmethod
    def log_likelihood(self, targets: Array, probabilities: Array) -> Array:
        """Of each row's targets."""

    @abstractmethod
    def activation(self, logits: Any) -> Any:
        """`probabilities`, for a tensor."""

    @abstractmethod
    def probabilities(self, logits: Array) -> Array: ...

    @abstractmethod
    def logits(self, probabilities: Array) -> Array: ...

    @abstractmethod
    def decide(self, probabilities: Array) -> Array:
        """The predicted labels."""

    @abstractmethod
    def chance_of(self, labels: Array, probabilities: Array) -> Array:
        """That each row has just these labels."""

    @abstractmethod
    def shift_to(self, shares: Array, logits: Array) -> Array:
        """What to add to these logits, for each class's mean probability to be its share."""

    @abstractmethod
    def shifted(self, shift: Array) -> Self:
        """The target that decides for logits with this shift as this one does without it."""

    @abstractmethod
    def margins(self, probabilities: Array) -> Array:
        """How far each decision is from a tie, from 0 to 1."""

    @abstractmethod
    def leads(self, logits: Array) -> Array:
        """How far a row's logits must move to change its decision."""

    @abstractmethod
    def uncertainty(self, probabilities: Array) -> Array:
        """Each row's entropy, in nats."""

    @abstractmethod
    def macro_f1(self, labels: Array, predicted: Array) -> float:
        """Over the classes in `labels`: a class with no rows has no F1."""

    @abstractmethod
    def scores(
        self, labels: Array, predicted: Array, weights: Array | None = None
    ) -> dict[str, Any]:
        """The scores that metrics.json holds. `weights` are the rows'."""

    @abstractmethod
    def written(self, labels: Array) -> Array:
        """Each row's labels as a table's cell. It is empty for a row with none given."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """As JSON, for `target_from`."""

    def predict(self, logits: Array) -> Array:
        return self.decide(self.probabilities(logits))

    def confidence(self, probabilities: Array) -> Array:
        """The probability that each decision is right."""
        return self.chance_of(self.decide(probabilities), probabilities)

    def ensemble(self, logits: Array, temperature: float = 1.0) -> Array:
        """The members' mean probabilities, from (members, n, classes) to (n, classes)."""
        mean: Array = self.probabilities(logits / temperature).mean(0)
        return mean


@dataclass(frozen=True)
class OneOf(Target):
    """Each row has one class, and its label is that class's number.

    The static methods also serve the statistics that hold only for this form, such as a noise
    matrix or the estimate of class shares.
    """

    # Each class's probability counts this many times in a decision. None: all count once.
    favour: tuple[float, ...] | None = None

    def encode(self, labels: Array) -> Array:
        one_hot: Array = (labels[..., None] == np.arange(len(self))).astype(np.float32)
        return one_hot

    def balanced_weights(self, targets: Array) -> Array:
        labels = targets.argmax(-1)
        weights = 1 / np.bincount(labels)[labels]
        scaled: Array = weights / weights.mean()
        return scaled

    def loss(self, targets: Any, logits: Any) -> Any:
        return -(targets * logits.log_softmax(-1)).sum(-1)

    def log_likelihood(self, targets: Array, probabilities: Array) -> Array:
        logs: Array = (targets * np.log(probabilities + _TINY)).sum(-1)
        return logs

    def activation(self, logits: Any) -> Any:
        return logits.softmax(-1)

    @staticmethod
    def probabilities(logits: Array) -> Array:
        probabilities: Array = softmax(logits, axis=-1)
        return probabilities

    @staticmethod
    def logits(probabilities: Array) -> Array:
        logits: Array = np.log(probabilities + 1e-12)
        return logits

    @staticmethod
    def likeliest(probabilities: Array) -> Array:
        return np.asarray(probabilities.argmax(-1))

    def decide(self, probabilities: Array) -> Array:
        return self.likeliest(probabilities * self.favour if self.favour else probabilities)

    def chance_of(self, labels: Array, probabilities: Array) -> Array:
        chances = np.take_along_axis(probabilities, labels[..., None], -1)[..., 0]
        return np.where(labels >= 0, chances, 0)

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

    def margins(self, probabilities: Array) -> Array:
        favoured = probabilities * (self.favour or 1)
        return _ahead(favoured / favoured.sum(-1, keepdims=True))

    def leads(self, logits: Array) -> Array:
        return _ahead(logits + np.log(self.favour or 1))

    def uncertainty(self, probabilities: Array) -> Array:
        nats: Array = entr(probabilities).sum(-1)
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
        return _scores(self.names, labels, predicted, weights, present, support)

    def written(self, labels: Array) -> Array:
        cells: Array = np.array([*self.names, ""], object)[labels]
        return cells

    def stored(self) -> dict[str, Any]:
        return {"labels": self.names, "favour": self.favour}


@dataclass(frozen=True)
class AnyOf(Target):
    """Each row has any number of the classes, and each class is a yes-or-no problem.

    A label is predicted above a probability of one half: its threshold is part of its bias.
    """

    none: str = ""  # marks a row of no class. Without it, each row gets its likeliest class
    several: ClassVar[bool] = True

    def encode(self, labels: Array) -> Array:
        if labels.ndim == 1:
            return np.zeros((len(labels), len(self)), np.float32)
        return labels.clip(0).astype(np.float32)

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
        ayes, noes = (np.log(chance + _TINY) for chance in (probabilities, 1 - probabilities))
        logs: Array = (targets * ayes + (1 - targets) * noes).sum(-1)
        return logs

    def activation(self, logits: Any) -> Any:
        return logits.sigmoid()

    @staticmethod
    def probabilities(logits: Array) -> Array:
        probabilities: Array = expit(logits)
        return probabilities

    @staticmethod
    def logits(probabilities: Array) -> Array:
        logits: Array = logit(probabilities.clip(1e-7, 1 - 1e-7))
        return logits

    def decide(self, probabilities: Array) -> Array:
        present = probabilities > 0.5
        if not self.none:
            np.put_along_axis(present, probabilities.argmax(-1)[..., None], True, -1)
        return present.astype(np.int8)

    def chance_of(self, labels: Array, probabilities: Array) -> Array:
        chances = np.where(labels > 0, probabilities, 1 - probabilities).prod(-1) * given(labels)
        if self.none:
            return np.asarray(chances)
        some = -np.expm1(np.log1p(-probabilities.astype(float).clip(_TINY, 1 - 1e-12)).sum(-1))
        return np.asarray((chances / some).clip(max=1))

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

    def uncertainty(self, probabilities: Array) -> Array:
        nats: Array = (entr(probabilities) + entr(1 - probabilities)).sum(-1)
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
        scores = _scores(self.names, labels, predicted, weights, present, support[present])
        return scores | {"micro_f1": float(micro)}

    def listed(self, labels: Array) -> list[list[str]]:
        """Each row's labels by name. The list is empty for a row with none given."""
        none, rows = [self.none] * bool(self.none), zip(labels, given(labels), strict=True)
        return [
            [self.names[code] for code in np.flatnonzero(row)] or list(none) if known else []
            for row, known in rows
        ]

    def written(self, labels: Array) -> Array:
        return np.array([",".join(names) for names in self.listed(labels)], object)

    def stored(self) -> dict[str, Any]:
        return {"labels": self.names, "multi_label": True, "none": self.none}


def target_from(stored: Mapping[str, Any]) -> Target:
    names, favour = tuple(stored["labels"]), stored.get("favour")
    if stored.get("multi_label"):
        return AnyOf(names, stored["none"])
    return OneOf(names, favour and tuple(favour))


def _ahead(values: Array) -> Array:
    second, first = np.partition(values, -2)[:, -2:].T
    return np.asarray(first - second)


def _scores(
    names: tuple[str, ...],
    labels: Array,
    predicted: Array,
    weights: Array | None,
    present: Array,
    support: Array,
) -> dict[str, Any]:
    """Over the classes that are `present`, each with that many rows."""
    from sklearn.metrics import precision_recall_fscore_support  # slow to import

    precision, recall, f1, _ = precision_recall_fscore_support(
        labels,
        predicted,
        labels=present if len(present) else None,
        sample_weight=weights,
        zero_division=0,
    )
    columns = {"f1": f1, "precision": precision, "recall": recall, "support": support}
    per_class = {
        names[code]: {name: column[at].item() for name, column in columns.items()}
        for at, code in enumerate(present)
    }
    accuracy = float(np.average(same(labels, predicted), weights=weights))
    return {"macro_f1": float(f1.mean()), "accuracy": accuracy, "per_class": per_class}
