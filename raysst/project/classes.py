"""A project's classes, which may change at any time, and the cells in which it stores labels.

A cell is a class's name, or with several labels a row, a JSON list of names.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.target import Target
from raysst.data.cells import NONE, as_json
from raysst.data.classes import MAX_CLASSES
from raysst.data.columns import listing
from raysst.data.formats import int_if_whole
from raysst.data.label_sets import classes_type, is_none
from raysst.data.labels import Classes, means_no_class
from raysst.project.store import Store

OTHER = "other"
"""With one class a row, rows of no class are learned as a class of this name."""


class ClassList:
    """As it stands in the store. Read it anew for each transaction."""

    def __init__(self, store: Store) -> None:
        self._store, self.several = store, bool(store.fact("several"))
        self._read()

    def _read(self) -> None:
        self.described = dict(self._store.read("SELECT * FROM classes ORDER BY rowid"))
        self._renamed = dict(self._store.read("SELECT * FROM renamed"))
        self._present, self._former = Classes(list(self.described)), Classes(list(self._renamed))

    def name_of(self, spelling: str) -> str | None:
        """The class that has this name, or once had it."""
        if (code := self._present.code_of(spelling)) >= 0:
            return self._present.names[code]
        code = self._former.code_of(spelling)
        return self._renamed[self._former.names[code]] if code >= 0 else None

    def include(self, described: Mapping[str, str]) -> None:
        """Add the classes that it has never had."""
        new = [(name, text) for name, text in described.items() if not self.name_of(name)]
        self._check_room(len(new))
        self._store.write("INSERT INTO classes VALUES (?, ?)", new)
        self._read()

    def add(self, name: str, description: str) -> None:
        """Or describe anew the class that has this name."""
        name = self._checked(name)
        if (code := self._present.code_of(name)) >= 0:
            values = [(description, self._present.names[code])]
            self._store.write("UPDATE classes SET description = ? WHERE name = ?", values)
        else:
            self._check_room(1)
            self._store.write("INSERT INTO classes VALUES (?, ?)", [(name, description)])
        self._read()

    def rename(self, old: str, new: str) -> None:
        """If another class has the new name, the two are merged."""
        store, new = self._store, self._checked(new)
        if (code := self._present.code_of(old)) < 0:
            raise self._unknown(old)
        old, other = self._present.names[code], self._present.code_of(new)
        if other >= 0 and other != code:
            new = self._present.names[other]
            store.write("DELETE FROM classes WHERE name = ?", [(old,)])
        else:
            store.write("UPDATE classes SET name = ? WHERE name = ?", [(new, old)])
        store.write("UPDATE renamed SET new = ? WHERE new = ?", [(new, old)])
        store.write("REPLACE INTO renamed VALUES (?, ?)", [(old, new)])
        self._read()
        for table, column in (("answers", "label"), ("rows", "noisy")):
            found = store.read(f"SELECT row, {column} FROM {table} WHERE {column} IS NOT NULL")
            each = ((self.names_in(cell), row) for row, cell in found)
            cells = [(self.cell_of(names), row) for names, row in each if old in names]
            store.write(f"UPDATE {table} SET {column} = ? WHERE row = ?", cells)

    def cell_for(self, answer: Any) -> str | None:
        """From a name, a list of names or "no class". Nothing, such as None, gives None."""
        if pd.api.types.is_list_like(answer):
            parts = [str(int_if_whole(part)).strip() for part in answer]
        elif pd.isna(answer) or not (text := str(int_if_whole(answer)).strip()):
            return None
        else:
            parts = classes_type(self.several)(list(self.described)).parts(text)
        parts = [part for part in parts if part and not self._marks_none(part)]
        if len(parts) > 1 and not self.several:
            raise InputError(f"A row has one class, not {listing(parts)}. Or add --multi-label.")
        for part in parts or [OTHER] * (not self.several):
            if not self.name_of(part):
                if parts and self._store.fact("stated"):
                    raise self._unknown(part)
                self.include({part: ""})
        return self.cell_of(parts or [OTHER] * (not self.several))

    def cell_of(self, names: Iterable[str]) -> str:
        present = list(dict.fromkeys(filter(None, map(self.name_of, names))))
        return as_json(present or [NONE]) if self.several else present[0]

    def names_in(self, cell: str) -> list[str]:
        return [name for name in json.loads(cell) if name != NONE] if self.several else [cell]

    def marks(self, cells: Sequence[str], names: Sequence[str]) -> Array:
        """(cells, names): which of these classes each cell has."""
        inverse, distinct = pd.factorize(np.array(cells, object))
        each = [np.isin(names, self.names_in(cell)) for cell in distinct]
        return np.asarray(np.array(each, bool).reshape(len(distinct), len(names))[inverse])

    def labels(self, cells: Sequence[str], target: Target) -> Array:
        """Each cell's classes must be among the target's."""
        return target.decode(self.marks(cells, target.names))

    def _marks_none(self, part: str) -> bool:
        stated = self._store.fact("stated") or not self.several
        return not self.name_of(part) and (is_none(part) or (stated and means_no_class(part)))

    def _checked(self, name: str) -> str:
        if not name.strip() or (self.several and is_none(name)):
            raise InputError(f'"{name}" cannot name a class. Choose another name.')
        return name.strip()

    def _check_room(self, more: int) -> None:
        if len(self.described) + more > MAX_CLASSES:
            raise InputError(f"A project may have {MAX_CLASSES:,} classes. Merge some.")

    def _unknown(self, name: str) -> InputError:
        known = listing(list(self.described)) or "none"
        return InputError(f'There is no class "{name}". The project has: {known}. Add it first.')
