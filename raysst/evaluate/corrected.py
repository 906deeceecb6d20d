"""corrected.csv: the user's noisy table with corrected labels, streamed from the original."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.labels import NO_LABEL, given, same
from raysst.core.storage import StoragePath
from raysst.data.answers import NoisyLabels
from raysst.data.cells import NONE, as_json, parsed
from raysst.data.columns import ROLES, find_columns, header_key
from raysst.data.formats import JSON_SUFFIXES
from raysst.data.own_tables import CHANGED, changed_column, options_for
from raysst.data.pool import Piece, id_hashes, text_hashes
from raysst.data.records import FURTHER_TAGS, as_text
from raysst.data.task import Task
from raysst.data.writers import escaping_formulas, write_table

Key = str | tuple[str, int]
"""Identifies a column across files: its role, or its name and occurrence (names may repeat)."""

_DEFAULT_SOURCE = "raysst"  # of a label on a row that no source voted on


def write_corrected(task: Task, labels: Array, place: StoragePath) -> int:
    """Returns how many rows are marked as changed. `labels` has those of each pool row.

    Every row of every file is written, in order, with all its columns. Each vote on a row gets
    that row's label. A table with a column for each source keeps its votes, and gains a label.
    """
    header, changed = _header(task.pool.pieces), list[int]()

    def frames() -> Iterator[pd.DataFrame]:
        for frame in _corrected_chunks(task, labels, header):
            changed.append(int(frame["changed"].sum()))
            columns = {at: frame.get(key) for at, key in enumerate(header)}
            yield pd.DataFrame(columns, frame.index).set_axis(list(header.values()), axis=1)

    write_table(escaping_formulas(frames(), place), place)
    return sum(changed)


def _header(pieces: list[Piece]) -> dict[Key, Any]:
    """Each column, under the name that the first file to have it gives it."""
    header: dict[Key, Any] = {}
    for piece in pieces:
        frames = piece.part.frames(piece.reader.options, piece.reader.required)
        ragged = piece.part.suffix in JSON_SUFFIXES  # each object may have other keys
        for frame in islice(frames, None if ragged else 1):
            for key, name in zip(_keys(frame, piece), frame.columns, strict=True):
                header.setdefault(key, name)
    taken = {header_key(name) for key, name in header.items() if key != "changed"}
    label = pieces[0].reader.options.label_column
    header.setdefault("label", f"corrected_{label}" if header_key(label) in taken else label)
    header["changed"] = header.pop("changed", CHANGED[1] if CHANGED[0] in taken else CHANGED[0])
    return header


def _keys(frame: pd.DataFrame, piece: Piece) -> list[Key]:
    options = options_for(frame, piece.reader.options)
    found = find_columns(list(frame.columns), options, piece.reader.required, piece.part.name)
    # An earlier correction puts its `changed` column last. One elsewhere is the user's.
    changed = changed_column(frame.iloc[:, -1:])
    if options.voters and not changed:  # its `label`, if it has one, is not read and so is kept
        found.pop("label", None)
    roles = {at: role for role, at in found.items() if role in (*ROLES, "source")}
    if options.voters and changed and (name := f"corrected_{options.label_column}") in frame:
        roles = {at: role for at, role in roles.items() if role != "label"}
        roles[list(frame.columns).index(name)] = "label"
    seen, keys = Counter[str](), list[Key]()
    for at, name in enumerate(frame.columns):
        seen[header_key(name)] += 1
        other = "changed" if name == changed else (header_key(name), seen[header_key(name)])
        keys.append(roles.get(at, other))
    return keys


def _corrected_chunks(task: Task, labels: Array, header: dict[Key, Any]) -> Iterator[pd.DataFrame]:
    """Chunks of the table, with keys for the columns' names."""
    pool, classes = task.pool, task.classes
    long_format = "source" in pool.pieces[0].reader.required
    by_id, by_text = _first_rows(pool.id_hashes), _first_rows(pool.text_hashes)
    first, rule = 0, pool.pieces[0].reader.noisy_labels
    assert isinstance(rule, NoisyLabels)
    for piece in pool.pieces:
        noisy = piece.reader.noisy_labels is not None
        for frame, every, kept in piece.rows():
            texts, ids = text_hashes(every), id_hashes(every)
            if (texts[kept] != pool.text_hashes[first : first + kept.sum()]).any():
                raise piece.changed
            # A further vote on a row, or a duplicate of it, maps to that row's first occurrence.
            rows = np.where(noisy & (ids != 0), _rows_of(ids, by_id), _rows_of(texts, by_text))
            rows[kept] = first + np.arange(kept.sum())
            first += int(kept.sum())
            best = np.where(rows < 0, NO_LABEL, labels[rows].T).T

            columns: dict[Key, Any] = {
                key: list(map(_json_if_nested, frame.iloc[:, at].tolist()))
                for at, key in enumerate(_keys(frame, piece))
            }
            options = piece.reader.options
            if options.voters:
                cells = classes.target.written(np.where(rows < 0, NO_LABEL, pool.labels[rows].T).T)
            else:
                own = every["label"] if noisy else pd.Series(columns.get("label", ""), frame.index)
                cells = as_text(own, lists=True).to_numpy(object)
                if piece.part.notes[FURTHER_TAGS]:  # a further row is judged with its text's first
                    cells = np.where(kept, cells, classes.target.written(pool.labels[rows]))
            new = _corrections(cells, best, rule)
            changed = np.array([bool(labels) for labels in new], bool)
            if options.voters or "label" not in columns:
                columns["label"] = list(cells)
            if long_format and not noisy:
                columns["source"] = [_DEFAULT_SOURCE] * len(frame)
            columns |= {"changed": changed}
            if piece.part.notes[FURTHER_TAGS]:
                each = zip(new, columns["label"], strict=True)
                columns["label"] = [labels or cell for labels, cell in each]
                yield _frame(columns)[kept | ~changed].explode("label", ignore_index=True)
                continue
            for at in np.flatnonzero(changed):
                columns["label"][at] = classes.form.written(new[at], cells[at])
            if options.more_labels and (header_key(options.more_labels[0]), 1) in header:
                _spread(columns, options.label_columns, new)
            yield _frame(columns)


