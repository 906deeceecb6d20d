"""A finished model: texts in, probabilities out."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from raysst.core.arrays import Array, State, under
from raysst.core.target import Target
from raysst.predict.chunks import Chunking
from raysst.predict.devices import best_device, half_precision
from raysst.predict.encoder import Encoder, load_arrays, logits_of
from raysst.predict.featurizer import Featurizer
from raysst.predict.novelty import NoveltyDetector
from raysst.predict.risk import SelectiveRisk
from raysst.predict.tokens import SPAN, Tokens, tokenize

_LOADING = threading.Lock()  # building a transformer uses torch's one random generator


@dataclass(frozen=True)
class Classifier:
    """A featurizer under a linear head."""

    featurizer: Featurizer
    head: State  # "weight" and "bias"

    @classmethod
    def of(cls, featurizer: Featurizer, state: State) -> "Classifier":
        """From a member's state, and the featurizer that it started with."""
        return cls(featurizer.tuned(under("body.", state)), under("head.", state))

    def linear(self, device: torch.device) -> nn.Linear:
        classes, width = self.head["weight"].shape
        linear = nn.Linear(width, classes, device=device)
        load_arrays(linear, self.head)
        return linear


@dataclass(frozen=True)
class _Loaded:
    tokenizer: Any
    encoder: Encoder
    head: nn.Linear

    @property
    def chunking(self) -> Chunking:
        return self.encoder.featurizer.tokenizer.chunking


@dataclass(frozen=True)
class Predictor:
    """One classifier, or the mean of several. It is safe in threads."""

    classifiers: Sequence[Classifier]
    target: Target
    pairs: bool
    risk: SelectiveRisk | None = None  # models of format 1 have neither this
    novelty: NoveltyDetector | None = None  # nor this
    fast: bool = False  # in 16 bits where they are native, and only near ties in 32
    gpu: bool = True  # may use one
    columns: tuple[str, ...] = ()  # that its texts came from, if known

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def predict(
        self, texts: Sequence[str], pairs: Sequence[str] | None = None, unfamiliar: bool = False
    ) -> Array:
        """Probabilities, (n, classes). With `unfamiliar`, that score is one more column."""
        loaded, precision = self._load()
        classes = len(self.target)
        result = np.empty((len(texts), classes + unfamiliar), np.float32)
        for start in range(0, len(texts), SPAN):
            span = slice(start, start + SPAN)
            second = None if pairs is None else pairs[span]
            tokens = [
                tokenize(each.tokenizer, texts[span], second, each.chunking) for each in loaded
            ]
            result[span] = self._outputs(tokens, precision, unfamiliar)
            close = np.flatnonzero(self.target.near_ties(result[span, :classes]))
            if precision and len(close):
                tied = [[rows[at] for at in close] for rows in tokens]
                result[start + close] = self._outputs(tied, None, unfamiliar)
        return result

    def _load(self) -> tuple[list[_Loaded], torch.dtype | None]:
        """Each classifier on the device, and the precision to compute in. Done on first use."""
        with _LOADING:
            if "_loaded" not in vars(self):
                device, loaded = best_device(self.gpu), []
                precision = half_precision(device) if self.fast else None
                for classifier in self.classifiers:
                    featurizer = classifier.featurizer
                    encoder = Encoder(featurizer, device)
                    for needed in {None, precision}:
                        encoder.prepare(needed)
                    head = classifier.linear(device)
                    loaded.append(_Loaded(featurizer.tokenizer.load(), encoder, head))
                vars(self)["_loaded"] = loaded, precision
        found: tuple[list[_Loaded], torch.dtype | None] = vars(self)["_loaded"]
        return found

    def _outputs(
        self, tokens: list[Tokens], precision: torch.dtype | None, unfamiliar: bool
    ) -> Array:
        features, logits = [], []
        for loaded, rows in zip(self._load()[0], tokens, strict=True):
            features.append(loaded.encoder.features(rows, precision))
            logits.append(logits_of(loaded.head, features[-1]))
        probabilities = self.target.ensemble(np.stack(logits))
        if not (unfamiliar and self.novelty):
            return probabilities
        entropy = self.target.uncertainty(probabilities)
        return np.column_stack([probabilities, self.novelty.unfamiliar(features[0], entropy)])
