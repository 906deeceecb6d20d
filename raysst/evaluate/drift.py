"""Has the traffic changed? Four tests compare new rows with rows of the training pool.

Copies of a text are one draw from the traffic, however often a table lists it. So each test's
sample sizes are divided by a design effect (Rao and Scott 1981), which is 1 with no copies.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

from raysst.core.arrays import Array

LEVEL = 0.01
"""Of each test. Four at this level leave room under one false alarm in 20."""
_UNUSUAL = 0.05  # the share of the earlier rows that count as far from the others
FEWEST = 20
"""Draws in each sample."""
_NEIGHBOURS = 5
_STOCK_SHARE, _STOCK_TIMES = 0.05, 10  # of a table's rows, and of its usual copies of a text
_MORE_EMPTY = 0.05  # a smaller rise in the share of empty texts is no drift, in any sample size


@dataclass(frozen=True)
class Samples:
    """The earlier rows, and then the new ones."""

    is_new: Array
    draws: Array  # numbered from 0. Copies share a number, in either sample

    @classmethod
    def of(cls, is_new: Array, groups: Array) -> "Samples":
        """A stock message is sent anew each time, so a flood of one is as many draws."""
        rows = pd.DataFrame({"new": is_new, "group": groups})
        stock, usual = np.zeros(len(rows), bool), np.ones(len(rows), int)
        for _, sample in rows.groupby("new"):
            copies = sample["group"].value_counts()
            usual[sample.index] = median = int(copies.median()) if len(copies) >= FEWEST else 1
            many = copies >= max(_STOCK_SHARE * len(sample), _STOCK_TIMES * median)
            stock |= np.isin(groups, copies.index[many])
        sending = 2 * (rows.groupby(["new", "group"]).cumcount() // usual) + is_new
        return cls(is_new, rows.groupby(["group", sending * stock]).ngroup().to_numpy())

    def design_effect(self, values: Array) -> float:
        """How much copies raise the variance of the difference in the samples' mean `values`.

        Equal values stand in where that is more, since few draws may lack a rare value.
        """
        signed = np.where(self.is_new, 1 / self.is_new.sum(), -1 / (~self.is_new).sum())
        effects = [
            np.square(np.bincount(self.draws, terms)).sum() / np.square(terms).sum()
            for terms in (signed, signed * (values - values.mean()))
            if terms.any()
        ]
        return float(max(1, *effects))

    def shares(self, marked: Array, alternative: str = "two-sided") -> dict[str, float]:
        """Each sample's share of marked rows, and the p-value of Fisher's exact test on them."""
        before, now = marked[~self.is_new], marked[self.is_new]
        table = np.array([[rows.sum(), (~rows).sum()] for rows in (before, now)])
        test = stats.fisher_exact((table / self.design_effect(marked)).round(), alternative)
        return {"before": float(before.mean()), "now": float(now.mean()), "p": float(test.pvalue)}


def text_shift(features: Array, samples: Samples) -> dict[str, Any]:
    """A classifier two-sample test (Lopez-Paz and Oquab 2017)."""
    features = scale(features.astype(float))
    is_new, scores = samples.is_new, np.zeros(len(features))
    folds = GroupKFold(5, shuffle=True, random_state=0).split(features, groups=samples.draws)
    for learned, held in folds:
        # A heavy penalty: a shift is usually along a few directions, among hundreds.
        model = RidgeClassifier(len(features), class_weight="balanced")
        model.fit(features[learned], is_new[learned])
        scores[held] = model.decision_function(features[held])
    pairs = is_new.sum() * (~is_new).sum()
    auroc = float(stats.mannwhitneyu(scores[is_new], scores[~is_new]).statistic / pairs)
    # Each row is scored by a model of the others, which doubles the usual variance.
    variance = 2 * (len(scores) + 1) / (12 * pairs) * samples.design_effect(stats.rankdata(scores))
    p = float(stats.norm.sf(auroc, 0.5, np.sqrt(variance)))
    return {"drifted": p < LEVEL, "auroc": auroc, "p": p}


def share_shift(labels: Array, samples: Samples, names: Sequence[str]) -> dict[str, Any]:
    """Fisher's exact test for each column of `labels`, with Bonferroni's correction."""
    found = {name: samples.shares(has) for name, has in zip(names, labels.T > 0, strict=True)}
    for test in found.values():
        test["p"] = min(1.0, test["p"] * len(names))
    moved = sorted(
        (name for name in names if found[name]["p"] < LEVEL), key=lambda k: found[k]["p"]
    )
    return {"drifted": bool(moved), "moved": moved, "classes": found}


def novelty(features: Array, samples: Samples) -> tuple[dict[str, Any], Array]:
    """Fisher's exact test on the rows far from all earlier ones. Also each new row's distance.

    It finds a small part of foreign texts, which hardly moves a classifier's AUROC.
    """
    centred, is_new = features - features.mean(0), samples.is_new
    draws, earlier = np.unique(samples.draws[~is_new], return_index=True)
    search = NearestNeighbors(n_neighbors=_NEIGHBOURS + 1, metric="cosine").fit(centred[earlier])
    nearest, which = search.kneighbors(centred)
    others = np.where(draws[which] == samples.draws[:, None], np.inf, nearest)
    distances = np.sort(others)[:, :_NEIGHBOURS].mean(1)
    found = samples.shares(distances > np.quantile(distances[~is_new], 1 - _UNUSUAL), "less")
    return {"drifted": found["p"] < LEVEL, **found}, distances[is_new]


def empty_shift(before: tuple[int, int], now: tuple[int, int]) -> dict[str, Any]:
    """Fisher's exact test on each table's rows with no text, and those with one."""
    p = float(stats.fisher_exact([before, now], "less").pvalue)
    old, new = (rows[0] / sum(rows) for rows in (before, now))
    drifted = p < LEVEL and new - old >= _MORE_EMPTY
    return {"drifted": drifted, "rows": now[0], "before": old, "now": new, "p": p}


def drift_between(
    before: Array,
    now: Array,
    labels: Sequence[Array],
    names: Sequence[str],
    samples: Samples | None = None,
) -> tuple[dict[str, Any], Array]:
    """From both samples' features, predicted `labels` and copies. Also the new rows' distances."""
    features = np.vstack([before, now])
    rows = np.arange(len(features))
    samples = samples or Samples(rows >= len(before), rows)
    outliers, distances = novelty(features, samples)
    shares = share_shift(np.vstack(labels), samples, names)
    tests = {"texts": text_shift(features, samples), "outliers": outliers, "shares": shares}
    return {"drifted": any(test["drifted"] for test in tests.values())} | tests, distances
