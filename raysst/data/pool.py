"""One streaming pass over the pool. It keeps a few numbers a row, and no more than a few texts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from raysst.data.labels import Classes
from raysst.data.records import Reader, check_pairs, is_blank
from raysst.data.sources import Part
from raysst.model.lesson import Array

_SAMPLE = 2000


@dataclass(frozen=True)
class Pool:
    parts: list[Part]
    reader: Reader
    sizes: list[int]  # the rows of each part
    labels: Array  # (n,) class codes, or NO_LABEL
    empty: Array  # (n,) whether the text is blank
    text_hashes: Array  # (n,)
    id_hashes: Array  # (n,) 0 for a row with no id
    sample: pd.DataFrame  # evenly spaced records

    def __len__(self) -> int:
        return len(self.labels)

    def repeated_ids(self) -> tuple[list[str], int]:
        """A few ids that stand on several rows, with those rows, and how many such ids exist."""
        ids = pd.Series(self.id_hashes)
        repeated = ids[ids.duplicated() & (ids != 0)].unique()
        if len(repeated) == 0:
            return [], 0
        rows: dict[str, list[str]] = {}
        for part in self.parts:
            prefix = f"{part.name}:" if len(self.parts) > 1 else ""
            for records in self.reader.records(part):
                found = records["id"][np.isin(_hashes(records["id"]), repeated[:5])]
                for row, id_ in found.groupby(found).head(3).items():
                    rows.setdefault(id_, []).append(f"{prefix}{row}")
        return [f"{id_} (rows {', '.join(at[:3])})" for id_, at in rows.items()], len(repeated)


def _hashes(column: pd.Series) -> Array:
    """Checkpoints know their data by these, so the function must stay as it is."""
    cells = pa.array(column, pa.large_string()).cast(pa.large_binary())
    return np.fromiter(map(xxh3_64_intdigest, np.asarray(cells)), np.uint64, len(cells))


def text_hashes(records: pd.DataFrame) -> Array:
    """Equal for rows whose texts differ only in padding."""
    return _hashes(records["text"].str.strip() + ("\x1f" + records["text_pair"].str.strip()))


def survey(parts: list[Part], reader: Reader, classes: Classes, pairs: bool) -> Pool:
    sizes, sample, stride, seen = [], [], 1, 0
    columns: list[tuple[Array, ...]] = [
        (np.empty(0, np.int32), np.empty(0, bool), np.empty(0, np.uint64), np.empty(0, np.uint64))
    ]
    for part in parts:
        sizes.append(0)
        for records in reader.records(part):
            check_pairs(records, pairs, reader.reading, part.name)
            ids = np.where(records["id"] == "", np.uint64(0), _hashes(records["id"]))
            empty = is_blank(records["text"]).to_numpy()
            columns.append((classes.encode(records, part.name), empty, text_hashes(records), ids))
            sample.append(records.take(np.arange(-seen % stride, len(records), stride)))
            sizes[-1] += len(records)
            seen += len(records)
            while sum(map(len, sample)) > 2 * _SAMPLE:
                whole = pd.concat(sample)
                sample, stride = [whole.take(np.arange(0, len(whole), 2))], stride * 2
    labels, empty, texts, ids = (np.concatenate(column) for column in zip(*columns, strict=True))
    sampled = pd.concat(sample) if sample else pd.DataFrame()
    return Pool(parts, reader, sizes, labels, empty, texts, ids, sampled)
