"""Texts to token ids, and token ids to batches of similar length. No torch here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from tokenizers import Tokenizer

from raysst.model.lesson import Array

SPAN = 1024
"""Rows are encoded and scored in spans of this many, so no batch depends on who computes it."""

Tokens = list[Array]
"""One int32 array a row. Each entry is `2 * token id + segment`; a pair's second text is 1."""


@dataclass(frozen=True)
class Vocabulary:
    """A tokenizer that can travel to a worker with neither files nor transformers."""

    definition: str  # the content of tokenizer.json
    max_tokens: int

    def tokenizer(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.definition)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)
        return tokenizer


class Corpus(Protocol):
    """Where a member finds its rows, by row number."""

    @property
    def first_pool_row(self) -> int: ...

    def tokens(self, rows: Array, vocabulary: Vocabulary) -> Tokens: ...

    def spans(self, rows: Array | None = None) -> list[Array]:
        """These rising rows, or all, in the spans in which they are encoded."""


def tokenize(tokenizer: Tokenizer, texts: Sequence[str], pairs: Sequence[str] | None) -> Tokens:
    inputs = list(texts) if pairs is None else list(zip(texts, pairs, strict=True))
    return [
        2 * np.array(row.ids, np.int32) + (np.array(row.type_ids) == 1).astype(np.int32)
        for row in tokenizer.encode_batch_fast(inputs)
    ]


def spans(rows: Array) -> list[Array]:
    return [rows[start : start + SPAN] for start in range(0, len(rows), SPAN)]


def lengths_of(tokens: Tokens) -> Array:
    return np.fromiter(map(len, tokens), np.int64, len(tokens))


def within_budget(lengths: Array, budget: int) -> Iterator[Array]:
    """Positions in batches, longest rows first, each at most `budget` tokens once padded."""
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        size = max(1, budget // max(1, int(lengths[order[start]])))
        yield order[start : start + size]
        start += size


def training_batches(lengths: Array, size: int, rng: np.random.Generator) -> list[Array]:
    """One epoch of positions: shuffled, yet of similar length within a batch."""
    order = rng.permutation(len(lengths))
    batches: list[Array] = []
    for start in range(0, len(order), 32 * size):
        window = order[start : start + 32 * size]
        window = window[np.argsort(lengths[window], kind="stable")]
        batches += np.array_split(window, -(-len(window) // size))
    return [batches[index] for index in rng.permutation(len(batches))]
