"""What labeling tools export, as plain columns.

These are Label Studio, Argilla, doccano, Prodigy, Mechanical Turk, Toloka and Qualtrics.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import zip_longest
from typing import Any

import pandas as pd

from raysst.core.errors import InputError
from raysst.data.columns import ReadOptions, header_key, listing
from raysst.data.own_tables import changed_column, picked_in
from raysst.data.wide import gathered, texts_in, with_column

Notes = Counter[str]
"""For each warning about a table, the number of rows that it applies to."""

Answers = list[list[tuple[str, Any, bool]]]
"""For each row, each answer's question and value, and whether its tool accepted it."""

DISAGREE = "left unlabeled, as their annotators disagree"
_STUDIO_ROW = {"annotation_id", "annotator"}  # Label Studio's JSON-MIN, CSV and TSV
_CROWD_STATUS = {
    "assignmentstatus": ("rejected",),  # Mechanical Turk
    "assignment:status": ("rejected", "skipped", "expired", "active"),  # Toloka
}


def without_survey_headers(frame: pd.DataFrame) -> pd.DataFrame:
    """Qualtrics has each question's wording below the header, and in a CSV then its ImportId."""
    top = [[str(cell) for cell in row] for row in frame.head(2).to_numpy(object)]
    extra = [
        number
        for number, row in enumerate(top, 1)
        if any(re.match(r"""\{["']ImportId["']""", cell) for cell in row)
        or ("ResponseId", "Response ID") in zip(frame.columns, row, strict=True)
    ]
    return frame.iloc[max(extra) :] if extra else frame


