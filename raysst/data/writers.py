"""Write a stream of DataFrames as one file, in bounded memory."""

import gzip
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from datetime import date, time, timedelta
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from raysst.core.errors import InputError
from raysst.core.storage import StoragePath
from raysst.data.cells import as_json
from raysst.data.columns import listing
from raysst.data.formats import suffix_of

log = logging.getLogger("raysst")

_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
EXACT = "raysst.exact"  # a key of DataFrame.attrs

_FORMULA = r"(?:[\t\r]|\s*[=+\-@])"
# A value that looks escaped already gets one apostrophe more, so reading always takes one off.
_ESCAPED = re.compile(f"'+{_FORMULA}")
_FORMULA_START = re.compile(rf"(?![+-]?[0-9]+(\.[0-9]+)?\Z)'*{_FORMULA}")
_NUMBER = r"[0-9.,]+([eE][+-]?[0-9]+)?%?"
_RUNNABLE = re.compile(
    rf"{_ESCAPED.pattern}"
    rf"|\s*(=\s*\S|[+-](?!({_NUMBER}|[-+/ ]*)\s*\Z)"
    r"|@(\S*[=+*/^&<>]|.*([(|\[]|![$\w])))",  # a name is plain unless a call or a reference follows
    re.DOTALL,
)


def check_target(place: StoragePath, *also: str) -> None:
    """Refuse, before any work, a file that would be overwritten or cannot be written."""
    if suffix_of(place.name) not in (known := _SUFFIXES + also):
        raise InputError(f"raysst cannot write {place}. End the name in {listing(known)}.")
    if place.exists():
        raise InputError(f"{place} already exists. Name another --out, or remove it.")


def write_table(frames: Iterable[pd.DataFrame], place: StoragePath) -> None:
    suffix = suffix_of(place.name)
    with place.writing() as raw:
        zipped = place.name.lower().endswith(".gz")
        with gzip.open(raw, "wb") if zipped else nullcontext(raw) as stream:
            if suffix == ".jsonl":
                _json_lines(frames, stream)
            elif suffix == ".parquet":
                _parquet(_same_columns(frames), stream)
            elif suffix == ".xlsx":
                _excel(_same_columns(frames), stream)
            else:
                _delimited(_same_columns(frames), stream, "\t" if suffix == ".tsv" else ",")


def spreadsheet_safe(frame: pd.DataFrame) -> pd.DataFrame:
    """For a table that a person fills in: an apostrophe before each text with a formula's start."""
    return _rewritten(frame, _FORMULA_START, lambda cell: f"'{cell}")[0]


def escaping_formulas(frames: Iterable[pd.DataFrame], place: StoragePath) -> Iterator[pd.DataFrame]:
    """For a user's own table: an apostrophe only where a spreadsheet could run the cell."""
    if suffix_of(place.name) not in (".csv", ".tsv"):
        yield from frames
        return
    escaped = 0
    for frame in frames:
        safe, count = _rewritten(frame, _RUNNABLE, lambda cell: f"'{cell}")
        escaped += count
        yield safe
    if escaped:
        log.warning(
            f"Cells of {place} that got a leading apostrophe, so that no spreadsheet runs them as "
            f"formulas: {escaped:,}. raysst reads them back without it."
        )


def unescaped(frame: pd.DataFrame) -> pd.DataFrame:
    """Undo `spreadsheet_safe` or `escaping_formulas`."""
    return exact(_rewritten(frame, _ESCAPED, lambda cell: cell[1:])[0])


def exact(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark a DataFrame as not escaped, so that reading it strips no apostrophe."""
    frame.attrs[EXACT] = True
    return frame


def _rewritten(
    frame: pd.DataFrame, pattern: re.Pattern[str], rewrite: Callable[[str], str]
) -> tuple[pd.DataFrame, int]:
    """The frame with each text that matches rewritten, and how many did below the header."""

    def matches(cell: Any) -> bool:
        return isinstance(cell, str) and pattern.match(cell) is not None

    frame = frame.set_axis([rewrite(name) if matches(name) else name for name in frame], axis=1)
    count = 0
    for at, kind in enumerate(frame.dtypes):
        cells = frame.iloc[:, at].tolist() if kind.kind in "OU" else []
        if found := [row for row, cell in enumerate(cells) if matches(cell)]:
            for row in found:
                cells[row] = rewrite(cells[row])
            frame.isetitem(at, pd.Series(cells, frame.index, object))
            count += len(found)
    return frame, count


def _same_columns(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    columns = None
    for frame in frames:
        columns = frame.columns if columns is None else columns
        if late := [name for name in frame.columns if name not in columns]:
            raise InputError(f"Only later rows have the columns {listing(late)}. Write .jsonl.")
        yield frame if frame.columns.equals(columns) else frame.reindex(columns=columns)


def _delimited(frames: Iterable[pd.DataFrame], stream: Any, separator: str) -> None:
    for index, frame in enumerate(frames):
        text = frame.to_csv(sep=separator, index=False, header=index == 0, lineterminator="\r\n")
        stream.write(text.encode(errors="backslashreplace"))  # JSON may hold half a surrogate pair


def plain_rows(frame: pd.DataFrame) -> list[list[Any]]:
    rows: list[list[Any]] = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return rows


def _json_lines(frames: Iterable[pd.DataFrame], stream: Any) -> None:
    for frame in frames:
        if frame.columns.has_duplicates:
            raise InputError("JSON cannot hold two columns of one name. Write .csv.")
        records = (dict(zip(frame.columns, row, strict=True)) for row in plain_rows(frame))
        stream.write("".join(f"{as_json(record)}\n" for record in records).encode())


def _parquet(frames: Iterable[pd.DataFrame], stream: Any) -> None:
    writer = None
    try:
        for frame in frames:
            try:
                table = pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()
                writer = writer or pq.ParquetWriter(stream, table.schema)
                writer.write_table(table.cast(writer.schema))
            except (pa.ArrowException, ValueError) as error:
                raise InputError(
                    f"These columns do not fit Parquet: {error}. Write .csv."
                ) from error
    finally:
        if writer is not None:
            writer.close()


def _excel(frames: Iterable[pd.DataFrame], stream: Any) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        exact = isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**15)
        dated = isinstance(value, date | time | timedelta) and not getattr(value, "tzinfo", None)
        if value is None or exact or dated:
            return value
        text = str(value)
        if len(text) > 32_767 or re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
            raise InputError("Excel cannot hold a control character or so long a text. Write .csv.")
        written = WriteOnlyCell(sheet, text)
        written.data_type = "s"  # never a formula
        return written

    count = 0
    for index, frame in enumerate(frames):
        count += len(frame)
        if count >= 2**20:
            raise InputError("Excel cannot hold so many rows. Write .csv or .parquet.")
        header = [list(frame.columns)] if index == 0 else []
        for row in header + plain_rows(frame):
            sheet.append([cell(value) for value in row])
    book.save(stream)
