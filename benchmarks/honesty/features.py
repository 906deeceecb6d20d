"""The default encoder's frozen features, computed once for each text and kept on disk."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from transformers import AlbertConfig, AlbertModel
from xxhash import xxh3_64_intdigest

from raysst.core.arrays import Array
from raysst.core.settings import Settings
from raysst.predict.devices import half_precision
from raysst.predict.encoder import Encoder
from raysst.predict.featurizer import load_pretrained
from raysst.predict.tokens import Tokens


@contextmanager
def cached_encoder(folder: Path) -> Iterator[str]:
    """A model that gives the default encoder's features, but takes no time to load and save."""
    real = load_pretrained(Settings.model, None, "auto", Settings.max_tokens)
    encoder, encode = Encoder(real.featurizer, torch.device("cpu")), Encoder.features
    folder.mkdir(parents=True, exist_ok=True)
    known: dict[int, Array] = {}
    for path in folder.glob("*.npz"):
        with np.load(path) as stored:
            known |= dict(zip(stored["keys"].tolist(), stored["features"], strict=True))

    def features(_: Encoder, tokens: Tokens, *_how: Any) -> Array:
        keys = [xxh3_64_intdigest(row.tobytes()) for row in tokens]
        if new := {key: row for key, row in zip(keys, tokens, strict=True) if key not in known}:
            found = encode(encoder, list(new.values()), half_precision(encoder.device))
            np.savez(folder / uuid.uuid4().hex, keys=np.array(list(new), "u8"), features=found)
            known.update(zip(new, found, strict=True))
        return np.array([known[key] for key in keys]).reshape(len(keys), real.featurizer.width)

    tokenizer, tokenized = real.featurizer.tokenizer.load(), {}

    def encodings(_: Any, texts: list[str], pairs: None) -> list[Any]:
        if new := [text for text in texts if text not in tokenized]:
            tokenized.update(zip(new, tokenizer.encode_batch_fast(new), strict=True))
        return [tokenized[text] for text in texts]

    sizes = {
        "embedding_size": 2,
        "num_hidden_layers": 1,
        "intermediate_size": 2,
        "num_attention_heads": 1,
    }
    config = AlbertConfig(
        vocab_size=len(real.tokenizer), hidden_size=real.featurizer.width, **sizes
    )
    with (
        tempfile.TemporaryDirectory() as model,
        patch.object(Encoder, "features", features),
        patch("raysst.predict.tokens.encodings", encodings),
    ):
        AlbertModel(config).save_pretrained(model)
        real.tokenizer.save_pretrained(model)
        yield model
