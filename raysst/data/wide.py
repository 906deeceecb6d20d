"""Labels that stand in several columns, gathered into the first of them."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.errors import InputError
from raysst.data.cells import yes_or_no
from raysst.data.columns import ReadOptions, header_key, listing, quoted
from raysst.data.own_tables import changed_column


def gathered(
    frames: Callable[[], Iterator[pd.DataFrame]], options: ReadOptions
) -> Iterator[pd.DataFrame]:
    """Yes-or-no columns become an object. Those under one header, as Jira's, become a list."""

    @cache
    def spelled() -> set[str]:
        """The columns that spell out their noes. In those, an empty cell is no answer."""
        columns = (column for frame in frames() for column in _ticks(frame, options).items())
        return {k for k, cells in columns if any(c and not yes_or_no(k, c) for c in set(cells))}

    def cell(row: dict[str, str], corrected: bool) -> Any:
        if not any(row.values()):
            return None if spelled() and not options.empty_list else []
        gaps = [name for name in row if not row[name] and name in spelled()]
        if gaps and not corrected:  # corrected.csv writes its zeros into columns of x, too
            raise InputError(
                f'the column "{gaps[0]}" says no in some rows, and is empty in a labeled one. '
                "Fill it in, or empty all of that row's label cells"
            )
        return row

    for frame in frames():
        keys = np.array(list(map(header_key, frame.columns)), object)
        places = np.flatnonzero(keys == header_key(options.label_column))
        names, cells = frame.columns[places], list[Any]()
        if ticks := _ticks(frame, options):
            rows = zip(*ticks.values(), strict=True)
            corrected = bool(changed_column(frame))
            cells = [cell(dict(zip(ticks, row, strict=True)), corrected) for row in rows]
        elif len(places) > 1 and names.nunique() == 1:
            rows = zip(*(texts_in(frame.iloc[:, at]) for at in places), strict=True)
            cells = [list(filter(None, row)) for row in rows]
            frame = frame.iloc[:, np.setdiff1d(np.arange(len(keys)), places[1:])]
        yield with_column(frame, names[0], cells) if cells else frame


def _ticks(frame: pd.DataFrame, options: ReadOptions) -> dict[str, list[str]]:
    """A table that has none of the columns, such as a run's own, has its labels in `label`."""
    keys = {header_key(name): at for at, name in enumerate(frame.columns)}
    if not options.more_labels or keys.keys().isdisjoint(map(header_key, options.label_columns)):
        return {}
    ticks = {}
    for name in options.label_columns:
        if (at := keys.get(header_key(name))) is None:
            raise InputError(f'it has no column "{name}" (found: {listing(list(frame.columns))})')
        ticks[name] = texts_in(frame.iloc[:, at])
        if odd := [cell for cell in dict.fromkeys(ticks[name]) if yes_or_no(name, cell) is None]:
            raise InputError(
                f'the column "{name}" holds {quoted(odd[0])}. With a column for each label, '
                "a cell is 1 or 0, yes or no, true or false, or x or empty"
            )
    return ticks


def texts_in(column: Any) -> list[str]:
    return [str(cell).strip() for cell in column.astype(object).where(column.notna(), "")]


def with_column(frame: pd.DataFrame, name: Any, values: Any) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    frame[name] = pd.Series(values, frame.index, object)
    return frame
