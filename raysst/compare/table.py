"""From the trials' results to one table, and its files."""

from typing import Any

import pandas as pd

from raysst.methods.baselines.labels_only import LABELS_ONLY
from raysst.runs import plots
from raysst.storage import Place

_TRIAL_COLUMNS = ["method", "seed", "status", "macro_f1", "accuracy", "seconds", "error"]


def trials_table(results: list[dict[str, Any]]) -> pd.DataFrame:
    rows = [own | {"status": "failed" if "error" in own else "finished"} for own in results]
    return pd.DataFrame(rows, columns=_TRIAL_COLUMNS)


def summary(trials: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, the best first. Differences from labels-only are paired by seed."""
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
    return table.sort_values("macro_f1", ascending=False, kind="stable").reset_index()


def write_tables(results: list[dict[str, Any]], out: Place) -> pd.DataFrame:
    trials = trials_table(results)
    table = summary(trials)
    (out / "trials.csv").write(trials.to_csv(index=False).encode())
    (out / "compare.svg").write(plots.comparison(table, trials, LABELS_ONLY))
    points = [
        (own["method"], step, *point)
        for own in results
        for step, point in enumerate(own.get("drift", ()))
    ]
    if points:
        curves = pd.DataFrame(points, columns=["method", "step", "pseudo_labels", "macro_f1"])
        means = curves.groupby(["method", "step"], sort=False).mean().reset_index()
        (out / "drift.svg").write(plots.drift(means))
    (out / "compare.csv").write(table.to_csv(index=False).encode())
    return table
