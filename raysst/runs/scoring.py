"""Score a finished run on new rows, alone or against another."""

import hashlib
import json
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import counts, same
from raysst.core.seeds import generator
from raysst.core.storage import StoragePath
from raysst.data.cells import as_json
from raysst.data.columns import header_key, listing
from raysst.data.copies import groups_in
from raysst.data.label_sets import LabelSets, as_trained, classes_of
from raysst.data.labels import Classes
from raysst.data.records import Reader, check_pairs, is_blank, texts_of
from raysst.data.sources import Source, notes_on, parts_of
from raysst.data.writers import spreadsheet_safe, write_table
from raysst.evaluate.disputes import AGAINST, Disputes, disputed_among
from raysst.evaluate.intervals import Difference, paired_accuracy_gap
from raysst.predict.renaming import Renames, new_names
from raysst.runs.saved import SavedModel

log = logging.getLogger("raysst")

Named = tuple[str, SavedModel]


def evaluate(saved: SavedModel, source: Source, columns: dict[str, Any]) -> dict[str, Any]:
    """A row of a class that the model lacks counts as wrong."""
    records, where = read_labeled(saved, source, columns, needs_labels=True)
    scored = records[~is_blank(records["text"]) & ~is_blank(records["label"])]
    classes, labels = labels_in(scored, where, saved)
    scores = _scores(saved, classes, labels, _probabilities(saved, scored))
    learned = _learned_rows("The model", saved, scored)
    return scores | {"skipped_rows": len(records) - len(scored), "learned_rows": learned}


def against(
    first: Named,
    second: Named,
    source: Source,
    columns: dict[str, Any],
    run: StoragePath | None,
    renames: Renames = None,
) -> dict[str, Any]:
    """A paired verdict. If no row has a label, the disputed ones go into the folder `run`.

    Each model takes those of the `renames` whose class it has.
    """
    (name, ours), (baseline, theirs) = first, second
    each = [saved.predictor.target.names for saved in (ours, theirs)]
    new = new_names(renames, list(dict.fromkeys([*each[0], *each[1]])))
    ours, theirs = (
        saved.renamed({old: new[old] for old in names if old in new})
        for saved, names in zip((ours, theirs), each, strict=True)
    )
    baseline += " (the other)" * (baseline == name)
    models = {name: ours, baseline: theirs}
    if ours.predictor.pairs != theirs.predictor.pairs:
        raise InputError("One run reads pairs of texts, and the other single ones.")
    # Each model reads the columns that it was trained from.
    records, where = read_labeled(ours, source, columns, needs_labels=False)
    records["label"] = _renamed(records["label"], new, (ours, theirs))
    other = read_labeled(theirs, source, columns, needs_labels=False)[0].reindex(records.index)
    rows = ~is_blank(records["text"]) & ~is_blank(other["text"].fillna(""))
    labeled = rows & ~is_blank(records["label"])
    if not rows.any():
        raise InputError(f"{where} has no row with a text. Add some.")
    if not labeled.any():
        if run is None:
            raise InputError(f"{where} has no labels, and the run no folder for disputed rows.")
        classes = classes_of([ours.predictor.target, theirs.predictor.target])
        both = [
            _predicted(saved, _probabilities(saved, table[rows]), classes)
            for saved, table in ((ours, records), (theirs, other))
        ]
        return _disputed(list(models), classes, records[rows], both, run)

    scored = records[labeled]
    classes, labels = labels_in(scored, where, ours, theirs)
    chances = {name: _probabilities(ours, scored), baseline: _probabilities(theirs, other[labeled])}
    both = [_predicted(saved, chances[k], classes) for k, saved in models.items()]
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
    result = gap.as_json() | {
        "rows": len(labels),
        "skipped_rows": len(records) - len(labels),
        "distinct_rows": texts,
        "right": {name: fixed, baseline: broken},
        "scores": {
            k: _scores(saved, classes, labels, chances[k]) | {"learned_rows": learned[k]}
            for k, saved in models.items()
        },
        "changed": changed.to_dict("records"),
        "sentence": f"{gap.headline(name, baseline)} {gap.describe('accuracy')} on "
        f"{len(labels):,} rows. Of the {len(changed):,} that changed, {name} has {fixed:,} right "
        f"and {baseline} {broken:,}."
        + f" The interval counts copies once: {texts:,} texts are distinct." * (texts < len(labels))
        + "".join(f" {k} was trained on {n:,} of the rows." for k, n in learned.items() if n),
    }
    return _with_shared_classes(result, models, classes, labels, both, groups)


