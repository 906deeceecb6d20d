"""What chosen rows add to random ones, how true the score is, and what the groups show."""

import tempfile

import pandas as pd
from sklearn.metrics import f1_score

import raysst
from benchmarks.names import classes_of
from benchmarks.tasks import Case

_LABELS, _TURN = (200, 400), 10


def choice(case: Case, model: str) -> dict[str, float]:
    """The random rows are given to a project of their own, so the learner is the same."""
    tables, figures = case.tables(), {}
    pool, test = tables["unlabeled"], tables["test"]
    given = {"classes": list(classes_of(case)), "model": model, "seed": case.seed}

    def score(project: raysst.Project) -> float:
        said = project.predict(test["text"])
        return float(f1_score(test["label"], said, labels=test["label"].unique(), average="macro"))

    with tempfile.TemporaryDirectory() as out, raysst.annotate(pool, out, **given) as project:
        for labels in range(_TURN, max(_LABELS) + 1, _TURN):
            project.label(case.true_labels(project.next(_TURN)["id"]))
            if labels in _LABELS:
                stated, true = project.status()["score"], score(project)
                low, high = stated["interval"]["macro_f1"]
                figures[f"chosen_{labels}"] = 100 * true
                figures[f"error_{labels}"] = 100 * (stated["macro_f1"] - true)
                figures[f"holds_{labels}"] = float(low <= true <= high)
    drawn = pool.sample(max(_LABELS), random_state=case.seed)
    for labels in _LABELS:
        rows = _labeled(case, drawn[:labels])
        with (
            tempfile.TemporaryDirectory() as out,
            raysst.annotate(pool, out, labeled=rows, **given) as project,
        ):
            figures[f"random_{labels}"] = 100 * score(project)
    return figures


def groups(case: Case, model: str) -> dict[str, float]:
    """For each class of 8% or more that 200 labels lack: is it the typical one of a first group?"""
    pool, shown = _labeled(case, case.tables()["unlabeled"]), {}
    shares = pool["label"].value_counts(normalize=True)
    for lacking in shares.index[shares >= 0.08]:
        labeled = pool[pool["label"] != lacking].sample(200, random_state=case.seed)
        given = {"labeled": labeled, "model": model, "seed": case.seed}
        with (
            tempfile.TemporaryDirectory() as out,
            raysst.annotate(pool.drop(columns="label"), out, **given) as project,
        ):
            first = project.groups()["ids"][:3]
        shown[lacking] = float(any((case.true_labels(k) == lacking).mean() > 0.5 for k in first))
    return shown


def _labeled(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(label=case.true_labels(rows["id"]).array)
