"""A BERT in two parts: frozen lower layers, which all tunings share, and upper ones that learn."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from raysst.core.arrays import Array
from raysst.core.settings import Settings
from raysst.predict.bert import is_bert
from raysst.predict.encoder import Embed, Encoder
from raysst.predict.featurizer import Featurizer
from raysst.predict.packing import Packing
from raysst.predict.tokens import Tokens, chunks_in, lengths_of


def layers_of(featurizer: Featurizer, settings: Settings) -> tuple[int, int]:
    """How many lower layers stay frozen, and of how many. Only a BERT can be cut."""
    config = json.loads(featurizer.config)
    depth = config["num_hidden_layers"] if is_bert(config) else 1
    # Embeddings that learn change the input of every layer.
    return 0 if settings.tune_embeddings else int(settings.frozen_share * depth), depth


def freeze(body: Any, cut: int) -> None:
    for part in _lower(body, cut):
        part.requires_grad_(False)


def train(body: Any, cut: int) -> None:
    """Turn dropout on, above the frozen layers."""
    body.train()
    for part in _lower(body, cut):
        part.eval()


def _lower(body: Any, cut: int) -> list[torch.nn.Module]:
    return [body.embeddings, *body.encoder.layer[:cut]] if cut else []


def from_cut(encoder: Encoder, cut: int) -> Embed:
    """`encoder.embed`, for rows that are given as their tokens' states after `cut` layers."""

    def embed(body: Any, states: Tokens, half: torch.dtype | None) -> Tensor:
        packing = Packing(lengths_of(states), encoder.send)
        hidden = encoder.send(np.concatenate(states)).float()
        with torch.autocast(encoder.device.type, half, enabled=half is not None):
            hidden = packing.through(body.encoder.layer[cut:], hidden)
        features: Tensor = encoder.pooler(hidden, packing.present)
        return features

    return embed


def traced(
    encoder: Encoder, tokens: Tokens, half: torch.dtype | None, depths: Sequence[int], mean: bool
) -> tuple[Array, list[Array]]:
    """The features, and each row's states after these many layers, in 16 bits.

    Those are (depths, tokens, hidden), or with `mean`, (depths, hidden).
    """
    found: dict[int, Array] = {}

    def embed(body: Any, rows: Tokens, half: torch.dtype | None) -> Tensor:
        with _outputs_of([body.encoder.layer[depth - 1].output for depth in depths]) as outputs:
            features = encoder.embed(body, rows, half)
        sizes = [int(lengths_of(chunks_in(row)).clip(1).sum()) for row in rows]
        each = torch.stack(outputs).split(sizes, 1)
        for row, states in zip(rows, each, strict=True):
            found[id(row)] = (states.float().mean(1) if mean else states).half().cpu().numpy()
        return features

    return encoder.features(tokens, half, embed), [found[id(row)] for row in tokens]


@contextmanager
def _outputs_of(layers: Sequence[torch.nn.Module]) -> Iterator[list[Tensor]]:
    outputs: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(lambda *call: outputs.append(call[2])))
        yield outputs
