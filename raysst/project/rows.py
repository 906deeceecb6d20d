"""A project's rows in memory, and the order in which random ones are drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.seeds import draw_seed
from raysst.data.formats import int_if_whole
from raysst.data.pool import text_hashes
from raysst.project.store import Store

RANDOM_SHARE = 0.25
"""Of the questions. As large a share of the pool is set aside for them, and is never chosen.

Otherwise the hard rows would be gone before the draw came to them, and the score would flatter.
"""


@dataclass(frozen=True)
class Rows:
    """By row number."""

    table: pd.DataFrame  # id, text and text_pair
    ids: pd.Index
    hashes: Array  # of the texts
    groups: Array  # the first row of each one's copies
    askable: Array  # rising: one row of the pool for each group
    draw: Array  # those, in random order
    set_aside: Array  # (n,) whether a row is kept for the draw
    folds: Array  # (n,) 0 or 1: the head that does not learn a random row

    @classmethod
    def of(cls, store: Store, seed: int, exact_copies: bool) -> "Rows":
        """With `exact_copies`, near ones are rows of their own: a search must miss none."""
        table = store.table("SELECT id, text, text_pair, in_pool, copy_of FROM rows ORDER BY row")
        pool, groups = table.pop("in_pool").to_numpy(bool), table.pop("copy_of").to_numpy()
        hashes = text_hashes(table := table.astype("string[pyarrow]"))
        if exact_copies:
            _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
            groups = first[inverse]
        # A row's lot does not depend on the others, so rows that are added later take their turn.
        salted = pd.util.hash_array(np.arange(len(table), dtype="u8") + (draw_seed(seed) << 32))
        lots = salted / 2.0**64
        drawn = np.flatnonzero(pool)[np.argsort(lots[pool])]
        draw = drawn[np.sort(np.unique(groups[drawn], return_index=True)[1])]
        aside = pool & (lots < RANDOM_SHARE)
        folds = (salted % 2).astype(int)
        return cls(table, pd.Index(table["id"]), hashes, groups, np.sort(draw), draw, aside, folds)

    def __len__(self) -> int:
        return len(self.table)

    def numbers(self, ids: list[Any]) -> list[int]:
        found = self.ids.get_indexer([str(int_if_whole(id_)) for id_ in ids]).tolist()
        if -1 in found:
            raise InputError(f'The project has no row with the id "{ids[found.index(-1)]}".')
        return list(found)

    def texts(self, rows: Any) -> pd.DataFrame:
        """Their id and text, and any text_pair."""
        chosen = self.table.iloc[rows].reset_index(drop=True).astype(str)
        return chosen if self.pairs else chosen.drop(columns="text_pair")

    @property
    def pairs(self) -> bool:
        return bool(self.table["text_pair"].iloc[0])