def with_fields(frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Adds the columns that a tool nests, if the text is among them."""
    text = options.text_column
    if frame.columns.has_duplicates or header_key(text) in map(header_key, frame.columns):
        return frame
    for name in ("data", "fields", "inputs"):
        cells = frame[name].tolist() if name in frame else []
        if cells and all(isinstance(cell, dict) for cell in cells):
            fields = pd.DataFrame(cells, frame.index, dtype=object)
            return pd.concat([frame, fields.drop(columns=frame.columns, errors="ignore")], axis=1)
        is_doccano = name == "data" and text == ReadOptions.text_column and "label" in frame
        if cells and is_doccano:
            return frame.assign(text=frame["data"])
    return frame


def with_labels(
    frames: Callable[[], Iterator[pd.DataFrame]], options: ReadOptions, notes: Notes
) -> Iterator[pd.DataFrame]:
    """The frames, with what the annotators decided in the label column."""
    questions, whole = None, cache(lambda: pd.concat(frames()))
    for frame in gathered(frames, options):
        if frame.columns.has_duplicates or changed_column(frame):  # as in a corrected.csv
            yield frame
            continue
        keys = {header_key(name): name for name in frame.columns}
        label = keys.get(header_key(options.label_column), options.label_column)
        if (answers := _answers(frame)) is not None:
            if questions is None:  # read the whole table: its first rows may lack a question
                questions = dict.fromkeys(
                    answer[0]
                    for chunk in frames()
                    for row in _answers(chunk) or ()
                    for answer in row
                )
            if question := _question(questions, label, frame):
                frame = with_column(frame, label, _agreed(answers, question, notes))
        if label in frame:
            if keys.keys() >= _STUDIO_ROW:
                frame = with_column(frame, label, list(map(_studio_cell, frame[label].tolist())))
            if _is_prodigy(frame) and "accept" not in frame:
                frame = _with_rejects(frame, label, whole())
            frame = _without_refused(frame, label, notes)
        yield frame


def empty_list_in(frame: pd.DataFrame, options: ReadOptions) -> str:
    """What `[]` means in this table: "none", "unlabeled", or "" if no one has said."""
    keys, label = set(map(header_key, frame.columns)), header_key(options.label_column)
    if _is_prodigy(frame):
        return "none"
    if label.endswith("predicted") and f"{label.removesuffix('predicted')}confidence" in keys:
        return "unlabeled"
    if picked_in(frame) is not None:  # a person has filled it in
        return "none"
    is_doccano = "Comments" in frame or {"data", "label"} <= keys
    return options.empty_list or ("unlabeled" if is_doccano or keys >= _STUDIO_ROW else "")


def _is_prodigy(frame: pd.DataFrame) -> bool:
    if "answer" not in frame or frame.columns.has_duplicates:
        return False
    return set(map(str.lower, texts_in(frame["answer"]))) <= {"accept", "reject", "ignore", ""}


def _with_rejects(frame: pd.DataFrame, label: str, whole: pd.DataFrame) -> pd.DataFrame:
    """A reject says no to one label. That settles a text once each of the table's is rejected."""
    asked = whole[label].dropna().astype(str)
    if "text" not in frame or asked.empty:
        return frame
    rejects = whole[(whole["answer"] == "reject").to_numpy(bool, na_value=False)]
    rejected = frame["text"].map(rejects.groupby("text")[label].agg(lambda x: len(set(x))))
    settled = (frame["answer"] == "reject") & (rejected == asked.nunique())
    settled &= frame[label] == asked.min()
    answer = "[]" if asked.nunique() > 1 else f"not {asked.min()}"
    frame = with_column(frame, "answer", frame["answer"].mask(settled, "accept"))
    return with_column(frame, label, frame[label].mask(settled, answer))


def task_column(frame: pd.DataFrame, crowds: bool) -> str | None:
    """In an export with a row for each answer, the column that names the task, or "" if none does.

    None for any other table. Mechanical Turk and Toloka count as exports only with `crowds`.
    """
    keys = {header_key(name): str(name) for name in frame.columns}
    if keys.keys() >= _STUDIO_ROW:
        return keys.get("id", "")
    if crowds and keys.keys() & _CROWD_STATUS.keys():
        return keys.get("hitid", "")
    return None


def note_spills(frame: pd.DataFrame, options: ReadOptions, notes: Notes) -> None:
    """A separator in a text that is not quoted pushes its rest into the columns to the right."""
    keys, text = [header_key(name) for name in frame.columns], header_key(options.text_column)
    after = range(keys.index(text), len(keys)) if text in keys else ()
    if unnamed := [at for at in after if re.fullmatch(r"(unnamed: \d+)?", keys[at])]:
        cells = frame.iloc[:, unnamed].astype("string").fillna("")
        spilled = cells.apply(lambda column: column.str.strip() != "").to_numpy(bool).any(1)
        notes["with text in unnamed columns, which is not read (quote each whole text)"] += int(
            spilled.sum()
        )


def _question(questions: Collection[str], label: str, frame: pd.DataFrame) -> str | None:
    """The question that gives the labels. With None, the label column does."""
    for question in questions:
        if header_key(question) == header_key(label).removesuffix(".responses"):
            return question
    named = header_key(label) != ReadOptions.label_column
    if label in frame and (named or not questions):
        return None
    if not questions:
        return label  # no row is answered yet
    if len(questions) == 1 and not named:
        return next(iter(questions))
    raise InputError(
        f'it has no question or column "{label}", only {listing(list(questions))}. '
        f"Name one, such as --label-column {next(iter(questions))}"
    )


def _agreed(answers: Answers, question: str, notes: Notes) -> list[Any]:
    labels = []
    for row in answers:
        given = [(_choice(value), ok) for asked, value, ok in row if asked == question]
        choices = list(dict.fromkeys(choice for choice, ok in given if ok and choice is not None))
        notes[DISAGREE] += len(choices) > 1
        notes["left unlabeled, as their answers are discarded, rejected or drafts"] += (
            not choices and any(choice is not None for choice, _ in given)
        )
        labels.append(choices[0] if len(choices) == 1 else None)
    return labels


def _without_refused(frame: pd.DataFrame, label: str, notes: Notes) -> pd.DataFrame:
    """A `status` column means something only beside the rest of its tool's columns."""
    for name in frame.columns.drop(label):
        if (key := header_key(name)) not in (*_CROWD_STATUS, "answer", "status"):
            continue
        statuses = frame[name].astype("string").fillna("").str.strip().str.lower()
        if key == "answer" and _is_prodigy(frame):
            refusals: tuple[str, ...] = ("reject", "ignore")
        elif key == "status" and ("annotation_agent" in frame or _is_argilla(frame)):
            refusals = ("discarded", "edited")
        else:
            refusals = _CROWD_STATUS.get(key, ())
        refused = statuses.isin(refusals)
        if refused.any():
            found = "reject or ignore" if key == "answer" else " or ".join(refusals)
            notes[f"left unlabeled, as their {name} is {found}"] += int(refused.sum())
            frame = with_column(frame, label, frame[label].astype(object).mask(refused, None))
    return frame


def _is_argilla(frame: pd.DataFrame) -> bool:
    nested = "responses" in frame and "fields" in frame
    return nested or any(str(name).endswith(".responses") for name in frame.columns)


def _answers(frame: pd.DataFrame) -> Answers | None:
    """None for a table that is no export, or that has its answers in plain columns."""
    if "annotations" in frame and "data" in frame:
        return [list(_studio_answers(cell)) for cell in frame["annotations"].tolist()]
    if "responses" in frame and "fields" in frame:
        return [list(_nested_responses(cell)) for cell in frame["responses"].tolist()]
    if "annotation" in frame and "annotation_agent" in frame:  # Argilla 1
        return [[("annotation", cell, True)] for cell in frame["annotation"].tolist()]
    if "accept" in frame and "answer" in frame:  # Prodigy, where a binary task has only `label`
        binary = frame["label"].tolist() if "label" in frame else [None] * len(frame)
        chosen = (
            (_items(cell) or "[]") if pd.api.types.is_list_like(cell) else label
            for cell, label in zip(frame["accept"].tolist(), binary, strict=True)
        )
        return [[("accept", cell, True)] for cell in chosen]
    columns = [answers for name in frame.columns if (answers := _response_column(frame, name))]
    if not columns:
        return None
    return [[answer for cell in row for answer in cell] for row in zip(*columns, strict=True)]


def _studio_answers(annotations: Any) -> Iterator[tuple[str, Any, bool]]:
    for annotation in _items(annotations):
        reviews = [_field(review, "accepted") for review in _items(_field(annotation, "reviews"))]
        refused = (
            _field(annotation, "was_cancelled") is True
            or _field(annotation, "last_action") in ("rejected", "skipped")
            or (bool(reviews) and not any(reviews))
        )
        for result in _items(_field(annotation, "result")):
            if (chosen := _studio_choices(_field(result, "value"))) is not None:
                yield str(_field(result, "from_name")), chosen, not refused


def _studio_choices(value: Any) -> Any:
    """A taxonomy's class is its whole path: two branches may end in the same word."""
    if (paths := _field(value, "taxonomy")) is not None:
        return [" / ".join(map(str, _items(path))) for path in _items(paths)]
    return _field(value, "choices")


def _studio_cell(cell: Any) -> Any:
    """Label Studio writes a single choice as text. Anything else is nested, as JSON in a CSV."""
    if isinstance(cell, str) and cell.startswith(('{"', '[{"')):
        with suppress(ValueError):
            cell = json.loads(cell)
    found = [_studio_choices(value) for value in _items(cell) or [cell]]
    if any(choices is None for choices in found):
        return cell
    return _choice([choice for choices in found for choice in choices])


def _nested_responses(responses: Any) -> Iterator[tuple[str, Any, bool]]:
    """Argilla lists them by question, or by annotator."""
    for question, given in responses.items() if isinstance(responses, dict) else ():
        for response in _items(given):
            yield question, _field(response, "value"), _submitted(_field(response, "status"))
    for response in _items(responses):
        for question, given in (_field(response, "values") or {}).items():
            yield question, _field(given, "value"), _submitted(_field(response, "status"))


def _response_column(frame: pd.DataFrame, name: Any) -> Answers:
    """Argilla's flat form has a column for each question. Any other column gives nothing."""
    column, question = frame[name], str(name).removesuffix(".responses")
    if column.ndim > 1:
        return []
    cells = column.tolist()
    if question != str(name):
        statuses = list(frame.get(f"{name}.status", [None] * len(frame)))
        rows = list(zip(cells, statuses, strict=True))
    elif {"metadata", "external_id"} <= set(frame.columns) and any(map(_has_response, cells)):
        rows = [(_gathered(cell, "value"), _gathered(cell, "status")) for cell in cells]
    else:
        return []
    return [
        [(question, value, _submitted(status)) for value, status in zip_longest(*map(_items, row))]
        for row in rows
    ]


def _has_response(cell: Any) -> bool:
    items = _items(cell) or [cell]
    return any(isinstance(item, dict) and {"user_id", "value"} <= item.keys() for item in items)


def _gathered(cell: Any, key: str) -> Any:
    """A FeedbackDataset's cell is either a list of responses or a dict of lists."""
    return cell.get(key) if isinstance(cell, dict) else [_field(item, key) for item in _items(cell)]


def _submitted(status: Any) -> bool:
    return status is None or str(status).lower() == "submitted"


def _items(cell: Any) -> list[Any]:
    listed: Iterable[Any] = cell if pd.api.types.is_list_like(cell) else ()
    return [] if isinstance(cell, dict) else list(listed)


def _field(record: Any, name: str) -> Any:
    return record.get(name) if isinstance(record, dict) else None


def _choice(answer: Any) -> Any:
    if pd.api.types.is_list_like(answer):
        return tuple(sorted(map(str, answer))) or None
    return None if pd.isna(answer) or answer == "" else answer
