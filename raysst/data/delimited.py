"""CSV and TSV. The reader is strict, since a lenient one merges rows at a stray quotation mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from raysst.core.errors import InputError
from raysst.data.columns import header_key
from raysst.data.formats import MAX_ROW, batches, find_header, lacks_header, lines_of, under_header

_ADVICE = 'Put that whole cell in quotation marks, and write each one inside it as ""'


def delimited(file: IO[str], wanted: Sequence[str], usual: str) -> Iterator[pd.DataFrame]:
    """The separator is the one under which a row names the wanted columns."""
    csv.field_size_limit(max(MAX_ROW, csv.field_size_limit()))
    head = [line[:100_000] for line in islice(lines_of(file), 200)]
    if not "".join(head).strip():
        return
    separators = list(dict.fromkeys(usual + ",;\t|"))
    headed = not all(lacks_header(list(csv.reader(head, delimiter=s)), wanted) for s in separators)
    layouts = [_layout(head, separator, wanted if headed else []) for separator in separators]
    _, separator, skipped = max(layouts, key=lambda layout: layout[0])

    def rows(quotes: bool) -> Iterator[list[str]]:
        file.seek(0)
        padded = headed and f"{separator} " in head[skipped]
        style: dict[str, Any] = {"delimiter": separator, "quotechar": '"' if quotes else None}
        reader = csv.reader(
            islice(lines_of(file), skipped, None), strict=True, skipinitialspace=padded, **style
        )
        number, width, line = int(not headed), 0, 0
        try:
            for row in reader:
                if len(row) > (width := width or len(row)):
                    raise csv.Error(f"{len(row)} cells under {width} headers")
                if row and (width == 1 or any(row)):
                    yield row if len(row) == width else row + [""] * (width - len(row))
                    number += 1
                line = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"row {number:,} (line {skipped + line + 1:,}) has a stray quote or separator "
                f"({error}). {_ADVICE}"
            ) from error

    quotes = True
    if separator == "\t":  # many a TSV quotes nothing
        file.seek(0)
        if len({x.count("\t") for x in islice(lines_of(file), skipped, None) if x.strip()}) == 1:
            quotes = False
            with suppress(InputError):
                quotes = all(rows(True))
    chunks = map(_frame, batches(rows(quotes), lambda row: sum(map(len, row))))
    seen = 0
    for chunk in under_header(chunks, headed):
        keys = [header_key(name) for name in chunk.columns]
        if quotes and header_key(wanted[0]) in keys:
            _check_unmerged(chunk, keys.index(header_key(wanted[0])), separator, seen + 1)
        seen += len(chunk)
        yield chunk


def _frame(rows: list[list[str]]) -> pd.DataFrame:
    columns = (pa.array(cells, pa.large_string()) for cells in zip(*rows, strict=True))
    return pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowExtensionArray, columns))))


def _layout(
    head: list[str], separator: str, wanted: Sequence[str]
) -> tuple[tuple[float, bool, int], str, int]:
    """How well a separator fits, the separator, and the lines above the header."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    index, named = find_header(rows, wanted)
    width = len(rows[index])
    fits = all(len(row) <= width for row in rows[index:])
    if not named:  # with no header to go by, a separator is one that every line has
        fits = width > 1 and len({line.count(separator) for line in head if line.strip()}) == 1
    return (named, fits, width), separator, (0, *ends)[index]


def _check_unmerged(chunk: pd.DataFrame, column: int, separator: str, first_row: int) -> None:
    """Two stray quotation marks turn the rows between them into one well-formed cell.

    Such a cell is recognized by its lines: each splits into cells like those of the other rows.
    """
    texts, width = chunk.iloc[:, column], chunk.shape[1]
    multiline = texts.str.contains("\n", regex=True).to_numpy(bool)
    if width == 1 or not multiline.any():
        return
    others = {at: set(chunk.iloc[:, at].unique()) for at in range(width) if at != column}
    usual = {at: set(map(_shape, cells)) for at, cells in others.items()}
    for position in multiline.nonzero()[0]:
        row = separator.join(chunk.iloc[position].tolist())
        lines = [line.split(separator) for line in row.splitlines() if line.strip()]
        if len(lines) < 2 or any(len(cells) != width for cells in lines):
            continue
        inner = {at: Counter(_shape(cells[at]) for cells in lines) for at in others}
        if all(
            shape in usual[at] or (count > 1 and " " not in shape)
            for at in others
            for shape, count in inner[at].items()
        ):
            raise InputError(
                f"row {first_row + position:,} opens a quote that takes in the next "
                f"{len(lines) - 1:,} of the rows. {_ADVICE}"
            )


def _shape(cell: str) -> str:
    """The cell with each word that holds a digit replaced, so that all ids compare equal."""
    return re.sub(r"\b\w*\d\w*", "0", cell)
