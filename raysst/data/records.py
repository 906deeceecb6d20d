"""A table's rows as the four strings that raysst works with: id, text, text_pair and label."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.data.cells import EMPTY_LIST, WHOLE_FLOAT, LabelForm, as_json
from raysst.data.columns import ROLES, ReadOptions, find_columns, header_key, listing
from raysst.data.exports import DISAGREE, Notes, empty_list_in, task_column
from raysst.data.formats import int_if_whole, without_blank_rows
from raysst.data.own_tables import options_for, picked_in
from raysst.data.sources import Part
from raysst.predict.chunks import as_one_text

MAX_CHARACTERS = 1_000_000
SUGGESTED = "suggested"
FURTHER_TAGS = "joined to an earlier row with the same text, as each row has one of its labels"


def as_text(column: pd.Series, lists: bool = False) -> pd.Series:
    """Cells as strings: a missing value is empty, and a whole float loses its `.0`."""
    if not (pd.api.types.is_string_dtype(column.dtype) and column.dtype != object):
        cells = [_cell(value, lists) for value in column.tolist()]
        if several := [row for row, cell in zip(column.index, cells, strict=True) if cell is None]:
            raise InputError(
                f'the column "{column.name}" has several values in a cell, in '
                f"{_rows(several, len(several))}. raysst takes one value a cell"
            )
        column = pd.Series(cells, index=column.index, dtype=str)
    text: pd.Series = column.fillna("").astype("string[pyarrow]")
    return text


def _cell(value: Any, lists: bool = False) -> str | None:
    """With `lists`, a list or a dict gives its JSON. Without, only a list of one value is read."""
    if not pd.api.types.is_list_like(value):
        return "" if pd.isna(value) else str(int_if_whole(value))
    if lists:
        return as_json(value if isinstance(value, dict) else list(value))
    items = [None] if isinstance(value, dict) else list(map(_cell, value))
    return None if len(items) > 1 else [*items, ""][0]


def is_blank(column: pd.Series) -> pd.Series:
    cells = pa.array(column, pa.large_string())
    blank = pc.or_(pc.utf8_is_space(cells), pc.equal(cells, ""))
    return pd.Series(np.asarray(blank), column.index)


def to_records(
    frame: pd.DataFrame, options: ReadOptions, required: Sequence[str], where: str
) -> pd.DataFrame:
    """The four columns of one chunk, and any other `required`. One that it lacks is empty."""
    found = find_columns(list(frame.columns), options_for(frame, options), required, where)
    empty = pd.arrays.ArrowStringArray(pa.repeat(pa.scalar("", pa.large_string()), len(frame)))
    columns: dict[str, Any] = dict.fromkeys(ROLES, empty)
    try:
        for role, position in found.items():
            if role != "label" or "label" in required:
                lists = role.startswith(("label", "vote"))
                columns[role] = as_text(frame.iloc[:, position], lists).array
    except (InputError, UnicodeError) as error:
        raise InputError(f"In {where}, {error}.") from error
    records = pd.DataFrame(columns, frame.index)
    if (more := [role for role in found if role.startswith("text ")]) or options.one_of_several:
        rows = zip(records["text"], *map(records.pop, more), strict=True)
        records["text"] = pd.array(list(map(as_one_text, rows)), records["text"].dtype)
    for role in ("text", "text_pair"):
        too_long = records.index[records[role].str.len() > MAX_CHARACTERS]
        if len(too_long):
            raise InputError(
                f"{where} has texts of more than {MAX_CHARACTERS:,} characters "
                f"(rows {listing(too_long)}). Cut or split them."
            )
    return records


def numbered(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Index chunks by row, counting from 1 below the header."""
    seen = 0
    for frame in frames:
        yield frame.set_axis(pd.RangeIndex(seen + 1, seen + 1 + len(frame)))
        seen += len(frame)


