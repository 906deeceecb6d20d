"""A predictor as a sentence-transformers folder, and back."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from raysst.core.arrays import State, under
from raysst.core.errors import InputError
from raysst.core.target import target_from
from raysst.predict.bert import opened_directly
from raysst.predict.chunks import Chunking
from raysst.predict.exits import Exits
from raysst.predict.featurizer import load_pretrained
from raysst.predict.novelty import NoveltyDetector
from raysst.predict.predictor import Classifier, Predictor
from raysst.predict.recall import Recall
from raysst.predict.recipe import ACTIVATIONS, MANIFEST, POOLINGS, Dense, Recipe
from raysst.predict.renaming import Renaming
from raysst.predict.risk import SelectiveRisk

FORMAT = 4
_SUMMARIES = "raysst/assurance.safetensors"  # apart, so that no loader takes it for weights


def save_predictor(predictor: Predictor, tokenizer: Any, folder: Path) -> None:
    """One classifier fills `folder`. Several each get a folder `member-K`, with its tokenizer."""
    classifiers, labels = predictor.classifiers, list(predictor.target.names)
    for name, classifier in zip(members_of(predictor), classifiers, strict=True):
        _save_classifier(classifier, labels, tokenizer, folder / name)
    if len(classifiers) > 1:
        _write(folder / "config.json", {"id2label": dict(enumerate(labels))})
    save_manifest(predictor, folder)


def members_of(predictor: Predictor) -> list[str]:
    count = len(predictor.classifiers)
    return ["."] if count == 1 else [f"member-{k}" for k in range(count)]


def save_manifest(predictor: Predictor, folder: Path) -> None:
    """All that only raysst reads."""
    classifiers, renaming = predictor.classifiers, predictor.renaming
    recipes = [classifier.featurizer.recipe for classifier in classifiers]
    poolings = {recipe.name for recipe in recipes}
    manifest = {
        "format": FORMAT,
        "members": members_of(predictor),
        "pairs": predictor.pairs,
        "pooling": poolings.pop() if len(poolings) == 1 else "auto",
        "prompts": [recipe.prompt for recipe in recipes],
        "max_tokens": classifiers[0].featurizer.tokenizer.max_tokens,
        "chunking": asdict(classifiers[0].featurizer.tokenizer.chunking),
        "columns": predictor.columns,
        "pair_column": predictor.pair_column,
        "renamed": renaming and renaming.names,
    }
    trained = renaming.trained if renaming else predictor.target
    _write(folder / MANIFEST, manifest | trained.stored())
    if arrays := summary_arrays(predictor):
        (folder / _SUMMARIES).parent.mkdir(exist_ok=True)
        save_file(arrays, folder / _SUMMARIES)


def summary_arrays(predictor: Predictor) -> State:
    parts = {part: getattr(predictor, part) for part in ("risk", "novelty", "recall", "exits")}
    return {
        f"{part}.{name}": np.ascontiguousarray(array)
        for part, summary in parts.items()
        for name, array in (asdict(summary) if summary else {}).items()
    }


def load_predictor(folder: Path) -> Predictor:
    try:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        if manifest["format"] not in range(1, FORMAT + 1):
            raise InputError("a newer raysst wrote it. Upgrade to read it")
        classifiers, reads = [], (manifest["pooling"], manifest["max_tokens"])
        for name in manifest["members"]:
            direct = None if manifest["pairs"] else opened_directly(folder / name, *reads)
            featurizer = direct or load_pretrained(str(folder / name), None, *reads).featurizer
            featurizer = featurizer.cutting(Chunking(**manifest.get("chunking", {})))
            last = folder / name / _modules(featurizer.recipe)[-1]["path"]
            dense = load_file(last / "model.safetensors")
            head = {key: dense[f"linear.{key}"] for key in ("weight", "bias")}
            classifiers.append(Classifier(featurizer, head))
        prompts = [classifier.featurizer.recipe.prompt for classifier in classifiers]
        if prompts != manifest.get("prompts", prompts):
            raise InputError("its prompt, in config_sentence_transformers.json, is lost or changed")
        target, stored = target_from(manifest), folder / _SUMMARIES
        renaming = Renaming(target, tuple(names)) if (names := manifest.get("renamed")) else None
        return Predictor(
            classifiers,
            renaming.target if renaming else target,
            manifest["pairs"],
            columns=tuple(manifest.get("columns", ())),
            pair_column=manifest.get("pair_column", "text_pair"),
            renaming=renaming,
            **(summaries_from(load_file(stored)) if stored.exists() else {}),
        )
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise InputError(f"Cannot load the model in {folder}: {error}.") from error


def summaries_from(arrays: State) -> dict[str, Any]:
    """By their fields in a predictor."""
    if "record.bound" in arrays:
        return _from_format_2(arrays)
    risk = under("risk.", arrays)
    return {
        "risk": SelectiveRisk(**risk) if "bound" in risk else SelectiveRisk.counted(**risk),
        "novelty": NoveltyDetector(**under("novelty.", arrays)),
        "recall": Recall(**found) if "places" in (found := under("recall.", arrays)) else None,
        "exits": Exits(**found) if (found := under("exits.", arrays)) else None,
    }


def _from_format_2(arrays: State) -> dict[str, Any]:
    """It has the held-out rows' counts, and features of training texts with no probabilities."""
    record = under("record.", arrays)
    rows = np.arange(1.0, len(record["bound"]) + 1)
    counts = {name: record[name] for name in ("confidence", "coverage", "precision")}
    risk = SelectiveRisk.counted(**counts, rows=rows, in_scope=np.ones(len(rows)))
    features = np.vstack([arrays["familiar.labeled"], arrays["familiar.pool"]]).astype(np.float32)
    each, rng = np.arange(len(features)), np.random.default_rng(0)
    novelty = NoveltyDetector.of(features, np.ones(len(each)), np.zeros(len(each)), each, rng)
    spreads = novelty.spreads * [np.inf, 1]  # entropy has no say
    return {"risk": risk, "novelty": replace(novelty, spreads=spreads)}


