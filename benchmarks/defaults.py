"""RST or WCT with its baseline, and the peers on the same features."""

import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.semi_supervised import SelfTrainingClassifier

from benchmarks.fitted import FittedCase
from benchmarks.measure import record
from benchmarks.names import classes_of
from benchmarks.tasks import cases


def peers(run: FittedCase) -> dict[str, float]:
    """They get raysst's standardised features, class balance and rows, and three times its C.

    With teachers, they get every encoder's features side by side, and the rows that all have read.
    """
    problem = run.read_by_all
    labeled, pool = problem.labeled, problem.pool.with_labels() if problem.noisy else problem.pool
    both = labeled + pool
    features = run.standardised(np.concatenate([both.rows, run.test.rows]), len(both))
    rows, test = np.split(features, [len(both)])
    head = LogisticRegression(C=problem.target.scaled_c(3), max_iter=500, class_weight="balanced")
    if not problem.noisy:
        predicted = SelfTrainingClassifier(head).fit(rows, both.labels).predict(test)
        return {"scikit-learn": run.points(predicted)}
    from cleanlab.classification import CleanLearning

    cleaner = CleanLearning(head, seed=0, find_label_issues_kwargs={"n_jobs": 1})
    figures = {"cleanlab": run.points(cleaner.fit(rows, both.labels).predict(test))}
    trust = {
        "cleanlab": cleaner.get_label_issues()["label_quality"][len(labeled) :],
        "wct": run.evaluation.audit.rows["confidence"][pool.rows],
    }
    if labeled:
        clean = head.fit(rows[: len(labeled)], labeled.labels).predict_proba(rows[len(labeled) :])
        trust["clean"] = clean[np.arange(len(clean)), pool.labels]
        figures["ds"] = run.points_as_given(both)
    wrong = pool.labels != run.gold(pool.rows)
    aurocs = {f"{name}_auroc": 100 * float(roc_auc_score(wrong, -trust[name])) for name in trust}
    return figures | aurocs | {"noise": 100 * float(wrong.mean())}


if __name__ == "__main__":
    for case in cases(__doc__):
        classes = {"classes": list(classes_of(case))} if case.labeled_set == "none" else {}
        start, run = time.perf_counter(), FittedCase.of(case, **classes)
        scores = {"seconds": time.perf_counter() - start} | run.points_by_model() | peers(run)
        record("defaults", **case.name, **scores, kept=run.evaluation.verdict.kept)
