"""How a sentence-transformers model turns its tokens' outputs into one vector."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from raysst.core.arrays import State, under
from raysst.core.errors import InputError
from raysst.predict.hub import ModelFiles

MANIFEST = "raysst.json"
POOLINGS = {  # in the order in which several are joined, with each one's key in a config
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
ACTIVATIONS = {
    "Identity": "torch.nn.modules.linear.Identity",
    **{name: f"torch.nn.modules.activation.{name}" for name in ("Tanh", "ReLU", "GELU", "Sigmoid")},
}
_USUAL = {  # settings of the transformer's module that change its output, as raysst has them
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "processing_kwargs": {},
}


@dataclass(frozen=True)
class Dense:
    weights: State  # "weight", and "bias" if it has one
    activation: str


@dataclass(frozen=True)
class Recipe:
    poolings: tuple[str, ...] = ("mean",)
    layers: tuple[Dense, ...] = ()  # which never learn
    normalized: bool = True
    prompt: str = ""
    lower_case: bool = False
    most_tokens: int | None = None

    @classmethod
    def plain(cls, pooling: str) -> "Recipe":
        return cls((pooling,), normalized=pooling == "mean")

    @property
    def name(self) -> str:
        """ "mean" or "cls" if `plain` makes the same features, else "auto"."""
        [first, *others], bare = self.poolings, not (self.layers or self.prompt or self.lower_case)
        same = first in ("mean", "cls") and self.normalized == (first == "mean")
        return first if same and bare and not others else "auto"

    def width(self, hidden: int) -> int:
        return (
            len(self.layers[-1].weights["weight"]) if self.layers else hidden * len(self.poolings)
        )


def is_classifier(files: ModelFiles) -> bool:
    """Whether raysst saved this model, alone or as a member of an ensemble."""
    return bool(files.find(MANIFEST)) or (files.folder / ".." / MANIFEST).exists()


def recipe_of(files: ModelFiles, tokenizer: Any) -> Recipe:
    """What sentence-transformers does with this model. What cannot be followed is refused."""
    if not files.find("modules.json", leads=True):
        return _bare_recipe(files, tokenizer)
    modules = [
        (module["type"].rpartition(".")[2], module["path"]) for module in files.json("modules.json")
    ]
    if is_classifier(files):
        modules.pop()  # its head
    if normalized := bool(modules) and modules[-1][0] == "Normalize":
        modules.pop()
    kinds = [kind for kind, _ in modules]
    if kinds != ["Transformer", "Pooling", *["Dense"] * (len(kinds) - 2)] or modules[0][1]:
        raise _refusal(files, f"the modules {', '.join(kinds)}")

    text = files.json("sentence_bert_config.json")
    if "message" in text.get("modality_config", {}):
        raise _refusal(files, "a chat template")
    for key, usual in _USUAL.items():
        if (text.get(key) or usual) != usual:
            raise _refusal(files, f"the {key} {text[key]}")
    pooling = _config_of(files, modules[1][1])
    modes = pooling.get("pooling_mode") or [k for k, key in POOLINGS.items() if pooling.get(key)]
    modes = (modes,) if isinstance(modes, str) else tuple(modes) or ("mean",)
    if modes != tuple(mode for mode in POOLINGS if mode in modes):
        raise _refusal(files, f"the pooling {', '.join(modes)}")
    general = files.json("config_sentence_transformers.json")
    prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name")) or ""
    if prompt and not pooling.get("include_prompt", True):
        raise _refusal(files, "a prompt that its pooling leaves out")
    layers = tuple(_dense(files, path) for _, path in modules[2:])
    kept = general.get("truncate_dim")
    if kept and kept < (width := Recipe(modes, layers).width(files.config.hidden_size)):
        # As a layer, it is saved with the model. Any normalising then applies to what is kept.
        layers += (Dense({"weight": np.eye(kept, width, dtype=np.float32)}, "Identity"),)
    lower_case = bool(text.get("do_lower_case"))
    return Recipe(modes, layers, normalized, prompt, lower_case, text.get("max_seq_length"))


def _bare_recipe(files: ModelFiles, tokenizer: Any) -> Recipe:
    """In a model that reads from left to right, only the last token has seen the whole text."""
    if tokenizer.chat_template:
        raise _refusal(files, "a chat template")
    config = files.config
    writes = (config.architectures or [""])[0].endswith("ForCausalLM")
    return Recipe(("lasttoken",)) if writes and getattr(config, "is_causal", True) else Recipe()


def _config_of(files: ModelFiles, module: str) -> Any:
    files.need(f"{module}/config.json")
    return files.json(f"{module}/config.json")


def _dense(files: ModelFiles, module: str) -> Dense:
    dense, weights = _config_of(files, module), files.find(f"{module}/model.safetensors")
    activation = dense.get("activation_function", "Tanh").rpartition(".")[2]
    pooled = dense.get("module_input_name", "sentence_embedding") == "sentence_embedding"
    if activation not in ACTIVATIONS or weights is None or dense.get("use_residual") or not pooled:
        raise _refusal(files, f"a dense layer ({module}) with no safetensors or of an unusual kind")
    with files.loading():
        arrays = under("linear.", load_file(weights))
    return Dense({key: array.astype("float32") for key, array in arrays.items()}, activation)


def _refusal(files: ModelFiles, what: str) -> InputError:
    return InputError(
        f'"{files.name}" has {what}, which raysst cannot follow. '
        "To use its transformer alone, add --set pooling=mean."
    )
