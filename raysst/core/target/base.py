"""What every form of labels can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import same

TINY = 1e-30


@dataclass(frozen=True)
class Target(ABC):
    """Logits and probabilities have the classes on their last axis.

    `loss` and `activation` take torch's tensors. They call only the tensors' own methods, so this
    module needs no torch.
    """

    names: tuple[str, ...]
    several: ClassVar[bool] = False  # whether a row may have several labels
    function: ClassVar[str]  # the usual name of `activation`
    measure: ClassVar[str] = "macro_f1"  # the score that a verdict goes by
    # What makes one class of several: of their logits, and of their probabilities.
    merging: ClassVar[tuple[np.ufunc, np.ufunc]]

    def __len__(self) -> int:
        return len(self.names)

    @abstractmethod
    def encode(self, labels: Array) -> Array:
        """Training targets, (n, classes). A row with no label is all zeros."""

    @abstractmethod
    def decode(self, targets: Array) -> Array:
        """The labels that `encode` made these targets of."""

    @abstractmethod
    def has(self, labels: Array, code: int) -> Array:
        """Which rows have that class."""

    @abstractmethod
    def row_weights(self, labels: Array) -> Array:
        """One a row, under which classes count as equally as whole rows allow."""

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
    def centred(self, logits: Array) -> Array:
        """Without any part that the probabilities leave open."""

    @abstractmethod
    def sharpened(self, logits: Array, times: float) -> Array:
        """Logits that decide the same, and are surer of it."""

    @abstractmethod
    def scaled_c(self, c: float) -> float:
        """A head's inverse L2 strength, from that for two classes."""

    @abstractmethod
    def decide(self, probabilities: Array) -> Array:
        """The predicted labels."""

    @abstractmethod
    def likelihood(self, labels: Array, probabilities: Array) -> Array:
        """That each row has just these labels. It is 0 for a row with none given."""

    @abstractmethod
    def doubt(self, labels: Array, outputs: Array) -> Array:
        """How far a regression's centred outputs speak against each row's labels."""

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
    def support(self, answer: Array, logits: Array) -> Array:
        """How far each row's logits speak for one `answer`, a mask of the classes."""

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
    def listed(self, labels: Array) -> list[list[str]]:
        """Each row's labels by name. The list is empty for a row with none given."""

    @abstractmethod
    def written(self, labels: Array) -> Array:
        """Each row's labels as a table's cell. It is empty for a row with none given."""

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """As JSON, for `target_from`."""

    def merged(self, names: tuple[str, ...], codes: Array) -> Self:
        """With other classes. `codes` has the one that each present class becomes."""
        return replace(self, names=names)

    def further_scores(self, labels: Array, predicted: Array, weights: Array) -> dict[str, Array]:
        """Those that only this form has, for each of (draws, n) `weights`."""
        return {}

    def ranking_scores(
        self, labels: Array, probabilities: Array, weights: Array | None = None
    ) -> dict[str, float]:
        """Those that need no decision."""
        return {}

    def further_answers(self, probabilities: Array) -> dict[str, Array]:
        """What a prediction adds to each row's class and confidence."""
        return {}

    def predict(self, logits: Array) -> Array:
        return self.decide(self.probabilities(logits))

    def answers(self, labels: Array) -> list[Any]:
        """Each row's labels, as a program gets them."""
        return list(self.written(labels))

    def chance_of(self, labels: Array, probabilities: Array) -> Array:
        """`likelihood`, among the answers that `decide` can give."""
        return self.likelihood(labels, probabilities)

    def share_right(self, labels: Array, probabilities: Array) -> Array:
        """The expected share of each row's labels that is right."""
        return self.likelihood(labels, probabilities)

    def exceeds(self, labels: Array, others: Array) -> Array:
        """Which rows have a label that they lack in `others`."""
        return ~same(labels, others)

    def disagreement(self, labels: Array, predicted: Array, code: int) -> dict[str, Any]:
        """For metrics.json: the rows that are given a class, and the share predicted without."""
        has, gets = self.has(labels, code), self.has(predicted, code)
        return {"rows": int(has.sum()), "disagrees": float(1 - gets[has].mean())}

    def differences(self, labels: Array, predicted: Array, belief: Array) -> dict[str, Array]:
        """The audit's further columns, which say where in a row the two differ."""
        return {}

    def confidence(self, probabilities: Array) -> Array:
        """The probability that each decision is right."""
        return self.chance_of(self.decide(probabilities), probabilities)

    def ensemble(self, logits: Array, temperature: float = 1.0) -> Array:
        """The members' mean probabilities, from (members, n, classes) to (n, classes)."""
        mean: Array = self.probabilities(logits / temperature).mean(0)
        return mean


def scores_by_class(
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
