"""Class shares with intervals, from a model's probabilities and a few rows that people checked.

This is prediction-powered inference (Angelopoulos et al. 2023), with the power tuning of PPI++.
Arrays have the classes on their last axis.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from raysst.core.arrays import Array, under
from raysst.core.errors import InputError

_Z = 1.96
_LIKE_OTHERS = 10  # rows' worth of a typical class, which steady a rare class's figures
# What a group, and another table, may differ by unseen: in a class's standard deviations.
_UNSEEN_IN_GROUP, _UNSEEN_ELSEWHERE = 0.05, 0.15
_LEAST_SHOWN = 0.1  # of a change in the shares, that the probabilities are taken to show
_FOLLOWED, _DOUBTED = 0.25, 0.35  # of the rest: what the estimate adds, and its standard error


@dataclass(frozen=True)
class Checked:
    """Random rows with true labels, and the probabilities of a model that had not learned them."""

    truth: Array  # (n, classes)
    chances: Array  # (n, classes)
    weights: Array  # (n,) copies are checked once
    hashes: Array  # (n,) of their texts

    def __len__(self) -> int:
        return len(self.truth)

    def __add__(self, other: "Checked") -> "Checked":
        names = (field.name for field in fields(self))
        return Checked(*(np.concatenate([vars(self)[k], vars(other)[k]]) for k in names))

    def __getitem__(self, rows: Array | slice) -> "Checked":
        return Checked(*(vars(self)[field.name][rows] for field in fields(self)))

    @property
    def size(self) -> float:
        """In rows of equal weight."""
        return float(self.weights.sum() ** 2 / np.square(self.weights).sum())

    def mean(self, values: Array) -> Array:
        return np.asarray(np.average(values, 0, self.weights))


@dataclass(frozen=True)
class Validation:
    """What a run stores of one model, to count with."""

    rows: Checked
    pool: Array  # the saved model's mean probabilities there
    doubt: Array  # the variance of the offset by which `rows` were moved to the saved model's scale
    digests: Array  # the sum of the pool's text hashes, without and with the labeled rows'

    def mapped(self, change: Callable[[Array], Array]) -> "Validation":
        """For other classes."""
        rows = replace(self.rows, truth=change(self.rows.truth), chances=change(self.rows.chances))
        return replace(self, rows=rows, pool=change(self.pool), doubt=change(self.doubt))

    @staticmethod
    def stored(models: Mapping[str, "Validation"]) -> bytes:
        arrays = {
            f"{name}.{key}": np.ascontiguousarray(array)
            for name, own in models.items()
            for key, array in (vars(own.rows) | vars(own)).items()
            if key != "rows"
        }
        return bytes(save(arrays))

    @classmethod
    def read(cls, stored: bytes, name: str) -> "Validation | None":
        try:
            if not (stored and (arrays := under(f"{name}.", load(stored)))):
                return None
            own = [arrays.pop(key) for key in ("pool", "doubt", "digests")]
            return cls(Checked(**arrays), *own)
        except (SafetensorError, KeyError, TypeError) as error:
            raise InputError(
                "The run's validation file is damaged. Restore or remove it."
            ) from error


@dataclass(frozen=True)
class Shares:
    values: Array
    variances: Array
    rows: float = 1e12  # of which the true share is a whole number

    @property
    def interval(self) -> Array:
        """(2, classes). Wilson's, for as many rows as would give that variance."""
        share = self.values
        pull = _Z**2 * self.variances
        half = np.sqrt(pull * share * (1 - share) + pull**2 / 4)
        low, high = self.rows * (share + pull / 2 + np.array([-half, half])) / (1 + pull)
        # By itself, it would never allow that a class is absent, or is all that there is.
        low[share < pull / 4], high[1 - share < pull / 4] = 0, self.rows
        return np.asarray(np.array([np.floor(low), np.ceil(high)]) / self.rows).clip(0, 1)


