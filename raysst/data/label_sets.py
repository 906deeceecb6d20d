"""Cells that hold several labels: telling whether a table has them, and reading them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.labels import NO_LABEL
from raysst.core.target import AnyOf, Target
from raysst.data.labels import Classes, label_key, means_no_class
from raysst.data.records import LISTED

_SEPARATORS = {"\n": "line breaks", "|": "bars", ";": "semicolons", "#": "#", ",": "commas"}
_ANY = "".join(_SEPARATORS) + LISTED
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_NONE = re.compile(r"none([ _-]of[ _-]the(se|[ _-]above))?|no[ _-](class|labels?)|n/a|neither")
_MOST_CELLS = 20_000  # distinct ones, to decide by
_FEW = 3  # rows, in which labels may stand together by chance


@dataclass(frozen=True)
class Splitter:
    """How one task's cells come apart, before its classes are known."""

    separators: str
    joined: frozenset[tuple[str, str]] = frozenset()  # parts of one name, as in "Food, drink"

    def __call__(self, cell: str) -> list[str]:
        pieces, names = _pieces(cell, self.separators + LISTED), list[str]()
        for at in range(0, len(pieces), 2):
            if at and (label_key(pieces[at - 2]), label_key(pieces[at])) in self.joined:
                names[-1] += pieces[at - 1] + pieces[at]
            elif pieces[at].strip():
                names.append(pieces[at])
        return [name.strip() for name in names]

    def counted(self, cells: Mapping[str, int]) -> Counter[str]:
        """The rows that have each label."""
        counts = Counter[str]()
        for cell, rows in cells.items():
            counts.update(dict.fromkeys(self(cell), rows))
        return counts

    def keeping_names(self, cells: Mapping[str, int], fewest: int) -> "Splitter":
        """Two parts are one name if neither ever stands without the other, in `fewest` rows."""
        parts, pairs = Counter[str](), Counter[tuple[str, str]]()
        for cell, rows in cells.items():
            for listed in _pieces(cell, LISTED)[::2]:
                keys = list(map(label_key, self(listed)))
                parts.update(dict.fromkeys(keys, rows))
                pairs.update(dict.fromkeys(pairwise(keys), rows))
        joined = (p for p, rows in pairs.items() if parts[p[0]] == parts[p[1]] == rows >= fewest)
        return Splitter(self.separators, frozenset(joined))


def splitter_for(
    cells: Mapping[str, int], asked: bool | None, stated: Classes | None, fewest: float = 1
) -> tuple[Splitter | None, str]:
    """None for one label a row; and why, if there was a doubt. `cells` counts each one's rows.

    Without a flag, at least `fewest` rows must show that a separator parts labels.
    """
    if asked is False:
        return None, ""
    commonest = Counter(cells).most_common(_MOST_CELLS)
    cells = {c: rows for c, rows in commonest if not (stated and stated.code_of(c) >= 0)}
    found = {mark: _combination(cells, mark, stated, fewest) for mark in _SEPARATORS}
    separators = "".join(mark for mark, example in found.items() if example)
    parted = {m: cell for cell in cells for m in _SEPARATORS if len(Splitter(m)(cell)) > 1}
    if asked:
        first = next((mark for mark in _SEPARATORS if mark in parted), "")
        return Splitter(separators or first), "A row may have several labels, as was asked."
    splitter = Splitter(separators).keeping_names(cells, _FEW)
    if sum(rows for cell, rows in cells.items() if len(Splitter("")(cell)) > 1) >= fewest:
        why = "some cells are lists"
    elif separators:
        marks = " and ".join(_SEPARATORS[mark] for mark in separators)
        why = (
            f"cells such as {_shown(found[separators[0]])} are parted at {marks}, as their parts "
            "also stand alone or in other combinations"
        )
    elif parted:
        return None, (
            f"Each row has one label: the parts of {_shown(next(iter(parted.values())))} do not "
            "stand alone or in other combinations. To part them, add --multi-label."
        )
    else:
        return None, ""
    return splitter, f"A row may have several labels: {why}. --single-label turns that off."


def _combination(cells: Mapping[str, int], mark: str, stated: Classes | None, fewest: float) -> str:
    """A cell that shows `mark` to part labels, if more rows speak for that than against."""
    if not any(mark in cell for cell in cells):
        return ""
    split = Splitter(mark).keeping_names({} if stated else cells, 1)
    keys, places = {cell: tuple(map(label_key, split(cell))) for cell in cells}, defaultdict(set)
    for parts in keys.values():
        for part in parts:
            places[part].add(parts)

    def recurs(part: str) -> bool:
        return stated.code_of(part) >= 0 if stated else len(places[part]) > 1

    several = [cell for cell in cells if len(keys[cell]) > 1 and mark in cell]
    shown = {cell: cells[cell] for cell in several if all(map(recurs, keys[cell]))}
    against = sum(cells[cell] for cell in several if cell not in shown and cells[cell] >= _FEW)
    return next(iter(shown)) if sum(shown.values()) >= max(fewest, against + 1) else ""


