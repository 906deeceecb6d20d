"""Class names, and the spellings of each that mean the same class."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import NO_LABEL
from raysst.core.target import OneOf, Ordered, Target
from raysst.core.words import words
from raysst.data.cells import LabelForm, label_key, spelling_of
from raysst.data.columns import listing
from raysst.data.records import name_rows

_UNKNOWN = -2
_PLAIN = LabelForm()
_GAP = re.compile(r"(?<=[a-z])(?=[A-Z])|_|(?<=\D)[-./](?=\D)")
_CODE = re.compile(r"(class|label|category|cat|cluster|group|topic|tag|code|[a-z])( ?-?\d+| [a-z])")
NO_CLASS = frozenset(
    phrase.replace(" ", gap)
    for phrase in (
        *("other", "others", "none", "n/a", "neither", "no class", "none of these"),
        *("none of the above", "off topic", "out of scope", "oos", "irrelevant", "unrelated"),
    )
    for gap in " _-"
)
"""Answers for a row that fits no class."""


def means_no_class(label: str) -> bool:
    return label_key(label) in NO_CLASS


def _phrase(name: str) -> str:
    text = " ".join(_GAP.sub(" ", name).lower().split())
    lettered = (word for word in words(text) if any(map(str.isalpha, word)))
    worded = any(len(word) > 1 or not word.isascii() for word in lettered)
    return text if worded and not _CODE.fullmatch(text) else ""


_STRICT_TO_LOOSE: tuple[Callable[[str], str], ...] = (str.strip, spelling_of, label_key)


def _unambiguous(keys: Iterable[str]) -> dict[str, int]:
    """The code of each key that only one class has."""
    codes: dict[str, int] = {}
    for code, key in enumerate(keys):
        codes[key] = _UNKNOWN if key in codes else code
    return codes


class Classes:
    ordered = False

    def __init__(
        self, names: Sequence[str], known_from: str = "the labeled rows", form: LabelForm = _PLAIN
    ) -> None:
        self.names, self.known_from = list(names), known_from
        self.form = replace(form, names=form.names.union(map(label_key, names)))
        # Classes that the user has named may differ in as little as their case.
        self._codes = [(key, _unambiguous(map(key, names))) for key in _STRICT_TO_LOOSE]
        self.merged: dict[str, str] = {}  # the other spellings that `encode` has met

    @classmethod
    def found_in(cls, labels: Iterable[str], known_from: str = "the labeled rows") -> "Classes":
        """Each class takes its most frequent spelling. `labels` may be a dict of their counts."""
        names: dict[str, str] = {}
        counts = Counter[str]()
        for spelling, count in Counter(labels).items():
            counts[spelling.strip()] += count
        for spelling, _ in counts.most_common():
            names.setdefault(label_key(spelling), spelling)
        return cls(sorted(names.values(), key=spelling_of), known_from)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def target(self) -> Target:
        return (Ordered if self.ordered else OneOf)(tuple(self.names))

    @property
    def phrases(self) -> list[str]:
        """Each name as a text: `card_arrival` gives "card arrival". A code gives none."""
        return list(map(_phrase, self.names))

    def wordings(self, descriptions: Sequence[str]) -> list[tuple[int, str]]:
        """Each class's phrase and description, with its code, unless classes share it."""
        texts = [*enumerate(self.phrases), *enumerate(map(str.strip, descriptions))]
        uses = Counter(text for _, text in set(texts))
        return [(code, text) for code, text in dict.fromkeys(texts) if text and uses[text] == 1]

    def unworded(self, descriptions: Sequence[str]) -> list[str]:
        worded = dict(self.wordings(descriptions))
        return [name for code, name in enumerate(self.names) if code not in worded]

    def code_of(self, label: object) -> int:
        """The class's index: NO_LABEL for an empty label, and negative for an unknown one."""
        for key, codes in self._codes:
            if (code := codes.get(key(str(label)))) is not None:
                return code
        return _UNKNOWN if label_key(str(label)) else NO_LABEL

    def marks_no_class(self, label: str) -> bool:
        return self.code_of(label) < 0 and means_no_class(label)

    def parts(self, cell: str) -> list[str]:
        return self.form.labels(cell)

    def known_in(self, cells: Array) -> Array:
        """As `encode`, but a label that is no class matches none."""
        inverse, spellings = pd.factorize(cells)
        each = (parts[0] if len(parts) == 1 else "" for parts in map(self.parts, spellings))
        codes: Array = np.array(list(map(self.code_of, each)), int)[inverse]
        return codes

    def encode(self, records: pd.DataFrame, where: str) -> Array:
        """A code for each row's label, or NO_LABEL where it is empty."""
        positions, cells = pd.factorize(records["label"])
        parts = [self.parts(c) if self.code_of(c) == _UNKNOWN else [c] for c in cells]
        if (listed := np.array([len(labels) > 1 for labels in parts], bool)).any():
            rows = name_rows(records[listed[positions]])
            raise InputError(
                f"{where} has several labels in a cell, in {rows}, "
                "but the task has one a row. Keep one of them, or train with --multi-label."
            )
        labels = np.array([labels[0] for labels in parts], object)[positions]
        return self._codes_of(
            records[["id"] if "id" in records else []].assign(label=labels), where
        )

    def encode_answers(self, records: pd.DataFrame, where: str) -> Array:
        """As `encode`, but "other" or the like is a further class, which no model predicts."""
        none = np.array(list(map(self.marks_no_class, records["label"])), bool)
        codes = np.full(len(records), len(self))
        codes[~none] = self.encode(records[~none], where)
        return codes

    def _codes_of(self, records: pd.DataFrame, where: str) -> Array:
        positions, spellings = pd.factorize(records["label"])
        codes = np.array(list(map(self.code_of, spellings)), np.int32)
        if (codes == _UNKNOWN).any():
            unknown = [f'"{spelling}"' for spelling in spellings[codes == _UNKNOWN]]
            raise InputError(
                f"{where} has labels that {self.known_from} lack: {listing(unknown)}, in "
                f"{name_rows(records[codes[positions] == _UNKNOWN])}. The classes are "
                f"{listing(self.names)}. Correct those rows, or name every class with --classes."
            )
        for spelling, code in zip(spellings, codes, strict=True):
            if code != NO_LABEL and spelling != self.names[code]:
                self.merged[spelling] = self.names[code]
        encoded: Array = codes[positions]
        return encoded
