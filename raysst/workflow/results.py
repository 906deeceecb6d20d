"""From trained models to the files of a run folder."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from itertools import cycle, islice
from typing import Any

import numpy as np

from raysst.config import Plan
from raysst.data.blocks import Blocks
from raysst.data.task import Task
from raysst.methods.baselines.labels_only import LABELS_ONLY
from raysst.methods.calibration import fit_temperature
from raysst.methods.committee import Committee, Model
from raysst.methods.lessons import ensemble, score_model
from raysst.methods.problem import Labeled, Problem
from raysst.methods.progress import Stage, Watch
from raysst.methods.wct import DISTILLED
from raysst.model.classifier import Classifier, Headed
from raysst.model.encoder import Pretrained
from raysst.model.export import save_classifier
from raysst.model.lesson import Array, State
from raysst.runs import audit as audits
from raysst.runs.folder import staged
from raysst.runs.report import render, report
from raysst.runs.scores import calibration_error, scores_of
from raysst.runs.verdict import verdict_on
from raysst.storage import Place
from raysst.workflow.fitting import Fitted, score_models

log = logging.getLogger("raysst")


def write_results(
    fitted: Fitted,
    committee: Committee,
    blocks: Blocks,
    task: Task,
    pretrained: Sequence[Pretrained],
    plan: Plan,
    warnings: list[str],
    out: Place,
    watch: Watch,
) -> dict[str, Any]:
    """Write every file but metrics.json, and return what that is to hold."""
    rows, logits = fitted.validation, fitted.logits
    if "test" in task.known:
        watch.announce(Stage("scoring the test rows", 0.95))
        rows = task.known["test"]
        logits = score_models(committee, fitted.models, rows)
        watch.checkpoint(())
    watch.announce(Stage("writing the run folder", 0.99))
    temperatures = {
        k: fit_temperature(v, fitted.validation.labels) for k, v in fitted.logits.items()
    }
    metrics = _measure(fitted, task, plan, rows, logits, temperatures)
    kept = metrics["kept"]

    problem, findings = fitted.outcome.problem, fitted.outcome.findings
    if findings is None:
        pool = score_model(committee, fitted.models[plan.method], problem.pool.rows)
        findings = audits.predicted_findings(ensemble(pool, temperatures[plan.method]), problem)
    audit = audits.audit_of(findings, problem, task)
    for warning in audit.warnings:
        log.warning(warning)
    metrics |= audit.summary | {"warnings": warnings + audit.warnings}
    audits.write_audit(audit, blocks, task.pairs, out)
    doubtful = audits.doubtful_rows(audit, problem, plan.settings.seed)
    doubts = ensemble(score_model(committee, fitted.models[kept], doubtful), temperatures[kept])
    next_rows = audits.label_next(doubtful, doubts, task)
    audits.write_csv(next_rows, blocks, task.pairs, out / "label-next.csv")

    for folder, name in (("model", kept), ("distilled", DISTILLED)):
        (out / folder).remove()  # what an interrupted attempt wrote
        if name in fitted.models:
            model = [_calibrated(state, temperatures[name]) for state in fitted.models[name]]
            model = [body | own for body, own in zip(cycle(fitted.tuned or [{}]), model)]
            _write_model(model, name, metrics, task, pretrained, out / folder)

    curves = {"before": ensemble(logits[kept]), "after": ensemble(logits[kept], temperatures[kept])}
    tables = {
        name: next(audits.with_text(table.head(20), blocks, task.pairs))
        for name, table in (("suspect", audit.rows), ("next", next_rows))
    }
    page = report(metrics, audit, rows.labels, curves, tables, plan.to_yaml())
    (out / "report.html").write(page.encode())
    return metrics


def _measure(
    fitted: Fitted,
    task: Task,
    plan: Plan,
    rows: Labeled,
    logits: dict[str, Array],
    temperatures: dict[str, float],
) -> dict[str, Any]:
    method, names = plan.method, task.classes.names
    ours, plain = (
        ensemble(fitted.logits[name], temperatures[name]).argmax(1)
        for name in (method, LABELS_ONLY)
    )
    verdict = verdict_on(
        fitted.validation.labels, ours, plain, method, fitted.validation_is, plan.settings.seed
    )
    kept = LABELS_ONLY if verdict.outcome == "worse" else method
    scored_on = next((role for role in ("test", "dev") if role in task.known), "held-out")
    describe = f"Measured on {len(rows):,} {scored_on} rows, with the finished models."
    if scored_on == "held-out":
        describe = (
            f"Measured on {len(rows):,} {fitted.validation_is}, with models trained without them. "
            "The saved model has also learned those rows."
        )
    metrics: dict[str, Any] = {
        "method": method,
        "kept": kept,
        "scored_on": scored_on if len(rows) else "none",
        "scores": {},
        "scores_describe": describe if len(rows) else "No row could be held out to score on.",
        "verdict": asdict(verdict),
        "labels": names,
        "rows": {role: len(own) for role, own in task.known.items()}
        | {"pool": len(fitted.outcome.problem.pool)},
        "stopped": fitted.outcome.stopped,
        "shares": _shares(fitted.outcome.problem, names),
        "calibration": {"temperature": temperatures[kept]},
    }
    if len(rows):
        for name, own in logits.items():
            predicted = ensemble(own, temperatures[name]).argmax(1)
            metrics["scores"][name] = scores_of(rows.labels, predicted, names)
        for when, temperature in (("before", 1.0), ("after", temperatures[kept])):
            error = calibration_error(rows.labels, ensemble(logits[kept], temperature))
            metrics["calibration"][f"error_{when}"] = error
    return metrics


def _shares(problem: Problem, names: Sequence[str]) -> dict[str, Any]:
    shares = problem.stated
    assert shares is not None
    source = {
        "estimated": "estimated from the pool",
        "labeled": "the labeled rows'",
        "given": "given",
    }
    largest = [
        f"{names[code]} {shares.values[code]:.0%}" for code in np.argsort(-shares.values)[:6]
    ]
    return {
        "from": shares.source,
        "values": dict(zip(names, map(float, shares.values), strict=True)),
        "sentence": f"The class shares are {source[shares.source]}"
        + (f", as {shares.why}" if shares.why else "")
        + f": {', '.join(largest)}{', and so on' * (len(names) > 6)}.",
    }


def _calibrated(state: State, temperature: float) -> State:
    """The temperature goes into the head, so the model is calibrated without raysst too."""
    return {k: v / temperature if k.startswith("head.") else v for k, v in state.items()}


def _write_model(
    model: Model,
    name: str,
    metrics: dict[str, Any],
    task: Task,
    pretrained: Sequence[Pretrained],
    target: Place,
) -> None:
    own = list(islice(cycle(pretrained), len(model)))
    members = [Headed.of(each.encoder, state) for each, state in zip(own, model, strict=True)]
    vocabulary = members[0].encoder.vocabulary
    facts = {"members": len(model), "pairs": task.pairs, "max_tokens": vocabulary.max_tokens}
    with staged(target) as folder:
        classifier = Classifier(members, task.classes.names, task.pairs)
        save_classifier(classifier, [each.tokenizer for each in own], folder)
        card = render("model-card.md", run=metrics, name=name, **facts)
        (folder / "README.md").write_text(card, "utf-8")
