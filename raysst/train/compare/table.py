"""From the trials' results to one table, and its files."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import monte_carlo_test

from raysst.core.arrays import Array
from raysst.core.settings import LABELS_ONLY
from raysst.core.storage import StoragePath
from raysst.core.target import Target
from raysst.evaluate import plots

_TRIAL_COLUMNS = ["method", "seed", "status", "macro_f1", "accuracy", "seconds", "error"]
_DEV = "dev_macro_f1"


def trials_table(results: list[dict[str, Any]]) -> pd.DataFrame:
    rows = [
        result | {"status": "failed" if "error" in result else "finished"} for result in results
    ]
    ranked = all(_DEV in result or "error" in result for result in results)
    return pd.DataFrame(rows, columns=_TRIAL_COLUMNS + [_DEV] * ranked)


def paired_p(ours: Sequence[Any], theirs: Sequence[Any], target: Target) -> float:
    """How often swapping two methods' answers on random rows gives so large a gap in macro-F1.

    Each has, for each seed, the rows, labels and predictions. A row is swapped in all or in none.
    """
    rows, f1 = np.unique([seed[0] for seed in ours]), target.macro_f1
    seeds = [
        (np.searchsorted(rows, scored), *map(np.array, (labels, first, second)))
        for (scored, labels, first), (_, _, second) in zip(ours, theirs, strict=True)
    ]

    def gap(swapped: Array) -> float:
        total = 0.0
        for places, labels, first, second in seeds:
            mixed = np.where(swapped[places], second.T, first.T).T
            total += f1(labels, mixed) - f1(labels, first + second - mixed)
        return abs(total)

    def draw(size: tuple[int, int]) -> Array:
        return rng.integers(2, size=size, dtype=bool)

    rng, none = np.random.default_rng(0), np.zeros(len(rows), bool)
    test = monte_carlo_test(
        none,
        draw,
        lambda own: gap(own > 0),
        n_resamples=999,
        alternative="greater",
        vectorized=False,
        batch=20,
    )
    return float(test.pvalue)


def p_values(results: list[dict[str, Any]], target: Target) -> dict[str, float]:
    """Each method against labels-only, on the seeds that both finished."""
    answers = {
        (trial["method"], trial["seed"]): trial["rows"] for trial in results if "rows" in trial
    }
    pairs = defaultdict(list)
    for (method, seed), rows in answers.items():
        if method != LABELS_ONLY and (LABELS_ONLY, seed) in answers:
            pairs[method].append((rows, answers[LABELS_ONLY, seed]))
    sides = {method: zip(*seeds, strict=True) for method, seeds in pairs.items()}
    return {method: paired_p(ours, theirs, target) for method, (ours, theirs) in sides.items()}


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, the best first: on the dev rows, if any. Seeds pair differences."""
    plain = trials[trials["method"] == LABELS_ONLY].set_index("seed")["macro_f1"]
    paired = trials.assign(
        difference=trials["macro_f1"] - trials["seed"].map(plain),
        failed=trials["status"] == "failed",
    )
    table = paired.groupby("method", sort=False).agg(
        macro_f1=("macro_f1", "mean"),
        spread=("macro_f1", "std"),
        difference=("difference", "mean"),
        difference_spread=("difference", "std"),
        accuracy=("accuracy", "mean"),
        seconds=("seconds", "mean"),
        finished=("macro_f1", "count"),
        failed=("failed", "sum"),
    )
    if _DEV in trials:
        table[_DEV] = trials.groupby("method")[_DEV].mean()
    return table.sort_values(
        _DEV if _DEV in table else "macro_f1", ascending=False, kind="stable"
    ).reset_index()


def write_tables(results: list[dict[str, Any]], target: Target, out: StoragePath) -> pd.DataFrame:
    trials = trials_table(results)
    table = summary(trials)
    table["p"] = table["method"].map(p_values(results, target)).astype(float)
    (out / "trials.csv").write(trials.to_csv(index=False).encode())
    (out / "compare.svg").write(plots.comparison(table, trials, LABELS_ONLY))
    points = [
        (result["method"], step, *point)
        for result in results
        for step, point in enumerate(result.get("drift", ()))
    ]
    if points:
        curves = pd.DataFrame(points, columns=["method", "step", "pseudo_labels", "macro_f1"])
        means = curves.groupby(["method", "step"], sort=False).mean().reset_index()
        (out / "drift.svg").write(plots.drift(means))
    (out / "compare.csv").write(table.to_csv(index=False).encode())
    return table
