"""The one loss that every lesson is a case of."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from raysst.core.arrays import Array
from raysst.core.target import Target
from raysst.members.lesson import Lesson


def negative_cross_entropy(ruled_out: Tensor, probabilities: Tensor) -> Tensor:
    """The mean of -log(1 - p) over each row's ruled-out classes, or 0 if it has none."""
    absent = (1 - probabilities).clamp(min=1e-6)
    return -(ruled_out * absent.log()).sum(-1) / ruled_out.sum(-1).clamp(min=1)


def unevenness(probabilities: Tensor, counted: Tensor) -> Tensor:
    """1 - the entropy of the counted rows' mean prediction, in the base of the classes."""
    mean = (counted @ probabilities / counted.sum().clamp(min=1)).clamp(min=1e-9)
    return 1 + (mean * mean.log()).sum() / math.log(len(mean))


def contrastive(features: Tensor, targets: Tensor) -> Tensor:
    """For each row, how unlike its class's other rows it is (Khosla et al. 2020), or 0 if alone.

    Rows with several labels are alike by the Jaccard index of those.
    """
    unit = torch.nn.functional.normalize(features, dim=-1)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    nearness = (unit @ unit.T / 0.05).masked_fill(itself, -1e4).log_softmax(1)
    shared, sizes = targets @ targets.T, targets.sum(1)
    alike = (shared / (sizes[:, None] + sizes - shared).clamp(min=1)).masked_fill(itself, 0)
    return -(nearness * alike).sum(1) / alike.sum(1).clamp(min=1)


@dataclass(frozen=True)
class Objective:
    """A lesson's loss, on the device."""

    lesson: Lesson
    target: Target
    targets: Tensor
    weights: Tensor
    earlier: Tensor | None  # q_T of RST's Eq. 1
    ruled_out: Tensor | None
    spread: Tensor | None

    @classmethod
    def of(
        cls, lesson: Lesson, target: Target, earlier_logits: Array | None, device: torch.device
    ) -> "Objective":
        def tensor(array: Array) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=device)

        earlier = None
        if earlier_logits is not None:
            earlier = target.activation(tensor(earlier_logits) / lesson.retain_temperature)
        more = [
            None if part is None else tensor(part) for part in (lesson.ruled_out, lesson.spread)
        ]
        return cls(lesson, target, tensor(lesson.targets), tensor(lesson.weights), earlier, *more)

    def __call__(self, logits: Tensor, positions: Tensor | slice = slice(None)) -> Tensor:
        """The weighted loss of each row at `positions`. Eq. 1 has no T^2 factor."""
        lesson, target = self.lesson, self.target
        loss: Tensor = target.loss(self.targets[positions], logits / lesson.temperature)
        if self.earlier is not None:
            retained = target.loss(self.earlier[positions], logits / lesson.retain_temperature)
            loss = (1 - lesson.retain) * loss + lesson.retain * retained
        if self.ruled_out is not None:
            loss = loss + negative_cross_entropy(
                self.ruled_out[positions], target.activation(logits)
            )
        if self.spread is not None:
            spread = self.spread[positions]
            loss = loss + spread * unevenness(target.activation(logits), (spread > 0).float())
        weighted = self.weights[positions].reshape(len(loss), -1) * loss.reshape(len(loss), -1)
        return weighted.sum(-1)
