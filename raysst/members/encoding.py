"""From row numbers to features, through the feature cache where that is safe."""

from functools import partial

import torch

from raysst.core.arrays import Array
from raysst.core.settings import Settings
from raysst.members.cache import cached
from raysst.predict.devices import half_precision
from raysst.predict.encoder import Encoder
from raysst.predict.featurizer import Featurizer
from raysst.predict.tokens import Corpus, Tokens


class RowEncoder:
    """It keeps its transformer from one member to the next, as building one takes seconds."""

    encoder: Encoder

    def __init__(self, corpus: Corpus, settings: Settings, device: torch.device) -> None:
        self._corpus, self.settings, self.device = corpus, settings, device
        self.half = half_precision(device) if settings.mixed_precision else None
        self._trained = False  # whether the weights are no longer the featurizer's

    def use(self, featurizer: Featurizer) -> None:
        """Encode with this featurizer from now on, as it was before any training."""
        held = self.encoder.featurizer if hasattr(self, "encoder") else None
        if held is None or held.config != featurizer.config:
            self.encoder = Encoder(featurizer, self.device, self.settings.quick_kernels)
        elif self._trained or held is not featurizer:
            self.encoder.load(featurizer)
        self._trained = False

    def release(self) -> None:
        """Free the transformer's memory."""
        del self.encoder

    def begin_training(self) -> None:
        self.encoder.for_training()
        self._trained = True

    def tokens(self, rows: Array) -> Tokens:
        return self._corpus.tokens(rows, self.encoder.featurizer.tokenizer)

    def __call__(self, rows: Array) -> Array:
        """The features of one span of rows.

        Only the pool takes fewer than 32 bits, so that a reported score is the saved model's own.
        """
        encoder, tokens = self.encoder, self.tokens(rows)
        bits = self.half if rows.min() >= self._corpus.first_pool_row else None
        if self._trained:
            return encoder.features(tokens, bits)
        key = f"{encoder.featurizer.fingerprint} {encoder.device} {self.settings.threads} {bits}"
        key += f" {encoder.quick} {torch.__version__} {encoder.featurizer.config}"
        return cached(partial(encoder.features, precision=bits), tokens, key)
