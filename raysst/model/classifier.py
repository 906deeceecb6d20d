"""A finished classifier: texts in, probabilities out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from raysst.model.assurance import Assurance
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
    assurance: Assurance | None = None  # the first release stored none

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_ready"}

    @cached_property
    def _ready(self) -> list[tuple[Any, Network]]:
        device = best_device()
        return [(own.encoder.vocabulary.tokenizer(), own.network(device)) for own in self.members]

    def predict(
        self, texts: Sequence[str], pairs: Sequence[str] | None, unfamiliar: bool = False
    ) -> Array:
        """Probabilities, (n, classes). With `unfamiliar`, that score is one more column."""
        classes = len(self.labels)
        result = np.empty((len(texts), classes + unfamiliar), np.float32)
        for start in range(0, len(texts), SPAN):
            span, logits = slice(start, start + SPAN), list[Array]()
            for tokenizer, network in self._ready:
                tokens = tokenize(tokenizer, texts[span], None if pairs is None else pairs[span])
                precision = quickest_precision(network.device) if self.fast else None
                features = network.features(tokens, precision)
                if unfamiliar and self.assurance and not logits:
                    result[span, classes] = self.assurance.familiar.unfamiliar(features)
                logits.append(logits_of(network.head, features))
            result[span, :classes] = softmax(np.stack(logits)).mean(0)
        return result
