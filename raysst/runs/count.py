"""Each class's share of a table of any size, overall and by group."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.seeds import generator
from raysst.core.storage import StoragePath
from raysst.core.target.ordered import numbers_in
from raysst.data.columns import ReadOptions
from raysst.data.formats import suffix_of
from raysst.data.grouping import Grouping
from raysst.data.pool import text_hashes
from raysst.data.records import SUGGESTED, is_blank, texts_of
from raysst.data.sources import Source, parts_of
from raysst.data.writers import spreadsheet_safe, write_table
from raysst.evaluate.counting import Checked, Correction, Shares, Validation
from raysst.runs.predict import Outputs, Where, chunks_of, computing, warn_of_cuts
from raysst.runs.saved import SavedModel
from raysst.runs.scoring import labels_in, read_labeled

log = logging.getLogger("raysst")

_FEWEST, _DRAWN = 20, 200  # checked rows
_UNFAMILIAR = 0.6  # a table's mean, where the pool's is one half


@dataclass(frozen=True)
class Question:
    by: str | None = None
    every: str | None = None
    labeled: Source = None


class _Tally:
    """What one pass over a table leaves."""

    def __init__(self, wanted: Array) -> None:
        self.sizes, self.sums = Counter[str](), defaultdict[str, Any](float)
        self.digest, self.unfamiliar, self.cut, self.skipped = np.uint64(0), 0.0, 0, 0
        self.group_of: dict[int, str] = {}  # of the `wanted` hashes that the table has
        self.draw = pd.DataFrame()
        self._wanted, self._rng = wanted, generator(0, "count")

    def add(self, rows: pd.DataFrame, groups: Array, probabilities: Array) -> None:
        hashes = text_hashes(rows)
        self.digest = np.append(hashes, self.digest).sum()
        self.sizes.update(groups)
        for group, total in pd.DataFrame(probabilities).groupby(groups).sum().iterrows():
            self.sums[group] = self.sums[group] + total.to_numpy()
        found = np.isin(hashes, self._wanted)
        self.group_of |= dict(zip(hashes[found].tolist(), groups[found], strict=True))
        drawn = rows.set_axis(self._rng.random(len(rows)))
        self.draw = pd.concat([self.draw, drawn]).sort_index().head(_DRAWN)


def count(
    saved: SavedModel,
    source: Source,
    asked: Question,
    columns: dict[str, Any],
    run_folder: StoragePath | None,
    where: Where,
) -> dict[str, Any]:
    """If it needs checked rows, it writes a draw to label. A model's folder must get no text."""
    folder = run_folder if run_folder and saved.metrics else StoragePath.for_output(".")
    predictor, by = saved.predictor, asked.by
    reading, grouping = saved.reading(source, columns), None
    if by is not None:
        parts = parts_of(source, "input", reading)
        frames = (frame for part in parts for frame in part.frames(reading, saved.roles))
        grouping = Grouping.of(frames, by, asked.every)
    elif asked.every:
        raise InputError("--every needs the column of dates. Name it with --by.")
    names, own = _checked(saved, asked.labeled, columns)

    def widened(values: Array) -> Array:
        """With the classes that only the checked rows have."""
        return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, len(names) - values.shape[-1])])

    run = Validation.read(saved.validation, saved.name)
    run = run and run.mapped(predictor.renaming.probabilities if predictor.renaming else np.asarray)
    run = run and run.mapped(widened)
    tally = _tally(saved, source, reading, grouping, (own + run.rows if run else own).hashes, where)
    rows, sizes = tally.sizes.total(), tally.sizes
    means = {group: widened(tally.sums[group] / sizes[group]) for group in _in_order(sizes)}
    mean = np.average(list(means.values()), 0, [sizes[group] for group in means])
    found = np.isin(own.hashes, np.array(list(tally.group_of), np.uint64))
    if (absent := int((~found).sum())) and asked.labeled is not None:
        log.warning(f"Checked rows left out for not being in the table: {absent:,}.")
    checked, is_pool = own[found], bool(run and tally.digest in run.digests)
    if run and is_pool:
        checked = run.rows + checked[~np.isin(checked.hashes, run.rows.hashes)]
    several = predictor.target.several
    result: dict[str, Any] = {"rows": rows, "skipped_rows": tally.skipped}

    if len(checked) >= _FEWEST:
        places = np.array([tally.group_of.get(text) for text in checked.hashes.tolist()], object)
        inside = float(pd.notna(places).mean())
        correction = Correction(
            checked, mean, rows, inside, several, run.doubt if run and is_pool else 0
        )
        overall = correction.overall
        each = {k: correction.within(means[k], sizes[k], places == k) for k in means if by}
        said = f"Corrected by {len(checked):,} checked rows, which must be a random sample."
    elif run and (carried := _carried(run, mean, tally, several)):
        checked, overall = run.rows, carried.within(mean, rows)
        each = {k: carried.within(means[k], sizes[k]) for k in means if by}
        said = (
            f"Corrected by the run's {len(checked):,} validation rows. This table is like its "
            "pool, but not the same, so the intervals are wider. Checked rows would narrow them."
        )
    else:
        why = "is unlike the run's pool" if run else "cannot be counted by the run's own labels"
        place = _written(tally, saved.roles, folder)
        overall, each = (
            Shares(mean, mean + 1e12),
            {k: Shares(v, v + 1e12) for k, v in means.items()},
        )
        checked, result["draw"] = checked[:0], str(place)
        said = (
            f"The table {why}, so it needs checked rows: these shares are only the model's guess. "
            f"Label the {len(tally.draw)} random rows of {place}, and give it as --labeled."
        )
    return result | {
        "checked_rows": len(checked),
        "needs_checked_rows": not len(checked),
        "shares": _as_json(overall, names),
        "groups": {group: _as_json(shares, names) for group, shares in each.items() if by},
        "group_rows": {group: sizes[group] for group in means if by},
        "sentence": said,
    }


