"""Tables with several labels a row: a row for each vote, or a column for each source."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from raysst.core.errors import InputError
from raysst.core.labels import given
from raysst.core.problem import Votes
from raysst.data.cells import label_key
from raysst.data.columns import header_key
from raysst.data.labels import Classes
from raysst.data.records import label_columns, name_rows

MAX_SOURCES = 10_000


def votes_in(records: pd.DataFrame) -> pd.DataFrame:
    """A chunk's votes in long format: the row's `position` and id, the source and the label."""
    columns = label_columns(records)
    cells = [np.flatnonzero(records[name] != "") for name in columns]
    positions = np.concatenate(cells)
    votes = records[["id"]].iloc[positions].assign(position=positions)
    votes["label"] = pd.concat(
        records[name].iloc[rows] for name, rows in zip(columns, cells, strict=True)
    ).array
    if "source" in records:
        return votes.assign(source=records["source"].str.strip().iloc[positions].array)
    return votes.assign(
        source=np.repeat([name[len("vote ") :] for name in columns], list(map(len, cells)))
    )


def spellings_in(chunks: Iterable[pd.DataFrame]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for records in chunks:
        counts.update(votes_in(records)["label"].value_counts(sort=False).to_dict())
    return Counter({label: count for label, count in counts.items() if label_key(label)})


class Tally:
    """Gathers votes chunk by chunk. A vote's row is its position among all the rows read."""

    def __init__(self, classes: Classes) -> None:
        self.sources: list[str] = []  # each under its first spelling
        self._codes: dict[str, int] = {}
        self._classes, self._parts = classes, [np.empty((2, 0), np.int32)]
        self._labels = [classes.encode(pd.DataFrame({"label": []}, dtype=str), "")]

    def add(self, records: pd.DataFrame, first: int, where: str) -> None:
        votes = votes_in(records)
        labels = self._classes.encode(votes, where)
        votes, labels = votes[given(labels)], labels[given(labels)]
        if (votes["source"] == "").any():
            raise InputError(
                f"{where} has a label with no source, in {name_rows(votes[votes['source'] == ''])}."
            )
        inverse, names = pd.factorize(votes["source"])
        codes = np.array(list(map(self._code_of, names)), int)
        if len(self.sources) > MAX_SOURCES:
            raise InputError(
                f"{where} has more than {MAX_SOURCES:,} sources, which is the limit. "
                "Give those with the fewest votes one name."
            )
        self._parts.append(np.array([first + votes["position"], codes[inverse]], np.int32))
        self._labels.append(labels)

    def _code_of(self, source: str) -> int:
        code = self._codes.setdefault(header_key(source), len(self.sources))
        if code == len(self.sources):
            self.sources.append(source)
        return code

    @property
    def votes(self) -> Votes:
        rows, sources = np.hstack(self._parts)
        return Votes(rows, sources, np.concatenate(self._labels))
