"""The rows that an encoder was trained on, so that it is not evaluated on them.

The run folder has their exact hashes. A model may be published, so its config.json has only a
Bloom filter with one hash function and 75% false positives. That can show that a text was not
trained on, but never that it was.
"""

import base64
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from xxhash import xxh3_64_intdigest

from raysst.core.arrays import Array
from raysst.data.copies import wording_hashes, wordings

KEY, _FIRST_KEY = "raysst_learned", "raysst_learned_by_first_hash"
_ROWS_A_BIT = 1.4  # which leaves a quarter of the bits unset


def _first_hashes(records: pd.DataFrame) -> Array:
    """The stored format of a config.json that lacks `_FIRST_KEY`. It loses combining marks."""
    hashes = []
    for text in records["text"].str[:4000] + " " + records["text_pair"].str[:4000]:
        plain = unicodedata.normalize("NFKC", text).casefold().strip()
        bare = re.sub(r"^rt\b|https?://\S+|www\.\S+|\S*@\w\S*", " ", plain)
        pieces = re.findall(r"[\u2e80-\u9fff\u0e00-\u0e7f]|\w+", bare)[:200]
        hashes.append(xxh3_64_intdigest((" ".join(pieces) or plain).encode()))
    return np.array(hashes, np.uint64)


_HASHES: dict[str, Callable[[pd.DataFrame], Array]] = {
    KEY: lambda records: wording_hashes(wordings(records)),
    _FIRST_KEY: _first_hashes,
}


@dataclass(frozen=True)
class _Record:
    """Rows, by one kind of hash."""

    exact: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    bitmaps: Sequence[Array] = ()  # Bloom filters of runs whose exact hashes are not available

    def __bool__(self) -> bool:
        return bool(len(self.exact) or self.bitmaps)

    def __or__(self, other: "_Record") -> "_Record":
        return _Record(np.union1d(self.exact, other.exact), [*self.bitmaps, *other.bitmaps])

    def matches(self, hashes: Array, level: float) -> Array:
        from scipy.special import bdtrc

        distinct, found = np.unique(hashes), np.isin(hashes, self.exact)
        for bits in self.bitmaps:
            size = np.uint64(len(bits))
            if level == 1 or (
                bdtrc(bits[distinct % size].sum() - 1, len(distinct), bits.mean()) < level
            ):
                found |= bits[hashes % size]
        return found


@dataclass(frozen=True)
class Learned:
    records: Mapping[str, _Record] = field(default_factory=dict)  # by the key in config.json

    @classmethod
    def anything(cls) -> "Learned":
        return cls({KEY: _Record(bitmaps=[np.ones(1, bool)])})

    @classmethod
    def of(cls, config: str, exact: Array) -> "Learned":
        """From an encoder's config. `exact` replaces a last filter that was built from it."""
        stored, records = json.loads(config), {}
        if _FIRST_KEY not in stored:
            stored = {_FIRST_KEY: stored.get(KEY, [])}
        for key in _HASHES:
            bitmaps = [
                np.unpackbits(np.frombuffer(base64.b64decode(bits), np.uint8), count=size) > 0
                for size, bits in stored.get(key, [])
            ]
            listed = bitmaps and len(exact) and np.array_equal(_bitmap(exact), bitmaps[-1])
            records[key] = _Record(exact, bitmaps[:-1]) if listed else _Record(bitmaps=bitmaps)
        return cls(records)

    def __bool__(self) -> bool:
        return any(self.records.values())

    def __or__(self, other: "Learned") -> "Learned":
        return Learned({key: self._record(key) | other._record(key) for key in _HASHES})

    def adding(self, hashes: Array) -> "Learned":
        """`hashes` are those of wordings."""
        return self | Learned({KEY: _Record(hashes)})

    @property
    def exact(self) -> Array:
        """What the run folder lists."""
        return np.union1d(*(self._record(key).exact for key in _HASHES))

    def noted_in(self, config: str) -> str:
        stored = {}
        for key in _HASHES:
            record = self._record(key)
            bitmaps = [*record.bitmaps, *[_bitmap(self.exact)] * bool(len(record.exact))]
            stored[key] = [
                [len(bits), base64.b64encode(np.packbits(bits).data).decode()] for bits in bitmaps
            ]
        return json.dumps(json.loads(config) | stored)

    def among(self, tables: Iterable[pd.DataFrame], level: float = 1) -> Array:
        """True for each row of these tables that was trained on, and for filters' false positives.

        Below a `level` of 1, a filter counts only if it matches so many rows that the chance of
        it is less.
        """
        hashes = {key: [np.empty(0, np.uint64)] for key, record in self.records.items() if record}
        count = 0
        for records in tables:
            count += len(records)
            for key, chunks in hashes.items():
                chunks.append(_HASHES[key](records))
        found = np.zeros(count, bool)
        for key, chunks in hashes.items():
            found |= self.records[key].matches(np.concatenate(chunks), level)
        return found

    def count_among(self, records: pd.DataFrame) -> tuple[int, bool]:
        """How many of these rows were trained on, and whether that is exact or an estimate."""
        listed, matched = (int(self.among([records], level).sum()) for level in (0, 0.001))
        # Of the other rows, a filter rules out a quarter.
        return max(listed, 4 * matched - 3 * len(records)), listed == matched

    def _record(self, key: str) -> _Record:
        return self.records.get(key, _Record())


def _bitmap(hashes: Array) -> Array:
    bits = np.zeros(max(1, round(len(hashes) / _ROWS_A_BIT)), bool)
    bits[hashes % np.uint64(len(bits))] = True
    return bits
