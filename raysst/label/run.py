"""A table of texts in, a table of model-labelled texts out."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysst.core.errors import InputError
from raysst.core.labels import strata
from raysst.core.progress import Listener, Stage
from raysst.core.storage import StoragePath
from raysst.data.columns import ReadOptions
from raysst.data.forms import form_of
from raysst.data.label_sets import classes_type
from raysst.data.loading import read_table, read_texts, require_pool
from raysst.data.records import is_blank
from raysst.data.sources import Source
from raysst.data.task import Task
from raysst.data.writers import check_target, escaping_formulas, write_table
from raysst.label.prompt import Prompt
from raysst.label.remote import Remote, label_remotely


@dataclass(frozen=True)
class Request:
    model: str
    classes: Mapping[str, str]  # each one's description, which may be empty
    instruction: str | None = None
    examples: Source = None
    max_tokens: int | None = None
    remote: Remote | None = None


@dataclass(frozen=True)
class Labelled:
    rows: int
    counts: dict[str, int]  # by class
    empty: int
    cost: str


def label(
    source: Source,
    out: StoragePath,
    reading: ReadOptions,
    request: Request,
    gpus: int | None = None,
    address: str | None = None,
    listener: Listener = lambda _: None,
) -> Labelled:
    remote = request.remote
    remote.check(out) if remote else check_target(out)
    task = read_texts(source, {}, reading)
    require_pool(task)
    task.pool.refuse(task.pool.repeated_ids, "duplicate ids", "Make them unique.")
    prompt, cost = _prompt(request, reading, task.pairs), ""
    listener(Stage("starting", 0))
    if remote:
        cells, cost = label_remotely(task, out, request.model, prompt, remote, listener)
    else:
        cells = _label_here(task, out, request.model, prompt, gpus, address, listener)
    labels = prompt.classes.target.encode(prompt.classes.known_in(np.array(list(cells), object)))
    counts = (np.array(list(cells.values())) @ labels).astype(int).tolist()
    return Labelled(cells.total(), dict(zip(request.classes, counts, strict=True)), cells[""], cost)


def _prompt(request: Request, reading: ReadOptions, pairs: bool) -> Prompt:
    """The examples' cells may show that a row has several labels."""
    tables = {}
    if request.examples is not None:
        tables["labeled"] = read_table(request.examples, "labeled", reading, pairs)
    cells = Counter(cell for table in tables.values() for cell in table.records["label"])
    form, _ = form_of(cells, Counter(), reading, "The table of examples")
    several = form.several
    if several and not request.remote:
        raise InputError("Several labels a row need a model behind --endpoint.")
    classes = classes_type(several)(list(request.classes), "the classes given", form)
    target, examples = classes.target, list[tuple[str, str, list[str]]]()
    for table in tables.values():
        labels = classes.encode(table.records, table.name)
        firsts = np.unique(strata(labels), return_index=True)[1]
        rows, labels = table.records.iloc[firsts], labels[firsts]
        examples += zip(rows["text"], rows["text_pair"], target.listed(labels), strict=True)
    usual = "Which classes does" if several else "Which class does"
    instruction = request.instruction or f"{usual} this text belong to?"
    max_tokens = request.max_tokens or (1000 if request.remote else 128)
    return Prompt(classes, list(request.classes.values()), instruction, examples, max_tokens)


def _label_here(
    task: Task,
    out: StoragePath,
    name: str,
    prompt: Prompt,
    gpus: int | None,
    address: str | None,
    listener: Listener,
) -> Counter[str]:
    """With a model that Ray's workers load. Returns how many rows each cell was given to."""
    from raysst.engine.mapping import pool_mapped_by
    from raysst.engine.session import session
    from raysst.label.language import LanguageModel, Question

    words = {name: name.replace("_", " ") for name in prompt.classes.names}
    examples = [(f"{text} {pair}", words[labels[0]]) for text, pair, labels in prompt.examples]
    asked = prompt.instruction, examples, prompt.max_tokens, prompt.descriptions
    model, counts = LanguageModel(name, Question(list(words.values()), *asked)), Counter[str]()

    def frames(mapped: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for rows in mapped:
            blank = is_blank(rows["text"])
            labels = np.array([*words, ""], object)[rows["code"].mask(blank, -1)]
            counts.update(labels)
            done = counts.total()
            listener(Stage(f"labeled {done:,} of {len(task.pool):,} rows", done / len(task.pool)))
            kept = rows[["id", "text", *["text_pair"] * task.pairs]].assign(label=labels)
            confidence = rows["confidence"].astype(float).mask(blank).round(6)
            yield kept.astype("string").assign(confidence=confidence, labelled_by=name)

    with session(address), pool_mapped_by(model, task, gpus) as mapped:
        write_table(escaping_formulas(frames(mapped), out), out)
    return counts
