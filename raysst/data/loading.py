"""From the tables that a user names to a checked task."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from raysst.core.errors import InputError
from raysst.core.labels import given
from raysst.core.problem import Labeled
from raysst.core.settings import Settings
from raysst.data.answers import without_reasons
from raysst.data.cells import LabelForm
from raysst.data.classes import classes_in
from raysst.data.columns import ROLES, ReadOptions, header_key, listing, names_of
from raysst.data.forms import form_of
from raysst.data.labels import Classes
from raysst.data.pool import Pool, id_hashes, scan_pool, text_hashes
from raysst.data.records import SUGGESTED, Reader, check_pairs, is_blank, name_rows
from raysst.data.shares import given_shares
from raysst.data.sources import Part, Source, parts_of, stored_as
from raysst.data.task import Inputs, Table, Task
from raysst.data.votes import spellings_in

MAX_LABELED = 200_000
_DEFAULTS = Settings()


def read_table(
    source: Source,
    role: str,
    options: ReadOptions,
    pairs: bool | None,
    tags: LabelForm | None = None,
) -> Table:
    """The rows that have a text and a label. With `pairs` unknown, the table itself decides."""
    named_pair = bool(pairs) or options.pair_column != ReadOptions.pair_column
    reader = Reader(options, ("text", "label", *["text_pair"] * named_pair), tags=tags)
    parts = parts_of(source, role, options)
    name = names_of([part.name for part in parts])
    kept, count, without_label = [], 0, 0
    for part in parts:
        for records in reader.records(part):
            labeled = records[~is_blank(records["label"])]
            without_label += len(records) - len(labeled)
            kept.append(labeled)
            count += len(labeled)
            if role == "labeled" and count > MAX_LABELED:
                raise InputError(
                    f"{name} has more than {MAX_LABELED:,} labeled rows, which is the limit. "
                    "Keep a sample as --labeled, and give the rest to `raysst wct` as --noisy."
                )
    records = pd.concat(kept) if count else None
    if records is None or is_blank(records["text"]).all():
        raise InputError(f"{name} has no row with both a text and a label. Add some.")
    if pairs is None:
        pairs = not is_blank(records["text_pair"]).all()
    check_pairs(records, pairs, options, name)
    blank = is_blank(records["text"])
    return Table(name, records[~blank], without_label, int(blank.sum()), parts)


def read_task(inputs: Inputs, options: ReadOptions, settings: Settings = _DEFAULTS) -> Task:
    noisy = parts_of(inputs.pool, "noisy", options) if inputs.noisy else []
    if not noisy and (options.voters or options.source_column or options.abstain):
        raise InputError("Only a noisy table has sources and votes. Give it as --noisy.")
    tables, pairs = _trusted_tables(inputs, noisy, options)
    reader = _noisy_reader(noisy, options, pairs) if noisy else None
    found = spellings_in(chunk for part in noisy if reader for chunk in reader.records(part))
    found, labeled = without_reasons(found), tables["labeled"]
    trusted = _cells(tables["labeled"]) + _cells(tables.get("dev"))  # test rows decide nothing
    form, why = form_of(trusted, found, options, labeled.name)
    tags = form if options.multi_label else None
    if tags:
        tables, _ = _trusted_tables(inputs, noisy, options, tags)
    elif not form.several:
        if options.multi_label is None:
            _check_one_row_a_text(labeled)
        tables = {role: _without_no_class(table, options) for role, table in tables.items()}
    cells = {role: _cells(table) for role, table in tables.items()}
    votes = bool(reader and reader.takes_votes)
    classes, rule = classes_in(cells, found, form, options, votes, labeled.name)
    known, first = {}, 0
    for role, table in tables.items():
        codes = classes.encode(table.records, table.name)
        known[role] = Labeled(first + np.arange(len(codes)), codes)
        first += len(codes)
    if reader:
        reader = replace(reader, noisy_labels=rule, tags=tags)
        pool = _noisy_pool(scan_pool(noisy, reader, classes, pairs), inputs, options, pairs)
    else:
        pool = _unlabeled_pool(inputs, options, pairs)
    pool = pool.with_free_ids(id_hashes(labeled.records) if pool.from_labeled_table else None)
    drawn = known["labeled"] or Labeled(np.arange(len(pool)), pool.labels).with_labels()
    shares = given_shares(settings.shares, classes, drawn)
    task = Task(classes, pairs, inputs.noisy, tables, known, pool, settings.class_names, shares)
    task = replace(task, columns=options.text_columns, descriptions=options.descriptions)
    if not (noisy or known["labeled"] or task.wordings):
        raise InputError(_nameless(task))
    return task.saying(why)


def _cells(table: Table | None) -> Counter[str]:
    return Counter(() if table is None else table.records["label"])


def _check_one_row_a_text(table: Table) -> None:
    """A few texts with two labels are slips. More may be a table with a row for each label."""
    labels = table.records["label"].str.strip().str.lower()
    torn = (labels.groupby(texts := text_hashes(table.records)).transform("nunique") > 1).to_numpy()
    if len(set(texts[torn])) >= max(3, len(set(texts)) / 20):
        raise InputError(
            f"{table.name} gives one text different labels, in {name_rows(table.records[torn])}. "
            "If each row has one of a text's labels, add --multi-label. If they are different "
            "opinions on its one class, add --single-label."
        )


def _nameless(task: Task) -> str:
    """Why the classes' names cannot stand in for labeled rows."""
    if task.pairs or not task.learns_names:
        why = "for pairs of texts" if task.pairs else "with class_names=false"
        return f"--labeled is missing. The classes' names cannot take its place {why}."
    vague = [f'"{name}"' for name in task.classes.unworded(task.descriptions)]
    return (
        f"With no --labeled rows, each class needs a name or a description of its own, in words. "
        f"These have neither: {listing(vague)}. Give --classes a table with "
        "the columns label and description."
    )


