"""The group of each row of a table: a column's value, or the day, week or month of its date."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from raysst.core.errors import InputError
from raysst.data.columns import ReadOptions, find_columns, listing, quoted
from raysst.data.records import as_text

MOST_GROUPS = 2000
EMPTY = "(empty)"
_PERIODS = {"day": ("D", "%Y-%m-%d"), "week": ("W", "%Y-%m-%d"), "month": ("M", "%Y-%m")}
_ZONE = re.compile(r"(:\d\d(?:\.\d+)?)\s*(?:Z|UTC|GMT|[+-]\d\d:?\d\d)\b")
_SHORT_YEARS = [f"{a}{mark}{b}{mark}%y" for mark in "/.-" for a, b in (("%m", "%d"), ("%d", "%m"))]


@dataclass(frozen=True)
class Grouping:
    column: str
    every: str | None = None
    form: str = "ISO8601"  # of its dates

    @classmethod
    def of(cls, frames: Iterable[pd.DataFrame], column: str, every: str | None) -> "Grouping":
        """Reads the whole column, so that a fault in it shows before any prediction."""
        if every is not None and every not in _PERIODS:
            raise InputError(f'--every takes day, week or month, not "{every}".')
        plain, seen, unlike = cls(column), set[str](), set[str]()
        readings = None if every else [plain]
        for frame in frames:
            if (filled := (cells := plain._cells(frame))[cells != ""]).empty:
                continue
            readings = readings or [cls(column, every, form) for form in _forms_of(filled.iloc[0])]
            found = {reading: reading._groups(filled) for reading in readings}
            if not (readings := [k for k in readings if found[k].notna().all()]):
                best = max(found.values(), key=pd.Series.count)
                raise InputError(
                    f'The column "{column}" has {quoted(filled[best.isna()].iloc[0])}, which is no '
                    "date, or not written like the others. Write dates as 2024-01-31."
                )
            unlike |= {k.form for k in readings if not found[k].equals(found[readings[0]])}
            seen |= set(found[readings[0]])
            if len(seen) > MOST_GROUPS:
                longer = "Name a longer --every" if every else "For dates, add --every day"
                raise InputError(f'"{column}" makes more than {MOST_GROUPS:,} groups. {longer}.')
        if readings and unlike.intersection(k.form for k in readings[1:]):
            raise InputError(
                f'The dates of "{column}" may have the day or the month first. '
                "Write them as 2024-01-31."
            )
        return readings[0] if readings else plain

    def groups(self, frame: pd.DataFrame) -> pd.Series:
        cells = self._cells(frame)
        return self._groups(cells).mask(cells == "", EMPTY)

    def _cells(self, frame: pd.DataFrame) -> pd.Series:
        header = list(frame.columns)
        found = find_columns(header, ReadOptions(id_column=self.column), (), "The table")
        if "id" not in found:
            raise InputError(f'--by names no column: "{self.column}". There are {listing(header)}.')
        return as_text(frame.iloc[:, found["id"]]).str.strip().astype(object)

    def _groups(self, cells: pd.Series) -> pd.Series:
        """A week is named by its Monday. A time counts on the day that is written, in any zone."""
        if self.every is None:
            return cells
        period, shown = _PERIODS[self.every]
        local = cells.str.replace(_ZONE, r"\1", regex=True)
        dates = pd.to_datetime(local, format=self.form, errors="coerce", utc=True).dt.tz_localize(
            None
        )
        return dates.dt.to_period(period).dt.start_time.dt.strftime(shown)


def _forms_of(cell: str) -> list[str]:
    cell = _ZONE.sub(r"\1", cell)
    if re.match(r"\d{4}-\d\d", cell):
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(cell, dayfirst=first) for first in (False, True)]
    known = [form for form in dict.fromkeys(guesses) if form and not re.match(r"%Y\W?%d", form)]
    return known or _SHORT_YEARS