def _pieces(cell: str, separators: str) -> list[str]:
    """Parts and separators by turns. A list that was saved as text is read as that list."""
    if (cell := cell.strip()).startswith("[") and cell.endswith("]"):
        items = [single or double for single, double in _QUOTED.findall(cell)]
        if items or re.fullmatch(r"[\d\s,]*", cell[1:-1]):
            cell = LISTED.join(items or re.findall(r"\d+", cell))
    return re.split(f"([{re.escape(separators)}])", cell)


def _shown(cell: str) -> str:
    return '"' + " ".join(cell.split())[:60] + '"'


def is_none(label: str) -> bool:
    """Whether a label marks a row of no class. "other" is a label like any."""
    return bool(_NONE.fullmatch(label_key(label)))


class LabelSets(Classes):
    """Classes of which a row may have several. Any separator parts labels, except within a name."""

    def __init__(
        self,
        names: Sequence[str],
        known_from: str = "the labeled rows",
        none: str = "",
        separator: str = ",",
    ) -> None:
        super().__init__(names, known_from)
        self.none, self.separator = none, separator

    @property
    def target(self) -> AnyOf:
        return AnyOf(tuple(self.names), self.none)

    def marks_no_class(self, label: str) -> bool:
        return self.code_of(label) < 0 and (is_none(label) or means_no_class(label))

    def parts(self, cell: str) -> list[str]:
        pieces, parts, at = _pieces(cell, _ANY), [], 0
        while at < len(pieces):
            ends = range(min(len(pieces), at + self._longest), at + 1, -2)
            end = next((e for e in ends if self.code_of("".join(pieces[at:e])) >= 0), at + 1)
            parts.append("".join(pieces[at:end]).strip())
            at = end + 1
        return [part for part in parts if part]

    def encode(self, records: pd.DataFrame, where: str) -> Array:
        positions, cells = pd.factorize(records["label"])
        each = pd.Series(list(map(self.parts, cells)), dtype=object).explode().dropna()
        labels = np.full((len(cells), len(self)), NO_LABEL, np.int8)
        labels[each.index] = 0
        each = each[~each.isin([part for part in each.unique() if self.marks_no_class(part)])]
        _, first = np.unique(positions, return_index=True)
        parts = records.iloc[first[each.index]].assign(label=each.to_numpy())
        labels[each.index, super().encode(parts, where)] = 1
        encoded: Array = labels[positions]
        return encoded

    def known_in(self, cells: Array) -> Array:
        inverse, spellings = pd.factorize(cells)
        labels = np.full((len(spellings), len(self)), NO_LABEL, np.int8)
        for row, parts in zip(labels, map(self.parts, spellings), strict=True):
            codes = [self.code_of(part) for part in parts if not self.marks_no_class(part)]
            if parts and min(codes, default=0) >= 0:
                row[:] = np.isin(np.arange(len(self)), codes)
        known: Array = labels[inverse]
        return known

    def written(self, labels: Array) -> Array:
        return np.array(list(map(self.separator.join, self.target.listed(labels))), object)

    @cached_property
    def _longest(self) -> int:
        return max((len(re.split(f"([{_ANY}])", name)) for name in self.names), default=1)


def classes_of(targets: Sequence[Target], cells: Iterable[str] = ()) -> Classes:
    """The first model's classes, then those that only the others have, or only these labels."""
    several = [target for target in targets if isinstance(target, AnyOf)]

    def with_more(names: list[str], more: Iterable[str]) -> list[str]:
        known = Classes(names)
        return names + Classes.found_in(x for x in more if known.code_of(x) < NO_LABEL).names

    names = with_more(list(targets[0].names), (k for other in targets[1:] for k in other.names))
    if not several:
        return Classes(with_more(names, (cell for cell in cells if LISTED not in cell)))
    sets = LabelSets(names)
    parts = (part for cell in cells for part in sets.parts(cell) if not sets.marks_no_class(part))
    return LabelSets(with_more(names, parts), none=max(target.none for target in several))


@dataclass(frozen=True)
class NoisySets:
    """Reads each label of a noisy cell by the rule for a single one."""

    classes: LabelSets
    rule: Callable[[str], tuple[str, str]]

    def __call__(self, cell: str) -> tuple[str, str]:
        read = [
            (part, "") if is_none(part) else self.rule(part) for part in self.classes.parts(cell)
        ]
        remark = next((remark for _, remark in read if remark), "")
        return LISTED.join(label for label, _ in read if label), remark
