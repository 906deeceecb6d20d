"""Classes of which a row may have several."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.labels import NO_LABEL
from raysst.core.target import AnyOf, Ordered, Target
from raysst.data.cells import NONE, SEPARATORS, LabelForm, as_json, label_key
from raysst.data.columns import ReadOptions
from raysst.data.forms import WORDY, form_of
from raysst.data.labels import Classes, means_no_class

_NONE = re.compile(r"none([ _-]of[ _-]the(se|[ _-]above))?|no[ _-](class|labels?)|n/a|neither")
_AS_WRITTEN = LabelForm(True, (",",))


def is_none(label: str) -> bool:
    """Whether a label marks a row of no class. "other" is a label like any."""
    return bool(_NONE.fullmatch(label_key(label)))


class LabelSets(Classes):
    def __init__(
        self,
        names: Sequence[str],
        known_from: str = "the labeled rows",
        form: LabelForm = _AS_WRITTEN,
        none: str = "",
    ) -> None:
        super().__init__(names, known_from, form)
        self.none = none
        self._loose = self.parting(()), self.parting(WORDY)

    def parting(self, separators: Sequence[str]) -> LabelForm:
        """The form in which these separators part labels, and so do all the usual ones."""
        return replace(self.form, separators=(*separators, *SEPARATORS))

    @property
    def target(self) -> AnyOf:
        return AnyOf(tuple(self.names), self.none)

    def marks_no_class(self, label: str) -> bool:
        return self.code_of(label) < 0 and (is_none(label) or means_no_class(label))

    def parts(self, cell: str) -> list[str]:
        """Another table may have another separator. It counts where it leaves only classes."""
        if (listed := self.form.listed(cell.strip())) is not None:
            return listed or [NONE]
        readings = (form.labels(cell) for form in (self.form, *self._loose))
        known = (parts for parts in readings if parts and min(map(self.code_of, parts)) >= 0)
        return next(known, None) or self.form.labels(cell)

    def encode(self, records: pd.DataFrame, where: str) -> Array:
        positions, cells = pd.factorize(records["label"])
        each = pd.Series(list(map(self.parts, cells)), dtype=object).explode().dropna()
        labels = np.full((len(cells), len(self)), NO_LABEL, np.int8)
        labels[each.index] = 0
        each = each[~each.isin([part for part in each.unique() if self.marks_no_class(part)])]
        _, first = np.unique(positions, return_index=True)
        parts = records.iloc[first[each.index]].assign(label=each.to_numpy())
        labels[each.index, self._codes_of(parts, where)] = 1
        encoded: Array = labels[positions]
        return encoded

    encode_answers = encode  # a row of no class is one like any

    def known_in(self, cells: Array) -> Array:
        inverse, spellings = pd.factorize(cells)
        labels = np.full((len(spellings), len(self)), NO_LABEL, np.int8)
        for row, parts in zip(labels, map(self.parts, spellings), strict=True):
            codes = [self.code_of(part) for part in parts if not self.marks_no_class(part)]
            if parts and min(codes, default=0) >= 0:
                row[:] = np.isin(np.arange(len(self)), codes)
        known: Array = labels[inverse]
        return known


def classes_type(several: bool) -> type[Classes]:
    return LabelSets if several else Classes


def as_trained(
    cells: pd.Series, target: Target, separators: Sequence[str], options: ReadOptions, where: str
) -> pd.Series:
    """New cells, read as a model's own were, in a notation that any `Classes` reads."""
    rows = Counter(cell for cell in cells if cell.strip())
    form, _ = form_of(rows, Counter(), options, where, target.names)
    if not options.label_separator and any(mark in cell for mark in separators for cell in rows):
        form = replace(form, separators=tuple(separators))
    classes = classes_type(target.several)(target.names, form=form)
    listed = {cell: as_json(classes.parts(cell)) for cell in rows}
    return cells.astype(object).map(listed).astype(object).fillna("").astype(cells.dtype)


def classes_of(targets: Sequence[Target], cells: Iterable[str] = ()) -> Classes:
    """The first model's classes, then those that only the others have, or only these cells."""
    several = [target for target in targets if isinstance(target, AnyOf)]

    def with_more(names: list[str], more: Iterable[str]) -> list[str]:
        known = Classes(names)
        return names + Classes.found_in(x for x in more if known.code_of(x) < NO_LABEL).names

    names = with_more(list(targets[0].names), (k for other in targets[1:] for k in other.names))
    sets = LabelSets(names)
    parts = [part for cell in cells for part in sets.form.labels(cell)]
    if not several:
        classes = Classes(with_more(names, parts))
        classes.ordered = isinstance(targets[0], Ordered) and len(classes) == len(targets[0])
        return classes
    names = with_more(names, (part for part in parts if not sets.marks_no_class(part)))
    return LabelSets(names, none=max(target.none for target in several))
