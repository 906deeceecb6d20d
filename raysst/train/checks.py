"""Summaries of a task, and warnings about what looks wrong but does not stop a run."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from tokenizers import Tokenizer

from raysst.core.labels import NO_LABEL, counts, given, keys, same
from raysst.data.columns import listing
from raysst.data.pool import text_hashes
from raysst.data.records import is_blank, texts_of
from raysst.data.sources import notes_on
from raysst.data.task import Task
from raysst.predict.tokens import TokenizerSpec, encodings, is_cut

_SAMPLE = 2000  # rows of each table that are tokenized


def overview(task: Task) -> list[list[str]]:
    """Each table's role, its rows and the start of its first text."""
    tables = {role: (len(table.records), table.records) for role, table in task.tables.items()}
    tables["noisy" if task.noisy else "unlabeled"] = (len(task.pool), task.pool.sample)
    columns = ["text", "text_pair"] if task.pairs else ["text"]
    rows = []
    for role, (count, records) in tables.items():
        first = records.iloc[0][columns] if count else []
        if role == "noisy" and task.pool.votes:
            role += f" ({len(task.pool.votes):,} votes from {len(task.pool.sources):,} sources)"
        rows.append([role, f"{count:,}", " | ".join(" ".join(text.split())[:60] for text in first)])
    return rows


def class_counts(task: Task) -> list[list[object]]:
    """A header, and for each class its rows in each table."""
    labels = {role: rows.labels for role, rows in task.known.items()}
    if task.noisy:
        labels["noisy"] = task.pool.labels
    sizes = [counts(codes, len(task.classes)) for codes in labels.values()]
    return [["class", *labels], *map(list, zip(task.classes.names, *sizes, strict=True))]


def warnings_for(task: Task, tokenizer: TokenizerSpec | None) -> list[str]:
    counted = [*_table_counts(task), *_pool_counts(task)]
    parts = [part for table in task.tables.values() for part in table.parts]
    found = notes_on([*parts, *(piece.part for piece in task.pool.pieces)])
    found += [f"{what}: {count:,}." for count, what in counted if count]
    others = {role: rows.labels for role, rows in task.known.items() if role != "labeled"}
    for role, labels in (others | {"noisy": task.pool.labels[given(task.pool.labels)]}).items():
        if len(labels) and same(labels, labels[:1]).all():
            found.append(
                f'The {role} table has only one class, "{task.target.written(labels[:1])[0]}".'
            )
    if task.classes.merged:
        merged = [f'"{other}" as "{name}"' for other, name in task.classes.merged.items()]
        found.append(f"Labels that differ only in spelling are one class: {listing(merged)}.")
    too_few = (2, "one or two labeled rows", 50), (1, "one labeled row", 8)
    most, some, shown = too_few[0] if task.target.several else too_few[1]
    sizes = counts(task.known["labeled"].labels, len(task.classes))
    if rare := [task.classes.names[code] for code in np.flatnonzero((sizes > 0) & (sizes <= most))]:
        named = listing(rare, most=shown)
        found.append(f"These classes have {some}, too few to learn them well: {named}.")
    if task.lacking and not task.problem.names:
        found.append(
            f"These classes have no row to learn from: {listing(task.lacking)}. Label some"
            + ", or describe every class in a table for --classes" * (not task.noisy)
            + "."
        )
    if tokenizer is not None:
        found += _unknown_tokens(task, tokenizer.load(), tokenizer.definition)
    return found


def _table_counts(task: Task) -> list[tuple[int, str]]:
    found = []
    hashes = {role: text_hashes(table.records) for role, table in task.tables.items()}
    for role, table in task.tables.items():
        name = table.name.replace("The ", "the ", 1)
        if not (role == "labeled" and task.pool.from_labeled_table):
            found.append((table.without_label, f"Rows of {name} left out for having no label"))
        found.append((table.without_text, f"Rows of {name} left out for an empty text"))
        found += _repeats(hashes[role], task.known[role].labels, name)
        if role != "labeled":
            shared = int(np.isin(hashes[role], hashes["labeled"]).sum())
            found.append((shared, f"Rows of {name} left out of its scores for being labeled rows"))
    return found


