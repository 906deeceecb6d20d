"""How a sentence-transformers model turns its tokens' outputs into one vector."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file

from raysst.errors import InputError
from raysst.model.lesson import State, under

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


def recipe_of(name: str, file: Callable[[str], str | None]) -> Recipe:
    """`file` finds one of the model's files. What cannot be followed is refused by name."""

    def config(path: str) -> Any:
        found = file(path)
        return json.loads(Path(found).read_text("utf-8")) if found else {}

    def refusal(what: str) -> InputError:
        return InputError(
            f'"{name}" has {what}, which raysst cannot follow. '
            "To use its transformer alone, add --set pooling=mean."
        )

    modules = [(own["type"].rpartition(".")[2], own["path"]) for own in config("modules.json")]
    if not modules:
        return Recipe()
    if file(MANIFEST) or (os.path.isdir(name) and Path(name, "..", MANIFEST).exists()):
        modules.pop()  # a classifier's head
    if normalized := modules[-1][0] == "Normalize":
        modules.pop()
    kinds = [kind for kind, _ in modules]
    if kinds != ["Transformer", "Pooling", *["Dense"] * (len(kinds) - 2)] or modules[0][1]:
        raise refusal(f"the modules {', '.join(kinds)}")

    pooling, own = (
        config(f"{modules[1][1]}/config.json"),
        config("config_sentence_transformers.json"),
    )
    modes = pooling.get("pooling_mode") or [k for k, key in POOLINGS.items() if pooling.get(key)]
    modes = (modes,) if isinstance(modes, str) else tuple(modes) or ("mean",)
    if modes != tuple(mode for mode in POOLINGS if mode in modes):
        raise refusal(f"the pooling {', '.join(modes)}")
    prompt = (own.get("prompts") or {}).get(own.get("default_prompt_name")) or ""
    if prompt and not pooling.get("include_prompt", True):
        raise refusal("a prompt that its pooling leaves out")
    layers = []
    for _, path in modules[2:]:
        dense, weights = config(f"{path}/config.json"), file(f"{path}/model.safetensors")
        activation = dense.get("activation_function", "Tanh").rpartition(".")[2]
        if activation not in ACTIVATIONS or weights is None or dense.get("use_residual"):
            raise refusal(f"a dense layer ({path}) with no safetensors or of an unusual kind")
        arrays = under("linear.", load_file(weights))
        layers.append(
            Dense({key: array.astype("float32") for key, array in arrays.items()}, activation)
        )
    text = config("sentence_bert_config.json")
    return Recipe(
        modes,
        tuple(layers),
        normalized,
        prompt,
        bool(text.get("do_lower_case")),
        text.get("max_seq_length"),
    )
