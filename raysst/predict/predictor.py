"""A finished model: texts in, probabilities out."""

import os
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from raysst.core.arrays import Array, State, under
from raysst.core.target import Target
from raysst.predict.bert import Bert, can_run
from raysst.predict.exits import Exits
from raysst.predict.featurizer import Featurizer
from raysst.predict.novelty import NoveltyDetector
from raysst.predict.recall import Recall
from raysst.predict.renaming import Renames, Renaming, new_names
from raysst.predict.risk import SelectiveRisk
from raysst.predict.tokens import SPAN, Tokens, is_cut, tokenize

_LOADING = threading.Lock()  # building a transformer uses torch's one random generator
NEAR_TIE = 0.4  # a lead, in logits, that fewer bits could overturn
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's, and either in WSL


@dataclass(frozen=True)
class Classifier:
    """A featurizer under a linear head."""

    featurizer: Featurizer
    head: State  # "weight" and "bias"

    @classmethod
    def of(cls, featurizer: Featurizer, state: State) -> "Classifier":
        """From a member's state, and the featurizer that it started with."""
        return cls(featurizer.tuned(under("body.", state)), under("head.", state))

    def logits(self, features: Array) -> Array:
        """In 64 bits, where the order of a sum, which follows the batch, leaves no trace."""
        return np.asarray(features.astype(float) @ self.head["weight"].T + self.head["bias"], "f")


class _Torch:
    """For a GPU, and for any encoder that `Bert` cannot run. `fast` means 16 bits, if native."""

    def __init__(self, featurizer: Featurizer, gpu: bool) -> None:
        from raysst.predict.devices import best_device, half_precision
        from raysst.predict.encoder import Encoder

        self.encoder = Encoder(featurizer, best_device(gpu))
        self._half = half_precision(self.encoder.device)

    def features(self, tokens: Tokens, fast: bool = False) -> Array:
        precision = self._half if fast else None
        with _LOADING:
            self.encoder.prepare(precision)
        return self.encoder.features(tokens, precision)


def _has_gpu() -> bool:
    """torch takes seconds to import, so it is not asked on a machine with no GPU's driver."""
    ruled_out = sys.platform == "linux" and not any(map(os.path.exists, _GPU_DRIVERS))
    if "torch" not in sys.modules and (ruled_out or not find_spec("torch")):
        return False
    from raysst.predict.devices import best_device

    return best_device().type != "cpu"


@dataclass(frozen=True)
class Predictor:
    """One classifier, or the mean of several. It is safe in threads."""

    classifiers: Sequence[Classifier]
    target: Target
    pairs: bool
    risk: SelectiveRisk | None = None  # models of format 1 have neither this
    novelty: NoveltyDetector | None = None  # nor this
    recall: Recall | None = None  # those of format 3 or before lack this
    exits: Exits | None = None
    fast: bool = False  # in fewer bits, and only near ties in 32
    gpu: bool = True  # may use one
    columns: tuple[str, ...] = ()  # that its texts came from, if known
    pair_column: str = "text_pair"
    renaming: Renaming | None = None  # from the heads' classes to those of `target`

    def running(self, fast: bool, gpus: int | None) -> "Predictor":
        return replace(self, fast=fast, gpu=gpus != 0)

    def renamed(self, renames: Renames) -> "Predictor":
        if not (new := new_names(renames, self.target.names)):
            return self
        before = self.renaming or Renaming(self.target, self.target.names)
        after = replace(before, names=tuple(new.get(name, name) for name in before.names))
        exits = None if after.merges else self.exits  # their leads are between the old classes
        return replace(self, target=after.target, renaming=after, exits=exits)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def predict(
        self,
        texts: Sequence[str],
        pairs: Sequence[str] | None = None,
        unfamiliar: bool = False,
        early: bool = False,
    ) -> Array:
        """Probabilities, (n, classes). With `unfamiliar`, that score is one more column.

        With `fast` and `early`, a row may leave by an exit. Its confidence is then the exit's.
        """
        classes = len(self.target)
        result = np.empty((len(texts), classes + unfamiliar), np.float32)
        for start in range(0, len(texts), SPAN):
            span = slice(start, start + SPAN)
            tokens = self._tokens(texts[span], None if pairs is None else pairs[span])
            [first, *_] = self._load()[1]
            if self.fast and early and self.exits and isinstance(first, Bert) and not unfamiliar:
                logits = self.exits.logits(
                    first, tokens[0], self.classifiers[0].logits, self.target
                )
                result[span] = self.target.probabilities(logits)
            else:
                result[span] = self._outputs(tokens, self.fast, unfamiliar)
            if not self.fast:
                continue
            leads = self.target.leads(self.target.logits(result[span, :classes]))
            if len(close := np.flatnonzero(leads < NEAR_TIE)):
                tied = [[rows[at] for at in close] for rows in tokens]
                result[start + close] = self._outputs(tied, False, unfamiliar)
        return result

    def prepare(self) -> None:
        """Load now what the first rows would wait for."""
        tokens = self._tokens(["a"], ["a"] if self.pairs else None)
        for fast in {self.fast, False}:
            self._outputs(tokens, fast, False)

    def features(self, texts: Sequence[str], pairs: Sequence[str] | None = None) -> list[Array]:
        """Each classifier's, in fewer bits: for measures that need not be exact."""
        each = zip(self._load()[1], self._tokens(texts, pairs), strict=True)
        return [runtime.features(tokens, True) for runtime, tokens in each]

    def is_cut(self, texts: Sequence[str], pairs: Sequence[str] | None = None) -> Array:
        """Which rows the first classifier reads only a part of."""
        chunking = self.classifiers[0].featurizer.tokenizer.chunking
        return is_cut(self._load()[0][0], texts, pairs, chunking)

    def logits(self, features: Sequence[Array]) -> Array:
        """(classifiers, n, classes), from each one's features."""
        logits = np.stack([k.logits(x) for k, x in zip(self.classifiers, features, strict=True)])
        return self.renaming.logits(logits) if self.renaming else logits

    def _tokens(self, texts: Sequence[str], pairs: Sequence[str] | None) -> list[Tokens]:
        return [
            tokenize(tokenizer, texts, pairs, classifier.featurizer.tokenizer.chunking)
            for tokenizer, classifier in zip(self._load()[0], self.classifiers, strict=True)
        ]

    def _load(self) -> tuple[list[Any], list[Bert | _Torch]]:
        """Each classifier's tokenizer, and what runs its encoder. Done on first use."""
        with _LOADING:
            if "_loaded" not in vars(self):
                featurizers, gpu = [k.featurizer for k in self.classifiers], self.gpu and _has_gpu()
                vars(self)["_loaded"] = (
                    [each.tokenizer.load() for each in featurizers],
                    [Bert(k) if can_run(k) and not gpu else _Torch(k, gpu) for k in featurizers],
                )
        loaded: tuple[list[Any], list[Bert | _Torch]] = vars(self)["_loaded"]
        return loaded

    def _outputs(self, tokens: list[Tokens], fast: bool, unfamiliar: bool) -> Array:
        each = zip(self._load()[1], tokens, strict=True)
        features = [runtime.features(rows, fast) for runtime, rows in each]
        probabilities = self.target.ensemble(self.logits(features))
        if not (unfamiliar and self.novelty):
            return probabilities
        entropy = self.target.uncertainty(probabilities)
        return np.column_stack([probabilities, self.novelty.unfamiliar(features[0], entropy)])
