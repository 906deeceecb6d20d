"""RST, WCT, labels-only and the peers, all on one set of features, in one process on one thread.

Tuned features are kept in results/features/, so that rounds can be tried again in seconds.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.semi_supervised import SelfTrainingClassifier

from benchmarks.measure import record
from benchmarks.tasks import TASKS, Case, cases_in, parser_of
from raysst.compare.entries import entries_for
from raysst.config import resolve
from raysst.data.blocks import local_blocks
from raysst.methods.history import GivenLabels
from raysst.methods.lessons import ensemble, scaled_c, score_model
from raysst.methods.local import LocalCommittee
from raysst.methods.problem import Labeled, Problem
from raysst.methods.progress import Watch
from raysst.methods.runner import run_rounds
from raysst.methods.tuning import tune
from raysst.model.features import Features
from raysst.model.lesson import Array
from raysst.runs.scores import scores_of
from raysst.workflow.train import load_inputs

Points = Callable[[Array], float]


def with_noisy_labels(case: Case, pool: pd.DataFrame) -> pd.DataFrame:
    """One table serves both methods, so that they share their features. RST is given no label."""
    given = case.table("noisy" if case.folder.name in TASKS["wct"] else "pool-gold")
    return pool.assign(label=pool["id"].map(given.set_index("id")["label"]))


def features_of(case: Case, committee: LocalCommittee, problem: Problem, settings: Any) -> Features:
    if settings.frozen:
        return committee.encode()[0]
    name = f"{case.folder.name}-{case.labeled_set}-{case.pool_rows}-{case.scored_rows}"
    path = Path("results/features", f"{name}.npy")
    if not path.exists():
        [tuned] = tune(committee, [problem], settings, Watch())
        committee.members[0].load(tuned[0])
        [encoded] = committee.encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, encoded(encoded.rows))
    every = np.load(path)
    return Features.of([np.arange(len(every))], [every], lambda own: own)


def peers(problem: Problem, features: Features, scored: Array, points: Points) -> dict[str, Any]:
    """They get raysst's standardised features, class balance and rows, and three times its C."""
    labeled = problem.labeled + problem.extra
    both = labeled + problem.pool
    centred = features(both.rows) - (mean := features(both.rows).mean(0))
    scale = np.sqrt(np.square(centred).sum(1).mean())
    rows, scored = centred / scale, (features(scored) - mean) / scale
    head = LogisticRegression(C=scaled_c(3, problem.classes), max_iter=500, class_weight="balanced")
    if not problem.noisy:
        return {
            "scikit-learn": points(
                SelfTrainingClassifier(head).fit(rows, both.labels).predict(scored)
            )
        }
    from cleanlab.classification import CleanLearning

    clean = head.fit(rows[: len(labeled)], labeled.labels).predict_proba(rows[len(labeled) :])
    cleaner = CleanLearning(head, seed=0, find_label_issues_kwargs={"n_jobs": 1})
    return {
        "cleanlab": points(cleaner.fit(rows, both.labels).predict(scored)),
        "cleanlab_auroc": cleaner.get_label_issues()["label_quality"][len(labeled) :].to_numpy(),
        "clean_auroc": clean[np.arange(len(clean)), problem.pool.labels],
    }


def measure(case: Case, methods: list[str]) -> None:
    tables = replace(case, method="rst", held_out=False).tables()
    tables["noisy"] = with_noisy_labels(case, tables.pop("unlabeled"))
    plan = resolve("wct", tables | {"engine": "local", "threads": 1, **case.settings})
    plan, task, pretrained, _ = load_inputs(plan)
    names, pool, scored = task.classes.names, task.usable, task.known["test"]
    blocks = local_blocks(task, pretrained.encoder.vocabulary)
    gold = case.true_labels(blocks.texts(pool.rows)["id"]).map(names.index).to_numpy(int)
    if case.held_out:
        held = np.arange(len(pool)) % 5 == 0
        scored, pool, gold = Labeled(pool.rows, gold)[held], pool[~held], gold[~held]
    committee = LocalCommittee(
        [pretrained.encoder], blocks, len(names), replace(plan.settings, classifiers=3)
    )
    features = features_of(case, committee, task.problem, plan.settings)
    committee.use_features([features])

    def points(predicted: Array) -> float:
        return case.points(scores_of(scored.labels, predicted, names))

    if case.method == "wct":
        pool, wrong = pool[pool.labels >= 0], (pool.labels != gold)[pool.labels >= 0]
    else:
        pool = Labeled(pool.rows, np.full(len(pool), -1))
    problem = replace(task.problem, pool=pool)
    figures = {} if methods else peers(problem, features, scored.rows, points)
    for entry in entries_for(plan, methods or [case.method, *["ds"] * problem.noisy]):
        settings = (
            entry.settings if entry.method.family else replace(entry.settings, shares="labeled")
        )
        outcome = run_rounds(entry.method, problem, settings, committee, Watch())
        logits = score_model(committee, outcome.finish(problem.labeled), scored.rows)
        figures[entry.name] = points(ensemble(logits).argmax(1))
        if entry.name == case.method:
            figures["shares"] = outcome.problem.stated.source
        if isinstance(found := outcome.findings, GivenLabels):
            figures[f"{entry.name}_auroc"] = np.mean(
                [own.given.mean(1) for own in found.histories], 0
            )
            suggested = np.mean([own.belief for own in found.histories], 0).argmax(1)
            figures[f"{entry.name}_noise"] = 100 * float(np.mean(suggested != pool.labels))
            figures["noise"] = 100 * float(wrong.mean())
    for key in [key for key in figures if key.endswith("_auroc")]:
        figures[key] = 100 * float(roc_auc_score(wrong, -figures[key]))
    record("defaults", **case.name, **figures)


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.add_argument("--methods", nargs="+", default=[], help="as for compare; no peer runs")
    parser.add_argument("--both", action="store_true", help="RST, and WCT where it applies")
    flags = parser.parse_args()
    for case in cases_in(flags):
        measure(case, flags.methods)
        if flags.both and case.folder.name in TASKS["wct"]:
            measure(replace(case, method="wct"), [])