def _trusted_tables(
    inputs: Inputs, noisy: Sequence[Part], options: ReadOptions, tags: LabelForm | None = None
) -> tuple[dict[str, Table], bool]:
    """And whether the task's rows are pairs."""
    if inputs.labeled is None:
        empty = pd.DataFrame(columns=ROLES, dtype="string[pyarrow]").assign(**{SUGGESTED: False})
        parts = noisy or parts_of(inputs.pool, "unlabeled", options)
        labeled, pairs = Table(_names(parts), empty, 0, 0), _has_pairs(parts, options)
    else:
        labeled = read_table(inputs.labeled, "labeled", options, None, tags)
        pairs = not is_blank(labeled.records["text_pair"]).all()
    tables = {"labeled": labeled}
    for role, source in (("dev", inputs.dev), ("test", inputs.test)):
        if source is not None:
            tables[role] = read_table(source, role, options, pairs, tags)
    return tables, pairs


def _names(parts: Sequence[Part]) -> str:
    return names_of([part.name for part in parts])


def read_texts(pool: Source, held: Mapping[str, Source], options: ReadOptions) -> Task:
    """A task with only a pool. Texts that are in the `held` tables are left out of it."""
    pairs = _has_pairs(parts_of(pool, "unlabeled", options), options)
    tables = {
        role: read_table(source, role, options, pairs)
        for role, source in held.items()
        if source is not None
    }
    texts = _unlabeled_pool(Inputs(None, pool), options, pairs)
    return Task(Classes([]), pairs, False, tables, {}, texts.with_free_ids())


def require_pool(task: Task) -> None:
    """Refuse a task that gives its method nothing to learn from."""
    where = task.pool.name
    if len(task.usable) == 0:
        flag = "--noisy" if task.noisy else "--unlabeled"
        kind = "without a label" if task.pool.from_labeled_table else "to train on"
        why = " Its texts are all in the dev or test table." if task.leaked.any() else ""
        raise InputError(f"{where} has no text {kind}.{why} Give {flag} a table that has some.")
    if task.noisy and not given(task.usable.labels).any():
        raise InputError(f"{where} has no labels. For unlabeled text, use `raysst rst`.")


