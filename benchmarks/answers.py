"""`count` and `--recall` over many draws of random labels, on frozen features."""

import logging
import os
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import raysst
from benchmarks.honesty.features import cached_encoder
from benchmarks.measure import record
from benchmarks.names import classes_of
from benchmarks.tasks import Case, cases_in, parser_of
from raysst.evaluate.counting import Validation

_CAUGHT = {"ade": "adverse", "sms": "spam"}
_LABELS = 200


def measured(case: Case, model: str, runs: Path) -> dict[str, float]:
    """A draw's run is kept in `runs`, and not trained again."""
    pool = case.tables()["unlabeled"]
    gold = pool.assign(label=case.true_labels(pool["id"]).array)
    labeled = gold.sample(_LABELS, random_state=case.seed)
    if not (out := runs / f"{case.folder.name}-{case.seed}").joinpath("metrics.json").exists():
        given = {"model": model, "frozen": True, "engine": "local", "threads": 1, "seed": case.seed}
        given |= {"classes": list(classes_of(case)), "multi_label": case.several, "resume": True}
        with patch("raysst.train.results.report", return_value=""):
            raysst.rst(labeled, pool, out, **given)
    run = raysst.load(out)
    if name := _CAUGHT.get(case.folder.name):
        test = case.table("test")
        flagged = run.flagged(test, recall={name: 0.9})
        recall = flagged[test["label"] == name].mean()
        return {
            "recall": 100 * recall,
            "met": 100.0 * (recall >= 0.9),
            "flagged": 100 * flagged.mean(),
        }
    truth = gold["label"].str.get_dummies(",").reindex(columns=run.labels, fill_value=0)
    return _overall(run, pool, truth, labeled) | _groups(run, pool, truth) | _others(run, case)


def _judged(name: str, cells: list[tuple[dict[str, Any], pd.Series]]) -> dict[str, float]:
    """Each cell has the stated shares and the true ones."""
    rows = [(own[k]["share"], *own[k]["interval"], true[k]) for own, true in cells for k in own]
    share, low, high, true = np.array(rows).T
    holds = (low - 1e-9 <= true) & (true <= high + 1e-9)
    figures = {"error": np.abs(share - true), "holds": holds, "width": high - low}
    return {f"{name}_{key}": 100 * float(each.mean()) for key, each in figures.items()}


def _overall(
    run: raysst.Run, pool: pd.DataFrame, truth: pd.DataFrame, labeled: pd.DataFrame
) -> dict[str, float]:
    """ppi-python gets the same validation rows, held-out probabilities and pool."""
    from ppi_py import ppi_mean_ci

    if (result := run.count(pool))["needs_checked_rows"]:
        return {"asks": 100.0}
    said = pd.Series(run.predict(pool)).explode().value_counts() / len(pool)
    stored = Validation.read(
        Path(run.path, "validation.safetensors").read_bytes(), run.metrics["kept"]
    )
    each = stored.rows.truth.T, stored.rows.chances.T, run.predict_proba(pool).T
    low, high = np.array(
        [np.ravel(ppi_mean_ci(*own, alpha=0.05)) for own in zip(*each, strict=True)]
    ).T
    true = truth.mean()
    return _judged("all", [(result["shares"], true)]) | {
        "asks": 0.0,
        "labels_error": 100 * (truth.loc[labeled.index].mean() - true).abs().mean(),
        "predicted_error": 100 * (said.reindex(run.labels, fill_value=0) - true).abs().mean(),
        "ppi_width": 100 * float(np.mean(high - low)),
        "ppi_holds": 100 * float(np.mean((low <= true) & (true <= high))),
    }


def _groups(run: raysst.Run, pool: pd.DataFrame, truth: pd.DataFrame) -> dict[str, float]:
    figures = {}
    for column in {"airline", "day"}.intersection(pool):
        result = run.count(pool, by=column, every="day" if column == "day" else None)
        true = truth.groupby(pool[column]).mean()
        if not result["needs_checked_rows"]:
            figures |= _judged(column, [(own, true.loc[k]) for k, own in result["groups"].items()])
    return figures


def _others(run: raysst.Run, case: Case) -> dict[str, float]:
    """The test table as it is, and drawn again with each class's rows weighted at random."""
    test, rng, figures = case.table("test"), np.random.default_rng(case.seed), {}
    marks = test["label"].str.get_dummies(",").reindex(columns=run.labels, fill_value=0)
    for name, spread in {"fresh": 0, "nudged": 0.25, "shifted": 1}.items():
        weights = np.exp(marks @ rng.normal(0, spread, len(run.labels)))
        rows = (
            test.sample(frac=1, replace=True, weights=weights, random_state=rng) if spread else test
        )
        result = run.count(rows[["text"]])
        figures[f"{name}_asks"] = 100.0 * result["needs_checked_rows"]
        if not result["needs_checked_rows"]:
            figures |= _judged(name, [(result["shares"], marks.loc[rows.index].mean())])
    return figures


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.set_defaults(tasks=["airline", "fomc", "intents", *_CAUGHT])
    parser.set_defaults(labeled_sets=[f"draw-{seed}" for seed in range(50)])
    parser.add_argument("--runs", type=Path, help="a folder in which to keep the runs")
    flags = parser.parse_args()
    os.environ["RAYSST_CACHE"] = ""
    logging.getLogger("raysst").setLevel(logging.ERROR)
    with (
        cached_encoder(Path("results", "features")) as model,
        tempfile.TemporaryDirectory() as runs,
    ):
        for case in cases_in(flags):
            record("answers", **case.name, **measured(case, model, flags.runs or Path(runs)))
