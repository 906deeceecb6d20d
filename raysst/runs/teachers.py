"""A model together with heads on its teachers. The teachers' weights are not stored, only named."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from raysst.core.arrays import State, under
from raysst.core.errors import InputError
from raysst.core.storage import is_uri, local_model, without_secrets
from raysst.core.target import Target, target_from
from raysst.predict.export import FORMAT, summaries_from, summary_arrays
from raysst.predict.featurizer import Pretrained, load_pretrained
from raysst.predict.predictor import Classifier, Predictor

MANIFEST, _ARRAYS = "teachers.json", "heads.safetensors"


@contextmanager
def opened_teacher(name: str, max_tokens: int) -> Iterator[tuple[str, str, Pretrained]]:
    """From NAME or NAME@REVISION: the name with its revision, the model's folder, and the model."""
    located = is_uri(name) or os.path.isdir(name)
    model, _, revision = (name, "", "") if located else name.partition("@")
    with local_model(model) as folder:
        try:
            teacher = load_pretrained(folder, revision or None, "auto", max_tokens, own_length=True)
        except InputError as error:
            raise InputError(str(error).replace("--model", "--teacher")) from error
        yield model if located else f"{model}@{teacher.revision}", folder, teacher


def save_joint(predictor: Predictor, base: str, teachers: Sequence[str], folder: Path) -> None:
    """The last classifiers are the teachers'. The others read the encoder of the model `base`."""
    featurizers = [each.featurizer for each in predictor.classifiers[-len(teachers) :]]
    described = [
        {
            "name": without_secrets(name) if is_uri(name) else name,
            "max_tokens": featurizer.tokenizer.max_tokens,
            "fingerprint": featurizer.fingerprint,
        }
        for name, featurizer in zip(teachers, featurizers, strict=True)
    ]
    manifest = {"format": FORMAT, "base": base, "teachers": described} | predictor.target.stored()
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), "utf-8")
    heads = {
        f"{k}.{key}": np.ascontiguousarray(array)
        for k, classifier in enumerate(predictor.classifiers)
        for key, array in classifier.head.items()
    }
    save_file(heads | summary_arrays(predictor), folder / _ARRAYS)


@dataclass(frozen=True)
class Joint:
    """What `save_joint` wrote."""

    base: str
    teachers: list[dict[str, Any]]
    arrays: State
    target: Target | None  # None: the base model's

    @classmethod
    def read(cls, folder: Path) -> "Joint":
        try:
            manifest = json.loads((folder / MANIFEST).read_text("utf-8"))
            if manifest["format"] > FORMAT:
                raise InputError("a newer raysst wrote it. Upgrade to read it")
            target = target_from(manifest) if "labels" in manifest else None
            return cls(manifest["base"], manifest["teachers"], load_file(folder / _ARRAYS), target)
        except (OSError, ValueError, KeyError, SafetensorError) as error:
            raise InputError(f"Cannot load the model in {folder}: {error}.") from error

    def predictor(self, base: Predictor) -> Predictor:
        """This loads the teachers."""
        featurizers = [classifier.featurizer for classifier in base.classifiers]
        chunking = featurizers[0].tokenizer.chunking
        for described in self.teachers:
            name, advice = described["name"], "Leave out --use, to predict without teachers."
            try:
                with opened_teacher(name, described["max_tokens"]) as (_, _, teacher):
                    featurizers.append(teacher.featurizer.cutting(chunking).reading(1))
            except InputError as error:
                raise InputError(f"{str(error).splitlines()[0]}\n{advice}") from error
            if teacher.featurizer.fingerprint != described["fingerprint"]:
                raise InputError(f'The teacher "{name}" has changed since the run. {advice}')
        heads = (under(f"{k}.", self.arrays) for k in range(len(featurizers)))
        classifiers = list(map(Classifier, featurizers, heads))
        base = replace(base, target=self.target or base.target)
        return replace(base, classifiers=classifiers, **summaries_from(self.arrays))
