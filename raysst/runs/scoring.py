"""Score a finished run on new rows, alone or against another."""

import hashlib
import logging
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import counts, same
from raysst.core.seeds import generator
from raysst.core.storage import StoragePath
from raysst.data.columns import header_key, listing
from raysst.data.copies import groups_in
from raysst.data.label_sets import LabelSets, as_trained, classes_of
from raysst.data.labels import Classes
from raysst.data.records import Reader, check_pairs, is_blank, texts_of
from raysst.data.sources import Source, notes_on, parts_of
from raysst.data.writers import spreadsheet_safe, write_table
from raysst.evaluate.disputes import AGAINST, Disputes, disputed_among
from raysst.evaluate.intervals import paired_accuracy_gap
from raysst.runs.saved import SavedModel

log = logging.getLogger("raysst")

Named = tuple[str, SavedModel]


def evaluate(saved: SavedModel, source: Source, columns: dict[str, Any]) -> dict[str, Any]:
    """A row of a class that the model lacks counts as wrong."""
    records, where = _read(saved, source, columns, needs_labels=True)
    scored = records[~is_blank(records["text"]) & ~is_blank(records["label"])]
    classes, labels = _labels_in(scored, where, saved)
    scores = _scores(saved, classes, labels, _predicted(saved, scored, classes))
    learned = _learned_rows("The model", saved, scored)
    return scores | {"skipped_rows": len(records) - len(scored), "learned_rows": learned}


def against(
    first: Named, second: Named, source: Source, columns: dict[str, Any], run: StoragePath | None
) -> dict[str, Any]:
    """A paired verdict. If no row has a label, the disputed ones go into the folder `run`."""
    (name, ours), (baseline, theirs) = first, second
    baseline += " (the other)" * (baseline == name)
    models = {name: ours, baseline: theirs}
    if ours.predictor.pairs != theirs.predictor.pairs:
        raise InputError("One run reads pairs of texts, and the other single ones.")
    # Each model reads the columns that it was trained from.
    records, where = _read(ours, source, columns, needs_labels=False)
    other = _read(theirs, source, columns, needs_labels=False)[0].reindex(records.index)
    rows = ~is_blank(records["text"]) & ~is_blank(other["text"].fillna(""))
    labeled = rows & ~is_blank(records["label"])
    if not rows.any():
        raise InputError(f"{where} has no row with a text. Add some.")
    if not labeled.any():
        if run is None:
            raise InputError(f"{where} has no labels, and the run no folder for disputed rows.")
        classes = classes_of([ours.predictor.target, theirs.predictor.target])
        both = [_predicted(ours, records[rows], classes), _predicted(theirs, other[rows], classes)]
        return _disputed(list(models), classes, records[rows], both, run)

    scored = records[labeled]
    classes, labels = _labels_in(scored, where, ours, theirs)
    both = [_predicted(ours, scored, classes), _predicted(theirs, other[labeled], classes)]
    right = [same(predicted, labels) for predicted in both]
    fixed, broken = int((right[0] & ~right[1]).sum()), int((right[1] & ~right[0]).sum())
    groups = groups_in(scored)
    gap, texts = paired_accuracy_gap(right[0].astype(int) - right[1], groups), len(set(groups))
    learned = {
        name: _learned_rows(name, ours, scored),
        baseline: _learned_rows(baseline, theirs, other[labeled]),
    }
    cells = {"label": labels, "predicted": both[0], "against": both[1]}
    changed = scored[["id", *ours.roles]].assign(
        **{k: classes.target.written(v) for k, v in cells.items()}
    )
    changed = changed[~same(*both)].reset_index(names="row")
    each = zip(models.items(), both, strict=True)
    return gap.as_json() | {
        "rows": len(labels),
        "skipped_rows": len(records) - len(labels),
        "distinct_rows": texts,
        "right": {name: fixed, baseline: broken},
        "scores": {
            k: _scores(saved, classes, labels, said) | {"learned_rows": learned[k]}
            for (k, saved), said in each
        },
        "changed": changed.to_dict("records"),
        "sentence": f"{gap.headline(name, baseline)} {gap.describe('accuracy')} on "
        f"{len(labels):,} rows. Of the {len(changed):,} that changed, {name} has {fixed:,} right "
        f"and {baseline} {broken:,}."
        + f" The interval counts copies once: {texts:,} texts are distinct." * (texts < len(labels))
        + "".join(f" {k} was trained on {n:,} of the rows." for k, n in learned.items() if n),
    }


def _learned_rows(name: str, saved: SavedModel, records: pd.DataFrame) -> int:
    count, exact = saved.learned.count_among(records)
    if count:
        log.warning(
            f"{name} was trained on {'about ' * (not exact)}{count:,} of these {len(records):,} "
            "rows, which flatters its score. Evaluate on rows that it has not seen."
        )
    return count


