"""The pool's rows on which two models differ. Only those can tell the two apart."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import given, keys, same
from raysst.data.columns import ReadOptions
from raysst.data.label_sets import LabelSets
from raysst.data.labels import Classes, means_no_class
from raysst.data.options import read_options_from
from raysst.data.records import SUGGESTED, Reader, name_rows
from raysst.data.sources import Source, parts_of
from raysst.evaluate.intervals import accuracy_gap
from raysst.evaluate.verdict import shown

ASKED = 60


@dataclass(frozen=True)
class Disputes:
    """What disputed.json holds. disputed.csv shows none of it, so that no one is led."""

    models: list[str]  # the method, and its baseline
    share: float  # of the rows looked at, on which they differ
    predicted: dict[str, list[Any]]  # by id, each model's class, or its 0 or 1 for each
    flattering: bool  # whether the method has learned these rows' noisy labels

    @classmethod
    def parse(cls, stored: bytes) -> "Disputes":
        try:
            return cls(**json.loads(stored))
        except (ValueError, TypeError) as error:
            raise InputError(f"The run's disputed.json is damaged: {error}. Restore it.") from error

    def stored(self) -> bytes:
        return json.dumps(asdict(self)).encode()


def disputed_among(ours: Array, theirs: Array, rng: np.random.Generator) -> Array:
    """Positions, in random order."""
    return rng.permutation(np.flatnonzero(~same(ours, theirs)))[:ASKED]


def read_answers(
    source: Source, disputes: Disputes, classes: Classes, reading: ReadOptions
) -> dict[str, Array]:
    """The class of each disputed id that has a label. "other" is one that no model predicts."""
    parts = parts_of(source, "answers", reading)
    where, reader = parts[0].name, Reader(reading, ("id", "label"))
    chunks = [records.drop(columns=SUGGESTED) for part in parts for records in reader.records(part)]
    records = pd.concat(chunks) if chunks else pd.DataFrame({"id": [], "label": []}, dtype=str)
    ids = records["id"]  # one may keep its apostrophe, if the table has lost its `picked`
    ids = ids.where(ids.isin(list(disputes.predicted)), ids.str.removeprefix("'"))
    found = ids.where(ids.isin(list(disputes.predicted)))
    if found.isna().any():
        raise InputError(
            f"{where} has ids that this run's disputed.csv lacks, in "
            f"{name_rows(records[found.isna()])}. Fill in that file, and keep its ids."
        )
    if classes.target.several:
        codes = classes.encode(records, where)
    else:
        none = records["label"].map(lambda x: classes.code_of(x) < 0 and means_no_class(x))
        codes = np.full(len(records), len(classes))
        codes[~none.to_numpy(bool)] = classes.encode(records[~none.to_numpy(bool)], where)
    answers = records.assign(id=found, code=keys(codes))[given(codes)]
    if answers.empty:
        rows = f", in {name_rows(records)}" if len(records) else ""
        raise InputError(f"{where} has no label filled in{rows}. Label those rows first.")
    torn = answers.groupby("id")["code"].transform("nunique") > 1
    if torn.any():
        raise InputError(f"{where} has two labels for one id, in {name_rows(answers[torn])}.")
    return dict(zip(answers["id"], codes[given(codes)], strict=True))


def _settled(disputes: Disputes, answers: dict[str, Array], kept: str) -> dict[str, Any]:
    """The outcome is the method's, and the difference is in accuracy over the whole pool."""
    right = np.array(
        [same(np.array(disputes.predicted[id_]), code) for id_, code in answers.items()]
    )
    (ours, theirs), (method, baseline) = map(int, right.sum(0)), disputes.models
    gap = accuracy_gap(ours, theirs, len(right) - ours - theirs, disputes.share)
    name, other = shown(method), shown(baseline)
    headline = {
        "better": f"{name} beats {other}:",
        "worse": f"{name} loses to {other}:",
        "too close": f"Too close to tell: {name} against {other} is",
    }[gap.outcome]
    ahead = kept if ours == theirs else method if ours > theirs else baseline
    sentence = (
        f"{headline} {gap.describe('accuracy')}. Of {len(right):,} disputed "
        f"row{'s' * (len(right) > 1)}, {name} has "
        f"{ours:,} right and {other} {theirs:,}. "
        + ("The kept model stands." if ahead == kept else f'The model "{ahead}" is ahead: use it.')
        + f" {name} learned these rows' noisy labels, which may flatter it." * disputes.flattering
    )
    return {
        "outcome": gap.outcome,
        "difference": gap.difference,
        "interval": [gap.low, gap.high],
        "rows": len(right),
        "right": {method: ours, baseline: theirs},
        "use": ahead,
        "sentence": sentence,
    }


def settle(
    metrics: Mapping[str, Any], key: bytes, answers: Source, columns: Mapping[str, Any]
) -> dict[str, Any]:
    """`key` is the run's disputed.json."""
    disputes = Disputes.parse(key)
    if not disputes.predicted:
        raise InputError("The run's two models agreed on every row: there is nothing to settle.")
    classes = (LabelSets if metrics.get("multi_label") else Classes)(metrics["labels"])
    found = read_answers(answers, disputes, classes, read_options_from(columns))
    return _settled(disputes, found, metrics["kept"])
