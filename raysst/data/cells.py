"""From one label cell to its labels, in a form that `forms.py` has decided for the whole column.

A cell is always a string. One that was a list or an object holds its JSON.
"""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

NONE = "none"
WHOLE_FLOAT = r"^(-?(?:0|[1-9]\d*))\.0+$"  # as a spreadsheet may save 101
EMPTY_LIST = r"""\s*(?:[\[({]\s*(?:""|''|null|None|NaN)?\s*[\])}]|set\(\))\s*"""
COMMAS = (",", "\uff0c", "\u3001", "\u060c")  # Latin, two of East Asia, Arabic
SEPARATORS = ("\n", "|", "\uff5c", ";", "\uff1b", "\u061b", *COMMAS, "#")
BARE_LIST = re.compile(r"""[\[{]((?:[^\[\]{}'"][^\[\]{}]*)?)[\]}]""")  # [billing, login]
_BITS = {"1": True, "true": True, "0": False, "false": False}
_YES_NO = _BITS | dict.fromkeys(("yes", "y", "t", "x", "\u2713", "\u2714"), True)
_YES_NO |= dict.fromkeys(("no", "n", "f", ""), False)
_ATOM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\d.]++|True|False"""


def spelling_of(label: str) -> str:
    plain = unicodedata.normalize("NFKC", label).replace("\N{MINUS SIGN}", "-")
    return re.sub(WHOLE_FLOAT, r"\1", " ".join(plain.casefold().split()))


def label_key(label: str) -> str:
    """Ignores case, character width, padding, a final period and a final `.0`. `007` is not `7`."""
    return re.sub(r"(?<=[^. ]) ?\.$", "", spelling_of(label))


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain_value)


def _plain_value(value: Any) -> Any:
    """What JSON holds of an array, a numpy number or a date."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def parsed(cell: str) -> list[str] | dict[str, str] | None:
    """A flat list or object in the syntax of JSON, Python or numpy, with its values as strings."""
    if not cell.startswith(("[", "(", "{", "set(")):
        return None
    value: Any = None
    try:
        value = json.loads(cell, parse_int=str, parse_float=str, parse_constant=lambda _: "")
    except (ValueError, RecursionError):
        # numpy prints no commas, and Python would join its strings into one.
        if re.fullmatch(rf"\[(?:\s*+(?:{_ATOM}))*+\s*\]", cell):
            cell = f"[{','.join(re.findall(_ATOM, cell))}]"
        failures = ValueError, SyntaxError, TypeError, RecursionError, MemoryError
        with suppress(*failures), warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(re.sub(rf"np\.\w+\(({_ATOM})\)", r"\1", cell))
    if not isinstance(value, list | tuple | set | dict):
        return None
    items = list(value.values() if isinstance(value, dict) else value)
    if not all(isinstance(item, str | int | float | None) for item in items):
        return None
    texts = ["" if item is None else str(item).strip() for item in items]
    return dict(zip(map(str, value), texts, strict=True)) if isinstance(value, dict) else texts


def bits_in(cell: str) -> list[bool] | None:
    """A 0/1 vector, with or without its brackets."""
    items = parsed(cell) or re.split(r"\s*[,;|]\s*|\s+", cell.strip("[]"))
    keys = list(map(label_key, items))
    if isinstance(items, dict) or len(keys) < 2 or not _BITS.keys() >= set(keys):
        return None
    return [_BITS[key] for key in keys]


def yes_or_no(name: str, value: str) -> bool | None:
    """Whether a row has the label `name`. A survey ticks a box by repeating its name."""
    return label_key(value) == label_key(name) or _YES_NO.get(label_key(value))


@dataclass(frozen=True)
class LabelForm:
    """How a column's cells hold their labels."""

    several: bool = False
    separators: tuple[str, ...] = ()
    names: frozenset[str] = frozenset()  # the keys of labels that stay whole, whatever they hold
    places: tuple[str, ...] = ()  # the classes that a 0/1 vector stands for
    brackets: bool = False  # whether [a, b] is a list even without quotes

    def labels(self, cell: str) -> list[str]:
        """An empty list gives the label `none`."""
        listed = self.listed(cell := cell.strip())
        return self.split(cell) if listed is None else list(dict.fromkeys(listed)) or [NONE]

    def listed(self, cell: str) -> list[str] | None:
        """The labels of a list, a vector or an object. None for any other cell."""
        if label_key(cell) in self.names:
            return None
        if self.places and (bits := bits_in(cell)) and len(bits) == len(self.places):
            return [name for name, bit in zip(self.places, bits, strict=True) if bit]
        if isinstance(value := parsed(cell), dict):
            ticks = {name: yes_or_no(name, tick) for name, tick in value.items()}
            return None if None in ticks.values() else [name for name in ticks if ticks[name]]
        if value is None and self.brackets and (bare := BARE_LIST.fullmatch(cell)):
            return LabelForm(True, self.separators + SEPARATORS[:-1], self.names).split(bare[1])
        return value and list(filter(None, value))

    def split(self, cell: str) -> list[str]:
        """At the separators, but not within a name, quotation marks or parentheses."""
        if not self.separators:
            return [cell] if cell else []
        cuts = [found.span() for found in self._pattern.finditer(cell) if found[1]]
        starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(cell)]
        labels, at = [], 0
        while at < len(starts):
            longer = range(min(at + self._most_cuts, len(cuts)), at, -1)
            names = (k for k in longer if label_key(cell[starts[at] : ends[k]]) in self.names)
            last = next(names, at)
            labels.append(re.sub(r'^"([^"]*)"$', r"\1", cell[starts[at] : ends[last]].strip()))
            at = last + 1
        return list(dict.fromkeys(filter(None, labels)))

    def counted(self, cells: Mapping[str, int]) -> Counter[str]:
        """The rows that have each label."""
        counts = Counter[str]()
        for cell, rows in cells.items():
            counts.update(dict.fromkeys(self.labels(cell), rows))
        return counts

    def written(self, labels: Sequence[str], like: str) -> str:
        """A cell with these labels, in the notation of the cell `like`."""
        if self.places and bits_in(like):
            return as_json([int(name in labels) for name in self.places])
        if self.listed(like) is None:
            joined = [*self.separators, ","][0].join(labels)
            return joined if self.labels(joined) == list(labels) else as_json(list(labels))
        if isinstance(value := parsed(like), dict):
            names = [*value, *(label for label in labels if label != NONE)]
            return as_json({name: int(name in labels) for name in names})
        return as_json(list(labels))

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """A # parts only what it stands before, so C# is a name."""
        special = {"#": r"#(?=\w)", " ": r"\s"}
        marks = "|".join(special.get(mark, re.escape(mark)) for mark in self.separators)
        return re.compile(rf'"[^"]*"|\([^()]*\)|({marks})')

    @cached_property
    def _most_cuts(self) -> int:
        return max((len(self._pattern.findall(name)) for name in self.names), default=0)
