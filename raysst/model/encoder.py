"""A pretrained encoder as a value: loaded once, then handed to workers that have no copy."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from raysst.errors import InputError
from raysst.model.lesson import Array, State
from raysst.model.tokens import Vocabulary


@dataclass(frozen=True)
class Encoder:
    config: str  # transformers' configuration as JSON: a head never has to import transformers
    weights: State
    vocabulary: Vocabulary
    pooling: str  # "mean" (then scaled to unit length) or "cls"
    segments: bool  # whether the model takes token_type_ids
    padding_id: int
    fingerprint: str  # of the weights and the pooling, so that it outlasts library upgrades
    width: int


@dataclass(frozen=True)
class Pretrained:
    """An encoder with what only the driver needs."""

    encoder: Encoder
    tokenizer: Any  # transformers' tokenizer, for the export
    revision: str | None
    most_tokens: int  # that the model can read


def digest_of(arrays: Iterable[Array], salt: str = "") -> str:
    digest = hashlib.sha256(salt.encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()


def load_pretrained(name: str, revision: str | None, pooling: str, max_tokens: int) -> Pretrained:
    """Load a model from the Hugging Face hub or a folder, running none of its code."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(name, **source)
        tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name, **source)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)  # a layer that the checkpoint lacks is drawn at random
            model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, **source)
    except (OSError, ValueError) as error:
        raise InputError(
            f'Cannot load the model "{name}": {str(error).splitlines()[0]}\n'
            "Give --model the name of a Hugging Face encoder, or a folder that holds one."
        ) from error
    if config.is_encoder_decoder or tokenizer.pad_token_id is None or not tokenizer.is_fast:
        raise InputError(
            f'"{name}" is not a text encoder with a fast tokenizer and a padding token. '
            "Give --model one that is, such as intfloat/e5-small-v2."
        )
    limit = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", max_tokens))
    if max_tokens > limit:
        raise InputError(f'"{name}" reads at most {limit} tokens. Use --set max_tokens={limit}.')

    weights = {key: tensor.numpy() for key, tensor in model.state_dict().items()}
    fingerprint = digest_of(weights.values(), pooling)
    tokenizer.model_max_length = max_tokens
    segments = "token_type_ids" in tokenizer.model_input_names
    vocabulary = Vocabulary(tokenizer.backend_tokenizer.to_str(), max_tokens)
    encoder = Encoder(
        config.to_json_string(),
        weights,
        vocabulary,
        pooling,
        segments,
        tokenizer.pad_token_id,
        fingerprint,
        config.hidden_size,
    )
    return Pretrained(encoder, tokenizer, getattr(config, "_commit_hash", None) or revision, limit)
