"""Recognize the tables that raysst writes by their columns, so they can be read back exactly."""

from dataclasses import replace

import pandas as pd

from raysst.data.columns import ReadOptions, header_key
from raysst.data.formats import JSON_SUFFIXES
from raysst.data.writers import EXACT, unescaped

CHANGED = ("changed", "label_changed")  # the second is for a table that has the first already
_PICKED = ("random", "uncertain", "unfamiliar", "disputed", "suspect", "likely", "searched")
_AUDITS = ({"round", "score", "confidence"}, {"confidence", "variability", "correctness"})
_RUN_COLUMNS = {
    "predicted",
    "margin",
    "picked",
    "weight",
    "suspect",
    "distance",
    "add",
    "remove",
    "labelled_by",
}.union(*_AUDITS)


def picked_in(frame: pd.DataFrame) -> pd.Series | None:
    """Why a run listed each row, or None if this is no run's table.

    It is empty for a row that the user has added. An audit's rows count as `uncertain`.
    """
    keys = set(map(header_key, frame.columns))
    if "picked" in keys:
        picked = _normalized(frame, "picked")
        if picked.isin(_PICKED).any() or frame.empty:
            return picked
    if {"predicted", "confidence", "margin"} <= keys:
        margins = _normalized(frame, "margin")
        return margins.mask(margins != "", "uncertain")
    if {"id", "text"} <= keys and any(columns <= keys for columns in _AUDITS):
        return pd.Series("uncertain", frame.index)
    return None


def with_picked(frame: pd.DataFrame, file_name: str) -> pd.DataFrame:
    """A disputed.csv that lacks `picked` looks like any table, and is recognized by its name."""
    plain = {"id", "text"} <= set(map(header_key, frame.columns)) and picked_in(frame) is None
    if plain and file_name.lower().startswith("disputed.") and "picked" not in frame:
        return frame.assign(picked="disputed")
    return frame


def changed_column(frame: pd.DataFrame) -> str | None:
    """The column that marks a corrected.csv."""
    keys = list(map(header_key, frame.columns))
    for name in reversed(CHANGED):
        values = set(_normalized(frame, name)) - {""} if name in keys else set()
        if values and values <= {"true", "false"}:
            return str(frame.columns[keys.index(name)])
    return None


def options_for(frame: pd.DataFrame, options: ReadOptions) -> ReadOptions:
    """raysst's own tables have id, text, text_pair and label, whatever the user's are called."""
    keys = set(map(header_key, frame.columns))
    if options.more_labels and "label" in keys and header_key(options.label_column) not in keys:
        options = replace(options, label_column="label")
    usual = {
        key: name
        for key, name in vars(ReadOptions()).items()
        if key in ("id_column", "text_column", "pair_column", "label_column")
        and name in keys
        and header_key(getattr(options, key)) not in keys - _RUN_COLUMNS
    }
    if "text" in keys and not keys.issuperset(map(header_key, options.more_text)):
        usual |= {"text_column": "text", "more_text": ()}
    if usual and (picked_in(frame) is not None or "labelled_by" in keys or _is_pairs(frame)):
        return replace(options, **usual)
    return options


def as_written(frame: pd.DataFrame, suffix: str) -> pd.DataFrame:
    """Undo the escaping of formulas, if raysst wrote this table.

    A run's tables are always CSV, so their apostrophes outlast a trip through Excel or pandas.
    """
    if suffix in (*JSON_SUFFIXES, ".parquet") or frame.attrs.get(EXACT):
        return frame
    if picked_in(frame) is not None or changed_column(frame):
        return unescaped(frame)
    keys = set(map(header_key, frame.columns))
    prefixes = (key.removesuffix("predicted") for key in keys if key.endswith("predicted"))
    has_predictions = any(f"{prefix}confidence" in keys for prefix in prefixes)
    is_output = has_predictions or keys & {"labelled_by", "augmented"} or _is_pairs(frame)
    return unescaped(frame) if is_output and suffix not in ("", ".xlsx") else frame


def _is_pairs(frame: pd.DataFrame) -> bool:
    """The output of `label-pairs` has ids of the form DOCUMENT:SENTENCE-SENTENCE."""
    return list(map(header_key, frame.columns)) == ["id", "text", "text_pair", "label"] and bool(
        _normalized(frame, "id").str.fullmatch(r"[\d.]+:\d+-\d+").all()
    )


def _normalized(frame: pd.DataFrame, key: str) -> pd.Series:
    column = frame.iloc[:, list(map(header_key, frame.columns)).index(key)]
    words: pd.Series = column.astype("string").fillna("").str.strip().str.lower()
    return words
