"""Whatever the user names as a table, as parts that can each be read on their own."""

import csv
import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.arrow import ArrowFSWrapper

from raysst.core.errors import InputError
from raysst.core.storage import StoragePath, without_secrets
from raysst.data import formats, projects
from raysst.data.columns import ReadOptions, listing
from raysst.data.delimited import delimited
from raysst.data.exports import Notes, note_spills, with_fields, with_labels, without_survey_headers
from raysst.data.fast_text import fast_text, is_fast_text
from raysst.data.formats import JSON_SUFFIXES, MAX_ROW, suffix_of
from raysst.data.own_tables import as_written, with_picked

Source = Any
"""A path, URI, folder or glob; a DataFrame or dataset; or a list of those, of texts or of pairs."""

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".txt")
_WITH_LABELS = ("labeled", "noisy", "dev", "test", "answers")


@dataclass(frozen=True, eq=False)
class Part:
    """One file, DataFrame or dataset."""

    name: str
    content: Any
    notes: Notes = field(default_factory=Notes)  # counted when it was last read

    @property
    def is_remote(self) -> bool:
        """Whether any node can read it, and not only the driver's."""
        return isinstance(self.content, StoragePath) and not self.content.is_local

    @property
    def suffix(self) -> str:
        return suffix_of(self.content.name) if isinstance(self.content, StoragePath) else ""

    def frames(self, options: ReadOptions, roles: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Chunks with the original columns. The header is the row that names those of `roles`."""
        names, labeled = options.names, "label" in roles

        def read() -> Iterator[pd.DataFrame]:
            wanted = [names[role] for role in options.with_more_text(roles)]
            for number, frame in enumerate(self._frames(options, wanted)):
                frame = frame if number else without_survey_headers(frame)
                if labeled and self.suffix:
                    frame = with_picked(frame, self.content.name)
                yield with_fields(as_written(frame, self.suffix), options)

        self.notes.clear()
        try:
            for frame in with_labels(read, options, self.notes) if labeled else read():
                note_spills(frame, options, self.notes)
                yield frame
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not {options.encoding} text ({error}). "
                "Name its encoding, such as --encoding cp1252 or --encoding utf-16."
            ) from error
        except (OSError, EOFError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"Cannot read {self.name}: {str(error).rstrip('.')}.") from error

    def text(self, options: ReadOptions) -> str:
        """A .txt file, whole."""
        return "\n".join(line for f in self.frames(options, ["text"]) for line in f.iloc[:, 0])

    def _frames(self, options: ReadOptions, wanted: list[str]) -> Iterator[pd.DataFrame]:
        content = self.content
        if isinstance(content, pd.DataFrame):
            yield from formats.in_chunks(content)
        elif isinstance(content, ClassFolders):
            yield from content.frames(options)
        elif isinstance(content, StoragePath):
            zipped = content.name.lower().endswith(".gz")
            with content.open() as raw, gzip.open(raw) if zipped else raw as file:
                yield from _read_file(file, self.suffix, options, wanted)
        else:
            batches = content.with_format("arrow").iter(formats.CHUNK)
            yield from formats.arrow(batches, content.features.arrow_schema)


def notes_on(parts: Sequence[Part]) -> list[str]:
    """The warnings that were counted while these parts were read."""
    notes = (
        f"Rows of {part.name.replace('The ', 'the ', 1)} {what}: {count:,}."
        for part in parts
        for what, count in part.notes.items()
        if count
    )
    return list(dict.fromkeys(notes))


@dataclass(frozen=True)
class ClassFolders:
    """A folder for each class, with a file for each text."""

    place: StoragePath
    names: list[str]

    @classmethod
    def found_in(cls, place: StoragePath, options: ReadOptions) -> "ClassFolders | None":
        names = [name for name in place.files() if "/" in name and not _is_hidden(name)]
        if not names or any(suffix_of(name) in _SUFFIXES[:-1] for name in place.files()):
            return None
        with (place / names[0]).open() as file:  # text files may be tables, too
            line = file.read(1000).decode("ascii", "ignore").partition("\n")[0]
        first = re.split(r"[,;\t|]", line)
        headed = formats.find_header([first], [options.text_column, options.label_column])[1] == 2
        return None if headed or first[0].startswith("__label__") else cls(place, names)

    def frames(self, options: ReadOptions) -> Iterator[pd.DataFrame]:
        for start in range(0, len(self.names), 64):
            rows = []
            for name in self.names[start : start + 64]:
                with (self.place / name).open() as file:
                    text = _decoded(file, options).read(MAX_ROW).strip()
                rows.append((name, text, name.partition("/")[0]))
            yield pd.DataFrame(
                rows, columns=[options.id_column, options.text_column, options.label_column]
            )


def _decoded(file: Any, options: ReadOptions) -> io.TextIOWrapper:
    is_utf8 = options.encoding.lower() in ("utf-8", "utf8")
    return io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else options.encoding, newline="")


def _read_file(file: Any, suffix: str, options: ReadOptions, wanted: list[str]) -> Iterator[Any]:
    if suffix == ".parquet":
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        return formats.arrow(parquet.iter_batches(formats.CHUNK), parquet.schema_arrow)
    if suffix == ".xlsx":
        return formats.excel(file, wanted)
    text = _decoded(file, options)
    if suffix in JSON_SUFFIXES:
        return formats.json_objects(text, wanted)
    if is_fast_text(text, wanted, suffix in (".csv", ".tsv")):
        return fast_text(text, options.text_column, options.label_column)
    if suffix == ".txt" and len(wanted) == 1:
        return formats.lines(text, wanted[0])
    return delimited(text, wanted, "\t" if suffix == ".tsv" else ",")


def is_location(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_dataset(source: Source) -> bool:
    """A `datasets` object with known features. One without is read as a list of dicts."""
    return hasattr(source, "with_format") and getattr(source, "features", None) is not None


def rereadable(source: Source) -> Source:
    """A table may be read more than once, and a generator only once."""
    return list(source) if isinstance(source, Iterator) else source


def stored_as(source: Source) -> str | list[str] | None:
    """How a config file names a source. One that is in memory has no name."""
    if _is_several(source, "unlabeled") and all(map(is_location, source)):
        return [without_secrets(item) for item in source]
    return without_secrets(source) if is_location(source) else None


def _is_several(source: Source, role: str) -> bool:
    """Whether a list holds tables. Where it could hold texts, each must be a file that exists.

    Texts to predict on may be untrusted, so they are never taken for paths.
    """

    def is_table(item: object) -> bool:
        if role == "input" and is_location(item):
            return False
        if not isinstance(item, str) or isinstance(item, os.PathLike):
            return isinstance(item, os.PathLike | pd.DataFrame | pa.Table) or hasattr(item, "iter")
        if role in _WITH_LABELS:
            return True
        stored = item.startswith(("s3://", "gs://")) or os.path.isfile(os.path.expanduser(item))
        return stored and suffix_of(item.partition("?")[0]) in _SUFFIXES

    return isinstance(source, list | tuple) and bool(source) and all(map(is_table, source))


def parts_of(source: Source, role: str, options: ReadOptions) -> list[Part]:
    """`role` names a source in messages when it has no file name."""
    if is_location(source):
        place = StoragePath.of(source)
        if place.is_folder() and (place / projects.DATABASE).exists():
            return [Part(str(place), projects.table_in(place, role))]
        return _parts_at(place, options if role in _WITH_LABELS else None)
    if _is_several(source, role):
        return [part for item in source for part in parts_of(item, role, options)]
    name = f"The {role} table"
    if isinstance(source, pd.DataFrame):
        return [Part(name, source)]
    if isinstance(source, dict):
        raise InputError(f"{name} is a dict ({listing(list(source))}). Pass one table or split.")
    if isinstance(source, pa.Table):
        return [Part(name, next(formats.arrow([source], source.schema)))]
    if _is_dataset(source):
        return [Part(name, source)]
    if not isinstance(source, Iterable):
        raise InputError(f"{name} must be a path, a DataFrame, a dataset or a list of texts.")
    rows = [row if pd.api.types.is_list_like(row) else [row] for row in source]
    if any(isinstance(row, Mapping) for row in rows):
        if not all(isinstance(row, Mapping) for row in rows):
            raise InputError(f"{name} has both dicts and other rows. Give one kind.")
        return [Part(name, pd.DataFrame(list(map(dict, rows)), dtype=object))]
    width = max(map(len, rows), default=1)
    if options.more_text and width in (1, len(options.text_columns)):  # one text is a first column
        frame = pd.DataFrame(rows, columns=options.text_columns[:width], dtype=object)
        return [Part(name, frame.reindex(columns=options.text_columns))]
    if width > 2 or options.more_text:
        kind = f"rows of {listing(options.text_columns)}" if options.more_text else "pairs of texts"
        raise InputError(f"{name} has rows of {width} items. Give texts, or {kind}.")
    columns = [options.text_column, options.pair_column][:width]
    return [Part(name, pd.DataFrame(rows, columns=columns, dtype=object))]


def _parts_at(place: StoragePath, labeled: ReadOptions | None) -> list[Part]:
    if place.is_folder():
        if (place / "state.json").exists() or (place / "dataset_dict.json").exists():
            return [_saved_dataset(place)]
        if labeled and (folders := ClassFolders.found_in(place, labeled)):
            return [Part(str(place), folders)]
        files = [place / name for name in place.files() if _is_table(name)]
    elif place.exists():
        if suffix_of(place.name) in (".xls", ".ods", ".zip", ".pkl", ".pdf", ".docx"):
            raise InputError(f"raysst cannot read {place}. Save it as {', '.join(_SUFFIXES)}.")
        files = [place]
    elif re.search(r"[*?\[]", place.path):
        files = _glob(place)
    else:
        raise InputError(f"{place} does not exist. Check the path.")
    if not files:
        raise InputError(
            f"{place} holds no file of a kind that raysst reads: {listing(_SUFFIXES)}."
        )
    return [Part(str(file), file) for file in files]


def _saved_dataset(place: StoragePath) -> Part:
    from datasets import load_from_disk

    if not place.is_local:
        raise InputError(f"{place} is a saved dataset. Copy it here, or export it as Parquet.")
    dataset = load_from_disk(place.path)
    if isinstance(dataset, dict):
        raise InputError(
            f"{place} holds the splits {listing(list(dataset))}. "
            f"Name one, such as {place / next(iter(dataset))}."
        )
    return Part(str(place), dataset)


def _glob(place: StoragePath) -> list[StoragePath]:
    try:
        found = ArrowFSWrapper(place.filesystem).glob(place.path, detail=True)
    except ValueError as error:
        raise InputError(f"Cannot read {place}: {error}") from error
    # Names are relative to the last folder before a wildcard, which may itself be a hidden one.
    root = re.split(r"[*?\[]", place.path)[0].rpartition("/")[0]
    shown = place.shown.removesuffix(place.path[len(root) + 1 :]).rstrip("/") or "."
    folder = replace(place, path=root, shown=shown)
    names = sorted(path[len(root) + 1 :] for path in found if found[path]["type"] == "file")
    return [folder / name for name in names if _is_table(name)]


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "_", "~$")) for part in name.split("/"))


def _is_table(name: str) -> bool:
    return suffix_of(name) in _SUFFIXES and not _is_hidden(name)
