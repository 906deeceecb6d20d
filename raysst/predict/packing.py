"""A BERT's layers on a batch's tokens end to end, so that only attention sees padding."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from raysst.core.arrays import Array
from raysst.predict.kernels import LANES


class Packing:
    """For rows of these lengths, none of them 0. `send` puts an array on the device."""

    def __init__(self, lengths: Array, send: Callable[[Array], Tensor]) -> None:
        present = np.arange(-(-lengths.max() // LANES) * LANES) < lengths[:, None]
        self.present, self._places = send(present), send(np.flatnonzero(present))

    def packed(self, padded: Tensor) -> Tensor:
        """From (rows, any length, width) to (tokens, width)."""
        whole = nn.functional.pad(padded, (0, 0, 0, self.present.shape[1] - padded.shape[1]))
        return whole.flatten(0, 1).index_select(0, self._places)

    def padded(self, packed: Tensor) -> Tensor:
        """From (tokens, width) to `present`'s shape by width."""
        whole = packed.new_zeros(self.present.numel(), packed.shape[1])
        return whole.index_copy_(0, self._places, packed).view(*self.present.shape, -1)

    def through(self, layers: Iterable[Any], hidden: Tensor) -> Tensor:
        """What transformers' layers make of packed states, padded."""
        for layer in layers:
            attended = self._attended(layer.attention.self, hidden)
            hidden = layer.feed_forward_chunk(layer.attention.output(attended, hidden))
        return self.padded(hidden)

    def _attended(self, attention: Any, hidden: Tensor) -> Tensor:
        query, key, value = (
            self.padded(part(hidden))
            .unflatten(2, (attention.num_attention_heads, -1))
            .transpose(1, 2)
            for part in (attention.query, attention.key, attention.value)
        )
        seen, rate = self.present[:, None, None], attention.dropout.p * attention.training
        if rate and hidden.device.type == "cpu":  # there, no fused attention has dropout
            scores = torch.where(seen, 0.0, -1e9).add(query @ key.mT, alpha=key.shape[-1] ** -0.5)
            mixed = attention.dropout(scores.softmax(-1).to(value.dtype)) @ value
        else:
            mixed = nn.functional.scaled_dot_product_attention(query, key, value, seen, rate)
        return self.packed(mixed.transpose(1, 2).flatten(2))
