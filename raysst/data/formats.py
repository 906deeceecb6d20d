"""Each file format as a stream of DataFrames that keep the file's own columns."""

import io
import json
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, TypeVar

import pandas as pd
import pyarrow as pa

from raysst.core.errors import InputError
from raysst.data.columns import header_key

T = TypeVar("T")

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
CHUNK = 8192
MAX_ROW = 4_000_000  # characters
MAX_CELLS = 20_000_000  # of a workbook
MAX_ARRAY = 100_000_000  # characters of a JSON array
_CHUNK_CHARACTERS = 1 << 25
_HEADER_ROWS = 50  # how far down a header may stand


def suffix_of(name: str) -> str:
    """The suffix that gives a file's format: ".csv" for "Rows.CSV.gz"."""
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def find_header(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> tuple[int, float]:
    """The first row that names the most wanted columns, and how many it names.

    A table that raysst wrote may name none of them. Its `id` and `text` then count as 0.5.
    """
    keys = set(map(header_key, wanted))
    cells = [set(map(header_key, row)) for row in rows[:_HEADER_ROWS]]
    named = [len(keys & row) or (bool(keys) and {"id", "text"} <= row) / 2 for row in cells]
    if max(named, default=0):
        return named.index(max(named)), max(named)
    return next((i for i, row in enumerate(rows) if any(str(c).strip() for c in row)), 0), 0


def lacks_header(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> bool:
    """Whether columns are named by position, and the first row is data."""
    first = {header_key(cell) for cell in rows[find_header(rows, [])[0]]} if rows else set()
    return any(map(str.isdecimal, wanted)) and not (first >= set(wanted) or "text" in first)


def under_header(chunks: Iterable[pd.DataFrame], headed: bool) -> Iterator[pd.DataFrame]:
    """Name the columns by the first row, and drop blank rows and a language model's code fence."""
    header = None
    for chunk in chunks:
        if header is None and headed:
            header, chunk = [str(name) for name in chunk.iloc[0]], chunk.iloc[1:]
        header = header or [str(at + 1) for at in range(chunk.shape[1])]
        if len(header) > 1:
            chunk = without_blank_rows(chunk, lambda c: c.astype(str).str.strip().isin(("", "```")))
        yield chunk.set_axis(header, axis=1)


def without_blank_rows(
    frame: pd.DataFrame, is_blank: Callable[[pd.Series], pd.Series]
) -> pd.DataFrame:
    """Stops at the first column that rules out a blank row, so most chunks are never copied."""
    blank = frame
    for column in frame:
        if not (found := is_blank(blank[column])).any():
            return frame
        blank = blank[found]
    return frame.drop(blank.index)


def excel(file: IO[bytes], wanted: Sequence[str]) -> Iterator[pd.DataFrame]:
    """The one sheet whose header names the most wanted columns."""
    sheets = {name: rows for name, rows in _sheets(io.BytesIO(file.read())) if rows}
    headed = {name: not lacks_header(rows, wanted) for name, rows in sheets.items()}
    headers = {k: find_header(rows, wanted if headed[k] else []) for k, rows in sheets.items()}
    most = max((named for _, named in headers.values()), default=0)
    best = [name for name, (_, named) in headers.items() if named == most]
    if most and len(best) > 1:
        raise InputError(f"the sheets {', '.join(best)} all have the columns. Keep one of them")
    for name in best[:1]:
        sheet = pd.DataFrame(sheets[name][headers[name][0] :], dtype=object).fillna("")
        for frame in under_header([sheet], headed[name]):
            yield from in_chunks(frame)


def _sheets(file: IO[bytes]) -> Iterator[tuple[str, list[list[Any]]]]:
    """Each sheet's rows, down to the last that has a value."""
    from openpyxl import load_workbook
    from openpyxl.utils import get_column_letter

    entries = zipfile.ZipFile(file).infolist()
    unpacked = sum(entry.file_size for entry in entries)
    if unpacked > max(1 << 26, 100 * sum(entry.compress_size for entry in entries)):
        raise InputError(
            "it unpacks to over 100 times its size, which is the limit. Save it as CSV"
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of styles and the like
        try:
            book = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        except (KeyError, SyntaxError) as error:
            raise InputError(f"it is not a whole workbook ({error})") from error
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # the size that a file declares may be wrong
        rows, width = list[list[Any]](), 0
        for number, cells in enumerate(sheet.values, 1):
            used = [at for at, cell in enumerate(cells, 1) if cell not in (None, "")]
            filled = max(used, default=0)
            width = max(width, filled)
            if filled and number * width > MAX_CELLS:
                raise InputError(
                    f"the sheet {sheet.title} reaches to {get_column_letter(width)}{number}, past "
                    f"the limit of {MAX_CELLS:,} cells. Clear any stray cell, or save it as CSV"
                )
            if filled:
                rows += [[]] * (number - 1 - len(rows))
                rows.append([int_if_whole(cell) for cell in cells[:filled]])
        yield sheet.title, rows


def int_if_whole(cell: Any) -> Any:
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def json_objects(file: IO[str], wanted: Sequence[str]) -> Iterator[pd.DataFrame]:
    """One object a line, or one array of them."""
    is_array = file.read(1000).lstrip().startswith("[")
    file.seek(0)
    if is_array:
        if len(whole := file.read(MAX_ARRAY + 1)) > MAX_ARRAY:
            raise InputError(
                f"a JSON array may have {MAX_ARRAY:,} characters. Write one object a line"
            )
        chunks = batches(_parsed(whole, 0), lambda _: 0)
    else:
        numbered = ((line, number) for number, line in enumerate(lines_of(file), 1) if line.strip())
        each = batches(numbered, lambda pair: len(pair[0]))
        chunks = ([_parsed(*pair) for pair in batch] for batch in each)
    keys, met = set(map(header_key, wanted)), set[str]()
    for chunk in chunks:
        # Objects, so that a missing value does not turn a column's integers into floats.
        frame = pd.DataFrame(chunk, dtype=object)
        for name in sorted(met - set(frame.columns)):  # unlabeled rows may leave their label out
            frame[name] = None
        met |= {name for name in frame.columns if header_key(name) in keys}
        yield frame


def _parsed(text: str, line: int) -> Any:
    """Parse one line of JSON Lines, or with `line` 0 a whole file."""
    advice = "Write one object a line, or one array of them"
    try:
        record = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {line or error.lineno} is not JSON ({error.msg}). {advice}"
        ) from error
    except RecursionError as error:
        raise InputError(f"line {line or 1} is nested too deeply") from error
    for number, item in [(line, record)] if line else enumerate(record, 1):
        if not isinstance(item, dict):
            raise InputError(
                f"{'line' if line else 'item'} {number} is not a JSON object. {advice}"
            )
    return record


def lines_of(file: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, MAX_ROW + 1), ""), 1):
        if len(line) > MAX_ROW:
            raise InputError(
                f"line {number:,} has more than {MAX_ROW:,} characters, which is the limit for a "
                "row. Cut or split it"
            )
        yield line


def lines(file: IO[str], column: str) -> Iterator[pd.DataFrame]:
    for chunk in batches(lines_of(file), len):
        yield pd.DataFrame({column: [line.rstrip("\r\n") for line in chunk]})


def batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch, size = list[T](), 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == CHUNK or size > _CHUNK_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def arrow(tables: Iterable[Any], schema: pa.Schema) -> Iterator[pd.DataFrame]:
    """Parquet or `datasets`. A ClassLabel column comes back as its names."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = metadata.get("info", {}).get("features", {})
    for table in tables:
        frame = table.to_pandas(types_mapper=pd.ArrowDtype).reset_index(drop=True)
        for column, feature in features.items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if inner.get("_type") == "ClassLabel" and column in frame:
                names = dict(enumerate(inner["names"]))
                cells = [
                    list(map(names.get, cell)) if isinstance(cell, list) else names.get(cell)
                    for cell in table[column].to_pylist()
                ]
                frame[column] = pd.Series(cells, dtype=object)
        yield frame


def in_chunks(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for start in range(0, max(1, len(frame)), CHUNK):
        yield frame.iloc[start : start + CHUNK]