def _modules(recipe: Recipe) -> list[dict[str, Any]]:
    kinds = ["Transformer", "Pooling", *["Dense"] * len(recipe.layers)]
    kinds += [*["Normalize"] * recipe.normalized, "Dense"]
    return [
        {
            "idx": index,
            "name": str(index),
            "path": f"{index}_{kind}" if index else "",
            "type": f"sentence_transformers.models.{kind}",  # the name that every version knows
        }
        for index, kind in enumerate(kinds)
    ]


def _save_classifier(
    classifier: Classifier, labels: list[str], tokenizer: Any, folder: Path
) -> None:
    import torch

    from raysst.predict.encoder import Encoder

    featurizer = classifier.featurizer
    body = Encoder(featurizer, torch.device("cpu")).body
    body.config.id2label = dict(enumerate(labels))
    body.config.label2id = {label: code for code, label in enumerate(labels)}
    body.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    recipe, limit = featurizer.recipe, featurizer.tokenizer.max_tokens
    modules = _modules(recipe)
    _write(folder / "modules.json", modules)
    _write(
        folder / "sentence_bert_config.json",
        {"max_seq_length": limit, "do_lower_case": recipe.lower_case},
    )
    if recipe.prompt:
        prompts = {"prompts": {"text": recipe.prompt}, "default_prompt_name": "text"}
        _write(folder / "config_sentence_transformers.json", prompts)
    modes = {
        key: mode in recipe.poolings
        for mode, key in POOLINGS.items()
        if mode in ("cls", "mean", *recipe.poolings)
    }
    _write(
        folder / "1_Pooling/config.json",
        {"word_embedding_dimension": body.config.hidden_size, **modes},
    )
    paths = [module["path"] for module in modules if module["type"].endswith("Dense")]
    for path, layer in zip(
        paths, [*recipe.layers, Dense(classifier.head, "Identity")], strict=True
    ):
        outputs, inputs = layer.weights["weight"].shape
        shape = {"in_features": inputs, "out_features": outputs, "bias": "bias" in layer.weights}
        _write(
            folder / path / "config.json",
            shape | {"activation_function": ACTIVATIONS[layer.activation]},
        )
        arrays = {
            f"linear.{key}": np.ascontiguousarray(array) for key, array in layer.weights.items()
        }
        save_file(arrays, folder / path / "model.safetensors")


def _write(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2), "utf-8")
