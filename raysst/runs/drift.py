"""Compare a table of new texts with those that a run was trained for."""

import io
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.seeds import generator
from raysst.data.copies import groups_in
from raysst.data.records import is_blank
from raysst.data.sources import Source
from raysst.evaluate.drift import FEWEST, Samples, drift_between, empty_shift
from raysst.runs.folder import MOST_COMPARED
from raysst.runs.predict import chunks_of
from raysst.runs.saved import SavedModel

_SHOWN = 10  # rows


def drift(
    saved: SavedModel, source: Source, reference: Source | bytes, columns: dict[str, Any]
) -> dict[str, Any]:
    """`reference` is a table of earlier texts, or the file of them that the run stored."""
    now, new_counts = _sample(saved, source, columns)
    if isinstance(reference, bytes):
        stored = pd.read_parquet(io.BytesIO(reference))
        before = stored[~is_blank(stored["text"])]
        old_counts = len(stored) - len(before), len(before)
    else:
        before, old_counts = _sample(saved, reference, columns)
    groups = groups_in(pd.concat([before, now])[saved.roles])
    samples = Samples.of(np.arange(len(groups)) >= len(before), groups)
    for name, rows, (empty, _) in (
        ("The table", samples.is_new, new_counts),
        ("The reference", ~samples.is_new, old_counts),
    ):
        if (count := len(set(samples.draws[rows]))) < FEWEST:
            raise InputError(
                f"{name} has {count} different texts{f' and {empty:,} empty ones' * bool(empty)}. "
                f"A drift test takes {FEWEST} or more."
            )
    (old, old_labels), (new, new_labels) = _outputs(saved, before), _outputs(saved, now)
    names = saved.predictor.target.names
    tests, distances = drift_between(old, new, (old_labels, new_labels), names, samples)
    tests["empty"] = empty_shift(old_counts, new_counts)
    tests["drifted"] |= tests["empty"]["drifted"]
    distinct = now.assign(distance=distances.astype(float)).drop_duplicates(saved.roles)
    return tests | {
        "rows": len(now),
        "reference_rows": len(before),
        "unfamiliar": distinct.nlargest(_SHOWN, "distance").to_dict("records"),
        "sentence": _sentence(tests, len(now), len(before)),
    }


def _sample(
    saved: SavedModel, source: Source, columns: dict[str, Any]
) -> tuple[pd.DataFrame, tuple[int, int]]:
    """A random one, in bounded memory: the texts that draw the lowest numbers.

    Also the table's rows with no text, and those with one.
    """
    rng, seen, present = generator(0, "drift"), 0, 0
    kept = pd.DataFrame({"row": np.empty(0, int)} | {k: pd.array([], "str") for k in saved.roles})
    for chunk in chunks_of(saved, source, saved.reading(source, columns)):
        numbers = seen + 1 + np.flatnonzero(chunk.present)
        if len(numbers):
            texts = dict(zip(saved.roles, chunk.texts, strict=False))
            rows = pd.DataFrame({"row": numbers, **texts}, rng.random(len(numbers)))
            kept = pd.concat([kept, rows]).sort_index().head(MOST_COMPARED)
        seen, present = seen + len(chunk.frame), present + len(numbers)
    return kept, (seen - present, present)


def _outputs(saved: SavedModel, rows: pd.DataFrame) -> tuple[Array, Array]:
    """The features, and the predicted labels as (n, classes)."""
    predictor, target = saved.predictor, saved.predictor.target
    features = predictor.features(*(rows[role].tolist() for role in saved.roles))
    return features[0], target.encode(target.decide(target.ensemble(predictor.logits(features))))


def _sentence(tests: dict[str, Any], now: int, before: int) -> str:
    compared = f"{now:,} new texts against {before:,} earlier ones"
    if empty := tests["empty"]["rows"]:
        compared += f" (empty texts left out: {empty:,})"
    if not tests["drifted"]:
        return f"No drift shows in the texts or the predicted shares, in {compared}."
    moves = ", ".join(
        "{0} from {before:.1%} to {now:.1%}".format(name, **tests["shares"]["classes"][name])
        for name in tests["shares"]["moved"]
    )
    findings = {
        "texts": "A classifier tells them apart with an AUROC of {auroc:.2f}. Chance is 0.50.",
        "outliers": "{now:.0%} are far from the earlier texts, where {before:.0%} would be usual.",
        "shares": "The predicted shares have moved: {moves}.",
        "empty": "{now:.0%} of the rows are empty, against {before:.0%} before.",
    }
    found = (v.format(**tests[k], moves=moves) for k, v in findings.items() if tests[k]["drifted"])
    return f"Drift, in {compared}. {' '.join(found)} For its cost, label some and evaluate."
