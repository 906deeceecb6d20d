"""Each file format as a stream of DataFrames that keep the file's own columns."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any

import pandas as pd
import pyarrow as pa

from raysst.data.columns import header_key
from raysst.errors import InputError

CHUNK = 8192
_HEADER_ROWS = 50  # how far down a header may stand


def find_header(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> tuple[int, int]:
    """The first row that names the most wanted columns, and how many it names."""
    keys = {header_key(name) for name in wanted}
    named = [len(keys & {header_key(cell) for cell in row}) for row in rows]
    if max(named, default=0):
        return named.index(max(named)), max(named)
    return next((i for i, row in enumerate(rows) if any(str(c).strip() for c in row)), 0), 0


def delimited(file: IO[str], wanted: Sequence[str], usual: str) -> Iterator[pd.DataFrame]:
    """CSV or TSV. The separator is the one under which a row names the wanted columns."""
    head = [line[:100_000] for line in islice(file, 200)]
    if not "".join(head).strip():
        return
    if "\0" in head[0]:
        raise UnicodeError("it holds zero bytes")
    layouts = [_layout(head, separator, wanted) for separator in dict.fromkeys(usual + ",;\t|")]
    _, separator, skipped = max(layouts, key=lambda layout: layout[0])
    file.seek(0)
    for _ in range(skipped):
        file.readline()
    chunks = pd.read_csv(
        file,
        sep=separator,
        header=None,
        dtype=pd.ArrowDtype(pa.large_string()),  # with `str`, pandas makes an object of each cell
        na_filter=False,
        skipinitialspace=all(f"{separator} " in line for line in head[skipped : skipped + 1]),
        quoting=csv.QUOTE_NONE if separator == "\t" and _bare_quotes(head) else csv.QUOTE_MINIMAL,
        chunksize=CHUNK,
    )
    yield from _under_header(chunks)


def _layout(
    head: list[str], separator: str, wanted: Sequence[str]
) -> tuple[tuple[int, bool, int], str, int]:
    """How well a separator fits, the separator, and the lines above the header."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rows, ends = [], [0]
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # a field past the csv module's limit: judge by the rows above it
        pass
    index, named = find_header(rows[:_HEADER_ROWS], wanted)
    width = len(rows[index]) if rows else 0
    fits = all(len(row) <= width for row in rows[index:])
    return (named, fits or not named, width), separator, ends[index]


def _bare_quotes(head: list[str]) -> bool:
    """Many TSV files do not quote: a quotation mark in them is only text."""
    try:
        list(csv.reader(head, delimiter="\t", strict=True))
    except csv.Error as error:
        return "expected after" in str(error)
    return False


def _under_header(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Name the columns by the first row, and drop blank rows and a language model's code fence."""
    header = None
    for chunk in chunks:
        if header is None:
            header, chunk = [str(name) for name in chunk.iloc[0]], chunk.iloc[1:]
        if len(header) > 1:
            chunk = without_blank_rows(chunk, lambda c: c.astype(str).str.strip().isin(("", "```")))
        yield chunk.set_axis(header, axis=1)


def without_blank_rows(
    frame: pd.DataFrame, is_blank: Callable[[pd.Series], pd.Series]
) -> pd.DataFrame:
    """Most chunks have no such row. They cost a look at one column, and are not copied."""
    blank = frame
    for column in frame:
        blank = blank[is_blank(blank[column])]
        if blank.empty:
            return frame
    return frame.drop(blank.index)


def excel(file: IO[bytes], wanted: Sequence[str]) -> Iterator[pd.DataFrame]:
    """The one sheet whose header names the most wanted columns."""
    sheets = pd.read_excel(
        io.BytesIO(file.read()),
        sheet_name=None,
        header=None,
        dtype=object,
        na_filter=False,
        engine="openpyxl",
    )
    headers = {
        name: find_header(sheet.head(_HEADER_ROWS).to_numpy().tolist(), wanted)
        for name, sheet in sheets.items()
        if not sheet.empty
    }
    most = max((named for _, named in headers.values()), default=0)
    best = [name for name, (_, named) in headers.items() if named == most]
    if most and len(best) > 1:
        raise InputError(f"the sheets {', '.join(best)} all have the columns. Keep one of them")
    for name in best[:1]:
        for frame in _under_header([sheets[name].iloc[headers[name][0] :]]):
            yield from in_chunks(frame)


def json_lines(file: IO[str]) -> Iterator[pd.DataFrame]:
    numbered = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    while chunk := list(islice(numbered, CHUNK)):
        # Objects, so that a missing value does not turn a column's integers into floats.
        yield pd.DataFrame([_json_object(*line) for line in chunk], dtype=object)


def _json_object(number: int, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {number} is not JSON ({error.msg}). Write one object a line"
        ) from error
    if not isinstance(record, dict):
        raise InputError(f"line {number} is not a JSON object. Write one object a line")
    return record


def lines(file: IO[str], column: str) -> Iterator[pd.DataFrame]:
    while chunk := list(islice(file, CHUNK)):
        yield pd.DataFrame({column: [line.rstrip("\r\n") for line in chunk]})


def arrow(batches: Iterable[Any], schema: pa.Schema) -> Iterator[pd.DataFrame]:
    """Parquet or `datasets`. A ClassLabel column comes back as its names."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = metadata.get("info", {}).get("features", {})
    for batch in batches:
        frame = batch.to_pandas(types_mapper=pd.ArrowDtype).reset_index(drop=True)
        for column, feature in features.items():
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
                frame[column] = frame[column].astype(object).map(dict(enumerate(feature["names"])))
        yield frame


def in_chunks(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    for start in range(0, max(1, len(frame)), CHUNK):
        yield frame.iloc[start : start + CHUNK]
