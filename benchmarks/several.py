"""Several labels a row: micro and macro-F1, beside each combination as a class, or cleanlab."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.fitted import FittedCase
from benchmarks.measure import record
from benchmarks.tasks import SEVERAL, Case, cases_in, parser_of
from raysst.core.arrays import Array
from raysst.core.labels import same


def points(run: FittedCase, name: str, predicted: Array) -> dict[str, float]:
    scores = run.problem.target.scores(run.test.labels, predicted)
    return {f"{name} {kind}": 100 * scores[f"{kind}_f1"] for kind in ("micro", "macro")}


def as_combinations(case: Case, run: FittedCase) -> dict[str, float]:
    """The same command with --single-label. The test rows get a class that it knows."""
    tables = case.tables()
    test = tables["test"].assign(label=tables["labeled"]["label"].iloc[0])
    single = FittedCase.of(case, multi_label=False, test=test)
    cells = single.problem.target.written(single.evaluation.predicted(case.method))
    return points(run, "combinations", run.evaluation.task.classes.known_in(cells))


def audits(run: FittedCase) -> dict[str, float]:
    """cleanlab gets five-fold probabilities on raysst's features, C and balance, and its rows."""
    from cleanlab.multilabel_classification.rank import get_label_quality_scores

    problem = run.read_by_all
    both, pool = problem.pool + problem.labeled, problem.pool
    head = LogisticRegression(C=problem.target.scaled_c(1), max_iter=500, class_weight="balanced")
    features = run.standardised(both.rows, len(both))
    chances = cross_val_predict(
        OneVsRestClassifier(head), features, both.labels, method="predict_proba"
    )
    listed = [np.flatnonzero(row).tolist() for row in both.labels]
    trust = {
        "cleanlab": get_label_quality_scores(listed, chances)[: len(pool)],
        "wct": run.evaluation.audit.rows["confidence"][pool.rows],
    }
    wrong = ~same(pool.labels, run.gold(pool.rows))
    return {f"{name}_auroc": 100 * float(roc_auc_score(wrong, -trust[name])) for name in trust}


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.set_defaults(tasks=SEVERAL)
    parser.add_argument("--combinations", action="store_true", help="also run --single-label")
    flags = parser.parse_args()
    for case in cases_in(flags):
        run, figures = FittedCase.of(case), {}
        for name in run.evaluation.models:
            figures |= points(run, name, run.evaluation.predicted(name))
        figures |= audits(run) if case.method == "wct" else {}
        figures |= as_combinations(case, run) if flags.combinations else {}
        record("several", **case.name, **figures, kept=run.evaluation.verdict.kept)