@dataclass(frozen=True)
class Correction:
    """What the checked rows say of the model, in the table that they were drawn from.

    Variances are in units of a class's own, share * (1 - share).
    """

    checked: Checked
    mean: Array  # of the probabilities, in that table
    rows: float  # that it has
    inside: float  # the share of the checked rows that are among them
    several: bool
    doubt: Array | float = 0.0  # of the checked rows' mean probabilities, beyond their luck

    @cached_property
    def _fit(self) -> tuple[Array, Array]:
        """How far the truth follows the probabilities, and the share of its variance left."""
        rows = self.checked
        truth, chances = (own - rows.mean(own) for own in (rows.truth, rows.chances))
        both, spread, whole = (rows.mean(x) for x in (truth * chances, chances**2, truth**2))
        spread = spread + rows.size * self.doubt
        usual = np.clip(both.sum() / (spread.sum() + 1e-12), 0, 1)
        prior = _LIKE_OTHERS / len(rows) * spread.sum() / max(rows.truth.mean(0).sum(), 1) + 1e-12
        slope = ((both + prior * usual) / (spread + prior)).clip(0, 1.5)
        left = rows.mean((truth - slope * chances) ** 2)
        prior = _LIKE_OTHERS / len(rows) / 2
        typical = (left.sum() + 1 / len(rows)) / (whole.sum() + 1 / len(rows))
        # A model that has made no mistake yet still makes some.
        left = (left + prior * typical).clip(0.5 / len(rows))
        return slope, (left / (whole + prior)).clip(max=1)

    @cached_property
    def overall(self) -> Shares:
        (slope, left), rows = self._fit, self.checked
        shares = rows.mean(rows.truth) + slope * (self.mean - rows.mean(rows.chances))
        # The aim is this table's own share, so a checked row that is in it is no longer in doubt.
        part = 1 / rows.size + (1 - 2 * self.inside) / self.rows
        carried = slope**2 * self.doubt / self._unit(shares := self._possible(shares))
        return Shares(shares, left * max(part, 0) + carried)

    def within(self, mean: Array, rows: float, own: Array | None = None) -> Shares:
        """For other rows, or some of the same. `own` marks the checked ones that are among them.

        If only the shares differ there, the probabilities show a part of it: as much as they
        explain of the truth. If the texts differ too, they may show all. The interval allows both.
        """
        (slope, left), overall, checked = self._fit, self.overall, self.checked
        unit = self._unit(overall.values)
        unseen = _UNSEEN_ELSEWHERE if own is None else _UNSEEN_IN_GROUP
        apart = 1 if own is None else max(1 - rows / self.rows, 0)
        shown, by_chance = slope * (mean - self.mean), unit * (1 - left) * apart / rows
        real = shown * (1 - by_chance / (shown**2 + 1e-12)).clip(0)
        missed = real * left / (1 - left).clip(_LEAST_SHOWN)
        guess = overall.values + shown + _FOLLOWED * missed
        unit = np.minimum(unit, self._unit(guess))
        unknown = (_DOUBTED * missed) ** 2 / unit + (unseen**2 * apart + left / rows) * apart
        trust = 0 * left  # in the group's own checked rows
        if own is not None and own.any():
            some = checked[own]
            noise = left * max(1 / some.size - 1 / rows, 0)
            gap = some.mean(some.truth - slope * some.chances) + slope * mean - guess
            trust = unknown / (unknown + noise + 1e-12)
            # Where those rows contradict the model, it misses more than was supposed.
            shown = gap**2 / np.maximum(self._unit(overall.values), self._unit(guess + gap / 2))
            guess, unknown = guess + trust * gap, np.maximum(unknown, shown - 2 * noise)
        variances = (1 - trust) * (unknown + (1 + trust) * overall.variances)
        return Shares(self._possible(guess), variances, rows)

    def differs(self, mean: Array, rows: float) -> bool:
        """Whether other rows' probabilities are further from the table's than chance has them."""
        spread = self.checked.chances.var(0) + 1e-3
        chance = spread * (1 / rows + 1 / self.rows)
        beyond = np.abs(mean - self.mean) - 4 * np.sqrt(chance)
        return bool((beyond > 0.05 * np.sqrt(spread)).any())

    def _unit(self, shares: Array) -> Array:
        return np.asarray((shares * (1 - shares)).clip(0.5 / len(self.checked)))

    def _possible(self, shares: Array) -> Array:
        shares = shares.clip(0, 1)
        return shares if self.several else np.asarray(shares / shares.sum())
