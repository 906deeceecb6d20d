"""How a text becomes a vector, as a value: loaded once, then sent to the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from raysst.core.arrays import State, digest_of
from raysst.core.errors import InputError
from raysst.predict.chunks import Chunking
from raysst.predict.hub import ModelFiles
from raysst.predict.recipe import Recipe, is_classifier, recipe_of
from raysst.predict.tokens import TokenizerSpec


@dataclass(frozen=True)
class Featurizer:
    """An encoder with its tokenizer, prompt and pooling. `Encoder` runs it on a device."""

    config: str  # transformers' configuration as JSON: a head never has to import transformers
    weights: State
    tokenizer: TokenizerSpec
    recipe: Recipe
    segments: bool  # whether the model takes token_type_ids
    padding_id: int
    fingerprint: str  # of the weights and the recipe, so that it outlasts library upgrades
    width: int

    @property
    def key(self) -> str:
        """Equal for featurizers that give a row the same features."""
        chunking = self.tokenizer.chunking
        return f"{self.fingerprint} {chunking}" if chunking.cuts else self.fingerprint

    def cutting(self, chunking: Chunking) -> "Featurizer":
        if chunking == self.tokenizer.chunking:
            return self
        return replace(self, tokenizer=replace(self.tokenizer, chunking=chunking))

    def reading(self, chunks: int) -> "Featurizer":
        """One that reads up to this many chunks of a row."""
        return self.cutting(replace(self.tokenizer.chunking, most=chunks))

    def tuned(self, weights: State) -> "Featurizer":
        """A new featurizer, with these of the encoder's weights replaced."""
        if not weights:
            return self
        fingerprint = digest_of(weights.values(), self.fingerprint)
        return replace(self, weights=self.weights | weights, fingerprint=fingerprint)


@dataclass(frozen=True)
class Pretrained:
    """A featurizer, with what only the driver needs."""

    featurizer: Featurizer
    tokenizer: Any  # transformers' tokenizer, for the export
    revision: str | None
    most_tokens: int  # that the model can read
    teachers: Sequence[Featurizer] = ()  # of the run that starts from it


def fingerprint_of(weights: State, recipe: Recipe) -> str:
    dense = [array for layer in recipe.layers for array in layer.weights.values()]
    steps = recipe.poolings, [layer.activation for layer in recipe.layers], recipe.normalized
    salt = (
        recipe.name if recipe.name != "auto" else repr((*steps, recipe.prompt, recipe.lower_case))
    )
    return digest_of([*weights.values(), *dense], salt)


def require_files(files: ModelFiles) -> None:
    if is_classifier(files):
        for path in ("tokenizer.json", "tokenizer_config.json", "modules.json"):
            files.need(path)


def model_class(config: Any) -> Any:
    """For T5 and its kin, `AutoModel` would add a decoder."""
    import transformers

    halved = config.model_type in ("t5", "mt5", "umt5")
    return transformers.AutoModelForTextEncoding if halved else transformers.AutoModel


def load_pretrained(
    name: str, revision: str | None, pooling: str, max_tokens: int, own_length: bool = False
) -> Pretrained:
    """Load a model from the Hugging Face hub or a folder, running none of its code.

    With `own_length`, texts are also cut where the model's makers cut them.
    """
    import torch

    advice = "Give --model the name of a Hugging Face encoder, or a folder that holds one."
    files = ModelFiles(name, revision, advice)
    require_files(files)
    config, tokenizer = files.config, files.tokenizer()
    model, missing = files.network(model_class(config), dtype=torch.float32)
    if model.config.is_encoder_decoder or tokenizer.pad_token_id is None or not tokenizer.is_fast:
        raise InputError(
            f'"{name}" is not a text encoder with a fast tokenizer and a padding token. '
            "Give --model one that is, such as intfloat/e5-small-v2."
        )
    files.require_whole([key for key in missing if not key.startswith("pooler.")])  # never used
    recipe = recipe_of(files, tokenizer) if pooling == "auto" else Recipe.plain(pooling)
    limit = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", max_tokens))
    if own_length and pooling == "auto":
        max_tokens = min(max_tokens, recipe.most_tokens or limit, limit)
    if max_tokens > limit:
        raise InputError(f'"{name}" reads at most {limit} tokens. Use --set max_tokens={limit}.')

    weights = {key: tensor.numpy() for key, tensor in model.state_dict().items()}
    tokenizer.model_max_length = max_tokens
    featurizer = Featurizer(
        model.config.to_json_string(),
        weights,
        TokenizerSpec(_definition(tokenizer, recipe, name), max_tokens),
        recipe,
        "token_type_ids" in tokenizer.model_input_names,
        tokenizer.pad_token_id,
        fingerprint_of(weights, recipe),
        recipe.width(config.hidden_size),
    )
    return Pretrained(featurizer, tokenizer, files.revision, limit)


def _definition(tokenizer: Any, recipe: Recipe, name: str) -> str:
    """The tokenizer, made to put the prompt before each text wherever it runs."""
    from tokenizers import Tokenizer, normalizers

    if any(token in recipe.prompt for token in tokenizer.get_added_vocab()):
        raise InputError(
            f'"{name}" has a prompt with special tokens, which raysst cannot follow. '
            "To use its transformer alone, add --set pooling=mean."
        )
    definition: str = tokenizer.backend_tokenizer.to_str()
    if not (recipe.prompt or recipe.lower_case):
        return definition
    prompted = Tokenizer.from_str(definition)
    first = [normalizers.Prepend(recipe.prompt), *[normalizers.Lowercase()] * recipe.lower_case]
    rest = [prompted.normalizer] if prompted.normalizer else []
    prompted.normalizer = normalizers.Sequence(first + rest)
    return str(prompted.to_str())
