"""One classifier and its optimiser: what a member of a committee holds."""

from functools import partial

import numpy as np
import torch
from torch import nn

from raysst.model.cache import cached
from raysst.model.encoder import Encoder
from raysst.model.finetune import finetune
from raysst.model.lesson import Array, Lesson, Mode, State, Trace
from raysst.model.losses import Objective
from raysst.model.network import (
    Network,
    best_device,
    half_precision,
    load_arrays,
    quickest_precision,
)
from raysst.model.probe import solve_head
from raysst.model.tokens import Corpus, spans


class Learner:
    def __init__(self, encoder: Encoder, corpus: Corpus, classes: int, mode: Mode) -> None:
        self.network = Network(encoder, classes, best_device(), mode.quick_kernels)
        self.corpus = corpus
        self.frozen = mode.frozen
        if not self.frozen:
            self.network.body.get_input_embeddings().requires_grad_(mode.tune_embeddings)
        device, mixed = self.network.device, mode.mixed_precision
        self._half = half_precision(device) if mixed else None
        quick = mixed and mode.quick_kernels
        self._pool_precision = quickest_precision(device) if quick else self._half
        self._pristine = True  # the encoder still has its pretrained weights
        self._optimizer: torch.optim.Optimizer | None = None

    def reset(self, seed: int | None) -> None:
        """Return to the pretrained encoder, with a random head, or a zero head for no seed."""
        if not self._pristine:
            load_arrays(self.network.body, self.network.encoder.weights)
        self._pristine, self._optimizer = True, None
        shape = tuple(self.network.head.weight.shape)
        weight = np.zeros(shape)
        if seed is not None:
            weight = np.random.default_rng(seed).normal(0, 0.02, shape)  # as BERT's own head
        load_arrays(self.network.head, {"weight": weight, "bias": np.zeros(shape[0])})

    def learn(self, lesson: Lesson) -> Trace:
        network = self.network
        if len(lesson.rows) == 0:
            return Trace(np.zeros_like(lesson.targets, np.float32), 0.0)
        earlier = self.score(lesson.rows) if lesson.retain else None
        objective = Objective.of(lesson, earlier, network.device)
        if self.frozen or lesson.head_only:
            features = np.concatenate([self._features(span) for span in spans(lesson.rows)])
            return solve_head(
                network.head, torch.tensor(features, device=network.device), objective
            )
        self._pristine = False
        tokens = self.corpus.tokens(lesson.rows)
        return finetune(network, self._adam(), tokens, objective, self._half)

    def score(self, rows: Array) -> Array:
        """Logits, (n, classes)."""
        empty = np.empty((0, self.network.head.out_features), np.float32)
        parts = [self.network.logits(self._features(span)) for span in spans(rows)]
        return np.concatenate([empty, *parts])

    def encode(self, rows: Array) -> Array:
        """The features of one span of rows, from the encoder as it stands.

        Only the pool takes fewer than 32 bits, so that a reported score is the saved model's own.
        """
        network, tokens = self.network, self.corpus.tokens(rows)
        bits = self._pool_precision if rows.min() >= self.corpus.first_pool_row else None
        if not self._pristine:
            return network.features(tokens, bits)
        # Device and threads change the last bits, and a seed must give one result.
        key = f"{network.encoder.fingerprint} {network.device} {torch.get_num_threads()} {bits}"
        key += f" {network.quick} {torch.__version__} {network.encoder.config.to_json_string()}"
        return cached(partial(network.features, precision=bits), tokens, key)

    def snapshot(self, with_optimizer: bool = False) -> State:
        """The weights that training may change. The rest stay the pretrained encoder's."""
        named = self._trainable().named_parameters()
        tensors: dict[str, torch.Tensor] = {name: own for name, own in named if own.requires_grad}
        if with_optimizer and self._optimizer is not None:
            for index, moments in self._optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer.{index}.{name}": value for name, value in moments.items()}
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}

    def restore(self, state: State) -> None:
        moments: dict[int, dict[str, torch.Tensor]] = {}
        weights = {}
        for name, array in state.items():
            if name.startswith("optimizer."):
                _, index, moment = name.split(".")
                moments.setdefault(int(index), {})[moment] = torch.tensor(array)
            else:
                weights[name] = array
        load_arrays(self._trainable(), weights, whole=False)
        self._pristine, self._optimizer = self.frozen, None
        if moments:
            optimizer = self._adam()
            optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})

    def _features(self, rows: Array) -> Array:
        return self.corpus.features(rows) if self.frozen else self.encode(rows)

    def _trainable(self) -> nn.Module:
        modules: dict[str, nn.Module] = {"head": self.network.head}
        if not self.frozen:
            modules["body"] = self.network.body
        return nn.ModuleDict(modules)

    def _adam(self) -> torch.optim.Optimizer:
        if self._optimizer is None:
            self._optimizer = torch.optim.Adam(self._trainable().parameters(), fused=True)
        return self._optimizer
