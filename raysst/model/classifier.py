"""A finished classifier: texts in, probabilities out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from raysst.model.encoder import Encoder
from raysst.model.lesson import Array, State, softmax
from raysst.model.network import Network, best_device, load_arrays, quickest_precision
from raysst.model.tokens import SPAN, Vocabulary, tokenize


@dataclass(frozen=True)
class Headed:
    encoder: Encoder
    head: State  # "weight" and "bias"

    @classmethod
    def of(cls, pretrained: Encoder, state: State) -> "Headed":
        """A learner's snapshot, over the encoder that it started from."""

        def under(prefix: str) -> State:
            return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}

        return cls(replace(pretrained, weights=pretrained.weights | under("body.")), under("head."))

    def network(self, device: Any) -> Network:
        network = Network(self.encoder, len(self.head["bias"]), device)
        load_arrays(network.head, self.head)
        return network


@dataclass(frozen=True)
class Classifier:
    members: Sequence[Headed]  # more than one is an ensemble: the mean of their softmax outputs
    vocabulary: Vocabulary
    labels: Sequence[str]
    pairs: bool
    fast: bool = False  # in the quickest precision, which may change a near tie

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_ready"}

    @cached_property
    def _ready(self) -> tuple[Any, list[Network]]:
        return self.vocabulary.tokenizer(), [own.network(best_device()) for own in self.members]

    def probabilities(self, texts: Sequence[str], pairs: Sequence[str] | None) -> Array:
        """(n, classes)."""
        tokenizer, networks = self._ready
        precision = quickest_precision(networks[0].device) if self.fast else None
        result = np.empty((len(texts), len(self.labels)), np.float32)
        for start in range(0, len(texts), SPAN):
            span = slice(start, start + SPAN)
            tokens = tokenize(tokenizer, texts[span], None if pairs is None else pairs[span])
            logits = np.stack([own.logits(own.features(tokens, precision)) for own in networks])
            result[span] = softmax(logits).mean(0)
        return result
