"""The two learners: a linear head on fixed features, and a whole network."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from raysst.core.arrays import Array, State, under
from raysst.core.target import Target
from raysst.members.finetune import finetune, load_optimizer, optimizer_state
from raysst.members.layers import freeze
from raysst.members.lesson import Lesson, Trace
from raysst.members.logistic import solve_head, threads_for
from raysst.members.losses import Objective
from raysst.predict.encoder import load_arrays
from raysst.predict.tokens import spans

if TYPE_CHECKING:
    from raysst.members.worker import Worker


class HeadLearner:
    """Solves each lesson whole, as a convex problem. It finds its rows' features by number."""

    def __init__(
        self, features: Callable[[Array], Array], width: int, target: Target, device: torch.device
    ) -> None:
        self._features, self._target = features, target
        self._head = nn.Linear(width, len(target), device=device)

    def reset(self, seed: int | None) -> None:
        """Forget everything learned. The head is random, or zero for no seed."""
        shape = tuple(self._head.weight.shape)
        weight = np.zeros(shape)
        if seed is not None:
            weight = np.random.default_rng(seed).normal(0, 0.02, shape)  # as BERT's own head
        load_arrays(self._head, {"weight": weight, "bias": np.zeros(shape[0])})

    def learn(self, lesson: Lesson) -> Trace:
        if len(lesson.rows) == 0:
            return Trace(np.zeros_like(lesson.targets, np.float32), 0.0)
        objective = self._objective(lesson)
        features, device = self.embed(lesson.rows), self._head.weight.device
        with threads_for(features.size * self._head.out_features):
            return solve_head(self._head, torch.tensor(features, device=device), objective)

    def score(self, rows: Array) -> Array:
        """Logits, (n, classes)."""
        empty = np.empty((0, self._head.out_features), np.float32)
        parts = [_logits(self._head, self._features(span)) for span in spans(rows)]
        return np.concatenate([empty, *parts])

    def embed(self, rows: Array) -> Array:
        """Features, (n, width)."""
        empty = np.empty((0, self._head.in_features), np.float32)
        return np.concatenate([empty, *map(self._features, spans(rows))])

    def state(self, with_optimizer: bool = False) -> State:
        """The weights that learning may change."""
        return _arrays(dict(self._head.named_parameters("head")))

    def load(self, state: State) -> None:
        load_arrays(self._head, under("head.", state))

    def _objective(self, lesson: Lesson) -> Objective:
        earlier = self.score(lesson.rows) if lesson.retain else None
        return Objective.of(lesson, self._target, earlier, self._head.weight.device)


class NetworkLearner(HeadLearner):
    """Fine-tunes its encoder and its head together, with AdamW."""

    def __init__(self, worker: "Worker") -> None:
        width = worker.encoder.featurizer.width
        super().__init__(worker.features, width, worker.target, worker.device)
        self._worker, self._settings = worker, worker.settings
        self._optimizer: torch.optim.Optimizer | None = None

    def reset(self, seed: int | None) -> None:
        self._worker.hold(self._worker.encoder.featurizer)
        self._optimizer = None
        super().reset(seed)

    def learn(self, lesson: Lesson) -> Trace:
        if lesson.head_only or len(lesson.rows) == 0:
            return super().learn(lesson)
        objective = self._objective(lesson)
        self._worker.begin_training()
        return finetune(self._worker, self._network(), self._adamw(), objective)

    def state(self, with_optimizer: bool = False) -> State:
        named = self._network().named_parameters()
        tensors: dict[str, torch.Tensor] = {name: p for name, p in named if p.requires_grad}
        if with_optimizer and self._optimizer is not None:
            tensors |= optimizer_state(self._optimizer)
        return _arrays(tensors)

    def load(self, state: State) -> None:
        moments = {k: torch.tensor(v) for k, v in state.items() if k.startswith("optimizer.")}
        self._worker.begin_training()
        weights = {name: array for name, array in state.items() if name not in moments}
        load_arrays(self._network(), weights, whole=False)
        self._optimizer = None
        if moments:
            load_optimizer(self._adamw(), moments)

    def _network(self) -> nn.ModuleDict:
        body = self._worker.encoder.body
        body.get_input_embeddings().requires_grad_(self._settings.tune_embeddings)
        freeze(body, self._worker.cut)
        return nn.ModuleDict({"head": self._head, "body": body})

    def _adamw(self) -> torch.optim.Optimizer:
        """As in BERT, biases and norms do not decay."""
        if self._optimizer is None:
            every = [p for p in self._network().parameters() if p.requires_grad]
            groups: list[dict[str, Any]] = [
                {"params": [p for p in every if p.ndim > 1]},
                {"params": [p for p in every if p.ndim <= 1], "weight_decay": 0.0},
            ]
            decay = self._settings.weight_decay
            self._optimizer = torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        return self._optimizer


def _arrays(tensors: dict[str, torch.Tensor]) -> State:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def _logits(head: nn.Linear, features: Array) -> Array:
    with torch.inference_mode():
        logits: Array = head(torch.tensor(features, device=head.weight.device)).cpu().numpy()
    return logits
