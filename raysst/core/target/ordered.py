"""One class a row, on a scale: a near miss costs less than a far one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from raysst.core.arrays import Array, entropy_terms
from raysst.core.errors import InputError
from raysst.core.target.one_of import OneOf

_NUMBER = re.compile(r"[+-]?([0-9]{1,15}\.?[0-9]*|\.[0-9]+)")


def numbers_in(names: Sequence[str]) -> list[float]:
    """Empty, unless each name is a number."""
    return list(map(float, names)) if all(map(_NUMBER.fullmatch, names)) else []


@dataclass(frozen=True)
class Ordered(OneOf):
    """Each step between two classes is a yes-or-no question: does the row lie above it?"""

    measure: ClassVar[str] = "kappa"

    @property
    def levels(self) -> Array:
        """The classes' own numbers, or else 1, 2, 3 and so on."""
        return np.array(numbers_in(self.names) or range(1, len(self) + 1), float)

    def loss(self, targets: Any, logits: Any) -> Any:
        return super().loss(targets, logits)

    def uncertainty(self, probabilities: Array) -> Array:
        below = probabilities.cumsum(-1)[..., :-1].clip(0, 1)
        return np.asarray((entropy_terms(below) + entropy_terms(1 - below)).sum(-1))

    def merged(self, names: tuple[str, ...], codes: Array) -> Self:
        if (np.diff(codes) < 0).any():
            raise InputError("The classes are ordered, so --rename can merge only neighbours.")
        return super().merged(names, codes)

    def scores(
        self, labels: Array, predicted: Array, weights: Array | None = None
    ) -> dict[str, Any]:
        each = np.ones(len(labels)) if weights is None else weights
        further = self.further_scores(labels, predicted, each[None])
        return super().scores(labels, predicted, weights) | {
            k: v.item() for k, v in further.items()
        }

    def further_scores(self, labels: Array, predicted: Array, weights: Array) -> dict[str, Array]:
        """Cohen's kappa with quadratic weights, and the mean distance in levels."""
        shares = weights / weights.sum(1, keepdims=True)
        by_chance = shares @ (labels**2 + predicted**2) - 2 * (shares @ labels) * (
            shares @ predicted
        )
        seen = shares @ (labels - predicted) ** 2
        return {
            "kappa": np.where(by_chance > 1e-9, 1 - seen / by_chance.clip(1e-9), 0),
            "mean_error": shares @ np.abs(self.levels[labels] - self.levels[predicted]),
        }

    def further_answers(self, probabilities: Array) -> dict[str, Array]:
        return {"expected": probabilities @ self.levels}

    def differences(self, labels: Array, predicted: Array, belief: Array) -> dict[str, Array]:
        """How many steps each label is expected to be off."""
        return {"distance": (belief * np.abs(np.arange(len(self)) - labels[:, None])).sum(1)}

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"ordered": True}
