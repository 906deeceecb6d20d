"""Duplicate and near-duplicate texts: retweets, templates and quoted replies."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
from xxhash import xxh3_64_intdigest

from raysst.core.arrays import Array
from raysst.core.words import words

MOST_COMPARED = 100_000
"""How many distinct texts are searched for near-duplicates. Later ones must match exactly."""

_CHARACTERS = 1200  # compared in each text: an encoder reads little further
_MAX_DOCUMENT_FREQUENCY = 200  # a term in more texts than this is ignored
_MIN_COSINE = 0.6  # of two near-duplicates, over IDF-weighted unigrams and bigrams
_MIN_CONTAINMENT = 0.9  # the share of a text's weight that a text quoting it must hold
_SHORT = 9  # a text with no more terms than this never counts as quoted
_IGNORED = re.compile(
    r"^rt\b|(https?://|www\.)[!-~]+|(?<![!-~])[!-~]*@\w[!-~]*"  # ASCII, as no space need follow
    r"|['\u2019.,:;]",  # which ICU would keep within a word
    re.ASCII,
)


def wordings(records: pd.DataFrame) -> Iterator[str]:
    """Each row's words, without case, punctuation, links and handles."""
    for text in records["text"].str[:_CHARACTERS] + " " + records["text_pair"].str[:_CHARACTERS]:
        plain = unicodedata.normalize("NFKC", text).casefold().strip()
        yield " ".join(words(_IGNORED.sub(" ", plain))) or plain


def wording_hashes(texts: Iterable[str]) -> Array:
    """Saved models identify their training rows by these hashes, so they must not change.

    They leave out the spaces, which a later ICU's dictionaries may put elsewhere.
    """
    letters = (text.replace(" ", "").encode() for text in texts)
    return np.fromiter(map(xxh3_64_intdigest, letters), np.uint64)


def groups_in(records: pd.DataFrame) -> Array:
    """For each row, the first row of its group of copies. A column `text_pair` may be absent."""
    return copies_among([records if "text_pair" in records else records.assign(text_pair="")], 0)[0]


def copies_among(tables: Iterable[pd.DataFrame], chained: int) -> tuple[Array, Array]:
    """For each row of these tables, the first row of its group, and the hash of its wording.

    Groups are transitive among the first `chained` rows. A later row joins only the earliest text
    that it resembles, because a large pool would otherwise chain a whole class together.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components
    from sklearn.feature_extraction import FeatureHasher

    hasher = FeatureHasher(1 << 22, input_type="string", dtype=np.float32, alternate_sign=False)
    hashes, terms, compared = [np.empty(0, np.uint64)], [], set[int]()
    for records in tables:
        texts = list(wordings(records))
        hashes.append(wording_hashes(texts))
        distinct = dict(zip(hashes[-1].tolist(), texts, strict=True))
        new = (key for key in distinct if key not in compared)
        if keys := list(islice(new, MOST_COMPARED - len(compared))):
            compared.update(keys)
            terms.append(hasher.transform(_ngrams(distinct[key]) for key in keys))
    every = np.concatenate(hashes)
    wording, distinct_hashes = pd.factorize(every)
    if not terms:
        return wording, every
    earlier, later = np.unique(np.sort(_near_pairs(sparse.vstack(terms)), axis=0), axis=1)
    is_earliest = ~pd.Series(later).duplicated().to_numpy()
    linked = (later <= wording[:chained].max(initial=-1)) | is_earliest
    links = sparse.coo_array(
        (np.ones(linked.sum()), (earlier[linked], later[linked])), (len(distinct_hashes),) * 2
    )
    components = connected_components(links, directed=False)[1][wording]
    _, rows, group = np.unique(components, return_index=True, return_inverse=True)
    return rows[group], every


def _ngrams(wording: str) -> set[str]:
    """Unigrams and bigrams, and "" so that no set is empty."""
    terms = wording.split(" ")
    return {*terms, *map(" ".join, pairwise(terms)), ""}


def _near_pairs(terms: Any) -> Array:
    """(2, n): the pairs of rows that are similar, or of which one quotes the other."""
    from scipy import sparse

    count, sizes = terms.shape[0], np.diff(terms.indptr)
    _, columns, texts = np.unique(terms.indices, return_inverse=True, return_counts=True)
    # A term in only one text is often a name or number in a template, so it counts for half.
    idf = np.log((count + 1) / texts) * np.where(texts == 1, 0.5, texts <= _MAX_DOCUMENT_FREQUENCY)
    weights = idf[columns]
    weighted, present = (
        sparse.csr_array((values, columns, terms.indptr), copy=True)
        for values in (weights, 1.0 * (weights > 0))
    )
    weighted.eliminate_zeros()
    present.eliminate_zeros()
    totals, by_term, pairs = weighted.sum(1), present.T.tocsr(), []
    rare = np.diff(present.indptr)
    for start in range(0, count, 1000):
        shared = (weighted[start : start + 1000] @ by_term).tocoo()
        row, other = shared.row + start, shared.col
        alike = shared.data >= _MIN_COSINE * np.sqrt(totals[row] * totals[other])
        quoted = (shared.data >= _MIN_CONTAINMENT * totals[row]) & (sizes[row] > _SHORT)
        near = (alike | quoted) & (rare[row] > 2) & (row != other)
        pairs.append(np.stack([row[near], other[near]]))
    return np.hstack(pairs)
