"""Labeling a table through an endpoint."""

import hashlib
import json
import logging
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.progress import Listener, Stage
from raysst.core.seeds import generator
from raysst.core.storage import StoragePath
from raysst.data.blocks import shards_of, with_ids
from raysst.data.task import Task
from raysst.data.writers import check_target, escaping_formulas, write_table
from raysst.label.journal import Journal, folder_of, journal_in
from raysst.label.prompt import Prompt

log = logging.getLogger("raysst")


@dataclass(frozen=True)
class Remote:
    endpoint: str
    concurrency: int = 32
    limit: int | None = None  # rows, drawn at random
    resume: bool = False

    def check(self, out: StoragePath) -> None:
        """Before the table is read."""
        if not re.fullmatch(
            r"https?://([^/\s]*@)?([\w.-]+|\[[\w:]+\])(:\d{1,5})?([/?]\S*)?", self.endpoint
        ):
            raise InputError("--endpoint takes a URL, such as http://localhost:11434/v1.")
        if find_spec("openai") is None:
            raise InputError("--endpoint needs the openai client: pip install openai")
        if not out.is_local:
            raise InputError("Answers are saved as they come, so --out must be a local file.")
        written = folder_of(out) / "written"
        ours = out.exists() and written.exists() and written.read() == _digest(out)
        if not (ours and self.resume):
            check_target(out)


def label_remotely(
    task: Task, out: StoragePath, model: str, prompt: Prompt, remote: Remote, listener: Listener
) -> tuple[Counter[str], str]:
    """How many rows each cell was given to, and a sentence on what that took."""
    from raysst.label.endpoint import Endpoint, EndpointError

    pool, folder = task.pool, folder_of(out)
    chosen = np.ones(len(pool), bool)
    if remote.limit:  # a larger sample holds the smaller one
        order = generator(0, "limit").permutation(np.flatnonzero(~pool.empty))
        chosen = np.isin(np.arange(len(pool)), order[: remote.limit])
    asked = chosen & ~pool.empty
    wording = json.dumps([prompt.opening, prompt.max_tokens]).encode()
    question = {"model": model, "the question": hashlib.sha256(wording).hexdigest()[:12]}
    try:
        with journal_in(folder, pool.text_hashes[asked], question, remote.resume) as journal:
            endpoint = Endpoint(
                remote.endpoint, model, prompt, remote.concurrency, bool(journal.lines)
            )
            began, before, shown = time.monotonic(), journal.answered, 0.0

            def keep(key: int, label: str, tokens: tuple[int, int]) -> None:
                nonlocal shown
                journal.add(key, label, tokens)
                if time.monotonic() > shown + 1:
                    shown, done = time.monotonic(), f"{journal.answered:,} of {len(journal):,}"
                    line = f"labeled {done} texts, with {journal.tokens.sum():,} tokens"
                    listener(Stage(line, journal.answered / len(journal)))

            try:
                endpoint.ask(_unasked(task, asked, journal), keep)
            except EndpointError as error:
                saved = f" The {journal.lines:,} answers so far are saved: add --resume to go on."
                raise EndpointError(f"{error}{saved * bool(journal.lines)}") from None
            pace = (time.monotonic() - began) / max(journal.answered - before, 1)
            counts = _write(task, chosen, journal, model, out)
            (folder / "written").write(_digest(out))
    finally:
        with suppress(OSError):
            Path(folder.path).rmdir()  # if no answer came
    texts = len(np.unique(pool.text_hashes[~pool.empty]))
    if missing := len(journal) - journal.answered:
        log.warning(
            f"Texts that got no reply: {missing:,}. --resume asks again. {endpoint.fault.said}"
        )
    elif journal.answered == texts:
        folder.remove()
    return counts, _cost(journal, texts, pace)


def _frames(task: Task, chosen: Array) -> Iterator[tuple[pd.DataFrame, Array]]:
    """The chosen rows, and their places in the pool."""
    seen = 0
    for shard in shards_of(task):
        for records in with_ids(shard.piece, shard.first_id):
            places = np.arange(seen, seen := seen + len(records))
            yield records[chosen[places]], places[chosen[places]]


def _unasked(task: Task, asked: Array, journal: Journal) -> Iterator[tuple[int, str, str]]:
    hashes, wanted = task.pool.text_hashes, asked.copy()
    wanted[asked] = ~pd.Series(hashes[asked]).duplicated() & journal.lacks(hashes[asked])
    for records, places in _frames(task, wanted):
        yield from zip(hashes[places].tolist(), records["text"], records["text_pair"], strict=True)


def _write(
    task: Task, chosen: Array, journal: Journal, model: str, out: StoragePath
) -> Counter[str]:
    counts, pool = Counter[str](), task.pool

    def frames() -> Iterator[pd.DataFrame]:
        for records, places in _frames(task, chosen):
            labels, present = np.full(len(places), "", object), ~pool.empty[places]
            labels[present] = journal.labels(pool.text_hashes[places[present]])
            counts.update(labels)
            kept = records[["id", "text", *["text_pair"] * task.pairs]]
            yield kept.assign(label=labels, labelled_by=model).astype("string")

    write_table(escaping_formulas(frames(), out), out)
    return counts


def _cost(journal: Journal, texts: int, pace: float) -> str:
    """`texts` counts the whole table's, and `pace` is the seconds that one takes."""

    def tokens(times: float) -> str:
        read, written = journal.tokens * times
        return f"{read:,.0f} tokens in and {written:,.0f} out" if read else "uncounted tokens"

    sentence = f"{journal.answered:,} different texts took {tokens(1)}."
    if len(journal) < texts:
        whole, minutes = tokens(texts / max(journal.answered, 1)), texts * pace / 60
        sentence += (
            f" The whole table's {texts:,} would take about {whole}, and {minutes:,.1f} minutes. "
            "For the rest, add --resume and leave out --limit."
        )
    return sentence


def _digest(out: StoragePath) -> bytes:
    """A table that raysst wrote, and no one has changed since, may be written anew."""
    with open(out.path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
