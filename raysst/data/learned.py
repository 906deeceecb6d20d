"""The rows that an encoder was trained on, so that a warm start is not evaluated on them.

The run folder has their exact hashes. A model may be published, so its config.json has only a
Bloom filter with one hash function and 75% false positives. That can show that a text was not
trained on, but never that it was.
"""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from raysst.core.arrays import Array

KEY = "raysst_learned"
_ROWS_A_BIT = 1.4  # which leaves a quarter of the bits unset


@dataclass(frozen=True)
class Learned:
    exact: Array = field(default_factory=lambda: np.empty(0, np.uint64))  # hashes of wordings
    bitmaps: Sequence[Array] = ()  # Bloom filters of runs whose exact hashes are not available

    @classmethod
    def anything(cls) -> "Learned":
        return cls(bitmaps=[np.ones(1, bool)])

    @classmethod
    def of(cls, config: str, exact: Array) -> "Learned":
        """From an encoder's config. `exact` replaces the last filter, if that was built from it."""
        bitmaps = [
            np.unpackbits(np.frombuffer(base64.b64decode(bits), np.uint8), count=size) > 0
            for size, bits in json.loads(config).get(KEY, [])
        ]
        if bitmaps and len(exact) and np.array_equal(_bitmap(exact), bitmaps[-1]):
            return cls(exact, bitmaps[:-1])
        return cls(bitmaps=bitmaps)

    def __or__(self, other: "Learned") -> "Learned":
        return Learned(np.union1d(self.exact, other.exact), [*self.bitmaps, *other.bitmaps])

    def adding(self, hashes: Array) -> "Learned":
        return Learned(np.union1d(self.exact, hashes), self.bitmaps)

    def noted_in(self, config: str) -> str:
        bitmaps = [*self.bitmaps, _bitmap(self.exact)] if len(self.exact) else self.bitmaps
        stored = [
            [len(bits), base64.b64encode(np.packbits(bits).data).decode()] for bits in bitmaps
        ]
        return json.dumps(json.loads(config) | {KEY: stored})

    def possibly(self, hashes: Array) -> Array:
        """True for every row that was trained on, and for the filters' false positives."""
        fits = [bits[hashes % np.uint64(len(bits))] for bits in self.bitmaps]
        possible: Array = np.any([np.isin(hashes, self.exact), *fits], axis=0)
        return possible

    def evidently(self, hashes: Array) -> Array:
        """Like `possibly`, using only filters that match more rows than chance would."""
        from scipy.special import bdtrc

        distinct = np.unique(hashes)
        significant = [
            bits
            for bits in self.bitmaps
            if bdtrc(bits[distinct % np.uint64(len(bits))].sum() - 1, len(distinct), bits.mean())
            < 0.01
        ]
        return Learned(self.exact, significant).possibly(hashes)


def _bitmap(hashes: Array) -> Array:
    bits = np.zeros(max(1, round(len(hashes) / _ROWS_A_BIT)), bool)
    bits[hashes % np.uint64(len(bits))] = True
    return bits
