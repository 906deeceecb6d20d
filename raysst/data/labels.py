"""Class names, and the spellings of each that mean the same class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import NO_LABEL
from raysst.core.target import OneOf, Target
from raysst.data.columns import listing
from raysst.data.records import LISTED, WHOLE_FLOAT, name_rows

_UNKNOWN = -2
NO_CLASS = frozenset(
    words.replace(" ", gap)
    for words in (
        *("other", "others", "none", "n/a", "neither", "no class", "none of these"),
        *("none of the above", "off topic", "out of scope", "oos", "irrelevant", "unrelated"),
    )
    for gap in " _-"
)
"""Answers for a row that fits no class."""


def label_key(label: str) -> str:
    """Ignores case, character width, padding, a final period and a final `.0`. `007` is not `7`."""
    return re.sub(r"(?<=[^. ]) ?\.$", "", _spelling(label))


def means_no_class(label: str) -> bool:
    return label_key(label) in NO_CLASS


def _spelling(label: str) -> str:
    plain = unicodedata.normalize("NFKC", label).replace("\N{MINUS SIGN}", "-")
    return re.sub(WHOLE_FLOAT, r"\1", " ".join(plain.casefold().split()))


_STRICT_TO_LOOSE: tuple[Callable[[str], str], ...] = (str.strip, _spelling, label_key)


def _unambiguous(keys: Iterable[str]) -> dict[str, int]:
    """The code of each key that only one class has."""
    codes: dict[str, int] = {}
    for code, key in enumerate(keys):
        codes[key] = _UNKNOWN if key in codes else code
    return codes


class Classes:
    def __init__(self, names: Sequence[str], known_from: str = "the labeled rows") -> None:
        self.names, self.known_from = list(names), known_from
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
        return cls(sorted(names.values(), key=_spelling), known_from)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def target(self) -> Target:
        return OneOf(tuple(self.names))

    @property
    def phrases(self) -> list[str]:
        """Each name's words, as a text: `card_arrival` and `CardArrival` give "card arrival"."""
        spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name) for name in self.names)
        return [" ".join(re.findall(r"[^\W\d_]{2,}", name)).lower() for name in spaced]

    def wordings(self, descriptions: Sequence[str]) -> list[tuple[int, str]]:
        """Each class's phrase and description, with its code.

        A wording that classes share says nothing: `class_1` and `class_2` both give "class".
        """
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

    def known_in(self, cells: Array) -> Array:
        """As `encode`, but a label that is no class matches none."""
        inverse, spellings = pd.factorize(cells)
        codes: Array = np.array(list(map(self.code_of, spellings)), int)[inverse]
        return codes

    def written(self, labels: Array) -> Array:
        """As cells of the user's own table."""
        return self.target.written(labels)

    def encode(self, records: pd.DataFrame, where: str) -> Array:
        """A code for each row's label, or NO_LABEL where it is empty."""
        positions, spellings = pd.factorize(records["label"])
        if (listed := np.array([LISTED in spelling for spelling in spellings], bool)).any():
            rows = name_rows(records[listed[positions]])
            raise InputError(
                f"{where} has several labels in a cell, in {rows}, "
                "but the task has one a row. Keep one of them, or train with --multi-label."
            )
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
