"""A classifier as a sentence-transformers folder, and back."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from raysst.errors import InputError
from raysst.model.assurance import Assurance, Familiar, Record
from raysst.model.classifier import Classifier, Headed
from raysst.model.encoder import load_pretrained
from raysst.model.lesson import under

FORMAT = 1
MANIFEST = "raysst.json"
_ASSURANCE = "raysst/assurance.safetensors"  # apart, so that no loader takes it for weights


def save_classifier(classifier: Classifier, tokenizers: Sequence[Any], folder: Path) -> None:
    """One member fills `folder`. Several each get a folder `member-K`, with their own tokenizer."""
    count = len(classifier.members)
    names = ["."] if count == 1 else [f"member-{index}" for index in range(count)]
    for name, member, tokenizer in zip(names, classifier.members, tokenizers, strict=True):
        _save_member(member, classifier, tokenizer, folder / name)
    if count > 1:
        _write(folder / "config.json", {"id2label": dict(enumerate(classifier.labels))})
    manifest = {
        "format": FORMAT,
        "members": names,
        "labels": list(classifier.labels),
        "pairs": classifier.pairs,
        "pooling": classifier.members[0].encoder.pooling,
        "max_tokens": classifier.members[0].encoder.vocabulary.max_tokens,
    }
    _write(folder / MANIFEST, manifest)
    if classifier.assurance:
        parts = asdict(classifier.assurance).items()
        arrays = {
            f"{part}.{k}": np.ascontiguousarray(v) for part, own in parts for k, v in own.items()
        }
        (folder / _ASSURANCE).parent.mkdir()
        save_file(arrays, folder / _ASSURANCE)


def load_classifier(folder: Path) -> Classifier:
    try:
        manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
        if manifest["format"] != FORMAT:
            raise InputError("a newer raysst wrote it. Upgrade to read it")
        members, pooling = [], manifest["pooling"]
        for name in manifest["members"]:
            loaded = load_pretrained(str(folder / name), None, pooling, manifest["max_tokens"])
            dense = load_file(folder / name / _modules(pooling)[-1]["path"] / "model.safetensors")
            head = {key: dense[f"linear.{key}"] for key in ("weight", "bias")}
            members.append(Headed(loaded.encoder, head))
        assurance = _load_assurance(folder / _ASSURANCE)
        return Classifier(members, manifest["labels"], manifest["pairs"], assurance=assurance)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise InputError(f"Cannot load the model in {folder}: {error}.") from error


def _load_assurance(path: Path) -> Assurance | None:
    if not path.exists():
        return None
    arrays = load_file(path)
    return Assurance(Record(**under("record.", arrays)), Familiar(**under("familiar.", arrays)))


def _modules(pooling: str) -> list[dict[str, Any]]:
    kinds = ["Transformer", "Pooling", *["Normalize"] * (pooling == "mean"), "Dense"]
    return [
        {
            "idx": index,
            "name": str(index),
            "path": f"{index}_{kind}" if index else "",
            "type": f"sentence_transformers.models.{kind}",  # the name that every version knows
        }
        for index, kind in enumerate(kinds)
    ]


def _save_member(member: Headed, classifier: Classifier, tokenizer: Any, folder: Path) -> None:
    body: Any = member.network(torch.device("cpu")).body
    body.config.id2label = dict(enumerate(classifier.labels))
    body.config.label2id = {label: code for code, label in enumerate(classifier.labels)}
    body.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    pooling, (classes, width) = member.encoder.pooling, member.head["weight"].shape
    modules = _modules(pooling)
    _write(folder / "modules.json", modules)
    limit = member.encoder.vocabulary.max_tokens
    _write(folder / "sentence_bert_config.json", {"max_seq_length": limit, "do_lower_case": False})
    _write(
        folder / "1_Pooling" / "config.json",
        {
            "word_embedding_dimension": width,
            "pooling_mode_cls_token": pooling == "cls",
            "pooling_mode_mean_tokens": pooling == "mean",
        },
    )
    dense = folder / modules[-1]["path"]
    _write(
        dense / "config.json",
        {
            "in_features": width,
            "out_features": classes,
            "bias": True,
            "activation_function": "torch.nn.modules.linear.Identity",
        },
    )
    head = {f"linear.{key}": np.ascontiguousarray(array) for key, array in member.head.items()}
    save_file(head, dense / "model.safetensors")


def _write(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2), "utf-8")
