"""A project's SQLite database. A transaction is on disk when its block ends."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from raysst.core.errors import InputError, StorageError
from raysst.core.storage import StoragePath
from raysst.data.projects import DATABASE, FORMAT, connect

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, json TEXT);
-- Numbered from 0, and never removed. `cells` has the user's own columns, as JSON.
CREATE TABLE IF NOT EXISTS rows (
    row INTEGER PRIMARY KEY, id TEXT UNIQUE, text TEXT, text_pair TEXT, in_pool INTEGER,
    copy_of INTEGER, noisy TEXT, cells TEXT
);
CREATE TABLE IF NOT EXISTS classes (name TEXT PRIMARY KEY, description TEXT);
CREATE TABLE IF NOT EXISTS renamed (old TEXT PRIMARY KEY, new TEXT);
-- Every row that was asked about. `serial` orders the answers, and a skip has no label.
CREATE TABLE IF NOT EXISTS answers (
    row INTEGER PRIMARY KEY, picked TEXT, label TEXT, serial INTEGER,
    held_by TEXT, held_until REAL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS spans (rows BLOB, vectors BLOB);
CREATE TABLE IF NOT EXISTS wordings (text TEXT PRIMARY KEY, vector BLOB);
-- Earlier models, for the learning curve.
CREATE TABLE IF NOT EXISTS models (labels INTEGER PRIMARY KEY, target TEXT, heads BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def check_place(place: StoragePath) -> bool:
    """Whether a project is there. Any other folder must be empty."""
    if not place.is_local:
        raise InputError(f"A project must be on this machine, and {place} is not. Name a folder.")
    found = place.is_folder() and (place / DATABASE).exists()
    if not found and place.exists() and (not place.is_folder() or place.files()):
        raise InputError(f"{place} is neither a project nor an empty folder. Name another --out.")
    return found


class Store:
    """It is safe in threads, and beside other processes."""

    def __init__(self, place: StoragePath) -> None:
        self.place, self._lock = place, threading.RLock()
        with self._plain_errors():
            Path(place.path).mkdir(parents=True, exist_ok=True)
            self._database = connect(place)
            self._database.executescript(_SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of it is stored, or none. One inside another is a part of that."""
        with self._lock, self._plain_errors():
            if self._database.in_transaction:
                yield
                return
            self._database.execute("BEGIN IMMEDIATE")
            with self._database:
                yield

    def write(self, statement: str, rows: Iterable[Sequence[Any]] = ((),)) -> None:
        with self.transaction():
            self._database.executemany(statement, rows)

    def read(self, query: str, *values: Any) -> list[Any]:
        with self._lock, self._plain_errors():
            return self._database.execute(query, values).fetchall()

    def table(self, query: str) -> pd.DataFrame:
        with self._lock, self._plain_errors():
            found = self._database.execute(query)
            return pd.DataFrame(found.fetchall(), columns=[name for name, *_ in found.description])

    def fact(self, name: str, default: Any = None) -> Any:
        found = self.read("SELECT json FROM facts WHERE name = ?", name)
        return json.loads(found[0][0]) if found else default

    def note(self, **facts: Any) -> None:
        self.write("REPLACE INTO facts VALUES (?, ?)", [(k, json.dumps(facts[k])) for k in facts])

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"Cannot use {self.place / DATABASE}: {error}.") from error
