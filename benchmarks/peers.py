"""scikit-learn's self-training, and cleanlab, on the embeddings that a frozen run uses."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.semi_supervised import SelfTrainingClassifier

from benchmarks.measure import record
from benchmarks.tasks import Case, cases
from raysst.runs.scores import scores_of
from raysst.workflow.engines import open_committee
from raysst.workflow.train import load_inputs


def head() -> LogisticRegression:
    return LogisticRegression(C=10, max_iter=2000, class_weight="balanced")


def measure(case: Case) -> None:
    plan, task, pretrained, _ = load_inputs(case.plan(frozen=True, engine="local"))
    clean, test, pool = task.known["labeled"], task.known["test"], task.usable
    with open_committee(task, [pretrained.encoder], plan.settings) as opened:
        blocks, [encoded] = opened.blocks, opened.features
    features = encoded(np.concatenate([clean.rows, pool.rows]))
    labels = np.concatenate([clean.labels, pool.labels])  # -1 marks no label for both libraries
    models = {"labels-only": head().fit(features[: len(clean)], clean.labels)}
    figures = {}
    if case.method == "rst":
        models["self-training"] = SelfTrainingClassifier(head()).fit(features, labels)
    else:
        from cleanlab.classification import CleanLearning

        cleaner = CleanLearning(head(), seed=0, find_label_issues_kwargs={"n_jobs": 1})
        models["cleanlab"] = cleaner.fit(features, labels)
        quality = cleaner.get_label_issues()["label_quality"][len(clean) :]
        figures["auroc"] = case.auroc(blocks.texts(pool.rows)["id"], quality)
    for name, model in models.items():
        predicted = model.predict(encoded(test.rows))
        figures[name] = case.points(scores_of(test.labels, predicted, task.classes.names))
    record("peers", **case.name, **figures)


if __name__ == "__main__":
    for case in cases(__doc__):
        measure(case)