def _read(
    saved: SavedModel, source: Source, columns: dict[str, Any], needs_labels: bool
) -> tuple[pd.DataFrame, str]:
    """Every row, numbered through all the table's parts. And the table's name."""
    reading = saved.reading(source, columns, "test")
    parts = parts_of(source, "test", reading)
    header = next(parts[0].frames(reading, saved.roles), pd.DataFrame()).columns
    has_labels = header_key(reading.label_column) in map(header_key, header)
    wanted = needs_labels or has_labels or columns.get("label_column") is not None
    target, separators = saved.predictor.target, saved.metrics.get("label_separators", ())
    tags = LabelSets(target.names).parting(separators) if target.several else None
    reader, chunks, seen = Reader(reading, (*saved.roles, *["label"] * wanted), tags=tags), [], 0
    for part in parts:
        found = [records.set_axis(records.index + seen) for records in reader.records(part)]
        chunks += found
        seen = max((records.index[-1] for records in found if len(records)), default=seen)
    if not chunks:
        raise InputError(f"{parts[0].name} is empty. Give a table with a header.")
    for note in notes_on(parts):
        log.warning(note)
    records = pd.concat(chunks)
    records["label"] = as_trained(records["label"], target, separators, reading, parts[0].name)
    used = records[~is_blank(records["label"])] if needs_labels else records
    check_pairs(used, saved.predictor.pairs, reading, parts[0].name)
    return records, parts[0].name


def _labels_in(records: pd.DataFrame, where: str, *models: SavedModel) -> tuple[Classes, Array]:
    if records.empty:
        raise InputError(f"{where} has no row with both a text and a label. Add some.")
    targets = [saved.predictor.target for saved in models]
    known, classes = classes_of(targets), classes_of(targets, records["label"].unique())
    labels = classes.encode(records, where)
    if len(classes) > len(known) and not counts(labels, len(classes))[: len(known)].any():
        raise InputError(
            f"No label in {where} is a class of the model. It has "
            f"{listing(classes.names[len(known) :])}, and the classes are {listing(known.names)}. "
            "Correct them, or name another --label-column."
        )
    return classes, labels


def _predicted(saved: SavedModel, records: pd.DataFrame, classes: Classes) -> Array:
    """The model's labels, as codes of `classes`."""
    predictor, target = saved.predictor, saved.predictor.target
    labels = target.decide(predictor.predict(*texts_of(records, predictor.pairs)))
    wide = np.zeros((len(labels), len(classes)), np.int8)
    codes = list(map(classes.code_of, target.names))  # two spellings may be one of these classes
    np.maximum.at(wide.T, codes, target.encode(labels).T > 0)
    return classes.target.decode(wide)


def _scores(saved: SavedModel, classes: Classes, labels: Array, predicted: Array) -> dict[str, Any]:
    own = set(map(classes.code_of, saved.predictor.target.names))
    sizes = counts(labels, len(classes))
    unknown = {classes.names[k]: int(sizes[k]) for k in np.flatnonzero(sizes) if k not in own}
    scores = classes.target.scores(labels, predicted)
    return scores | {"rows": len(labels), "unknown_classes": unknown}


def _disputed(
    names: list[str], classes: Classes, records: pd.DataFrame, both: list[Array], run: StoragePath
) -> dict[str, Any]:
    share = float(np.mean(~same(*both)))
    outcome = {"outcome": "too close" if share else "no difference", "rows": len(records)}
    found = outcome | {"difference": None, "interval": None, "differ": share, "disputed": None}
    if not share:
        return found | {"sentence": f"The two runs agree on all {len(records):,} rows."}
    # `settle` takes each answer as evidence of its own, so no two are copies.
    differing = np.flatnonzero(~same(*both))
    distinct = differing[np.unique(groups_in(records)[differing], return_index=True)[1]]
    ours, theirs = (predicted[distinct] for predicted in both)
    chosen = distinct[disputed_among(ours, theirs, generator(0, "disputed"))]
    rows, predicted = records.iloc[chosen], np.stack(both, 1)[chosen].tolist()
    # The same question leads to the same folder, where answers may have been filled in.
    question = repr((names, classes.names, share, rows["text"].tolist(), predicted))
    folder = run / f"{AGAINST}{hashlib.sha256(question.encode()).hexdigest()[:8]}"
    ids = [f"{folder.name}-{row}" for row in rows.index]
    by_id, several = dict(zip(ids, predicted, strict=True)), classes.target.several
    key = Disputes(names, share, by_id, False, classes.names, several)
    (folder / "disputed.json").write(key.stored())
    if not (place := folder / "disputed.csv").exists():
        texts = ["text", *["text_pair"] * (not is_blank(rows["text_pair"]).all())]
        table = rows.assign(id=ids, picked="disputed")[["id", *texts, "label", "picked"]]
        write_table([spreadsheet_safe(table)], place)
    return found | {
        "disputed": str(place),
        "sentence": f"No row has a label, and the two runs differ on {share:.1%} of the "
        f"{len(records):,}. To tell which is better, label the {len(rows)} rows of {place}, and "
        "give it to `raysst settle`.",
    }
