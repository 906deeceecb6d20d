"""Texts to token ids, and token ids to batches of similar length. No torch here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, Protocol

import numpy as np
from tokenizers import Encoding, Tokenizer

from raysst.core.arrays import Array
from raysst.predict.chunks import Chunking, as_one_text

SPAN = 1024
"""Rows are encoded and scored in spans of this many, so no batch depends on who computes it."""

Tokens = list[Array]
"""One int32 array a row. Each entry is `2 * token id + segment`; a pair's second text is 1."""

BREAK = -1
"""Stands between the tokens of a row's chunks."""

_UNCUT = Chunking()


@dataclass(frozen=True)
class TokenizerSpec:
    """A tokenizer that can travel to a worker with neither files nor transformers."""

    definition: str  # the content of tokenizer.json
    max_tokens: int  # in a chunk
    chunking: Chunking = _UNCUT

    def load(self) -> Tokenizer:
        tokenizer = Tokenizer.from_str(self.definition)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.max_tokens)
        return tokenizer

    def reading(self, chunks: int) -> "TokenizerSpec":
        return replace(self, chunking=replace(self.chunking, most=chunks))

    @property
    def limit(self) -> str:
        """How much of a row is read, in words."""
        most = self.chunking.most
        return f"{most} chunks of " * (most > 1) + f"{self.max_tokens} tokens"


class Corpus(Protocol):
    """Where a member finds its rows, by row number."""

    @property
    def scored(self) -> range:
        """The dev and test rows."""

    def texts(self, rows: Array) -> Any:
        """A DataFrame of their `id`, `text` and `text_pair`."""

    def tokens(self, rows: Array, tokenizer: TokenizerSpec) -> Tokens: ...

    def spans(self, rows: Array) -> list[Array]:
        """These rising rows, in the spans in which they are encoded."""


def tokenize(
    tokenizer: Tokenizer,
    texts: Sequence[str],
    pairs: Sequence[str] | None,
    chunking: Chunking = _UNCUT,
) -> Tokens:
    if chunking.cuts:
        rows = list(map(chunking, texts))
        each = iter(tokenize(tokenizer, [chunk for row in rows for chunk in row], None))
        ended = ([np.append(next(each), np.int32(BREAK)) for _ in row] for row in rows)
        return [np.concatenate(chunks)[:-1] for chunks in ended]
    return [
        2 * np.array(row.ids, np.int32) + (np.array(row.type_ids) == 1).astype(np.int32)
        for row in encodings(tokenizer, texts, pairs)
    ]


def is_cut(
    tokenizer: Tokenizer, texts: Sequence[str], pairs: Sequence[str] | None, chunking: Chunking
) -> Array:
    """Which rows `tokenize` leaves a part out of: beyond the last chunk, or at any chunk's end."""
    cut, rows, pieces = np.zeros(len(texts), bool), np.arange(len(texts)), list(texts)
    if chunking.cuts:
        chunks = list(map(chunking, texts))
        whole = (as_one_text(chunking.cells(text)) for text in texts)
        cut[:] = [sum(map(len, row)) < len(text) for row, text in zip(chunks, whole, strict=True)]
        rows, pieces = np.repeat(rows, list(map(len, chunks))), list(chain.from_iterable(chunks))
    overflows = [bool(row.overflowing) for row in encodings(tokenizer, pieces, pairs)]
    cut[rows[np.array(overflows, bool)]] = True
    return cut


def encodings(
    tokenizer: Tokenizer, texts: Sequence[str], pairs: Sequence[str] | None
) -> Iterator[Encoding]:
    """A few long texts at a time: each is tokenised whole, and only then cut."""
    sizes = np.array([len(text) for text in texts], int) + (
        0 if pairs is None else np.array(list(map(len, pairs)), int)
    )
    starts = np.flatnonzero(np.diff(sizes.cumsum() >> 21, prepend=-1)).tolist()
    for start, stop in pairwise([*starts, len(texts)]):
        inputs: list[Any] = list(texts[start:stop])
        if pairs is not None:
            inputs = _shortened(tokenizer, list(zip(inputs, pairs[start:stop], strict=True)))
        yield from tokenizer.encode_batch_fast(inputs)


def _shortened(tokenizer: Tokenizer, pairs: list[tuple[str, str]]) -> list[tuple[str, ...]]:
    """The tokenizer joins each cut-off piece of one text with each of the other.

    So two long texts lose their ends first. The longer stays so, as it gets any odd token.
    """
    truncation: Any = tokenizer.truncation
    most, shortened = truncation["max_length"], list[tuple[str, ...]](pairs)
    long = [at for at, pair in enumerate(pairs) if min(map(len, pair)) >= 8 * most]
    if long:
        uncut = Tokenizer.from_str(tokenizer.to_str())  # a copy: other threads use the first
        uncut.no_truncation()
    for at in long:
        whole: list[Any] = [uncut.encode(text, add_special_tokens=False) for text in pairs[at]]
        kept = [most + 32 * (1 + (len(one) > len(other))) for one, other in (whole, whole[::-1])]
        shortened[at] = tuple(
            text[: tokens.token_to_chars(count)[1]] if count < len(tokens) else text
            for text, tokens, count in zip(pairs[at], whole, kept, strict=True)
        )
    return shortened


def chunks_in(row: Array) -> Tokens:
    return [chunk[chunk != BREAK] for chunk in np.split(row, np.flatnonzero(row == BREAK))]


def spans(rows: Array) -> list[Array]:
    return [rows[start : start + SPAN] for start in range(0, len(rows), SPAN)]


def lengths_of(tokens: Tokens) -> Array:
    return np.fromiter(map(len, tokens), np.int64, len(tokens))


def within_budget(lengths: Array, budget: int, snug: bool = False) -> Iterator[Array]:
    """Positions in batches, longest rows first, each at most `budget` tokens once padded.

    A `snug` batch ends where the rows get much shorter, if it has a fifth of its budget by then.
    """
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        longest = max(1, int(lengths[order[start]]))
        size = max(1, budget // longest)
        if snug:
            size = max(1, size // 5, int((lengths[order[start:][:size]] >= 0.85 * longest).sum()))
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
