"""`ReadOptions` and the list of classes, from flags, keywords or a config file."""

import codecs
import csv
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from raysst.core.errors import InputError
from raysst.core.storage import StoragePath, is_uri
from raysst.data.columns import ReadOptions, header_key, listing
from raysst.data.records import as_text
from raysst.data.sources import is_location, parts_of

_ADVICE = "--classes takes two or more names, such as sport,travel, or a table with a label column."


def read_options_from(values: Mapping[str, Any]) -> ReadOptions:
    given = {key: value for key, value in values.items() if value is not None}
    classes, marks = given.pop("classes", ()), given.pop("abstain", ())
    names: dict[str, Any] = {"multi_label": given.pop("multi_label", None)}
    names["ordered"] = given.pop("ordered", False)
    for role, more in (("text", "more_text"), ("label", "more_labels")):
        if isinstance(columns := given.get(f"{role}_column"), list | tuple) and columns[1:]:
            if len(set(map(header_key, columns))) < len(columns):
                raise InputError(f"--{role}-column names a column twice. Name each once.")
            given[f"{role}_column"], names[more] = columns[0], tuple(map(str, columns[1:]))
    for key, value in given.items():
        listed = value if isinstance(value, list | tuple) else [value]
        if key.endswith("_column") and len(listed) != 1:
            raise InputError(f"Name one column, not {len(listed)}, with --{key.replace('_', '-')}.")
        names[key] = ",".join(map(str, listed))
    options = ReadOptions(**names)
    if options.empty_list not in ("", "none", "unlabeled"):
        raise InputError(f'--empty-list takes none or unlabeled, not "{options.empty_list}".')
    if separator := options.label_separator.replace(r"\n", "\n").replace(r"\t", "\t"):
        if options.multi_label is False:
            raise InputError("--label-separator is for several labels a row, not --single-label.")
        options = replace(options, label_separator=separator, multi_label=True)
    try:
        codecs.lookup(options.encoding)
    except LookupError as error:
        raise InputError(
            f'There is no encoding "{options.encoding}". Try utf-8, utf-16 or cp1252.'
        ) from error
    if not (isinstance(classes, list | tuple) and not classes):
        meanings = class_list(classes, options.encoding)
        described = tuple(meanings.values()) if any(meanings.values()) else ()
        options = replace(options, classes=tuple(meanings), descriptions=described)
    marks = marks if isinstance(marks, list | tuple | set) else [marks]
    return replace(options, abstain=tuple(map(str, marks)))


def class_list(given: Any, encoding: str = ReadOptions.encoding) -> dict[str, str]:
    """Each class's name and description (which may be empty), in the order given."""
    if isinstance(given, pd.DataFrame) or (is_location(given) and _names_a_file(given)):
        named = _in_table(given, encoding)
    elif isinstance(given, str):
        named = [(name, "") for name in next(csv.reader([given], skipinitialspace=True), [])]
    elif isinstance(given, Mapping):
        named = [(name, description or "") for name, description in given.items()]
    else:
        named = [(name, "") for name in (given if isinstance(given, Iterable) else [given])]
    names = [str(name).strip() for name, _ in named]
    if twice := [f'"{name}"' for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"--classes names {listing(twice)} twice. Name each class once.")
    if len(names) < 2 or "" in names:
        raise InputError(_ADVICE)
    return {name: str(description) for name, (_, description) in zip(names, named, strict=True)}


def _names_a_file(given: str | os.PathLike[str]) -> bool:
    """A task needs two classes, so a value without a comma must name a file."""
    if not isinstance(given, str) or os.path.isfile(given):
        return True
    if "," not in given and not (given and (is_uri(given) or StoragePath.of(given).exists())):
        raise InputError(f'There is no file "{given}". {_ADVICE}')
    return "," not in given


def _in_table(source: Any, encoding: str) -> list[tuple[Any, Any]]:
    named: list[tuple[Any, Any]] = []
    options = ReadOptions(text_column="description", encoding=encoding)
    for part in parts_of(source, "classes", options):
        for frame in part.frames(options, ["label"]):
            columns = {header_key(name): frame.iloc[:, at] for at, name in enumerate(frame.columns)}
            if "label" not in columns:
                raise InputError(
                    f'{part.name} has no column "label" (found: {listing(list(frame.columns))}). '
                    "Put the classes' names under that header."
                )
            names = as_text(columns["label"])
            descriptions = as_text(columns.get("description", pd.Series("", frame.index)))
            named += [row for row in zip(names, descriptions, strict=True) if row[0].strip()]
    return named
