"""The one loss that every lesson is a case of."""

from dataclasses import dataclass

import torch
from torch import Tensor

from raysst.model.lesson import Array, Lesson


def cross_entropy(targets: Tensor, logits: Tensor, temperature: float = 1.0) -> Tensor:
    """CE(targets, softmax(logits / T)) for each row."""
    return -(targets * torch.log_softmax(logits / temperature, dim=-1)).sum(-1)


@dataclass(frozen=True)
class Objective:
    """A lesson's loss, on the device."""

    lesson: Lesson
    targets: Tensor
    weights: Tensor
    earlier: Tensor | None  # q_T of RST's Eq. 1

    @classmethod
    def of(cls, lesson: Lesson, earlier_logits: Array | None, device: torch.device) -> "Objective":
        def tensor(array: Array) -> Tensor:
            return torch.tensor(array, dtype=torch.float32, device=device)

        earlier = None
        if earlier_logits is not None:
            earlier = torch.softmax(tensor(earlier_logits) / lesson.retain_temperature, dim=-1)
        return cls(lesson, tensor(lesson.targets), tensor(lesson.weights), earlier)

    def __call__(self, logits: Tensor, positions: Tensor | slice = slice(None)) -> Tensor:
        """The weighted loss of each row at `positions`. Eq. 1 has no T^2 factor."""
        lesson = self.lesson
        loss = cross_entropy(self.targets[positions], logits, lesson.temperature)
        if self.earlier is not None:
            retained = cross_entropy(self.earlier[positions], logits, lesson.retain_temperature)
            loss = (1 - lesson.retain) * loss + lesson.retain * retained
        return self.weights[positions] * loss
