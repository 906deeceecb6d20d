"""The verdict, settle, --precision, --unfamiliar and the labeling loop, against true labels."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.measure import record
from benchmarks.prepared import Prepared
from benchmarks.tasks import TASKS, Case, cases_in, parser_of
from raysst.methods.lessons import ensemble
from raysst.methods.problem import Labeled, Problem, generator
from raysst.methods.progress import Watch
from raysst.methods.rst import Rst
from raysst.methods.runner import run_rounds
from raysst.model.assurance import Familiar
from raysst.runs.disputes import Disputes, settled
from raysst.runs.gap import macro_f1_gap
from raysst.runs.suggestions import SUGGESTED_ROWS, label_next
from raysst.workflow.fitting import fit
from raysst.workflow.judging import Judged
from raysst.workflow.views import View

LONG = ("ag-news", "amazon", "yelp")


def verdict(case: Case) -> dict[str, Any]:
    ready = Prepared.of(case)
    task, committee, test = ready.task, ready.committee, ready.task.known["test"]
    fitted = fit(task, committee, ready.plan, Watch())
    judged = Judged(fitted, task, ready.plan)
    metrics, kept = judged.metrics(), judged.verdict.kept
    ours, theirs = (metrics["scores"][name] for name in judged.pair)
    figures = {key: 100 * (ours[key] - theirs[key]) for key in ("macro_f1", "accuracy")}
    regret = max(ours["macro_f1"], theirs["macro_f1"]) - metrics["scores"][kept]["macro_f1"]
    figures |= {"outcome": judged.verdict.outcome, "regret": 100 * regret}
    figures |= {key: 100 * metrics["calibration"][key] for key in ("error_before", "error_after")}

    rows, predicted, share = judged.disputed
    if len(rows):
        ids = list(map(str, rows))
        disputes = Disputes(list(judged.pair), share, dict(zip(ids, predicted, strict=True)), False)
        answers = dict(zip(ids, ready.gold(rows), strict=True))
        figures |= {"settled": settled(disputes, answers, kept)["outcome"], "answers": len(rows)}

    probabilities = ensemble(fitted.tested[kept], judged.temperatures[kept])
    confidence, right = probabilities.max(1), probabilities.argmax(1) == test.labels
    running = right[np.argsort(-confidence)].cumsum() / np.arange(1, len(right) + 1)
    hindsight = (np.flatnonzero(running >= 0.95).max(initial=-1) + 1) / len(right)
    threshold, _ = judged.assurance(kept).record.threshold(0.95) or (np.inf, 0)
    answered = confidence >= threshold
    figures |= {"coverage": 100 * float(answered.mean()), "hindsight": 100 * float(hindsight)}
    return figures | ({"precision": 100 * float(right[answered].mean())} if answered.any() else {})


def trained(ready: Prepared, problem: Problem) -> tuple[float, View]:
    """RST on heads with no verdict, and so with no calibration: its score, and its view."""
    outcome = run_rounds(Rst, problem, ready.plan.settings, ready.committee, Watch())
    model, labeled = outcome.finish(problem.labeled), outcome.problem.labeled.rows
    return ready.points_of(model), View.of(ready.committee, model, labeled, problem.pool.rows)


def loop(case: Case) -> dict[str, Any]:
    ready = Prepared.of(case)
    first = problem = replace(ready.task.problem, pool=ready.split()[0])

    def answered(problem: Problem, rows: Any, role: str) -> Problem:
        more = vars(problem)[role] + Labeled(rows, ready.gold(rows))
        return replace(
            problem, pool=problem.pool[~np.isin(problem.pool.rows, rows)], **{role: more}
        )

    scores, names = [], ready.task.classes.names
    for _ in range(4):
        points, view = trained(ready, problem)
        rows = label_next(problem.pool.rows, ensemble(view.logits), view.pool, names).index
        scores, problem = [*scores, points], answered(problem, rows.to_numpy(), "extra")
    drawn = first.pool.at_most(3 * SUGGESTED_ROWS, generator(case.seed, "random labels")).rows
    return {
        "first": scores[0],
        "loop": scores[-1],
        "random": trained(ready, answered(first, drawn, "labeled"))[0],
    }


def unfamiliar(case: Case) -> dict[str, Any]:
    """On banking77, a quarter of the classes leave both training tables. On trec, yelp is new."""
    tables, rng = case.tables(), generator(case.seed, "unfamiliar")
    whole = Prepared.of(case)
    problem, test = whole.task.problem, whole.task.known["test"]
    if case.folder.name == "trec":
        foreign = replace(case, folder=case.folder.with_name("yelp")).table("test")[:300]
        both = pd.concat([tables["test"], foreign.assign(label=tables["test"]["label"].iloc[0])])
        whole = Prepared.of(case, test=both)
        problem, test = whole.task.problem, whole.task.known["test"]
        new = np.arange(len(test)) >= len(tables["test"])
    else:
        gone = rng.permutation(problem.classes) < problem.classes // 4
        labeled, extra = (own[~gone[own.labels]] for own in (problem.labeled, problem.extra))
        pool, new = problem.pool[~gone[whole.gold(problem.pool.rows)]], gone[test.labels]
        shares = replace(whole.plan.settings, shares="labeled")
        whole = replace(whole, plan=replace(whole.plan, settings=shares))
        problem = replace(problem, labeled=labeled, extra=extra, pool=pool)
    _, view = trained(whole, problem)
    features, logits = (
        ask({0: test.rows})[0] for ask in (whole.committee.embed, whole.committee.score)
    )
    scores = {
        "unfamiliar": Familiar.of(view.labeled, view.pool, rng).unfamiliar(features),
        "confidence": -ensemble(logits[None]).max(1),
    }
    return {key: 100 * float(roc_auc_score(new, own)) for key, own in scores.items()}


def false_claims(runs: int = 1000) -> float:
    """The share of verdicts that name a winner between two equally good simulated models."""
    rng, claims = generator(0, "no difference"), 0
    for seed in range(runs):
        classes, rows = rng.choice([2, 3, 6, 20]), rng.choice([40, 120, 300])
        labels = rng.choice(classes, rows, p=rng.dirichlet([2] * classes))
        slips = rng.integers(1, classes, (2, rows)) * (
            rng.random((2, rows)) < rng.uniform(0.02, 0.3)
        )
        gap = macro_f1_gap(labels, *(labels + slips) % classes, np.ones(classes), seed)
        claims += gap.outcome in ("better", "worse")
    return claims / runs


def summarise(found: dict[str, pd.DataFrame]) -> None:
    if (runs := found.get("verdict")) is not None:
        winner = {
            key: np.where(runs[key] > 0, "better", "worse") for key in ("macro_f1", "accuracy")
        }
        decided, apart = runs["outcome"].isin(["better", "worse"]), runs["accuracy"].abs() >= 2
        figures = {
            "runs": len(runs),
            "kept model behind the better, mean": runs.regret.mean(),
            "and at most": runs.regret.max(),
            "verdicts that name a winner": decided.sum(),
            "the wrong one": (decided & (runs.outcome != winner["macro_f1"])).sum(),
            "simulated claims with no true difference, %": 100 * false_claims(),
            "runs with accuracies 2 points apart": apart.sum(),
            "settle names their winner": (runs.settled == winner["accuracy"])[apart].sum(),
            "runs that answer at a precision of 95": runs.precision.count(),
            "and reach 94": (runs.precision >= 94).sum(),
            "calibration's worst change of the error": (runs.error_after - runs.error_before).max(),
        }
        print(pd.Series(figures).round(2).to_string())
    for table in found.values():
        print(table.groupby(["method", "task"]).mean(numeric_only=True).round(1).to_string())


if __name__ == "__main__":
    parts = {"verdict": verdict, "unfamiliar": unfamiliar, "loop": loop}
    parser = parser_of(__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    flags, results = parser.parse_args(), dict[str, list[dict[str, Any]]]()
    for case in cases_in(flags):
        task, frozen_rst = case.folder.name, flags.frozen and case.method == "rst"
        applies = {
            "verdict": task in TASKS[case.method],
            "unfamiliar": frozen_rst and task in ("banking77", "trec"),
            "loop": frozen_rst and task not in LONG,
        }
        for part in filter(applies.get, flags.parts):
            figures = case.name | parts[part](case)
            record(part, **figures)
            results.setdefault(part, []).append(figures)
    summarise({part: pd.DataFrame(own) for part, own in results.items()})
