"""Where a model goes wrong, on the validation rows. Each table is indexed by row number."""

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


def mistakes_in(
    rows: Labeled, probabilities: Mapping[str, Array], kept: str, target: Target
) -> dict[str, pd.DataFrame]:
    """`probabilities` are each model's for those rows, which it had not learned."""
    predicted = target.decide(probabilities[kept])
    table = pd.DataFrame(
        {
            "label": target.written(rows.labels),
            "predicted": target.written(predicted),
            "confidence": target.confidence(probabilities[kept]).astype(float),
        },
        rows.rows,
    )
    # A label is suspect if no model finds it, and more so the less likely they all think it.
    true, each = target.encode(rows.labels), list(probabilities.values())
    unfound = ~np.any([same(target.decide(model), rows.labels) for model in each], 0)
    chance = np.exp(target.log_likelihood(true, np.mean(each, 0))).astype(float)
    suspects = table.drop(columns="confidence").assign(**{"chance of the label": chance})
    return {
        "surest": table[~same(predicted, rows.labels)].nlargest(_ROWS, "confidence"),
        "confused": _confused(table, true, target.encode(predicted), target),
        "mislabeled": suspects[unfound].nsmallest(_ROWS, "chance of the label"),
    }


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
