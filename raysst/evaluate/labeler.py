"""Whoever gave the noisy labels, scored beside the models on rows that have a clean label too."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.labels import given
from raysst.core.problem import Labeled
from raysst.data.pool import text_hashes
from raysst.data.task import Task
from raysst.evaluate.verdict import FEWEST_ROWS


def labeler_on(
    task: Task, rows: Labeled, predicted: Mapping[str, Array], kept: str, rows_are: str
) -> dict[str, Any]:
    """`predicted` has each model's labels for `rows`. Empty if too few have a noisy label."""
    hashes = np.concatenate([text_hashes(table.records) for table in task.tables.values()])
    labeled = np.flatnonzero(given(task.pool.labels))
    noisy, firsts = np.unique(task.pool.text_hashes[labeled], return_index=True)
    places = pd.Index(noisy).get_indexer(hashes[rows.rows])
    if (found := places >= 0).sum() < FEWEST_ROWS:
        return {}
    each = {"labeler": task.pool.labels[labeled[firsts[places[found]]]]}
    each |= {name: labels[found] for name, labels in predicted.items()}
    scores = {name: task.target.scores(rows.labels[found], said) for name, said in each.items()}
    theirs, ours = (100 * scores[name]["macro_f1"] for name in ("labeler", kept))
    sentence = (
        f"On {found.sum():,} {rows_are} that also have a noisy label, the labeler itself has a "
        f"macro-F1 of {theirs:.1f}, and the kept model {ours:.1f}."
    )
    return {"labeler": {"rows": int(found.sum()), "scores": scores, "sentence": sentence}}
