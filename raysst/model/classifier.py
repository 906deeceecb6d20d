"""A finished classifier: texts in, probabilities out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from raysst.model.encoder import Encoder
from raysst.model.lesson import Array, State, softmax, under
from raysst.model.network import Network, best_device, load_arrays, logits_of, quickest_precision
from raysst.model.tokens import SPAN, tokenize


@dataclass(frozen=True)
class Headed:
    """A trained member."""

    encoder: Encoder
    head: State  # "weight" and "bias"

    @classmethod
    def of(cls, pretrained: Encoder, state: State) -> "Headed":
        """A member's state, over the encoder that it started from."""
        tuned = replace(pretrained, weights=pretrained.weights | under("body.", state))
        return cls(tuned, under("head.", state))

    def network(self, device: Any) -> Network:
        network = Network(self.encoder, len(self.head["bias"]), device)
        load_arrays(network.head, self.head)
        return network


@dataclass(frozen=True)
class Classifier:
    members: Sequence[Headed]  # more than one is an ensemble: the mean of their softmax outputs
    labels: Sequence[str]
    pairs: bool
    fast: bool = False  # in the quickest precision, which may change a near tie

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_ready"}

    @cached_property
    def _ready(self) -> list[tuple[Any, Network]]:
        device = best_device()
        return [(own.encoder.vocabulary.tokenizer(), own.network(device)) for own in self.members]

    def probabilities(self, texts: Sequence[str], pairs: Sequence[str] | None) -> Array:
        """(n, classes)."""
        result = np.empty((len(texts), len(self.labels)), np.float32)
        for start in range(0, len(texts), SPAN):
            span, logits = slice(start, start + SPAN), []
            for tokenizer, network in self._ready:
                tokens = tokenize(tokenizer, texts[span], None if pairs is None else pairs[span])
                precision = quickest_precision(network.device) if self.fast else None
                logits.append(logits_of(network.head, network.features(tokens, precision)))
            result[span] = softmax(np.stack(logits)).mean(0)
        return result
