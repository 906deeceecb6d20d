"""The class shares that a user states."""

import re
from collections.abc import Mapping

import numpy as np

from raysst.core.errors import InputError
from raysst.core.problem import Labeled, Shares
from raysst.data.columns import listing
from raysst.data.labels import Classes

_MIN_SHARE = 1e-6  # a logit cannot be shifted to a share of zero
_PART = re.compile(r"\s*(.+?)\s*=\s*(\d*\.?\d+(?:e-?\d+)?)\s*(%?)\s*(?:,|$)")


def given_shares(
    stated: str | Mapping[str | int, float], classes: Classes, labeled: Labeled | None = None
) -> Shares | None:
    """Classes that are not named share the rest equally. None leaves the shares to the run.

    With several labels a row, a class that is not named keeps its share of the `labeled` rows.
    """
    if stated in ("auto", "labeled"):
        return None
    named = _parsed(stated) if isinstance(stated, str) else list(stated.items())
    codes = np.array([classes.code_of(label) for label, _ in named], int)
    given = np.array([share for _, share in named])
    if unknown := [f'"{label}"' for label, _ in named if classes.code_of(label) < 0]:
        raise InputError(
            f"--shares names {listing(unknown)}. The classes are {listing(classes.names)}."
        )
    rest, left = len(classes) - len(codes), 1 - given.sum()
    several = classes.target.several  # then the shares need not add up
    if len(set(codes)) < len(codes) or (given < 0).any() or (several and (given > 1).any()):
        raise InputError(
            f"--shares takes one share from 0 to 1 for each of {listing(classes.names)}."
        )
    if several and labeled:
        values = labeled.shares(len(classes))
        values[codes] = given.clip(_MIN_SHARE, 1 - _MIN_SHARE)
        return Shares(values, "given", "")
    if left < -0.02 or (left > 0.02 and not rest):
        raise InputError(f"--shares adds up to {given.sum():g}. Make that 1, as in a=0.9,b=0.1.")
    values = np.full(len(classes), left / max(rest, 1))
    values[codes] = given
    values = np.maximum(values, _MIN_SHARE)
    return Shares(values / values.sum(), "given", "")


def _parsed(text: str) -> list[tuple[str | int, float]]:
    """A label may hold a comma or an equals sign."""
    if not text or _PART.sub("", text):
        raise InputError(f'--shares takes auto, labeled or LABEL=0.9,LABEL=0.1, not "{text}".')
    return [
        (name, float(share) / (100 if percent else 1))
        for name, share, percent in _PART.findall(text)
    ]
