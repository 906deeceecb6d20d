"""Predict a table of any size with a finished run."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
from raysst.core.target import Target
from raysst.data.columns import ReadOptions, header_key
from raysst.data.formats import suffix_of
from raysst.data.records import check_pairs, is_blank, numbered, texts_of, to_records
from raysst.data.sources import Part, Source, notes_on, parts_of
from raysst.data.writers import escaping_formulas, write_table
from raysst.predict.explain import because
from raysst.predict.gate import Gate, require_novelty
from raysst.predict.predictor import Predictor
from raysst.runs.saved import SavedModel

log = logging.getLogger("raysst")

Texts = tuple[list[str], list[str] | None]
Columns = dict[str, Array]  # "outputs", "cut", and "because" if it was asked for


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

    def spread_words(self, words: Array) -> Array:
        every = np.full(len(self.frame), "", object)
        every[self.present] = words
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
        yield Chunk(frame, present, texts_of(records[present], pairs))


def outputs_for(
    saved: SavedModel, source: Source, reading: ReadOptions, unfamiliar: bool, early: bool
) -> Array:
    """What `Predictor.predict` gives, for every row."""
    model, cut = Outputs(saved.predictor, unfamiliar, early, explain=False), 0
    parts = [np.empty((0, len(saved.predictor.target) + unfamiliar), np.float32)]
    for chunk in chunks_of(saved, source, reading):
        found = model.of(chunk.texts)
        parts.append(chunk.spread(found["outputs"]))
        cut += int(found["cut"].sum())
    warn_of_cuts(saved.predictor, cut, sum(map(len, parts)))
    return np.concatenate(parts)


def warn_of_cuts(predictor: Predictor, cut: int, rows: int) -> None:
    if cut:
        limit = predictor.classifiers[0].featurizer.tokenizer.limit
        log.warning(f"{cut:,} of {rows:,} texts were cut short: the model reads {limit}.")


def reasons_for(saved: SavedModel, source: Source, reading: ReadOptions) -> list[str]:
    """The column `because`, for every row."""
    model = Outputs(saved.predictor, unfamiliar=False, early=True, explain=True)
    chunks = chunks_of(saved, source, reading)
    return [row for chunk in chunks for row in chunk.spread_words(model.of(chunk.texts)["because"])]


@dataclass(frozen=True)
class PredictOptions:
    """What a prediction adds to a table, and how."""

    prefix: str = ""
    probabilities: bool = False
    precision: float | None = None
    recall: str | None = None
    unfamiliar: bool = False
    explain: bool = False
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
) -> Counter[str]:
    """Copy a table to `out` with predictions added. Counts its rows, answered and flagged."""
    predictor = saved.running(options.fast, options.gpus).predictor
    target, reading = predictor.target, saved.reading(source, columns)
    if options.unfamiliar:
        require_novelty(predictor)
    gate = Gate.of(predictor, options.precision, options.recall)
    added = ["predicted", "confidence", *(f"p_{k}" for k in target.names if options.probabilities)]
    added += ["unfamiliar"] * options.unfamiliar + ["because"] * options.explain
    added += gate.further_answers(np.empty((0, len(target))), target)
    added = [options.prefix + name for name in added]
    chunks = (_unclaimed(chunk, added) for chunk in chunks_of(saved, source, reading))
    first = next(chunks, None)
    if first is None:
        raise InputError(f"{source} is empty. Give a table with a header.")
    unfamiliar = options.unfamiliar or gate.reads_unfamiliar
    model = Outputs(predictor, unfamiliar, gate.is_open, options.explain)
    counts = Counter[str]()

    def frames(outputs_of: Callable[[Texts], Columns]) -> Iterator[pd.DataFrame]:
        for chunk in chain([first], chunks):
            found = outputs_of(chunk.texts)
            outputs = chunk.spread(found["outputs"]).astype(float)
            labels, every = gate.labels_for(outputs, target), outputs[:, : len(target)].round(6)
            values = [_column(labels, target, out), target.confidence(every).round(6)]
            values += list(every.T) * options.probabilities
            values += [outputs[:, -1].round(6)] * options.unfamiliar
            if options.explain:
                values.append(pd.array(chunk.spread_words(found["because"]), "string"))
            further = gate.further_answers(outputs, target)
            values += [own if own.dtype == bool else own.round(6) for own in further.values()]
            new = pd.DataFrame(dict(zip(added, values, strict=True)), index=chunk.frame.index)
            marks = {
                "answered": given(labels),
                "cut": found["cut"],
                "flagged": further.get("flagged", 0),
            }
            counts.update({name: int(np.sum(rows)) for name, rows in marks.items()}, rows=len(new))
            yield pd.concat([chunk.frame, new], axis=1)

    where = Where(use_ray, address, options.gpus)
    with computing(model, saved.roles, source, reading, where) as outputs_of:
        write_table(escaping_formulas(frames(outputs_of), out), out)
    warn_of_cuts(predictor, counts["cut"], counts["rows"])
    return counts


def _column(labels: Array, target: Target, out: StoragePath) -> Any:
    """Several labels are a list, in a format that has lists."""
    if target.several and suffix_of(out.name) in (".jsonl", ".parquet"):
        return pd.arrays.ArrowExtensionArray(pa.array(target.listed(labels), pa.list_(pa.string())))
    return pd.array(target.written(labels), "string")


@dataclass
class Outputs:
    """A predictor, in the form that `engine.mapping` takes."""

    predictor: Predictor
    unfamiliar: bool
    early: bool
    explain: bool

    def of(self, texts: Texts) -> Columns:
        outputs = self.predictor.predict(*texts, self.unfamiliar, self.early)
        found = {"outputs": outputs, "cut": self.predictor.is_cut(*texts)}
        if self.explain:
            found["because"] = np.array(because(self.predictor, *texts, outputs), object)
        return found

    def move_to(self, device: Any) -> None:
        self.predictor = replace(self.predictor, gpu=device.type != "cpu")

    def columns(self, texts: Sequence[str], second: Sequence[str]) -> Columns:
        return self.of((list(texts), list(second) if self.predictor.pairs else None))


@dataclass(frozen=True)
class Where:
    ray: bool = False  # even with no cluster named
    address: str | None = None
    gpus: int | None = None


@contextmanager
def computing(
    model: Outputs, roles: list[str], source: Source, reading: ReadOptions, where: Where
) -> Iterator[Callable[[Texts], Columns]]:
    """Call it with each chunk's texts in turn. On a cluster, Ray Data reads the texts too."""
    if not (where.ray or where.address or os.environ.get("RAY_ADDRESS")):
        yield model.of
        return
    parts = parts_of(source, "input", reading)
    from raysst.engine.mapping import mapped_by
    from raysst.engine.session import session

    def read(index: int) -> Iterator[pd.DataFrame]:
        for first, second in (chunk.texts for chunk in _chunks_in(parts[index], roles, reading)):
            yield pd.DataFrame({"text": first, "text_pair": second or ""}, dtype="string")

    def following(texts: Texts) -> Columns:
        taken = list(islice(rows, len(texts[0])))
        shape = len(taken), len(model.predictor.target) + model.unfamiliar
        return {
            "outputs": np.reshape([row.outputs for row in taken], shape),
            "cut": np.array([row.cut for row in taken], bool),
            "because": np.array([getattr(row, "because", "") for row in taken], object),
        }

    with session(where.address), mapped_by(model, parts, read, where.gpus) as frames:
        rows = chain.from_iterable(frame.itertuples() for frame in frames)
        yield following


def _unclaimed(chunk: Chunk, added: list[str]) -> Chunk:
    taken = {header_key(name) for name in chunk.frame.columns}
    for name in added:
        if header_key(name) in taken:
            raise InputError(
                f'The input already has a column "{name}". '
                "Name a prefix for the new ones, such as --prefix new_."
            )
    return chunk
