"""What labeling tools export, as plain columns: Label Studio, Argilla, doccano and Prodigy."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import pandas as pd

from raysst.data.columns import Reading, header_key

Notes = Counter[str]
"""How many rows each remark about a table applies to."""


def flattened(frame: pd.DataFrame, reading: Reading, labeled: bool, notes: Notes) -> pd.DataFrame:
    """Adds the columns that a tool keeps elsewhere. Labels are touched only if they are read."""
    if frame.columns.has_duplicates:
        return frame
    keys = {header_key(name): name for name in frame.columns}
    if header_key(reading.text_column) not in keys:
        frame = _with_fields(frame, reading.text_column)
    if not labeled:
        return frame
    label = keys.get(header_key(reading.label_column), reading.label_column)
    if label not in frame and (answers := _answers(frame, label)) is not None:
        choices = [list(dict.fromkeys(map(_choice, own))) for own in answers]
        notes["left unlabeled, as their annotators disagree"] += sum(
            len(own) > 1 for own in choices
        )
        frame = frame.assign(
            **{
                label: pd.Series(
                    [own[0] if len(own) == 1 else None for own in choices], frame.index, object
                )
            }
        )
    verdicts: Any = frame["answer"].dropna() if "answer" in frame and label != "answer" else ()
    if label in frame and len(verdicts) and verdicts.isin(["accept", "reject", "ignore"]).all():
        refused = frame["answer"].isin(["reject", "ignore"])
        notes["left unlabeled, as their answer is reject or ignore"] += int(refused.sum())
        frame = frame.assign(**{label: frame[label].astype(object).mask(refused, None)})
    return frame


def note_spills(frame: pd.DataFrame, reading: Reading, notes: Notes) -> None:
    """A separator in a text that is not quoted pushes its rest into the columns to the right."""
    keys, text = [header_key(name) for name in frame.columns], header_key(reading.text_column)
    after = range(keys.index(text), len(keys)) if text in keys else ()
    if unnamed := [at for at in after if re.fullmatch(r"(unnamed: \d+)?", keys[at])]:
        cells = frame.iloc[:, unnamed].astype("string").fillna("")
        spilled = cells.apply(lambda column: column.str.strip() != "").to_numpy(bool).any(1)
        notes["with text in unnamed columns, which is not read (quote each whole text)"] += int(
            spilled.sum()
        )


def _with_fields(frame: pd.DataFrame, text: str) -> pd.DataFrame:
    for name in ("data", "fields", "inputs"):
        cells = frame[name].tolist() if name in frame else []
        if cells and all(isinstance(own, dict) for own in cells):
            fields = pd.DataFrame(cells, frame.index, dtype=object)
            return pd.concat([frame, fields.drop(columns=frame.columns, errors="ignore")], axis=1)
        if cells and name == "data" and text == Reading.text_column and "label" in frame:  # doccano
            return frame.assign(text=frame["data"])
    return frame


def _answers(frame: pd.DataFrame, label: str) -> list[list[Any]] | None:
    """Each row's answers, one an annotator."""
    if "annotations" in frame and "data" in frame:  # Label Studio
        made = (
            [own for own in _items(cell) if _field(own, "was_cancelled") is not True]
            for cell in frame["annotations"]
        )
        results = [
            [result for own in row for result in _items(_field(own, "result"))] for row in made
        ]
        chosen = [
            [(_field(own, "from_name"), _field(_field(own, "value"), "choices")) for own in row]
            for row in results
        ]
        return _to_question(
            [[pair for pair in row if pair[1] is not None] for row in chosen], label
        )
    if "responses" in frame and "fields" in frame:  # Argilla, nested
        asked = [cell.items() if isinstance(cell, dict) else () for cell in frame["responses"]]
        return _to_question(
            [
                [(k, _field(own, "value")) for k, given in row for own in _items(given)]
                for row in asked
            ],
            label,
        )
    flat = [name for name in frame.columns if str(name).endswith(".responses")]  # Argilla, flat
    if name := next((own for own in flat if len(flat) == 1 or own == f"{label}.responses"), None):
        statuses = frame.get(f"{name}.status", [None] * len(frame))
        return [
            [
                own
                for own, status in zip_longest(_items(given), _items(row))
                if status in ("submitted", None)
            ]
            for given, row in zip(frame[name].tolist(), list(statuses), strict=True)
        ]
    for name, beside in (
        ("annotation", "annotation_agent"),
        ("accept", "answer"),
    ):  # Argilla 1, Prodigy
        if name in frame and beside in frame:
            return [[own] for own in frame[name].tolist()]
    return None


def _to_question(rows: list[list[tuple[Any, Any]]], label: str) -> list[list[Any]] | None:
    """The answers to the question that is named `label`, or to the only one."""
    questions = {question for row in rows for question, _ in row}
    if len(questions) > 1 and label not in questions:
        return None
    return [
        [own for question, own in row if len(questions) == 1 or question == label] for row in rows
    ]


def _items(cell: Any) -> Iterable[Any]:
    return cell if pd.api.types.is_list_like(cell) and not isinstance(cell, dict) else ()


def _field(record: Any, name: str) -> Any:
    return record.get(name) if isinstance(record, dict) else None


def _choice(answer: Any) -> Any:
    return tuple(map(str, answer)) if pd.api.types.is_list_like(answer) else answer
