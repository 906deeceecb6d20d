"""Use a finished run: predict a table of any size, or score a labeled one."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import yaml

from raysst.config import reading_from
from raysst.data.columns import Reading, header_key
from raysst.data.labels import Classes
from raysst.data.records import check_pairs, is_blank, numbered, to_records
from raysst.data.sources import Source, parts_of
from raysst.data.task import read_table
from raysst.data.writers import check_target, write_table
from raysst.errors import InputError
from raysst.model.classifier import Classifier
from raysst.model.export import MANIFEST, load_classifier
from raysst.model.lesson import Array
from raysst.runs.folder import RunFolder, fetched
from raysst.runs.scores import scores_of
from raysst.storage import Place

Texts = tuple[list[str], list[str] | None]


@dataclass(frozen=True)
class Saved:
    """A stored model, and the columns that it was trained from."""

    classifier: Classifier
    trained_on: Reading
    metrics: dict[str, Any]

    @classmethod
    def open(cls, place: Place) -> "Saved":
        """`place` is a run folder, or a model folder from one."""
        metrics, stored = {}, {}
        if not (place / MANIFEST).exists():
            metrics = RunFolder(place).metrics()
            if (place / "config.yaml").exists():
                stored = yaml.safe_load((place / "config.yaml").read())
            place = place / "model"
        columns = {key: stored.get(key) for key in asdict(Reading()) if key != "encoding"}
        with fetched(place) as folder:
            return cls(load_classifier(folder), reading_from(columns), metrics)

    @property
    def roles(self) -> list[str]:
        return ["text", "text_pair"] if self.classifier.pairs else ["text"]

    def reading(self, source: Source, given: dict[str, Any]) -> Reading:
        """The columns that `given` names; else those trained from, or else the usual names."""
        given = {key: value for key, value in given.items() if value is not None}
        if unknown := set(given) - set(asdict(self.trained_on)):
            raise InputError(f"There is no option {', '.join(sorted(unknown))}.")
        reading = reading_from(asdict(self.trained_on) | given)
        usual = reading_from(given)
        if reading != usual:
            part = parts_of(source, "input", reading)[0]
            for frame in part.frames(reading, self.roles):
                header = {header_key(name) for name in frame.columns}
                for key, name in asdict(reading).items():
                    if header_key(name) not in header and getattr(usual, key) in header:
                        reading = replace(reading, **{key: getattr(usual, key)})
                break
        return reading


@dataclass(frozen=True)
class Chunk:
    frame: pd.DataFrame  # the user's rows
    present: Array  # which of them have a text
    texts: Texts

    def spread(self, probabilities: Array) -> Array:
        """Probabilities for every row; NaN where there is no text."""
        every = np.full((len(self.frame), probabilities.shape[1]), np.nan, np.float32)
        every[self.present] = probabilities
        return every


def chunks_of(saved: Saved, source: Source, reading: Reading) -> Iterator[Chunk]:
    pairs = saved.classifier.pairs
    for part in parts_of(source, "input", reading):
        for frame in numbered(part.frames(reading, saved.roles)):
            records = to_records(frame, reading, saved.roles, part.name)
            if pairs:
                check_pairs(records, pairs, reading, part.name)
            present = ~is_blank(records["text"]).to_numpy()
            first, second = (records[role][present].tolist() for role in ("text", "text_pair"))
            yield Chunk(frame, present, (first, second if pairs else None))


def probabilities_for(saved: Saved, source: Source, reading: Reading) -> Array:
    classifier = saved.classifier
    parts = [
        c.spread(classifier.probabilities(*c.texts)) for c in chunks_of(saved, source, reading)
    ]
    return np.concatenate([np.empty((0, len(classifier.labels)), np.float32), *parts])


def labels_for(probabilities: Array, labels: Any) -> Array:
    """The likeliest label of each row; an empty string for a row of NaN."""
    codes = np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(1))
    names: Array = np.array([*labels, ""], object)[codes]
    return names


def predict_file(
    run: Place,
    source: Source,
    out: Place,
    columns: dict[str, Any],
    prefix: str = "",
    probabilities: bool = False,
    use_ray: bool = False,
    address: str | None = None,
    fast: bool = False,
) -> int:
    """Copy a table to `out` with predictions added. Returns the number of rows."""
    check_target(out)
    saved = Saved.open(run)
    classifier, labels = replace(saved.classifier, fast=fast), saved.classifier.labels
    added = ["predicted", "confidence", *(f"p_{label}" for label in labels if probabilities)]
    added = [prefix + name for name in added]
    chunks = (
        _unclaimed(c, added) for c in chunks_of(saved, source, saved.reading(source, columns))
    )
    first = next(chunks, None)
    if first is None:
        raise InputError(f"{source} is empty. Give a table with a header.")
    chunks, count = (chunk for chunk in chain([first], chunks)), 0

    def frames(scored: Iterator[tuple[Chunk, Array]]) -> Iterator[pd.DataFrame]:
        nonlocal count
        for chunk, own in scored:
            every = chunk.spread(own).astype(float).round(6)
            values = [labels_for(chunk.spread(own), labels), every.max(1), *every.T]
            new = pd.DataFrame(dict(zip(added, values, strict=False)), index=chunk.frame.index)
            count += len(new)
            yield pd.concat([chunk.frame, new.astype({added[0]: "string"})], axis=1)

    with ExitStack() as stack:
        if use_ray or address or os.environ.get("RAY_ADDRESS"):
            from raysst.engine.predictors import predict_on_cluster
            from raysst.engine.session import session

            stack.enter_context(session(address))
            scored = predict_on_cluster(classifier, ((c, c.texts) for c in chunks))
        else:
            scored = ((c, classifier.probabilities(*c.texts)) for c in chunks)
        stack.callback(scored.close)
        write_table(frames(scored), out)
    return count


def _unclaimed(chunk: Chunk, added: list[str]) -> Chunk:
    taken = {header_key(name) for name in chunk.frame.columns}
    for name in added:
        if header_key(name) in taken:
            raise InputError(
                f'The input already has a column "{name}". '
                "Name a prefix for the new ones, such as --prefix new_."
            )
    return chunk


def evaluate(saved: Saved, source: Source, columns: dict[str, Any]) -> dict[str, Any]:
    classifier = saved.classifier
    table = read_table(source, "test", saved.reading(source, columns), classifier.pairs)
    labels = Classes(classifier.labels).encode(table.records, table.name)
    first, second = (table.records[role].tolist() for role in ("text", "text_pair"))
    predicted = classifier.probabilities(first, second if classifier.pairs else None).argmax(1)
    skipped = table.without_label + table.without_text
    scores = scores_of(labels, predicted, classifier.labels)
    return scores | {"rows": len(labels), "skipped_rows": skipped}