def _has_pairs(parts: Sequence[Part], options: ReadOptions) -> bool:
    chunks = (chunk for part in parts for chunk in Reader(options, ("text",)).records(part))
    filled = any(not is_blank(first["text_pair"]).all() for first in islice(chunks, 1))
    return filled or options.pair_column != ReadOptions.pair_column


def _without_no_class(table: Table, options: ReadOptions) -> Table:
    """With --classes, drop rows labeled "other" or the like, unless that is one of them."""
    if not (options.classes and table.parts):
        return table
    classes, labels = Classes(options.classes), table.records["label"]
    outside = [c for c in labels.unique() if all(map(classes.marks_no_class, classes.parts(c)))]
    left_out = labels.isin(outside)
    table.parts[0].notes["left out for belonging to none of the classes"] = int(left_out.sum())
    return replace(table, records=table.records[~left_out])


def _as_given(label: str) -> tuple[str, str]:
    return label, ""


def _required(options: ReadOptions, pairs: bool, *more: str) -> tuple[str, ...]:
    roles = ["text", *more]
    if pairs:
        roles.append("text_pair")
    if options.id_column != ReadOptions.id_column:
        roles.append("id")
    return tuple(roles)


def _noisy_reader(parts: Sequence[Part], options: ReadOptions, pairs: bool) -> Reader:
    if options.voters and options.source_column:
        raise InputError("Give --source-column or --vote-columns, not both.")
    if len(set(map(header_key, options.voters))) < len(options.voters):
        raise InputError("--vote-columns names a column twice. Name each once.")
    if options.voters:
        votes = (f"vote {name}" for name in options.voters)
        return Reader(options, _required(options, pairs, *votes), noisy_labels=_as_given)
    plain = Reader(options, _required(options, pairs, "label"), noisy_labels=_as_given)
    first = next(parts[0].frames(options, plain.required), pd.DataFrame())
    long_format = bool(options.source_column)
    # A `source` column may only say where a text is from. It names voters only if ids repeat.
    if not long_format and "source" in map(header_key, first.columns):
        ids = pd.concat(records["id"] for part in parts for records in plain.records(part))
        long_format = bool(ids[ids != ""].duplicated().any())
    return replace(plain, required=(*plain.required, "source")) if long_format else plain


def _noisy_pool(pool: Pool, inputs: Inputs, options: ReadOptions, pairs: bool) -> Pool:
    advice = "The audit names rows by id. Make them unique, or name the column of each label's "
    repeated = pool.repeated_ids
    if options.id_column != ReadOptions.id_column:  # it may name a ticket that has several texts
        rows = pd.DataFrame({"id": pool.id_hashes, "text": pool.text_hashes})
        repeated = repeated & rows.duplicated(keep=False).to_numpy()
    pool.refuse(repeated, "duplicate ids", advice + "source with --source-column.")
    if inputs.unlabeled is None:
        return pool
    more = _unlabeled_pool(Inputs(None, inputs.unlabeled), options, pairs)
    return pool + more.keeping(~np.isin(more.text_hashes, pool.text_hashes))


def _unlabeled_pool(inputs: Inputs, options: ReadOptions, pairs: bool) -> Pool:
    location = stored_as(inputs.pool)
    same = inputs.pool is inputs.labeled or (location and location == stored_as(inputs.labeled))
    if inputs.pool is None or same:
        parts = parts_of(inputs.labeled, "labeled", options)
        reader = Reader(options, _required(options, pairs, "label"), only_unlabeled=True)
    else:
        parts = parts_of(inputs.pool, "unlabeled", options)
        reader = Reader(options, _required(options, pairs))
    return scan_pool(parts, reader, Classes([]), pairs)
