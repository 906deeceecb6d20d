"""Paraphrases, by way of other languages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.predict.devices import halving
from raysst.predict.hub import ModelFiles
from raysst.predict.tokens import within_budget


class Translators:
    """Sequence-to-sequence models, each of which reads its prompt and what the last one wrote."""

    def __init__(self, names: Sequence[str], prompts: Sequence[str], max_tokens: int) -> None:
        loaded = {name: _load(name) for name in dict.fromkeys(names)}
        self.network = torch.nn.ModuleList(network for _, network in loaded.values())
        self._steps = [(*loaded[name], prompt) for name, prompt in zip(names, prompts, strict=True)]
        self._max_tokens, self._budget = max_tokens, 8192

    def move_to(self, device: torch.device) -> None:
        self.network.to(device, None if device.type == "cuda" else torch.float32)

    def columns(self, texts: Sequence[str], second: Sequence[str]) -> dict[str, Array]:
        """Of a pair, only the first text is reworded."""
        written = np.array([text.strip() for text in texts], object)
        for tokenizer, network, prompt in self._steps:
            if len(at := np.flatnonzero(written != "")):
                written[at] = self._translated(written[at].tolist(), tokenizer, network, prompt)
        return {"augmented": written}

    def _translated(self, texts: list[str], tokenizer: Any, network: Any, prompt: str) -> Array:
        most = self._max_tokens
        texts = [f"{prompt} {text[: 40 * most]}".strip() for text in texts]
        tokens = tokenizer(texts, truncation=True, max_length=most, split_special_tokens=True)
        written, lengths = np.empty(len(texts), object), np.array(list(map(len, tokens.input_ids)))

        def fill(budget: int) -> None:
            for batch in within_budget(lengths, budget):
                rows = {"input_ids": [tokens.input_ids[at] for at in batch]}
                inputs = tokenizer.pad(rows, return_tensors="pt").to(network.device)
                new = min(most, 2 * int(lengths[batch].max()))
                out = network.generate(**inputs, max_new_tokens=new, num_beams=1, do_sample=False)
                written[batch] = tokenizer.batch_decode(out, skip_special_tokens=True)

        budget = min(self._budget, 1024) if network.device.type == "cpu" else self._budget
        self._budget = halving(fill, budget, len(texts) * int(lengths.max()))
        return written


def _load(name: str) -> tuple[Any, Any]:
    from transformers import AutoModelForSeq2SeqLM

    advice = "Give --model one such as Helsinki-NLP/opus-mt-en-de."
    files = ModelFiles(name, None, advice)
    if not files.config.is_encoder_decoder:
        raise InputError(f'Cannot load "{name}" as a translation model. {advice}')
    files.find("generation_config.json")
    network, missing = files.network(AutoModelForSeq2SeqLM)
    files.require_whole(missing)
    return files.tokenizer(), network