def _frame(columns: dict[Key, Any]) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(columns.values())), dtype=object)
    return frame.set_axis(pd.Index(list(columns), dtype=object, tupleize_cols=False), axis=1)


def _corrections(cells: Array, best: Array, rule: NoisyLabels) -> list[list[str]]:
    """Each row's new labels, or none if it stays. What the model did not learn stays as given."""
    inverse, spellings = pd.factorize(cells)
    unlearned, target = list(map(rule.unlearned, spellings)), rule.classes.target
    read = rule.classes.known_in(np.array([rule(cell)[0] for cell in spellings], object))[inverse]
    foreign = np.array(list(map(bool, unlearned)), bool)[inverse] & ~given(read)
    new: list[list[str]] = [[] for _ in cells]
    changed = np.flatnonzero(given(best) & ~same(best, read) & ~foreign)
    for at, names in zip(changed, target.listed(best[changed]), strict=True):
        classes = [name for name in names if name in target.names]  # without the mark for none
        new[at] = classes + unlearned[inverse[at]] or names or [NONE]
    return new


def _spread(columns: dict[Key, Any], names: Sequence[str], new: list[list[str]]) -> None:
    """Back into a yes-or-no column for each label. The first was read as an object of them all."""
    ticks = (parsed(cell) if isinstance(cell, str) else None for cell in columns["label"])
    columns["label"] = [next(iter(t.values())) if isinstance(t, dict) else "" for t in ticks]
    for name in names:
        key: Key = "label" if name == names[0] else (header_key(name), 1)
        cells = columns.setdefault(key, [""] * len(new))
        for at in (at for at, labels in enumerate(new) if labels):
            cells[at] = int(header_key(name) in map(header_key, new[at]))


def _first_rows(hashes: Array) -> pd.Series:
    rows = pd.Series(np.arange(len(hashes)), hashes)
    return rows[~rows.index.duplicated()]


def _rows_of(hashes: Array, first_rows: pd.Series) -> Array:
    """Negative for a hash that no pool row has."""
    rows: Array = first_rows.reindex(hashes, fill_value=-1).to_numpy()
    return rows


def _json_if_nested(cell: Any) -> Any:
    """A CSV has no nesting, and JSON is the form of it that other programs read."""
    return as_json(cell) if pd.api.types.is_list_like(cell) else cell
