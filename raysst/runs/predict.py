"""Use a finished run: predict a table of any size, or score a labeled one."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import given
from raysst.core.storage import StoragePath
from raysst.core.target import AnyOf, Target
from raysst.data.checks import notes_on
from raysst.data.columns import ReadOptions, header_key
from raysst.data.formats import suffix_of
from raysst.data.label_sets import classes_of
from raysst.data.loading import read_table
from raysst.data.records import check_pairs, is_blank, numbered, to_records
from raysst.data.sources import Part, Source, parts_of
from raysst.data.writers import escaping_formulas, write_table
from raysst.predict.predictor import Predictor
from raysst.runs.saved import SavedModel

log = logging.getLogger("raysst")

Texts = tuple[list[str], list[str] | None]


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


def chunks_of(saved: SavedModel, source: Source, reading: ReadOptions) -> Iterator[Chunk]:
    for part in parts_of(source, "input", reading):
        yield from _chunks_in(part, saved.roles, reading)
        for note in notes_on([part]):
            log.warning(note)


def _chunks_in(part: Part, roles: list[str], reading: ReadOptions) -> Iterator[Chunk]:
    pairs = "text_pair" in roles
    for frame in numbered(part.frames(reading, roles)):
        records = to_records(frame, reading, roles, part.name)
        if pairs:
            check_pairs(records, pairs, reading, part.name)
        present = ~is_blank(records["text"]).to_numpy()
        first, second = (records[role][present].tolist() for role in ("text", "text_pair"))
        yield Chunk(frame, present, (first, second if pairs else None))


def outputs_for(
    saved: SavedModel, source: Source, reading: ReadOptions, unfamiliar: bool = False
) -> Array:
    """What `Classifier.predict` gives, for every row."""
    predictor = saved.predictor
    chunks = chunks_of(saved, source, reading)
    parts = [chunk.spread(predictor.predict(*chunk.texts, unfamiliar)) for chunk in chunks]
    return np.concatenate([np.empty((0, len(predictor.target) + unfamiliar), np.float32), *parts])


@dataclass(frozen=True)
class PredictOptions:
    """What a prediction adds to a table, and how."""

    prefix: str = ""
    probabilities: bool = False
    precision: float | None = None
    unfamiliar: bool = False
    fast: bool = False
    gpus: int | None = None


def predict_file(
    saved: SavedModel,
    source: Source,
    out: StoragePath,
    columns: dict[str, Any],
    options: PredictOptions,
    use_ray: bool = False,
    address: str | None = None,
) -> tuple[int, int]:
    """Copy a table to `out` with predictions added. Returns its rows, and how many are answered."""
    predictor = replace(saved.predictor, fast=options.fast, gpu=options.gpus != 0)
    target, reading = predictor.target, saved.reading(source, columns)
    if options.unfamiliar:
        saved.require_novelty()
    gate = saved.gate(options.precision)
    added = ["predicted", "confidence", *(f"p_{k}" for k in target.names if options.probabilities)]
    added = [options.prefix + name for name in added + ["unfamiliar"] * options.unfamiliar]
    chunks = (_unclaimed(chunk, added) for chunk in chunks_of(saved, source, reading))
    first = next(chunks, None)
    if first is None:
        raise InputError(f"{source} is empty. Give a table with a header.")
    model = _Outputs(predictor, options.unfamiliar or gate.reads_unfamiliar)
    count = answered = 0

    def frames(outputs_of: Callable[[Texts], Array]) -> Iterator[pd.DataFrame]:
        nonlocal count, answered
        for chunk in chain([first], chunks):
            outputs = chunk.spread(outputs_of(chunk.texts)).astype(float)
            labels, every = gate.labels_for(outputs, target), outputs[:, : len(target)].round(6)
            names = _column(labels, target, out)
            values = [
                names,
                target.confidence(every).round(6),
                *(every.T if options.probabilities else ()),
            ]
            values += [outputs[:, -1].round(6)] * options.unfamiliar
            new = pd.DataFrame(dict(zip(added, values, strict=True)), index=chunk.frame.index)
            count, answered = count + len(new), answered + int(given(labels).sum())
            yield pd.concat([chunk.frame, new], axis=1)

    with ExitStack() as stack:
        outputs_of: Callable[[Texts], Array] = model.of
        if use_ray or address or os.environ.get("RAY_ADDRESS"):
            parts = parts_of(source, "input", reading)
            cluster = _on_cluster(model, parts, saved.roles, reading, options.gpus, address)
            outputs_of = stack.enter_context(cluster)
        write_table(escaping_formulas(frames(outputs_of), out), out)
    return count, answered


def _column(labels: Array, target: Target, out: StoragePath) -> Any:
    """Several labels are a list, in a format that has lists."""
    if isinstance(target, AnyOf) and suffix_of(out.name) in (".jsonl", ".parquet"):
        return pd.arrays.ArrowExtensionArray(pa.array(target.listed(labels), pa.list_(pa.string())))
    return pd.array(target.written(labels), "string")


@dataclass
class _Outputs:
    """A predictor, in the form that `engine.mapping` takes."""

    predictor: Predictor
    unfamiliar: bool

    def of(self, texts: Texts) -> Array:
        return self.predictor.predict(*texts, self.unfamiliar)

    def move_to(self, device: Any) -> None:
        self.predictor = replace(self.predictor, gpu=device.type != "cpu")

    def columns(self, texts: Sequence[str], second: Sequence[str]) -> dict[str, Array]:
        return {"outputs": self.of((list(texts), list(second) if self.predictor.pairs else None))}


@contextmanager
def _on_cluster(
    model: _Outputs,
    parts: Sequence[Part],
    roles: list[str],
    reading: ReadOptions,
    gpus: int | None,
    address: str | None,
) -> Iterator[Callable[[Texts], Array]]:
    """Ray Data reads the texts too. Each call takes the next of its outputs, one for each text."""
    from raysst.engine.mapping import mapped_by
    from raysst.engine.session import session

    def read(index: int) -> Iterator[pd.DataFrame]:
        for first, second in (chunk.texts for chunk in _chunks_in(parts[index], roles, reading)):
            yield pd.DataFrame({"text": first, "text_pair": second or ""}, dtype="string")

    width = len(model.predictor.target) + model.unfamiliar
    with session(address):
        rows = chain.from_iterable(f["outputs"] for f in mapped_by(model, parts, read, gpus))
        yield lambda texts: np.reshape(list(islice(rows, len(texts[0]))), (len(texts[0]), width))


def _unclaimed(chunk: Chunk, added: list[str]) -> Chunk:
    taken = {header_key(name) for name in chunk.frame.columns}
    for name in added:
        if header_key(name) in taken:
            raise InputError(
                f'The input already has a column "{name}". '
                "Name a prefix for the new ones, such as --prefix new_."
            )
    return chunk


def evaluate(saved: SavedModel, source: Source, columns: dict[str, Any]) -> dict[str, Any]:
    predictor, target = saved.predictor, saved.predictor.target
    table = read_table(source, "test", saved.reading(source, columns, "test"), predictor.pairs)
    for note in notes_on(table.parts):
        log.warning(note)
    labels = classes_of(target).encode(table.records, table.name)
    first, second = (table.records[role].tolist() for role in ("text", "text_pair"))
    predicted = target.decide(predictor.predict(first, second if predictor.pairs else None))
    skipped = table.without_label + table.without_text
    return target.scores(labels, predicted) | {"rows": len(labels), "skipped_rows": skipped}