def write(result: dict[str, Any], asked: Question, place: StoragePath) -> None:
    """A chart, or a table with a row for each class: overall, and then in each group."""
    parts = [("(all)", result["rows"], result["shares"])]
    parts += [(group, result["group_rows"][group], own) for group, own in result["groups"].items()]
    cells = [
        (group, rows, name, own["share"], *own["interval"])
        for group, rows, shares in parts
        for name, own in shares.items()
    ]
    table = pd.DataFrame(cells, columns=["group", "rows", "class", "share", "low", "high"]).round(6)
    table = table if asked.by else table.drop(columns="group")
    if (suffix := suffix_of(place.name)) in (".svg", ".png"):
        from raysst.evaluate.plots import counts

        place.write(counts(table, bool(asked.every), suffix[1:]))
    else:
        write_table([spreadsheet_safe(table) if suffix in (".csv", ".tsv") else table], place)


def _checked(
    saved: SavedModel, source: Source, columns: dict[str, Any]
) -> tuple[list[str], Checked]:
    """The classes, with any that only these rows have. Learned or chosen rows would mislead."""
    predictor, width = saved.predictor, len(saved.predictor.target)
    if source is None:
        none = np.empty((0, width))
        return list(predictor.target.names), Checked(none, none, np.empty(0), np.empty(0, "u8"))
    records, where = read_labeled(saved, source, columns, needs_labels=True)
    records = records[~is_blank(records["text"]) & ~is_blank(records["label"])]
    classes, labels = labels_in(records, where, saved)
    usable = ~records[SUGGESTED].to_numpy(bool) & ~saved.learned.among([records], 0.001)
    if not usable.all():
        log.warning(
            f"Rows of {where} left out, as the model has learned them or they were not drawn at "
            f"random: {int((~usable).sum()):,}."
        )
    records, truth = records[usable], classes.target.encode(labels[usable])
    chances = np.zeros(truth.shape)
    chances[:, :width] = predictor.predict(*texts_of(records, predictor.pairs))
    return classes.names, Checked(truth, chances, np.ones(len(truth)), text_hashes(records))


def _tally(
    saved: SavedModel,
    source: Source,
    reading: ReadOptions,
    grouping: Grouping | None,
    wanted: Array,
    where: Where,
) -> _Tally:
    predictor, tally = saved.predictor, _Tally(wanted)
    model = Outputs(predictor, predictor.novelty is not None, early=False, explain=False)
    with computing(model, saved.roles, source, reading, where) as outputs_of:
        for chunk in chunks_of(saved, source, reading):
            found, (texts, pairs) = outputs_of(chunk.texts), chunk.texts
            tally.skipped += len(chunk.frame) - len(texts)
            if not texts:
                continue
            groups = grouping.groups(chunk.frame) if grouping else pd.Series("", chunk.frame.index)
            rows = pd.DataFrame({"text": texts, "text_pair": pairs or ""}, dtype="string[pyarrow]")
            outputs = found["outputs"].astype(float)
            tally.add(
                rows, groups.to_numpy(object)[chunk.present], outputs[:, : len(predictor.target)]
            )
            tally.unfamiliar += outputs[:, len(predictor.target) :].sum()
            tally.cut += int(found["cut"].sum())
    if not tally.sizes:
        raise InputError("The table has no row with a text. Add some.")
    warn_of_cuts(predictor, tally.cut, tally.sizes.total())
    return tally


def _carried(run: Validation, mean: Array, tally: _Tally, several: bool) -> Correction | None:
    """The pool's correction, unless the table is plainly another kind."""
    rows, correction = (
        tally.sizes.total(),
        Correction(run.rows, run.pool, np.inf, 0, several, run.doubt),
    )
    foreign = tally.unfamiliar / rows > _UNFAMILIAR + rows**-0.5
    return (
        None if len(run.rows) < _FEWEST or foreign or correction.differs(mean, rows) else correction
    )


def _written(tally: _Tally, roles: list[str], folder: StoragePath) -> StoragePath:
    """The same table leads to the same file, where answers may have been filled in."""
    if not (place := folder / f"check-{int(tally.digest) >> 32:08x}.csv").exists():
        write_table([spreadsheet_safe(tally.draw[roles].assign(label="", picked="random"))], place)
    return place


def _in_order(groups: Counter[str]) -> list[str]:
    return sorted(groups, key=float if numbers_in(list(groups)) else str.casefold)


def _as_json(shares: Shares, names: list[str]) -> dict[str, Any]:
    each = zip(names, shares.values.tolist(), shares.interval.T.round(9).tolist(), strict=True)
    return {name: {"share": share, "interval": interval} for name, share, interval in each}
