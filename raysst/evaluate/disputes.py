"""The pool's rows on which two models differ. Only those can tell the two apart."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import given, keys, same
from raysst.data.columns import ReadOptions
from raysst.data.label_sets import classes_type
from raysst.data.labels import Classes
from raysst.data.options import read_options_from
from raysst.data.records import SUGGESTED, Reader, name_rows
from raysst.data.sources import Source, parts_of
from raysst.evaluate.intervals import accuracy_gap
from raysst.evaluate.verdict import shown

ASKED = 60
AGAINST = "against-"  # begins the name of a folder, and its ids, for a comparison of two runs


@dataclass(frozen=True)
class Disputes:
    """What disputed.json holds. disputed.csv shows none of it, so that no one is led."""

    models: list[str]  # the method, and its baseline
    share: float  # of the rows looked at, on which they differ
    predicted: dict[str, list[Any]]  # by id, each model's class, or its 0 or 1 for each
    flattering: bool  # whether the method has learned these rows' noisy labels
    labels: list[str] | None = None  # the classes of two runs. None for one run's own models
    multi_label: bool = False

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


def _answers_in(source: Source, reading: ReadOptions) -> tuple[pd.DataFrame, str]:
    """And the table's name."""
    parts, reader = parts_of(source, "answers", reading), Reader(reading, ("id", "label"))
    chunks = [records.drop(columns=SUGGESTED) for part in parts for records in reader.records(part)]
    records = pd.concat(chunks) if chunks else pd.DataFrame({"id": [], "label": []}, dtype=str)
    return records, parts[0].name


def _classes_by_id(
    records: pd.DataFrame, where: str, disputes: Disputes, classes: Classes
) -> dict[str, Array]:
    """The class of each disputed id that has a label. "other" is one that no model predicts."""
    ids = records["id"]  # one may keep its apostrophe, if the table has lost its `picked`
    ids = ids.where(ids.isin(list(disputes.predicted)), ids.str.removeprefix("'"))
    found = ids.where(ids.isin(list(disputes.predicted)))
    if found.isna().any():
        raise InputError(
            f"{where} has ids that this run's disputed.csv lacks, in "
            f"{name_rows(records[found.isna()])}. Fill in that file, and keep its ids."
        )
    codes = classes.encode_answers(records, where)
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
    ahead = (kept or baseline) if ours == theirs else method if ours > theirs else baseline
    advice = (
        " The kept model stands." if ahead == kept else f' The model "{ahead}" is ahead: use it.'
    )
    sentence = (
        f"{gap.headline(name, other)} {gap.describe('accuracy')}. Of {len(right):,} disputed "
        f"row{'s' * (len(right) > 1)}, {name} has {ours:,} right and {other} {theirs:,}."
        + advice * bool(kept)
        + f" {name} learned these rows' noisy labels, which may flatter it." * disputes.flattering
    )
    counted = {"rows": len(right), "right": {method: ours, baseline: theirs}}
    return gap.as_json() | counted | {"use": ahead, "sentence": sentence}


def settle(
    metrics: Callable[[], Mapping[str, Any]],
    read: Callable[[str], bytes],
    answers: Source,
    columns: Mapping[str, Any],
) -> dict[str, Any]:
    """`read` gives a file of the run's folder. The ids say which comparison was answered."""
    records, where = _answers_in(answers, read_options_from(columns))
    folders = records["id"].str.extract(f"^({AGAINST}[0-9a-f]{{8}})-")[0].dropna()
    disputes = Disputes.parse(read("/".join([*folders[:1], "disputed.json"])))
    if not disputes.predicted:
        raise InputError("The run's two models agreed on every row: there is nothing to settle.")
    of = asdict(disputes) if disputes.labels else metrics()
    classes = classes_type(of.get("multi_label", False))(of["labels"])
    return _settled(disputes, _classes_by_id(records, where, disputes, classes), of.get("kept", ""))
