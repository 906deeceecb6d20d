"""Paid answers, saved as they come, so that no text is asked twice."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from raysst.core.arrays import Array
from raysst.core.errors import InputError, StorageError
from raysst.core.storage import StoragePath
from raysst.train.claim import claim, exclusive


class Journal:
    """A line for each answer: its text's hash, its label, and the tokens read and written."""

    def __init__(self, keys: Array, file: TextIO) -> None:
        self._keys, self._file = np.unique(keys), file
        self._codes = np.full(len(self._keys), -1, np.int32)  # places in `_labels`
        self._labels: dict[str, int] = {}
        self.answered, self.lines, self.tokens = 0, 0, np.zeros(2, np.int64)
        file.seek(0)
        for line in file:
            with suppress(ValueError, TypeError):  # a kill may have cut it
                self._note(*json.loads(line))
        file.write("\n")

    def __len__(self) -> int:
        return len(self._keys)

    def add(self, key: int, label: str, tokens: tuple[int, int]) -> None:
        try:
            print(json.dumps([key, label, tokens]), file=self._file, flush=True)
        except OSError as error:
            raise StorageError(f"Cannot write {self._file.name}: {error}") from error
        self._note(key, label, tokens)

    def lacks(self, keys: Array) -> Array:
        return np.asarray(self._codes[np.searchsorted(self._keys, keys)] < 0)

    def labels(self, keys: Array) -> Array:
        """Empty for a text with no answer."""
        return np.array([*self._labels, ""], object)[self._codes[np.searchsorted(self._keys, keys)]]

    def _note(self, key: int, label: str, tokens: tuple[int, int]) -> None:
        at = np.searchsorted(self._keys, np.uint64(key))
        self.lines += 1
        if at < len(self._keys) and self._keys[at] == key and self._codes[at] < 0:
            self._codes[at] = self._labels.setdefault(label, len(self._labels))
            self.answered, self.tokens = self.answered + 1, self.tokens + tokens


def folder_of(out: StoragePath) -> StoragePath:
    return StoragePath.of(f"{out}.answers")


@contextmanager
def journal_in(
    folder: StoragePath, keys: Array, question: Mapping[str, Any], resume: bool
) -> Iterator[Journal]:
    """For the texts with these hashes. Earlier answers are taken only to the same `question`."""
    if folder.exists() and not resume:
        raise InputError(f"{folder} holds earlier answers. Add --resume, or name another --out.")
    lines = Path(folder.path, "answers.jsonl")
    with exclusive(folder):
        claim(folder, folder / "question.json", question)
        with lines.open("a+", errors="replace") as file:
            journal = Journal(keys, file)
            try:
                yield journal
            finally:
                if not journal.lines:
                    lines.unlink()
                    (folder / "question.json").remove()
