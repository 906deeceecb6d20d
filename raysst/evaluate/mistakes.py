"""Where a model goes wrong, on rows that it has not learned. Tables are indexed by row number."""

from collections import Counter
from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.labels import same
from raysst.core.problem import Labeled
from raysst.core.target import Target

_ROWS, _PAIRS, _EXAMPLES = 10, 5, 3


def mistakes_in(rows: Labeled, probabilities: Array, target: Target) -> dict[str, pd.DataFrame]:
    predicted, table = target.decide(probabilities), _table(rows, probabilities, target)
    table["confidence"] = target.confidence(probabilities).astype(float)
    return {
        "surest": table[~same(predicted, rows.labels)].nlargest(_ROWS, "confidence"),
        "confused": _confused(table, target.encode(rows.labels), target.encode(predicted), target),
    }


def mislabeled_in(
    rows: Labeled, probabilities: Mapping[str, Array], targets: Mapping[str, Target], kept: str
) -> pd.DataFrame:
    """A label is suspect if no model finds it, and more so the less likely they all think it.

    Each model decides by its own target, which undoes its calibration's shift.
    """
    target, each = targets[kept], list(probabilities.values())
    table = _table(rows, probabilities[kept], target)
    answers = (targets[name].decide(own) for name, own in probabilities.items())
    unfound = ~np.any([same(own, rows.labels) for own in answers], 0)
    logs = target.log_likelihood(target.encode(rows.labels), np.mean(each, 0))
    table["chance of the label"] = np.exp(logs).astype(float)
    return table[unfound].nsmallest(_ROWS, "chance of the label")


def _table(rows: Labeled, probabilities: Array, target: Target) -> pd.DataFrame:
    cells = {"label": rows.labels, "predicted": target.decide(probabilities)}
    return pd.DataFrame({name: target.written(own) for name, own in cells.items()}, rows.rows)


def _confused(table: pd.DataFrame, true: Array, predicted: Array, target: Target) -> pd.DataFrame:
    """The pairs of classes most often taken for each other, each with its surest examples."""
    pairs = [
        {(min(pair), max(pair)) for pair in product(*map(np.flatnonzero, (row > said, row < said)))}
        for row, said in zip(true, predicted, strict=True)
    ]
    commonest = Counter(pair for row in pairs for pair in sorted(row)).most_common(_PAIRS)
    examples = [
        table[[pair in row for row in pairs]]
        .nlargest(_EXAMPLES, "confidence")
        .assign(pair=" and ".join(target.names[code] for code in pair), mistakes=count)
        for pair, count in commonest
    ]
    return pd.concat(examples or [table[:0]])
