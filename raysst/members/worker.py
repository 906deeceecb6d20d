"""Where a member runs: a device, the rows, and the transformer that it holds."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from raysst.core.arrays import Array
from raysst.core.settings import Settings
from raysst.core.target import Target
from raysst.members import layers
from raysst.members.cache import cached
from raysst.members.features import Encoded, Features
from raysst.members.learners import HeadLearner, NetworkLearner
from raysst.predict.bert import STAGE
from raysst.predict.devices import half_precision
from raysst.predict.encoder import Encoder
from raysst.predict.featurizer import Featurizer
from raysst.predict.kernels import has_onednn
from raysst.predict.tokens import Corpus, TokenizerSpec, Tokens, lengths_of

_NONE = np.empty(0, np.int64)


def teachers_take_8_bits(settings: Settings, device: torch.device) -> bool:
    """They need no exact bits. With AMX, products in 16 are so quick that rounding may not pay."""
    allowed = settings.mixed_precision and settings.quick_kernels and device.type == "cpu"
    return allowed and has_onednn(torch.int8) and not torch.cpu.get_capabilities().get("amx_bf16")


class Worker:
    """It keeps its transformer from one member to the next, as building one takes a second."""

    encoder: Encoder

    def __init__(
        self, corpus: Corpus, target: Target, settings: Settings, device: torch.device
    ) -> None:
        self.corpus, self.target, self.settings, self.device = corpus, target, settings, device
        self.half = half_precision(device) if settings.mixed_precision else None
        self.cut = self.depth = 0
        self._shared: tuple[Features, TokenizerSpec] | None = None
        self._trained = False  # whether the weights are no longer the featurizer's

    def hold(self, featurizer: Featurizer) -> None:
        """Encode with this featurizer from now on, as it was before any training."""
        held = self.encoder.featurizer if hasattr(self, "encoder") else None
        if held is None or held.config != featurizer.config:
            self.release()
            self.encoder = Encoder(featurizer, self.device, self.settings.quick_kernels)
        elif self._trained or held.key != featurizer.key:
            self.encoder.load(featurizer)
        self.cut, self.depth = layers.layers_of(featurizer, self.settings)
        self._trained = False

    def release(self) -> None:
        """Give back the transformer's memory."""
        if vars(self).pop("encoder", None) and self.device.type == "cuda":
            torch.cuda.empty_cache()

    def share(self, pretrained: Features, tokenizer: TokenizerSpec) -> None:
        """Every encoder held from now on is the one that made these features, or a tuning of it."""
        self._shared = pretrained, tokenizer

    def head(self, features: Callable[[Array], Array], width: int) -> HeadLearner:
        """A linear head, which finds its rows' features by number."""
        return HeadLearner(features, width, self.target, self.device)

    def network(self) -> NetworkLearner:
        """On the encoder that it holds."""
        return NetworkLearner(self)

    def begin_training(self) -> None:
        self.encoder.changing()
        self._trained = True

    def tokens(self, rows: Array) -> Tokens:
        return self.corpus.tokens(rows, self.encoder.featurizer.tokenizer)

    def lower(self, rows: Array) -> dict[int, Array]:
        """By position, the states that the frozen layers give the rows that are shared."""
        if not self._shared or self._shared[1] != self.encoder.featurizer.tokenizer:
            return {}
        return self._shared[0].lower(rows)

    def features(self, rows: Array) -> Array:
        return self.encode(rows).features

    def encode(
        self, rows: Array, tapped: Array = _NONE, keep: bool = False, ships: bool = True
    ) -> Encoded:
        """One span. With `keep`, also its states after the frozen layers.

        Dev and test rows take 32 bits, so that a reported score is the saved model's own.
        """
        encoder, tokens, taps = self.encoder, self.tokens(rows), np.isin(rows, tapped)
        bits = None if ships and np.isin(rows, self.corpus.scored).any() else self.half
        if not ships and teachers_take_8_bits(self.settings, self.device):
            bits = torch.int8
        if keep:
            features, each = layers.traced(encoder, tokens, bits, [self.cut], mean=False)
            each = [states[0] for states in each]
            return Encoded(features, _NONE, np.concatenate(each), lengths_of(each).cumsum())
        lower = {at: row for at, row in self.lower(rows).items() if ships and not taps[at]}
        compute = partial(self._computed, tokens, bits, taps, lower)
        if self._trained or lower:
            return Encoded(*compute(), _NONE, _NONE)
        key = f"{encoder.featurizer.fingerprint} {encoder.device} {self.settings.threads} {bits}"
        key += f" {encoder.quick} {torch.__version__} {encoder.featurizer.config} {taps.tolist()}"
        return Encoded(*cached(compute, tokens, key), _NONE, _NONE)

    def _computed(
        self, tokens: Tokens, bits: torch.dtype | None, taps: Array, lower: dict[int, Array]
    ) -> tuple[Array, Array]:
        encoder, exits = self.encoder, range(STAGE, self.depth, STAGE)
        features = np.empty((len(tokens), encoder.featurizer.width), np.float32)
        plain, inner = np.setdiff1d(np.flatnonzero(~taps), list(lower)), list[Array]()
        features[plain] = encoder.features([tokens[at] for at in plain], bits)
        upper = layers.from_cut(encoder, self.cut)
        features[list(lower)] = encoder.features(list(lower.values()), bits, upper)
        chosen = [tokens[at] for at in np.flatnonzero(taps)]
        features[taps], inner = layers.traced(encoder, chosen, bits, exits, mean=True)
        return features, np.array(inner)
