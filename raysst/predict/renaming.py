"""New names for a finished model's classes. Classes with one new name are merged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.target import Target

Renames = Mapping[str, str] | Sequence[str] | None
"""New names by old ones, or texts of the form OLD=NEW."""


@dataclass(frozen=True)
class Renaming:
    trained: Target
    names: tuple[str, ...]  # the present name of each of its classes

    @property
    def codes(self) -> Array:
        """The present class of each trained one."""
        numbers = {name: code for code, name in enumerate(dict.fromkeys(self.names))}
        return np.array([numbers[name] for name in self.names])

    @property
    def merges(self) -> bool:
        return len(set(self.names)) < len(self.names)

    @property
    def target(self) -> Target:
        if len(names := tuple(dict.fromkeys(self.names))) < 2:
            raise InputError("--rename leaves only one class. Keep two or more.")
        return self.trained.merged(names, self.codes)

    def logits(self, logits: Array) -> Array:
        return self._pooled(logits, self.trained.merging[0])

    def probabilities(self, probabilities: Array) -> Array:
        return self._pooled(probabilities, self.trained.merging[1])

    def _pooled(self, values: Array, merging: np.ufunc) -> Array:
        order = np.argsort(codes := self.codes, kind="stable")
        starts = np.unique(codes[order], return_index=True)[1]
        return np.asarray(merging.reduceat(values[..., order], starts, axis=-1))


def class_named(spelling: object, names: Sequence[str]) -> str | None:
    """As it is written, or else the only one that differs in case alone."""
    if (wanted := str(spelling).strip()) in names:
        return wanted
    alike = {name for name in names if name.casefold() == wanted.casefold()}
    return alike.pop() if len(alike) == 1 else None


def no_such_class(flag: str, spelling: object, names: Sequence[str]) -> InputError:
    shown = ", ".join(names[:20]) + ", and so on" * (len(names) > 20)
    return InputError(f'{flag} names no class: "{str(spelling)[:100]}". The model has {shown}.')


def new_names(renames: Renames, names: Sequence[str]) -> dict[str, str]:
    """By the old ones, which must be among `names`."""
    texts = [renames] if isinstance(renames, str) else renames or ()
    pairs = renames.items() if isinstance(renames, Mapping) else (_parted(k, names) for k in texts)
    found: dict[str, str] = {}
    for old, new in pairs:
        if (name := class_named(old, names)) is None:
            raise no_such_class("--rename", old, names)
        if not (new := str(new).strip()) or found.setdefault(name, new) != new:
            raise InputError(f'--rename must give "{name}" one new name, as in OLD=NEW.')
    # Labels are read whatever their case, so no two classes may differ in that alone.
    kept = [name for name in names if name not in found]
    for old, new in found.items():
        found[old] = class_named(new, kept) or new
        kept.append(found[old])
    return found


def _parted(text: str, names: Sequence[str]) -> tuple[str, str]:
    """A name may itself hold an equals sign."""
    cuts = [(text[:at], text[at + 1 :]) for at, mark in enumerate(text) if mark == "="]
    known = [cut for cut in cuts if class_named(cut[0], names)]
    return (known or cuts or [(text, "")])[0]
