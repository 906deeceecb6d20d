"""A run folder: whether a run may start in it, finishing it, and opening it later."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from raysst.core.arrays import Array
from raysst.core.errors import EARLIER, InputError
from raysst.core.settings import COMMITTEE, DISTILLED
from raysst.core.storage import StoragePath

FORMAT = 1
"""The format of metrics.json, and of a pretraining's files."""
JOINT = (COMMITTEE, "labels-only+teachers")  # only stored runs have the second
MODEL_FOLDERS = ("model", "alternative", "distilled", *JOINT)
REFERENCE, MOST_COMPARED = "reference.parquet", 2000  # pool texts, which `drift` compares with
TABLES = ("audit.parquet", "label-next.csv", "disputed.csv", "disputed.json", REFERENCE)
# Hashes of the texts that the encoder was tuned on, and of those whose labels any part learned.
LEARNED, LABELED = "learned.npy", "labeled.npy"
VALIDATION = "validation.safetensors"  # what `count` corrects by
_OURS: tuple[str, ...] = (*MODEL_FOLDERS, *TABLES, "audit.csv", "corrected.csv", "report.html")
_OURS += (LEARNED, LABELED, VALIDATION)


class RunFolder:
    def __init__(self, place: StoragePath) -> None:
        self.place = place
        self.checkpoints = place / "checkpoints"
        self.identity = self.checkpoints / "run.json"
        self._metrics = place / "metrics.json"

    def check_free(self, resume: bool) -> None:
        """Refuse a folder in which this run would overwrite something."""
        if self._metrics.exists():
            raise InputError(f"{self.place} holds a finished run. Name another --out.")
        if self.place.exists() and not self.place.is_folder():
            raise InputError(f"{self.place} is a file. Give --out a folder.")
        if not self.identity.exists():
            for name in (*_OURS, "config.yaml"):
                if (self.place / name).exists():
                    raise InputError(f"{self.place} already has a {name}. Name another --out.")
            if any(not name.endswith(".partial") for name in self.checkpoints.files()):
                raise InputError(f"{self.checkpoints} is not raysst's. Name another --out.")
        elif self.has_progress() and not resume:
            raise InputError(
                f"{self.place} holds an unfinished run. Add --resume, or name another --out."
            )

    def finish(self, metrics: Mapping[str, Any]) -> None:
        self._metrics.write(json.dumps({"format": FORMAT, **metrics}, indent=2).encode())
        self.checkpoints.remove()

    def metrics(self) -> dict[str, Any]:
        if not self._metrics.exists():
            unfinished = self.identity.exists()
            fix = "Finish it with --resume." if unfinished else "Name the --out folder of a run."
            raise InputError(f"{self.place} is not a finished run: it has no metrics.json. {fix}")
        try:
            metrics: dict[str, Any] = json.loads(self._metrics.read())
            if metrics["format"] != FORMAT:
                raise InputError("a newer raysst wrote it. Upgrade to read it")
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read {self._metrics}: {error}.") from error
        return metrics

    def model(self, name: str | None) -> StoragePath:
        """The folder of a model in the run's scores. No name means the kept one."""
        metrics = self.metrics()
        models = metrics.get("models") or {metrics["kept"]: "model"}
        if (self.place / "distilled").exists():
            models[DISTILLED] = "distilled"
        wanted = metrics["kept"] if name is None else name.strip().lower().replace("_", "-")
        if wanted in metrics["scores"] and wanted not in models:
            raise InputError(
                f"{self.place} {EARLIER}, which saved only the kept model. Train again."
            )
        if wanted not in models or models[wanted] not in MODEL_FOLDERS:
            raise InputError(f'{self.place} has no model "{name}". It has: {", ".join(models)}.')
        folder: StoragePath = self.place / models[wanted]
        return folder

    def read(self, name: str) -> bytes:
        if not (self.place / name).exists():
            why = "" if "models" in self.metrics() else f": it {EARLIER}. Train again"
            raise InputError(f"{self.place} has no {name}{why}.")
        return (self.place / name).read()

    def reference(self) -> bytes:
        if not (self.place / REFERENCE).exists():
            raise InputError(
                f"{self.place} has no {REFERENCE}, as it is a model alone or {EARLIER}. "
                "Name the texts that it was trained on with --reference."
            )
        return self.read(REFERENCE)

    def hashes(self, name: str) -> Array:
        if not (self.place / name).exists():
            return np.empty(0, np.uint64)
        try:
            return np.asarray(np.load(io.BytesIO((self.place / name).read())), np.uint64)
        except (ValueError, EOFError) as error:
            raise InputError(f"{self.place / name} is damaged. Restore or remove it.") from error

    def write_hashes(self, name: str, hashes: Array) -> None:
        if len(hashes):
            with (self.place / name).writing() as stream:
                np.save(stream, hashes)

    def has_progress(self) -> bool:
        return any(name.endswith(".npz") for name in self.checkpoints.files())
