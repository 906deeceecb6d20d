"""Has the traffic changed? Three tests compare new rows with rows of the training pool."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

from raysst.core.arrays import Array

LEVEL = 0.01
"""Of each test. Three at this level leave room under one false alarm in 20."""
_UNUSUAL = 0.05  # the share of the earlier rows that count as far from the others


def text_shift(before: Array, now: Array) -> dict[str, Any]:
    """A classifier two-sample test (Lopez-Paz and Oquab 2017), on the two samples' features."""
    features = scale(np.vstack([before, now]).astype(float))
    is_new = np.arange(len(features)) >= len(before)
    # A heavy penalty: a shift is usually along a few directions, among hundreds.
    model = RidgeClassifier(len(features), class_weight="balanced")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_predict(model, features, is_new, cv=folds, method="decision_function")
    pairs = len(before) * len(now)
    auroc = float(stats.mannwhitneyu(scores[is_new], scores[~is_new]).statistic / pairs)
    # Each row is scored by a model of the others, which doubles the usual variance.
    p = float(stats.norm.sf(auroc, 0.5, np.sqrt(2 * (len(features) + 1) / (12 * pairs))))
    return {"drifted": p < LEVEL, "auroc": auroc, "p": p}


def share_shift(before: Array, now: Array, names: Sequence[str]) -> dict[str, Any]:
    """Fisher's exact test for each class, with Bonferroni's correction. Each is (n, classes)."""
    found = {}
    for name, old, new in zip(names, before.T > 0, now.T > 0, strict=True):
        p = min(1.0, _fisher(old, new) * len(names))
        found[name] = {"before": float(old.mean()), "now": float(new.mean()), "p": p}
    moved = sorted(
        (name for name in names if found[name]["p"] < LEVEL), key=lambda k: found[k]["p"]
    )
    return {"drifted": bool(moved), "moved": moved, "classes": found}


def novelty(before: Array, now: Array) -> tuple[dict[str, Any], Array]:
    """Fisher's exact test on the rows far from all earlier ones. Also each new row's distance.

    It finds a small part of foreign texts, which hardly moves a classifier's AUROC.
    """
    centre = np.vstack([before, now]).mean(0)
    nearest = NearestNeighbors(n_neighbors=5, metric="cosine").fit(before - centre)
    old, new = (nearest.kneighbors(rows)[0].mean(1) for rows in (None, now - centre))
    far = [rows > np.quantile(old, 1 - _UNUSUAL) for rows in (old, new)]
    p = _fisher(far[0], far[1], "less")
    shares = {"before": float(far[0].mean()), "now": float(far[1].mean())}
    return {"drifted": p < LEVEL, **shares, "p": p}, new


def drift_between(
    before: Array, now: Array, labels: Sequence[Array], names: Sequence[str]
) -> tuple[dict[str, Any], Array]:
    """From both samples' features and predicted `labels`. Also the new rows' distances."""
    outliers, distances = novelty(before, now)
    shares = share_shift(labels[0], labels[1], names)
    tests = {"texts": text_shift(before, now), "outliers": outliers, "shares": shares}
    return {"drifted": any(test["drifted"] for test in tests.values())} | tests, distances


def _fisher(before: Array, now: Array, alternative: str = "two-sided") -> float:
    """The p-value of Fisher's exact test on the two samples' shares of true rows."""
    table = [[rows.sum(), (~rows).sum()] for rows in (before, now)]
    return float(stats.fisher_exact(table, alternative).pvalue)
