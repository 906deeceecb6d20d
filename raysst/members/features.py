"""Features that were computed once, found again by row number. No torch here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from raysst.core.arrays import Array, ungroup


class Encoded(NamedTuple):
    """One span of rows."""

    features: Array  # (n, width)
    inner: Array  # (tapped rows, exits, hidden) the tokens' mean at each early exit
    lower: Array  # (tokens, hidden) after the frozen layers, row after row, if they were kept
    ends: Array  # where in `lower` each row ends


@dataclass(frozen=True)
class Features:
    rows: Array  # (n,) rising
    starts: Array  # where in `rows` each span begins
    handles: Sequence[Any]  # one a span
    fetch: Callable[[Any], Encoded]
    width: int

    @classmethod
    def of(
        cls, spans: Sequence[Array], handles: Sequence[Any], fetch: Callable[[Any], Any], width: int
    ) -> "Features":
        starts = np.cumsum([0, *map(len, spans)])[:-1]
        return cls(np.concatenate(spans), starts, handles, fetch, width)

    def __call__(self, rows: Array) -> Array:
        """(rows, width)."""
        span_of, slots = self._places(rows)
        parts = [
            self.fetch(self.handles[span]).features[slots[span_of == span]]
            for span in np.unique(span_of)
        ]
        features: Array = np.concatenate(parts)[ungroup(span_of)]
        return features

    def inner(self) -> Array:
        """Of the tapped rows, (exits, n, hidden)."""
        parts = [inner for handle in self.handles if len(inner := self.fetch(handle).inner)]
        return np.concatenate(parts).swapaxes(0, 1) if parts else np.empty((0, 0, 0))

    def lower(self, rows: Array) -> dict[int, Array]:
        """The tokens' states after the frozen layers, by position, for the rows that have them."""
        known = np.flatnonzero(np.isin(rows, self.rows))
        span_of, slots = self._places(rows[known])
        found: dict[int, Array] = {}
        for span in np.unique(span_of):
            encoded, inside = self.fetch(self.handles[span]), span_of == span
            if len(encoded.ends):
                each = np.split(encoded.lower, encoded.ends[:-1])
                found |= {at: each[k] for at, k in zip(known[inside], slots[inside], strict=True)}
        return dict(sorted(found.items()))

    def _places(self, rows: Array) -> tuple[Array, Array]:
        places = np.searchsorted(self.rows, rows)
        assert (self.rows[places] == rows).all(), "a row was not encoded"
        span_of = np.searchsorted(self.starts, places, side="right") - 1
        return span_of, places - self.starts[span_of]
