"""BERT and RoBERTa on ONNX Runtime: no torch to import, 8 bits if wanted, and a way out early.

The graphs are put together from the weights as a model is opened. An export would need torch, and
a second copy of the weights. No step mixes rows, so a row's result does not depend on its batch.
"""

import json
import os
import threading
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from raysst.core.arrays import Array
from raysst.predict.featurizer import Featurizer, fingerprint_of, require_files
from raysst.predict.hub import ModelFiles
from raysst.predict.recipe import Recipe, recipe_of
from raysst.predict.tokens import TokenizerSpec, Tokens, chunks_in, lengths_of, within_budget

STAGE = 2  # layers, after which a row may leave
_BATCH, _AT_ONCE = 768, 16_384  # tokens in one call, and that are carried from stage to stage
_LANES = 16  # attention's padding. With whole vector registers, sums keep their order
_TABLES = ("word", "token_type", "position")
_EMBEDDINGS = {f"embeddings.{table}_embeddings.weight" for table in _TABLES} | {
    "embeddings.LayerNorm.weight",
    "embeddings.LayerNorm.bias",
}

Stays = Callable[[int, Array, Array], Array]
"""From a stage's number, the rows still in and their tokens' means, to a mask of those to go on."""


def is_bert(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") in ("bert", "roberta", "xlm-roberta")
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type") in (None, "absolute")
        and not config.get("is_decoder")
    )


def can_run(featurizer: Featurizer) -> bool:
    recipe = featurizer.recipe
    plain = recipe.poolings in (("mean",), ("cls",)) and not recipe.layers
    # A GPU's machine may run raysst from its source tree, with nothing but torch's packages.
    installed = bool(find_spec("onnxruntime"))
    return plain and installed and is_bert(json.loads(featurizer.config))


def opened_directly(folder: Path, pooling: str, max_tokens: int) -> Featurizer | None:
    """A BERT for single texts, as raysst saved it, without transformers' seconds of imports.

    None for any other folder, or a damaged one, of which `load_pretrained` can name the fault.
    """
    files = ModelFiles(str(folder), None, "Copy the whole model.")
    require_files(files)
    if not is_bert(config := files.json("config.json")):
        return None
    recipe = recipe_of(files, None) if pooling == "auto" else Recipe.plain(pooling)
    try:
        weights = load_file(folder / "model.safetensors")
        tokenizer = TokenizerSpec((folder / "tokenizer.json").read_text("utf-8"), max_tokens)
        tokenizer.load()
    except Exception:  # tokenizers raises no narrower kind
        return None
    inner = sum(name.startswith("encoder.layer.") for name in weights)
    whole = inner == 16 * config["num_hidden_layers"] and weights.keys() >= _EMBEDDINGS
    if not whole or recipe.prompt or recipe.lower_case:
        return None
    segments, width = config["model_type"] == "bert", recipe.width(config["hidden_size"])
    known = segments, config["pad_token_id"], fingerprint_of(weights, recipe), width
    return Featurizer(json.dumps(config), weights, tokenizer, recipe, *known)


class Bert:
    """It is safe in threads, and in a forked child."""

    def __init__(self, featurizer: Featurizer) -> None:
        self._featurizer, self._config = featurizer, json.loads(featurizer.config)
        layers = range(self._config["num_hidden_layers"])
        self.stages = [layers[first : first + STAGE] for first in layers[::STAGE]]
        self._sessions: dict[tuple[int, int, bool], Any] = {}
        self._building = threading.Lock()

    def features(self, tokens: Tokens, fast: bool = False, stays: Stays | None = None) -> Array:
        """(n, width). With `fast`, in 8 bits. A row that `stays` lets go gets NaN."""
        features = np.full((len(tokens), self._featurizer.width), np.nan, np.float32)
        chunked = self._featurizer.tokenizer.chunking.most > 1
        for rows in within_budget(lengths_of(tokens), _AT_ONCE):
            each = (chunks_in(tokens[row]) if chunked else [tokens[row]] for row in rows)
            states = [list(map(self._embedded, chunks)) for chunks in each]
            for stage in range(len(self.stages)):
                after = self._through(stage, fast, [chunk for row in states for chunk in row])
                states = [[after.pop() for _ in row] for row in states]
                if stays and stage < len(self.stages) - 1:
                    means = [np.concatenate(row).mean(0) for row in states]
                    kept = np.flatnonzero(stays(stage, rows, np.array(means)))
                    rows, states = rows[kept], [states[at] for at in kept]
                if not states:
                    break
            for row, chunks in zip(rows, states, strict=True):
                features[row] = np.mean(list(map(self._pooled, chunks)), axis=0)
        return features

    def _embedded(self, tokens: Array) -> Array:
        featurizer, config = self._featurizer, self._config
        tokens = tokens if len(tokens) else np.array([2 * featurizer.padding_id])
        words, segments = tokens // 2, tokens % 2 * featurizer.segments
        places = np.arange(len(tokens))
        if config["model_type"] != "bert":  # RoBERTa counts on from its padding's number
            real = words != config["pad_token_id"]
            places = real.cumsum() * real + config["pad_token_id"]
        tables = (featurizer.weights[f"embeddings.{table}_embeddings.weight"] for table in _TABLES)
        rows = zip(tables, (words, segments, places), strict=True)
        return np.asarray(sum(table[chosen] for table, chosen in rows))

    def _pooled(self, hidden: Array) -> Array:
        recipe = self._featurizer.recipe
        vector: Array = hidden[0] if recipe.poolings == ("cls",) else hidden.mean(0)
        return vector / max(np.linalg.norm(vector), 1e-12) if recipe.normalized else vector

    def _through(self, stage: int, fast: bool, chunks: list[Array]) -> list[Array]:
        """Their states after the stage, the last chunk first."""
        session, lengths, after = self._session(stage, fast), lengths_of(chunks), list(chunks)
        for batch in within_budget(lengths, _BATCH):
            sizes = lengths[batch]
            present = np.arange(-(-sizes.max() // _LANES) * _LANES) < sizes[:, None]
            feed = {
                "hidden": np.concatenate([chunks[at] for at in batch]),
                "lengths": sizes.astype(np.int32),
                "padded": present.cumsum().reshape(present.shape) - 1,
                "packed": np.flatnonzero(present),
            }
            [hidden] = session.run(None, feed)
            for at, part in zip(batch, np.split(hidden, sizes.cumsum()[:-1]), strict=True):
                after[at] = part
        return after[::-1]

    def _session(self, stage: int, fast: bool) -> Any:
        from raysst.predict.graph import Graph  # a GPU's machine may lack ONNX: see `can_run`

        key = os.getpid(), stage, fast  # a session's threads do not survive a fork
        with self._building:
            if key not in self._sessions:
                graph = Graph(self._featurizer.weights, self._config, fast)
                self._sessions[key] = graph.session(self.stages[stage])
            return self._sessions[key]
