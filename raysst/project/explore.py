"""Looking through the pool: by a query, or by its clusters."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer

from raysst.core.arrays import Array, unit
from raysst.core.words import words
from raysst.predict.tokens import spans
from raysst.project.rows import Rows
from raysst.project.vectors import Vectors

_GROUPS, _ROWS_A_GROUP, _CLUSTERED = 25, 10, 5000
_KEYWORDS, _TYPICAL, _CHARACTERS = 6, 3, 2000
_MOST_TERMS = 20


def search(query: str, count: int, open_: Array, rows: Rows, vectors: Vectors) -> pd.DataFrame:
    """Up to half hold every word of the query. The rest are the nearest in meaning."""
    holds, likeness = open_, np.full(len(rows), -1.0)
    for term in re.findall(r'"([^"]+)"|(\S+)', query)[:_MOST_TERMS]:
        found = (
            pc.match_substring(
                pa.array(rows.table[name].iloc[holds]), "".join(term), ignore_case=True
            )
            for name in ("text", "text_pair")
        )
        holds = holds[np.asarray(pc.or_(*found), bool)]
    if len(known := open_[vectors.known[open_]]):
        centre = vectors.matrix[known[:: len(known) // _CLUSTERED + 1]].mean(0)
        wanted = unit(vectors.of_texts([query])[0] - centre)
        for span in spans(known):
            likeness[span] = unit(vectors.matrix[span] - centre) @ wanted
    order = open_[np.argsort(-likeness[open_], kind="stable")]
    by_words = order[np.isin(order, holds)][: -(-count // 2)]
    others = order[~np.isin(order, by_words) & (vectors.known[order] | np.isin(order, holds))]
    chosen = np.append(by_words, others[: count - len(by_words)])
    return rows.texts(chosen).assign(found_by=np.where(np.isin(chosen, holds), "words", "meaning"))


@dataclass(frozen=True)
class Clusters:
    """k-means on a sample of the encoded rows."""

    centre: Array
    means: KMeans
    sizes: Array  # pool rows, copies and all
    keywords: list[list[str]]
    central: list[Array]  # each one's sampled rows, the most typical first

    @classmethod
    def of(cls, rows: Rows, vectors: Vectors, seed: int) -> "Clusters | None":
        known = rows.draw[vectors.known[rows.draw]]
        if not len(sample := known[:_CLUSTERED]):
            return None
        points = unit(vectors.matrix[sample] - (centre := vectors.matrix[sample].mean(0)))
        count = np.clip(len(np.unique(points, axis=0)) // _ROWS_A_GROUP, 1, _GROUPS)
        means = KMeans(int(count), max_iter=30, random_state=seed).fit(points)
        copies = np.bincount(rows.groups)[rows.groups[known]]
        each = [means.predict(unit(vectors.matrix[span] - centre)) for span in spans(known)]
        sizes = np.bincount(np.concatenate(each), copies, count).astype(int)
        order = np.argsort(means.transform(points).min(1), kind="stable")
        central = [sample[order][means.labels_[order] == k] for k in range(count)]
        texts = rows.table["text"].iloc[sample].str[:_CHARACTERS]
        return cls(centre, means, sizes, _keywords(texts, means.labels_, count), central)

    def table(self, labeled: Array, rows: Rows, vectors: Vectors) -> pd.DataFrame:
        """First those that a random draw of as many labels would least often miss so much."""
        counts = np.zeros(len(self.sizes), int)
        if len(labeled):
            own = self.means.predict(unit(vectors.matrix[labeled] - self.centre))
            counts = np.bincount(own, minlength=len(counts))
        unlabeled = (own[~np.isin(own, labeled)] for own in self.central)
        typical = [rows.texts(own[:_TYPICAL]) for own in unlabeled]
        table = {
            "size": self.sizes,
            "labeled": counts,
            "chance": stats.binom.cdf(counts, len(labeled), self.sizes / self.sizes.sum()),
            "keywords": self.keywords,
            "ids": [own["id"].tolist() for own in typical],
            "texts": [own["text"].tolist() for own in typical],
        }
        found = pd.DataFrame(table)[self.sizes > 0]
        return found.sort_values(["chance", "size"], ascending=[True, False], ignore_index=True)


def _keywords(texts: pd.Series, clusters: Array, count: int) -> list[list[str]]:
    """The words that add most to each cluster's divergence from the whole."""
    counter = CountVectorizer(tokenizer=words, token_pattern=None, binary=True)
    try:
        holds = counter.fit_transform(texts)
    except ValueError:  # no text has a word
        return [[] for _ in range(count)]
    terms, usual, found = counter.get_feature_names_out(), np.ravel(holds.mean(0)), []
    for inside in clusters == np.arange(count)[:, None]:
        share = np.ravel(holds[inside].sum(0)) / max(inside.sum(), 1)
        gain = share * np.log((share + 0.01) / (usual + 0.01)) * (1 - usual)
        found.append([str(terms[at]) for at in np.argsort(-gain)[:_KEYWORDS] if gain[at] > 0])
    return found
