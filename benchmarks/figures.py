"""Are a run's own figures true of the model that it ships? Each draw is a whole run.

The run gets no test rows. A fifth of the pool is left out of it, and then gives the truth.
"""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import raysst
from benchmarks.measure import record
from benchmarks.names import classes_of
from benchmarks.tasks import Case, cases_in, parser_of
from raysst.evaluate.reliability import calibration_error

HARD = ["trec", "crisis", "dynasent", "ade", "banking77"]


def measured(case: Case, labels: int | None, tested: bool) -> dict[str, Any]:
    """With `labels`, that many are drawn from the pool by the set's number."""
    tables = replace(case, labeled_set="none" if labels else case.labeled_set).tables()
    fresh, settings = tables.pop("test"), {**case.settings, "seed": case.seed}
    if labels:
        drawn = tables.get("unlabeled", tables.get("noisy")).sample(labels, random_state=case.seed)
        tables["labeled"] = drawn[["text"]].assign(label=case.true_labels(drawn["id"]).to_numpy())
    if "labeled" not in tables:
        settings["classes"] = classes_of(case)
    run = getattr(raysst, case.method)(**tables, engine="local", threads=1, **settings)
    metrics, true = run.metrics, fresh["label"].to_numpy()
    probabilities = pd.DataFrame(run.predict_proba(fresh), columns=run.labels)
    predicted = np.array(run.predict(fresh))
    confidence = probabilities.to_numpy()[
        np.arange(len(true)), list(map(run.labels.index, predicted))
    ]
    shares = fresh["label"].value_counts(normalize=True).reindex(run.labels, fill_value=0)
    # A run scores the classes that it knows of.
    known = np.isin(true, run.labels)
    truth = {"macro_f1": _macro_f1(true[known], predicted[known])}
    truth["accuracy"] = np.mean((true == predicted)[known])
    figures = truth | {
        "confidence_gap": confidence[known].mean() - truth["accuracy"],
        "calibration_error": calibration_error(confidence[known], (true == predicted)[known]),
    }
    if said := metrics["scores"].get(metrics["kept"]):
        figures["calibration_said"] = metrics["calibration"]["error_after"]
        for key, (low, high) in said["interval"].items():
            figures |= {f"{key}_error": said[key] - truth[key], f"{key}_width": high - low}
            figures[f"{key}_holds"] = low <= truth[key] <= high
    else:
        figures["nearest_name"] = _macro_f1(true, np.array(run.use("labels-only").predict(fresh)))
    if tested:
        test = replace(case, held_out=False).tables()["test"]
        figures["test"] = case.points(run.evaluate(test)) / 100
    gaps = (100 * (probabilities.mean() - shares)).round(2).to_dict()
    in_points = {key: 100 * float(value) for key, value in figures.items()}
    return in_points | {"share_gaps": gaps, "kept": metrics["kept"]}


def _macro_f1(true: Any, predicted: Any) -> float:
    return float(f1_score(true, predicted, labels=np.unique(true), average="macro"))


def table(results: Path) -> pd.DataFrame:
    """Means over the draws. `share_gap` is that of the class that is furthest off."""
    draws = pd.read_json(results, lines=True)
    draws["run"] = ["frozen" if own["frozen"] else "default" for own in draws["settings"]]
    groups = draws.fillna({"labels": 0}).groupby(["run", "method", "labels", "task"])
    gaps = groups["share_gaps"].agg(lambda own: pd.DataFrame(list(own)).mean().abs().max())
    return groups.mean(numeric_only=True).assign(share_gap=gaps, draws=groups.size())


if __name__ == "__main__":
    logging.getLogger("raysst").setLevel(logging.ERROR)
    parser = parser_of(__doc__)
    parser.add_argument("--labels", type=int, help="draw this many, in place of the set's own")
    parser.add_argument("--tested", action="store_true", help="also score the task's test rows")
    parser.set_defaults(tasks=[*HARD, "airline"], held_out=True)
    parser.set_defaults(labeled_sets=[f"random-{draw}" for draw in range(3)])
    flags = parser.parse_args()
    for own in cases_in(flags):
        labels = -1 if own.labeled_set == "none" else flags.labels
        record("figures", **own.name, labels=labels, **measured(own, flags.labels, flags.tested))
    print(table(Path("results/figures.jsonl")).round(1).to_string())