def _pool_counts(task: Task) -> list[tuple[int, str]]:
    pool = task.pool
    ids = pool.id_hashes[pool.id_hashes != 0]
    overlap = int(task.overlap.sum()) if task.drops_overlap else 0
    found = [
        (int(pool.empty.sum()), "Pool rows left out for an empty text"),
        (int(task.leaked.sum()), "Pool rows left out for being in the dev or test table"),
        (overlap, "Pool rows left out for being labeled rows too"),
        (len(ids) - len(pd.unique(ids)), "Pool rows that repeat an earlier id"),
        *_repeats(pool.text_hashes[~pool.empty], pool.labels[~pool.empty], "the pool"),
    ]
    if task.noisy:
        unlabeled = int((~given(task.usable.labels)).sum())
        found.append((unlabeled, "Noisy rows with an empty label, treated as unlabeled"))
    return found


def _repeats(hashes: np.ndarray, labels: np.ndarray, name: str) -> list[tuple[int, str]]:
    rows = pd.DataFrame({"text": hashes, "label": keys(labels)})
    repeated = rows[rows["text"].duplicated(keep=False)]
    duplicates = int(repeated["text"].duplicated().sum())
    distinct_labels = repeated[repeated["label"] != NO_LABEL].groupby("text")["label"].nunique()
    return [
        (duplicates, f"Rows of {name} that duplicate an earlier text"),
        (int((distinct_labels > 1).sum()), f"Texts of {name} with conflicting labels"),
    ]


def _samples(task: Task) -> list[tuple[pd.DataFrame, int]]:
    """Evenly spaced rows of each table that has any, with the size of the whole table."""
    tables = [table.records for table in task.tables.values()]
    samples = [(rows.iloc[:: len(rows) // _SAMPLE + 1], len(rows)) for rows in tables]
    return [(rows, size) for rows, size in [*samples, (task.pool.sample, len(task.pool))] if size]


def cut_short(task: Task, spec: TokenizerSpec) -> list[str]:
    """A warning, if an encoder that reads so loses a part of any text."""
    tokenizer, samples = spec.load(), _samples(task)
    count = sum(
        is_cut(tokenizer, *texts_of(rows, task.pairs), spec.chunking).mean() * size
        for rows, size in samples
    )
    about = "About " if any(len(rows) < size for rows, size in samples) else ""
    return [
        f"{about}{round(count):,} of {task.size:,} texts will be cut short, at {spec.limit}. "
        f"To keep more, raise the setting {'max_tokens' if task.pairs else 'chunks'}."
    ] * bool(count)


def _unknown_tokens(task: Task, tokenizer: Tokenizer, definition: str) -> list[str]:
    model, samples = json.loads(definition)["model"], _samples(task)
    # A Unigram model names its unknown token by id, and puts the word-start marker before it.
    unknown = {
        model.get("unk_id"),
        *map(tokenizer.token_to_id, (model.get("unk_token") or "", "▁")),
    }
    found, count = list[str](), 0.0
    for sample, size in samples:
        rows = sample[~is_blank(sample["text"])]
        encoded = encodings(tokenizer, *texts_of(rows, task.pairs))
        for text, row in zip(rows["text"], encoded, strict=True):
            tokens = zip(row.ids, row.special_tokens_mask, strict=True)
            if all(special or token in unknown for token, special in tokens):
                found.append(text)
                count += size / len(sample)
    if not found:
        return []
    about = "about " if any(len(rows) < size for rows, size in samples) else ""
    example = " ".join(found[0].split())[:20]
    return [
        f'Texts that the encoder reads as nothing but unknown tokens, such as "{example}": '
        f"{about}{round(count):,}. It cannot tell them apart. Name a --model that knows their "
        "characters."
    ]


def tokenizer_of(model: str, revision: str | None, max_tokens: int) -> TokenizerSpec | None:
    """A model's tokenizer.json, if it has one. Unlike transformers, this loads no torch."""
    from huggingface_hub import hf_hub_download

    try:
        if Path(model).is_dir():
            path = Path(model, "tokenizer.json")
        else:
            path = Path(hf_hub_download(model, "tokenizer.json", revision=revision))
        return TokenizerSpec(path.read_text("utf-8"), max_tokens)
    except (OSError, ValueError):
        return None
