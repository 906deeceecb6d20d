"""Paraphrases, by way of other languages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from raysst.errors import InputError
from raysst.model.lesson import Array
from raysst.model.tokens import within_budget


class Translators:
    """Sequence-to-sequence models, each of which reads its prompt and what the last one wrote."""

    def __init__(self, names: Sequence[str], prompts: Sequence[str], max_tokens: int) -> None:
        loaded = {name: _load(name) for name in dict.fromkeys(names)}
        self.network = torch.nn.ModuleList(network for _, network in loaded.values())
        self._steps = [(*loaded[name], own) for name, own in zip(names, prompts, strict=True)]
        self._max_tokens = max_tokens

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
        for batch in within_budget(lengths, 8192 if network.device.type == "cuda" else 1024):
            rows = {"input_ids": [tokens.input_ids[at] for at in batch]}
            inputs = tokenizer.pad(rows, return_tensors="pt").to(network.device)
            longest = min(most, 2 * int(lengths[batch].max()))
            out = network.generate(**inputs, max_new_tokens=longest, num_beams=1, do_sample=False)
            written[batch] = tokenizer.batch_decode(out, skip_special_tokens=True)
        return written


def _load(name: str) -> tuple[Any, Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        network = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, trust_remote_code=False)
        return transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False), network
    except (OSError, ValueError) as error:
        raise InputError(
            f'Cannot load "{name}" as a translation model: {str(error).splitlines()[0]}'
        ) from error