def _with_shared_classes(
    result: dict[str, Any],
    models: dict[str, SavedModel],
    classes: Classes,
    labels: Array,
    both: list[Array],
    groups: Array,
) -> dict[str, Any]:
    """A class that one run lacks, or has under another name, may be all of the other's lead."""
    ours, theirs = (set(map(classes.code_of, k.predictor.target.names)) for k in models.values())
    if ours == theirs:
        return result
    target, shared = classes.target, np.isin(np.arange(len(classes)), list(ours & theirs))
    truth = target.encode(labels)
    rows = truth[:, shared].any(1) | (target.several and shared.any())
    right = [(target.encode(own) == truth)[rows][:, shared].all(1) for own in both]
    apart = listing([classes.names[code] for code in sorted(ours ^ theirs)])
    said = f"Only one of the runs has {apart}: if a class was renamed, add --rename OLD=NEW."
    found, shown = {"outcome": None}, "No row is of a class that they share."
    if rows.any():
        gap = paired_accuracy_gap(right[0].astype(int) - right[1], groups[rows])
        found = gap.as_json()
        shown = f"On {rows.sum():,} rows of the shared classes, it is {gap.describe('accuracy')}."
    sentence = result["sentence"]
    if found["outcome"] != result["outcome"]:
        whole = Difference(result["difference"], *result["interval"]).headline(*models)
        lead = "No winner, as the runs' classes differ. On all classes, {} against {} is"
        sentence = lead.format(*models) + sentence.removeprefix(whole)
        result = result | {"outcome": "too close"}
    names = np.array(classes.names)[shared].tolist()
    return result | {
        "shared": found | {"classes": names, "rows": int(rows.sum())},
        "sentence": f"{sentence} {shown} {said}",
    }


def _learned_rows(name: str, saved: SavedModel, records: pd.DataFrame) -> int:
    count, exact = saved.learned.count_among(records)
    if count:
        log.warning(
            f"{name} was trained on {'about ' * (not exact)}{count:,} of these {len(records):,} "
            "rows, which flatters its score. Evaluate on rows that it has not seen."
        )
    return count


def read_labeled(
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
    if renaming := saved.predictor.renaming:
        new = dict(zip(renaming.trained.names, renaming.names, strict=True))
        records["label"] = _renamed(records["label"], new, [saved])
    used = records[~is_blank(records["label"])] if needs_labels else records
    check_pairs(used, saved.predictor.pairs, reading, parts[0].name)
    return records, parts[0].name


def labels_in(records: pd.DataFrame, where: str, *models: SavedModel) -> tuple[Classes, Array]:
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


def _renamed(cells: pd.Series, new: dict[str, str], models: Sequence[SavedModel]) -> pd.Series:
    """A table may use a class's old name, unless that is now another's. Cells are JSON lists."""
    old, present = Classes(list(new)), classes_of([saved.predictor.target for saved in models])

    def name_of(label: str) -> str:
        code = old.code_of(label)
        return new[old.names[code]] if code >= 0 and present.code_of(label) < 0 else label

    lists = {k: k and as_json(list(map(name_of, json.loads(k)))) for k in cells.unique()}
    return cells.astype(object).map(lists).astype(cells.dtype)


def _probabilities(saved: SavedModel, records: pd.DataFrame) -> Array:
    return saved.predictor.predict(*texts_of(records, saved.predictor.pairs))


def _predicted(saved: SavedModel, probabilities: Array, classes: Classes) -> Array:
    """The model's labels, as codes of `classes`."""
    target = saved.predictor.target
    labels = target.decide(probabilities)
    wide = np.zeros((len(labels), len(classes)), np.int8)
    codes = list(map(classes.code_of, target.names))  # two spellings may be one of these classes
    np.maximum.at(wide.T, codes, target.encode(labels).T > 0)
    return classes.target.decode(wide)


def _scores(saved: SavedModel, classes: Classes, labels: Array, chances: Array) -> dict[str, Any]:
    own = list(map(classes.code_of, saved.predictor.target.names))
    sizes = counts(labels, len(classes))
    unknown = {classes.names[k]: int(sizes[k]) for k in np.flatnonzero(sizes) if k not in own}
    scores = classes.target.scores(labels, _predicted(saved, chances, classes))
    if sorted(own) == list(range(len(classes))):
        scores |= classes.target.ranking_scores(labels, chances[:, np.argsort(own)])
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
