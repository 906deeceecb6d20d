"""Views of a text that some baselines train on: an augmented text, or a keyword's context."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import pandas as pd

from raysst.core.errors import InputError
from raysst.core.problem import AUGMENTED, CONCEPTS
from raysst.core.words import is_word, segments
from raysst.data.columns import ReadOptions
from raysst.data.exports import Notes
from raysst.data.pool import text_hashes
from raysst.data.records import Reader, is_blank
from raysst.data.task import Task

MAX_ROWS = 200_000
_CONTEXT = 5  # words on each side of a keyword


def offered(options: ReadOptions) -> set[str]:
    """The views that the user has named a source for."""
    views = {AUGMENTED} if options.augmented_column else set()
    return views | set(CONCEPTS) if options.keywords else views


def check_size(task: Task) -> None:
    if len(task.pool) > MAX_ROWS:
        raise InputError(
            f"{task.pool.name} has {len(task.pool):,} rows, and the limit with augmented texts or "
            f"keywords is {MAX_ROWS:,}. Give a sample."
        )


def with_views(task: Task, options: ReadOptions, wanted: Collection[str]) -> Task:
    if not wanted:
        return task
    check_size(task)
    rows = np.append(task.known["labeled"].rows, np.arange(task.first_pool_row, task.size))
    records = pd.concat([task.tables["labeled"].records, *task.pool.records()]).set_axis(rows)
    texts = {}
    if AUGMENTED in wanted:
        found = pd.concat(_augmented(task, options))
        found = found[~found.index.duplicated()]
        texts[AUGMENTED] = found.reindex(text_hashes(records)).set_axis(rows).dropna()
    if CONCEPTS[0] in wanted:
        for name, keywords in zip(CONCEPTS, _concepts(options.keywords), strict=True):
            texts[name] = records["text"].map(partial(around, keywords)).dropna()
    for name, view in texts.items():
        if view.empty:
            what = "an augmented text" if name == AUGMENTED else f"a keyword of the {name}"
            raise InputError(f"No labeled or pool row has {what}.")
    views = {name: records.loc[view.index].assign(text=view) for name, view in texts.items()}
    return replace(task, views=views)


def around(keywords: re.Pattern[str], text: str) -> str | None:
    """The first keyword in a text, with the words on each side."""
    parts = segments(re.sub("['\u2019.:]", " ", text))  # "I" is a keyword in "I'm"
    edges = list(accumulate(map(len, parts), initial=0))
    spans = [span for span, part in zip(pairwise(edges), parts, strict=True) if is_word(part)]
    ends = set(edges)
    for edge in edges:
        found = keywords.match(text, edge)
        while found and found.end() not in ends:  # a shorter keyword may fit
            found = keywords.match(text, edge, found.end() - 1)
        if found:
            starts = [start for start, _ in spans if start < edge] + [edge]
            stops = [found.end()] + [stop for _, stop in spans if stop > found.end()]
            return text[starts[-_CONTEXT - 1 :][0] : stops[: _CONTEXT + 1][-1]]
    return None


def _concepts(written: str) -> list[re.Pattern[str]]:
    sets = [
        [word.strip() for word in words.split(",") if word.strip()] for words in written.split(";")
    ]
    if len(sets) != 2 or not all(sets):
        raise InputError(
            'co-decomp needs the words of two concepts, such as --keywords "i,my;aspirin,statin".'
        )
    longest_first = (sorted(words, key=len, reverse=True) for words in sets)
    return [re.compile("|".join(map(re.escape, words)), re.I) for words in longest_first]


def _augmented(task: Task, options: ReadOptions) -> Iterator[pd.Series]:
    """The augmented texts, indexed by the hash of the original text."""
    reader = Reader(options, ("text", AUGMENTED))
    for part in (*task.tables["labeled"].parts, *(piece.part for piece in task.pool.pieces)):
        for records in reader.records(replace(part, notes=Notes())):
            records = records[~is_blank(records[AUGMENTED])]
            yield records[AUGMENTED].set_axis(text_hashes(records))
