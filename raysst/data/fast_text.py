"""fastText's format: a text a line, with its labels among the words."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO

import pandas as pd

from raysst.core.errors import InputError
from raysst.data.columns import header_key
from raysst.data.formats import batches, lines_of

_HEAD = 200  # lines read to detect the format
_AT_AN_END = re.compile(r'^[\s"]*__label__\S|[\s,]__label__\S+\s*$')
_LABEL = re.compile(r"(?:^|\s)__label__(\S+)")
_COMMA = re.compile(r"^\s*(?:__label__[^\s,]+\s*)+,|,\s*(?:__label__[^\s,]+\s*)+$")
_COMMENT = re.compile(r"(?:^|\s)__comment__.*", re.DOTALL)  # doccano adds these at the end


def is_fast_text(file: IO[str], wanted: Sequence[str], tabular: bool) -> bool:
    """A file that looks like a table is judged by its first line. Others may start unlabeled."""
    head = [line[:100_000] for line in islice(lines_of(file), _HEAD) if line.strip()]
    file.seek(0)
    cells = {
        header_key(cell.strip('"'))
        for line in head[:1]
        for cell in re.split("[,;\t|]", line.strip())
    }
    headed = tabular or not cells.isdisjoint(map(header_key, wanted))
    return any(_AT_AN_END.search(_COMMENT.sub("", line)) for line in head[: 1 if headed else None])


def fast_text(file: IO[str], text: str, label: str) -> Iterator[pd.DataFrame]:
    rows = _rows(file)
    head = list(islice(rows, _HEAD))
    commas = all(_COMMA.search(row) for row in head if "__label__" in row)
    for chunk in batches(chain(head, rows), len):
        yield pd.DataFrame([_split(row, commas) for row in chunk], columns=[text, label])


def _rows(file: IO[str]) -> Iterator[str]:
    """doccano writes one column of a CSV, so a row with a comma or a line break is in quotes."""
    lines = lines_of(file)
    for row in lines:
        if row.startswith('"__label__'):
            try:
                row = ",".join(next(csv.reader(chain([row], lines), strict=True)))
            except csv.Error as error:
                raise InputError(
                    f"the line {row[:40].strip()} is badly quoted ({error})"
                ) from error
        if not row.lstrip().startswith("__comment__"):
            yield _COMMENT.sub("", row).strip()


def _split(row: str, commas: bool) -> tuple[str, str | list[str]]:
    """A row's text and labels. With `commas`, the comma between them is dropped."""
    if commas:
        row = re.sub(r"(__label__[^\s,]+)\s*,", r"\1 ", re.sub(r",\s*(?=__label__)", " ", row))
    labels = list(dict.fromkeys(_LABEL.findall(row)))
    return _LABEL.sub("", row).strip(), labels if labels[1:] else "".join(labels)