def texts_of(records: pd.DataFrame, pairs: bool) -> tuple[list[str], list[str] | None]:
    """As a tokenizer or a predictor takes them."""
    return records["text"].tolist(), records["text_pair"].tolist() if pairs else None


def label_columns(records: pd.DataFrame) -> list[str]:
    return [name for name in records if name.startswith("vote ")] or ["label"]


@dataclass(frozen=True)
class Reader:
    """Reads parts for training. The driver and the workers get the same rows from it."""

    options: ReadOptions
    required: tuple[str, ...]
    only_unlabeled: bool = False
    # For a noisy table: maps each spelling to the label to use, and a warning.
    noisy_labels: Callable[[str], tuple[str, str]] | None = None
    tags: LabelForm | None = None  # given if a text's labels may each have a row of their own

    @property
    def takes_votes(self) -> bool:
        return any(role not in ROLES for role in self.required)

    def records(self, part: Part) -> Iterator[pd.DataFrame]:
        """Chunks of records, without the rows in which all four are blank."""
        for _, every, read in self.rows(part):
            yield self._relabeled(every if read.all() else every[read], part.notes)

    def rows(self, part: Part) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, Array]]:
        """For each chunk: its original columns, its records, and a mask of those to use."""
        agreed, tagged = None, self._tagged(part)
        for frame, every in self._every_row(part):
            read = every.index.isin(without_blank_rows(every, is_blank).index)
            if (tasks := self._tasks(frame, every)) is not None:
                agreed = self._agreed(part) if agreed is None else agreed
                first, label, disputed = agreed.loc[tasks].to_numpy().T
                every["label"] = pd.array(label, "string[pyarrow]")
                read &= first == every.index
                part.notes[DISAGREE] += int(disputed[read].sum())
            elif len(tagged):
                merged = tagged.reindex(every.index).astype("string[pyarrow]")
                every["label"] = merged.mask(merged == "").fillna(every["label"])
                read &= (merged != "").fillna(True).to_numpy(bool)
                part.notes[FURTHER_TAGS] = int((tagged == "").sum())
            picked = picked_in(frame) if "label" in self.required else None
            every[SUGGESTED] = picked is not None and ~picked.isin(("", "random"))
            if self.only_unlabeled:  # the rows that a run listed are in the pool already
                listed = picked is not None and (picked != "").to_numpy(bool)
                read &= is_blank(every["label"]).to_numpy() & np.logical_not(listed)
            yield frame, every, read

    def _every_row(self, part: Part) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        for frame in numbered(part.frames(self.options, self.required)):
            records = to_records(frame, self.options, self.required, part.name)
            records["id"] = ids = records["id"].str.strip()
            if ids.str.contains(".", regex=False).any():
                records["id"] = ids.str.replace(WHOLE_FLOAT, r"\1", regex=True)
            for role in self.required:
                column = self.options.names[role]
                if column.isdecimal() and column not in map(header_key, frame.columns):
                    remark = f"whose {role} is read by its header, and not from column {column}"
                    part.notes[remark] += len(frame)
            for name in label_columns(records):
                self._read_empty_lists(frame, records, name, part.name)
            yield frame, records

    def _read_empty_lists(
        self, frame: pd.DataFrame, records: pd.DataFrame, name: str, where: str
    ) -> None:
        if not (empty := records[name].str.fullmatch(EMPTY_LIST)).any():
            return
        meaning = empty_list_in(frame, self.options)
        if not meaning and len(asked := records[empty & ~is_blank(records["text"])]):
            raise InputError(
                f"{where} has an empty list of labels in {name_rows(asked)}. If such a text has "
                "none of the classes, add --empty-list none. If no one has labeled it yet, add "
                "--empty-list unlabeled."
            )
        records[name] = records[name].mask(empty, "[]" if meaning == "none" else "")

    def _tagged(self, part: Part) -> pd.Series:
        """With a row for each label: by row, all of a text's labels, and "" in its further rows."""
        if self.tags is None or self.takes_votes:
            return pd.Series()
        chunks = []
        for _, records in self._every_row(replace(part, notes=Notes())):
            records = records[~is_blank(records["label"]) & ~is_blank(records["text"])]
            labels = {cell: self.tags.labels(cell) for cell in records["label"].unique()}
            if any(len(found) > 1 for found in labels.values()):
                return pd.Series()
            texts = pd.util.hash_pandas_object(records[["text", "text_pair"]], index=False)
            tags = ["".join(labels[cell]) for cell in records["label"]]
            chunks.append(pd.DataFrame({"text": texts, "tag": tags}, records.index))
        rows = pd.concat(chunks) if chunks else pd.DataFrame(columns=["text", "tag"])
        rows = rows[rows.groupby("text")["tag"].transform("nunique") > 1]
        cells = rows.groupby("text")["tag"].transform(lambda tags: as_json(sorted(set(tags))))
        return cells.mask(rows["text"].duplicated(), "")

    def _tasks(self, frame: pd.DataFrame, records: pd.DataFrame) -> pd.Series | None:
        """In an export with a row for each annotator's answer, a hash of each row's task."""
        if "label" not in self.required or self.takes_votes:
            return None
        if (column := task_column(frame, crowds=self.noisy_labels is None)) is None:
            return None
        tasks = records[["text", "text_pair"]].assign(task=as_text(frame[column]) if column else "")
        return pd.util.hash_pandas_object(tasks, index=False)

    def _agreed(self, part: Part) -> pd.DataFrame:
        """For each task: its first row, its unanimous label, and whether annotators disagree."""
        answers = pd.concat(
            pd.DataFrame({"task": tasks, "row": records.index, "label": records["label"]})
            for frame, records in self._every_row(replace(part, notes=Notes()))
            if (tasks := self._tasks(frame, records)) is not None
        )
        answers["label"] = answers["label"].mask(is_blank(answers["label"]))
        tasks = answers.groupby("task")
        disputed = tasks["label"].nunique() > 1
        label = tasks["label"].first().mask(disputed).fillna("")
        return pd.DataFrame({"row": tasks["row"].first(), "label": label, "disputed": disputed})

    def _relabeled(self, records: pd.DataFrame, notes: Notes) -> pd.DataFrame:
        if self.noisy_labels is None:
            return records
        remarked: dict[str, Array] = {}
        for name in label_columns(records):
            inverse, spellings = pd.factorize(records[name])
            read = list(map(self.noisy_labels, spellings))
            if (labels := [label for label, _ in read]) != list(spellings):
                records = records.assign(**{name: pd.array(labels, "string[pyarrow]")[inverse]})
            for remark in dict.fromkeys(remark for _, remark in read if remark):
                rows = np.array([other == remark for _, other in read])[inverse]
                remarked[remark] = rows | remarked.get(remark, False)
        notes.update({remark: int(rows.sum()) for remark, rows in remarked.items()})
        return records


def check_pairs(records: pd.DataFrame, pairs: bool, options: ReadOptions, where: str) -> None:
    """Every row of a task is a pair, or none is."""
    first, second = ~is_blank(records["text"]), ~is_blank(records["text_pair"])
    if pairs and (first != second).any():
        raise InputError(
            f'{where} has only one of "{options.text_column}" and "{options.pair_column}" in '
            f"{name_rows(records[first != second])}. Fill in both, or remove those rows."
        )
    if not pairs and second.any():
        raise InputError(
            f'{where} has a "{options.pair_column}" in {name_rows(records[second])}, but the '
            "task's first rows are single texts. Use pairs in every table or in none."
        )


def name_rows(records: pd.DataFrame) -> str:
    """Rows for a message: by id where they have one."""
    head = records["id"].head(8)
    names = [f"{row} (id {id_})" if id_ else row for row, id_ in head.items()]
    return _rows(names, len(records))


def _rows(names: Sequence[object], total: int) -> str:
    return f"{'rows' if total > 1 else 'row'} {listing(names, total)}"
