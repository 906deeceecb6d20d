"""The network: an encoder, pooling and a linear head."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from raysst.model import kernels
from raysst.model.encoder import Encoder, model_class
from raysst.model.int8 import has_int8
from raysst.model.lesson import Array, State
from raysst.model.recipe import Recipe
from raysst.model.tokens import Tokens, lengths_of, within_budget

T = TypeVar("T")


def best_device(may_use_gpu: bool = True) -> torch.device:
    return torch.device("cuda" if may_use_gpu and torch.cuda.is_available() else "cpu")


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this device multiplies natively, if there is one."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else None


def quickest_precision(device: torch.device) -> torch.dtype | None:
    """For inference: 16 bits where they are native, else 8 where those pay, else None."""
    return half_precision(device) or (torch.int8 if device.type == "cpu" and has_int8() else None)


class Pooler(nn.Module):
    """From (n, tokens, hidden) to (n, width). Rows are padded on the right."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._recipe, self.layers = recipe, nn.Sequential()
        for layer in recipe.layers:
            outputs, inputs = layer.weights["weight"].shape
            linear = nn.Linear(inputs, outputs, "bias" in layer.weights).requires_grad_(False)
            load_arrays(linear, layer.weights)
            self.layers.extend(nn.Sequential(linear, getattr(nn, layer.activation)()))

    def forward(self, hidden: Tensor, mask: Tensor) -> Tensor:
        present = mask.unsqueeze(-1).float()
        pooled = [_pooled(hidden.float(), present, mode) for mode in self._recipe.poolings]
        features: Tensor = self.layers(torch.cat(pooled, -1))
        return nn.functional.normalize(features, dim=-1) if self._recipe.normalized else features


def _pooled(hidden: Tensor, present: Tensor, mode: str) -> Tensor:
    if mode == "cls":
        return hidden[:, 0]
    if mode == "max":
        return hidden.masked_fill(present == 0, -1e9).amax(1)
    if mode == "lasttoken":
        present = present * (present.cumsum(1) == present.sum(1, keepdim=True))
    elif mode == "weightedmean":
        present = present * present.cumsum(1)
    count = present.sum(1).clamp(min=1)
    return (hidden * present).sum(1) / (count.sqrt() if mode == "mean_sqrt_len_tokens" else count)


def load_arrays(module: nn.Module, arrays: State, whole: bool = True) -> None:
    """Copy arrays into a module. They may be read-only views of the object store."""
    module.load_state_dict({name: torch.tensor(own) for name, own in arrays.items()}, strict=whole)


def logits_of(head: nn.Linear, features: Array) -> Array:
    with torch.inference_mode():
        logits: Array = head(torch.tensor(features, device=head.weight.device)).cpu().numpy()
    return logits


class Network:
    """Runs tokens through the encoder in batches that fit the device."""

    def __init__(
        self, encoder: Encoder, classes: int, device: torch.device, quick: bool = True
    ) -> None:
        self.encoder = encoder
        self.device = device
        self.quick = quick and device.type == "cpu"  # may use `kernels`
        self.head = nn.Linear(encoder.width, classes, device=device)
        self.pooler = Pooler(encoder.recipe).to(device)
        # A CPU is fastest while a batch's activations stay in its cache.
        self.budget = 32768 if device.type == "cuda" else 1024

    @cached_property
    def body(self) -> Any:
        """The transformer, built on first use: a head on cached features never needs it."""
        from transformers import AutoConfig

        with torch.random.fork_rng(devices=[]):
            config = AutoConfig.for_model(**json.loads(self.encoder.config))
            body: nn.Module = model_class(config).from_config(config, dtype=torch.float32)
        load_arrays(body, self.encoder.weights)
        # Once it has freed a block this large, glibc keeps such memory (see mallopt(3)).
        # Otherwise every batch's activations are page-faulted in afresh.
        torch.empty(31 << 20, dtype=torch.uint8)
        return body.to(self.device)

    def send(self, array: Array) -> Tensor:
        """From pinned memory, a copy to a GPU does not wait for the work queued there."""
        tensor = torch.from_numpy(array)
        if self.device.type != "cuda":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def embed(self, tokens: Tokens, half: torch.dtype | None = None) -> Tensor:
        """Features of one batch, (n, width)."""
        lengths = lengths_of(tokens)
        present = np.arange(max(1, lengths.max())) < lengths[:, None]
        packed = np.full(present.shape, 2 * self.encoder.padding_id, np.int64)
        packed[present] = np.concatenate(tokens)
        batch, mask = self.send(packed), self.send(present).long()
        inputs = {"input_ids": batch // 2, "attention_mask": mask}
        if self.encoder.segments:
            inputs["token_type_ids"] = batch % 2
        with torch.autocast(self.device.type, half, enabled=half is not None):
            hidden = self.body(**inputs).last_hidden_state
        features: Tensor = self.pooler(hidden, mask)
        return features

    def features(self, tokens: Tokens, precision: torch.dtype | None = None) -> Array:
        """Features of any number of rows, without dropout or gradients."""
        self.body.eval()
        lengths = lengths_of(tokens)
        features = torch.empty(len(tokens), self.head.in_features, device=self.device)
        half = None if precision == torch.int8 else precision

        def fill() -> None:
            for batch in within_budget(lengths, self.budget):
                features[self.send(batch)] = self.embed([tokens[i] for i in batch], half)

        lent = kernels.for_inference(self.body, precision, lengths.max(initial=0))
        with torch.inference_mode(), lent if self.quick else nullcontext():
            self.within_memory(fill, lengths)
        return features.cpu().numpy()

    def within_memory(self, work: Callable[[], T], lengths: Array) -> T:
        """Run `work`, halving the token budget for as long as the GPU runs out of memory."""
        while True:
            try:
                return work()
            except torch.OutOfMemoryError:
                self.budget = min(self.budget, len(lengths) * int(lengths.max())) // 2
                if self.budget == 0:
                    raise
            torch.cuda.empty_cache()
