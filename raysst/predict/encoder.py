"""A featurizer, running on a device."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack

from raysst.core.arrays import Array, State
from raysst.predict import kernels
from raysst.predict.bert import is_bert
from raysst.predict.devices import halving
from raysst.predict.featurizer import Featurizer, model_class
from raysst.predict.packing import Packing
from raysst.predict.recipe import Recipe
from raysst.predict.tokens import Tokens, chunks_in, lengths_of, within_budget

Embed = Callable[[Any, Tokens, torch.dtype | None], Tensor]
"""From a transformer, a batch of rows and a precision, to their features."""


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
    module.load_state_dict(
        {name: from_dlpack(array) for name, array in arrays.items()}, strict=whole
    )


class Encoder:
    """Runs tokens through the transformer and its pooling, in batches that fit the device.

    `features` is safe in threads, once `prepare` has run for its precision.
    """

    def __init__(self, featurizer: Featurizer, device: torch.device, quick: bool = True) -> None:
        self.featurizer, self.device = featurizer, device
        self.quick = quick and device.type == "cpu"  # may use `kernels`
        self.pooler = Pooler(featurizer.recipe).to(device)
        self._is_bert = is_bert(json.loads(featurizer.config))
        # A CPU is fastest while a batch's activations stay in its cache.
        self.budget = {"cuda": 32768, "mps": 8192}.get(device.type, 1024)
        self._prepared: dict[torch.dtype | None, Any] = {}

    @cached_property
    def body(self) -> Any:
        """The transformer, built on first use: a head on cached features never needs it."""
        from transformers import AutoConfig
        from transformers.initialization import no_init_weights

        with torch.random.fork_rng(devices=[]), no_init_weights():
            config = AutoConfig.for_model(**json.loads(self.featurizer.config))
            body: nn.Module = model_class(config).from_config(config, dtype=torch.float32)
        load_arrays(body, self.featurizer.weights)
        # Once it has freed a block this large, glibc keeps such memory (see mallopt(3)).
        # Otherwise every batch's activations are page-faulted in afresh.
        torch.empty(31 << 20, dtype=torch.uint8)
        return body.to(self.device)

    def load(self, featurizer: Featurizer) -> None:
        """Take the weights of a featurizer with the same config, and so spare building another."""
        self.featurizer = featurizer
        self.pooler = Pooler(featurizer.recipe).to(self.device)
        if "body" in vars(self):
            load_arrays(self.changing(), featurizer.weights)

    def changing(self) -> Any:
        """The transformer, whose weights the caller is about to change."""
        self._prepared.clear()
        return self.body

    def prepare(self, precision: torch.dtype | None) -> Any:
        """The transformer for inference in that precision."""
        if precision not in self._prepared:
            body = self.body.eval()
            quick = kernels.for_inference(body, precision) if self.quick else body
            self._prepared[precision] = quick
        return self._prepared[precision]

    def send(self, array: Array) -> Tensor:
        """From pinned memory, a copy to a GPU does not wait for the work queued there."""
        tensor = torch.from_numpy(array)
        if self.device.type != "cuda":
            return tensor.to(self.device)
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def embed(self, body: Any, tokens: Tokens, half: torch.dtype | None = None) -> Tensor:
        """Features of one batch, (n, width)."""
        if self.featurizer.tokenizer.chunking.most == 1:
            return self._embed(body, tokens, half)
        rows = list(map(chunks_in, tokens))
        features = self._embed(body, [chunk for row in rows for chunk in row], half)
        return torch.stack([row.mean(0) for row in features.split(list(map(len, rows)))])

    def _embed(self, body: Any, tokens: Tokens, half: torch.dtype | None) -> Tensor:
        lengths = lengths_of(tokens)
        present = np.arange(max(1, lengths.max())) < lengths[:, None]
        packed = np.full(present.shape, 2 * self.featurizer.padding_id, np.int64)
        packed[present] = np.concatenate(tokens)
        batch, mask = self.send(packed), self.send(present).long()
        inputs = {"input_ids": batch // 2}
        if self.featurizer.segments:
            inputs["token_type_ids"] = batch % 2
        with torch.autocast(self.device.type, half, enabled=half is not None):
            if self._is_bert:
                packing = Packing(lengths.clip(1), self.send)
                embedded = packing.packed(body.embeddings(**inputs))
                hidden = packing.through(body.encoder.layer, embedded)[:, : mask.shape[1]]
            else:
                with kernels.WideSoftmax() if self.quick else nullcontext():
                    hidden = body(**inputs, attention_mask=mask).last_hidden_state
        features: Tensor = self.pooler(hidden, mask)
        return features

    def features(
        self, tokens: Tokens, precision: torch.dtype | None = None, embed: Embed | None = None
    ) -> Array:
        """Features of any number of rows, without dropout or gradients."""
        body, lengths, embed = self.prepare(precision), lengths_of(tokens), embed or self.embed
        features = torch.empty(len(tokens), self.featurizer.width, device=self.device)
        half = None if precision == torch.int8 else precision  # only its linear layers round

        def fill(budget: int) -> None:
            for batch in within_budget(lengths, budget, snug=True):
                features[self.send(batch)] = embed(body, [tokens[i] for i in batch], half)

        with torch.inference_mode():
            self.within_memory(fill, lengths)
        return features.cpu().numpy()

    def within_memory(self, work: Callable[[int], None], lengths: Array) -> None:
        """Run `work` with a budget of tokens, which is halved for as long as memory runs out."""
        self.budget = halving(work, self.budget, len(lengths) * int(lengths.max(initial=0)))
