"""A labeling project's folder, read as a table of its labels or of its classes."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd

from raysst.core.errors import InputError
from raysst.core.storage import StoragePath
from raysst.data.writers import exact

DATABASE = "project.sqlite"
FORMAT = 1

_LABELS = """SELECT id, text, text_pair, label, picked FROM answers JOIN rows USING (row)
             WHERE label IS NOT NULL ORDER BY serial"""
_CLASSES = "SELECT name AS label, description FROM classes ORDER BY rowid"


def connect(place: StoragePath) -> sqlite3.Connection:
    """To a project's database, which is made if it is absent."""
    if not place.is_local:
        raise InputError(f"{place} is not on this machine, as a project must be. Copy it here.")
    try:
        path = Path(place.path, DATABASE)
        database = sqlite3.connect(path, 30, isolation_level=None, check_same_thread=False)
        [written] = database.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        raise InputError(f"Cannot open {place / DATABASE}: {error}.") from error
    if written > FORMAT:
        raise InputError(f"{place} was written by a newer raysst. Upgrade to read it.")
    return database


def table_in(place: StoragePath, role: str) -> pd.DataFrame:
    with closing(connect(place)) as database:
        try:
            return exact(pd.read_sql(_CLASSES if role == "classes" else _LABELS, database))
        except pd.errors.DatabaseError as error:
            raise InputError(f"{place / DATABASE} is damaged. Restore it.") from error
