"""A stored model, with the columns that it was trained from and what its run knows of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raysst.core.errors import InputError
from raysst.core.settings import COMMITTEE
from raysst.core.storage import StoragePath, fetched
from raysst.data.columns import ReadOptions, header_key
from raysst.data.learned import Learned
from raysst.data.options import read_options_from
from raysst.data.sources import Source, parts_of
from raysst.predict.export import load_predictor
from raysst.predict.predictor import Predictor
from raysst.predict.recipe import MANIFEST
from raysst.predict.renaming import Renames
from raysst.runs.config import read_config
from raysst.runs.folder import JOINT, LABELED, LEARNED, VALIDATION, RunFolder
from raysst.runs.teachers import Joint


@dataclass(frozen=True)
class SavedModel:
    """A stored model, and the columns that it was trained from."""

    predictor: Predictor
    trained_on: ReadOptions
    metrics: dict[str, Any]
    learned: Learned  # the rows whose labels it was trained on
    name: str = ""  # in its run's scores
    validation: bytes = b""  # its run's file

    @classmethod
    def open(cls, place: StoragePath, use: str | None = None) -> "SavedModel":
        """`place` is a run folder, or a model folder from one. `use` names a run's model."""
        metrics, stored, (tuned, labeled) = {}, {}, np.empty((2, 0), np.uint64)
        name, validation = "", b""
        if not (place / MANIFEST).exists():
            metrics = RunFolder(place).metrics()
            if (place / "config.yaml").exists():
                stored = read_config(place / "config.yaml")
            tuned, labeled = map(RunFolder(place).hashes, (LEARNED, LABELED))
            validation = (place / VALIDATION).read() if (place / VALIDATION).exists() else b""
            run, place = place, RunFolder(place).model(use)
            name = {v: k for k, v in metrics.get("models", {}).items()}.get(place.name, "")
            if place.name in JOINT:
                with fetched(place) as folder:
                    joint = Joint.read(folder)
                if joint.base in JOINT:
                    raise InputError(f"{place} is damaged: it names no model to join. Restore it.")
                return cls.open(run, joint.base).joined(joint)
        elif use is not None:
            raise InputError(f'{place} is one model. To use "{use}", name the folder of its run.')
        with fetched(place) as folder:
            predictor = load_predictor(folder)
        named = {
            "text_column": list(predictor.columns) or None,
            "pair_column": predictor.pair_column,
        }
        stored = named | stored
        columns = {key: stored.get(key) for key in ReadOptions().as_given() if key != "encoding"}
        columns["multi_label"] = predictor.target.several
        learned = Learned.of(predictor.classifiers[0].featurizer.config, tuned).adding(labeled)
        read = read_options_from(columns)
        predictor = replace(predictor, columns=read.text_columns, pair_column=read.pair_column)
        return cls(predictor, read, metrics, learned, name, validation)

    def joined(self, joint: Joint) -> "SavedModel":
        return replace(self, predictor=joint.predictor(self.predictor), name=COMMITTEE)

    def running(self, fast: bool, gpus: int | None) -> "SavedModel":
        return replace(self, predictor=self.predictor.running(fast, gpus))

    def renamed(self, renames: Renames) -> "SavedModel":
        return replace(self, predictor=self.predictor.renamed(renames))

    @property
    def roles(self) -> list[str]:
        return ["text", "text_pair"] if self.predictor.pairs else ["text"]

    def reading(self, source: Source, given: dict[str, Any], role: str = "input") -> ReadOptions:
        """The columns that `given` names; else those trained from, or else the usual names."""
        given = {key: value for key, value in given.items() if value is not None}
        if unknown := set(given) - set(self.trained_on.as_given()):
            raise InputError(f"There is no option {', '.join(sorted(unknown))}.")
        reading = read_options_from(self.trained_on.as_given() | given)
        usual = read_options_from(given)
        if reading.names != usual.names:
            part = parts_of(source, role, reading)[0]
            for frame in part.frames(reading, self.roles):
                header = {header_key(name) for name in frame.columns}
                for key in ("text_column", "pair_column", "label_column", "id_column"):
                    is_text, name = key == "text_column", getattr(usual, key)
                    trained = reading.text_columns if is_text else [getattr(reading, key)]
                    if header.isdisjoint(map(header_key, trained)) and name in header:
                        more = usual.more_text if is_text else reading.more_text
                        labels = () if key == "label_column" else reading.more_labels
                        reading = replace(
                            reading, more_text=more, more_labels=labels, **{key: name}
                        )
                break
        # In a run's own tables, `text` holds the columns already joined. Any other is one column.
        one = bool(self.trained_on.more_text) and header_key(reading.text_column) != "text"
        return replace(reading, one_of_several=one and not reading.more_text)
