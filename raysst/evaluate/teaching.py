"""What the teachers added, and whether the whole committee beats the model that it taught."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import same
from raysst.core.settings import COMMITTEE, LABELS_ONLY, WITH_TEACHERS
from raysst.core.target import Target
from raysst.evaluate.intervals import Difference
from raysst.evaluate.verdict import shown

_COLUMNS = {WITH_TEACHERS: "labels_only", COMMITTEE: "with_pool"}


def gains(
    gap: Callable[[str, str], Difference], method: str, kept: str, has_baseline: bool
) -> dict[str, Any]:
    """`gap` compares two models on the verdict's rows. The three steps sum to the verdict's."""
    found: dict[str, Any] = {}
    sentence, ahead = "", gap(COMMITTEE, kept)
    if has_baseline:
        steps = {
            "teachers": gap(WITH_TEACHERS, LABELS_ONLY),
            "pool": gap(COMMITTEE, WITH_TEACHERS),
            "student": gap(method, COMMITTEE),
        }
        found = {name: step.difference for name, step in steps.items()}
        teachers, pool, student = (f"{100 * step:+.1f}" for step in found.values())
        sentence = (
            f"Of {shown(method)}'s difference, {teachers} comes from the teachers alone, {pool} "
            f"from the pool, and {student} from predicting without the teachers. "
        )
    if ahead.outcome == "better":
        sentence += (
            f"The committee beats the kept model by {ahead.describe('macro-F1')}. It is slower: "
            "to predict with it, add --use committee."
        )
    else:
        sentence += "The committee is not clearly better than the kept model."
    return {"gains": found, "better": ahead.outcome == "better", "sentence": sentence}


def members(
    encoders: list[str],
    target: Target,
    score: Callable[[Array], float],
    scored: Mapping[str, Array],
    pool: Mapping[str, Array],
) -> dict[str, Any]:
    """Each member's macro-F1, and the share of the pool on which they disagree.

    `scored` and `pool` hold each joint model's logits, (members, n, classes). The last members are
    the teachers, and `encoders` has the model's name and then theirs.
    """
    rows: list[dict[str, Any]] = [
        {"encoder": name, "teacher": k > 0} for k, name in enumerate(encoders)
    ]
    disagree, own = {}, 1 - len(encoders)

    def votes(logits: Array) -> Array:
        model = target.decide(target.ensemble(logits[:own]))
        return np.stack([model, *target.predict(logits[own:])])

    for name in (name for name in _COLUMNS if name in pool):
        each = votes(pool[name])
        disagree[_COLUMNS[name]] = float(
            1 - np.all([same(other, each[0]) for other in each], 0).mean()
        )
        if scored[name].shape[1]:
            for row, predicted in zip(rows, votes(scored[name]), strict=True):
                row[_COLUMNS[name]] = score(predicted)
    return {"members": rows, "disagree": disagree}
