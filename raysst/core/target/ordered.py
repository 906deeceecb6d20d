"""One class a row, on a scale: a near miss costs less than a far one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from raysst.core.arrays import Array, entropy_terms, softmax
from raysst.core.errors import InputError
from raysst.core.target.base import TINY
from raysst.core.target.one_of import OneOf

_BLUR = 0.55  # in squared steps: a neighbour gets a sixth as much as the label
_NUMBER = re.compile(r"[+-]?([0-9]{1,15}\.?[0-9]*|\.[0-9]+)")


def numbers_in(names: Sequence[str]) -> list[float]:
    """Empty, unless each name is a number."""
    return list(map(float, names)) if all(map(_NUMBER.fullmatch, names)) else []


@dataclass(frozen=True)
class Ordered(OneOf):
    """The classes rise in steps."""

    sharpness: ClassVar[int] = 4  # a power of the probabilities
    measure: ClassVar[str] = "kappa"

    @property
    def levels(self) -> Array:
        """The classes' own numbers, or else 1, 2, 3 and so on."""
        return np.array(numbers_in(self.names) or range(1, len(self) + 1), float)

    def loss(self, targets: Any, logits: Any) -> Any:
        """Each label also counts a little for its neighbours."""
        nearness = softmax(-np.square(self._steps[:, None] - self._steps) / _BLUR)
        return super().loss(targets @ targets.new_tensor(nearness), logits)

    def decide(self, probabilities: Array) -> Array:
        """The class nearest to a sharpened mean, so that a row torn between the ends gets neither.

        That needs calibrated probabilities, which come with a `favour`. Until then, the likeliest.
        """
        if not self.favour:
            return super().decide(probabilities)
        mean = np.nan_to_num(self._sharp(self.logits(probabilities)) @ self._steps)
        return np.asarray(np.rint(mean).astype(int))

    def margins(self, probabilities: Array) -> Array:
        return np.asarray(np.tanh(self.leads(self.logits(probabilities)) / 2))

    def leads(self, logits: Array) -> Array:
        """The mean crosses a border where the classes on either side of it weigh the same."""
        if not self.favour:
            return super().leads(logits)
        arms, chances = self._steps[:, None] - self._steps[1:] + 0.5, self._sharp(logits)
        above, below = (np.log(chances @ side.clip(0) + TINY) for side in (arms, -arms))
        return np.asarray(np.abs(above - below).min(-1) / self.sharpness)

    def uncertainty(self, probabilities: Array) -> Array:
        """Summed over the steps, of whether the row lies above each."""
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
        return {"distance": (belief * np.abs(self._steps - labels[:, None])).sum(1)}

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"ordered": True}

    @property
    def _steps(self) -> Array:
        return np.arange(len(self))

    def _sharp(self, logits: Array) -> Array:
        return softmax(self.sharpness * (logits + np.log(self.favour or 1)))
