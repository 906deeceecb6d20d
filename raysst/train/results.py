"""From a judged model to the files of a run folder."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.seeds import generator
from raysst.core.settings import COMMITTEE, DISTILLED
from raysst.core.storage import StoragePath, staged
from raysst.data.blocks import Blocks
from raysst.data.learned import Learned
from raysst.data.writers import write_table
from raysst.evaluate import audit as audits
from raysst.evaluate.counting import Validation
from raysst.evaluate.disputes import Disputes
from raysst.evaluate.evaluation import Evaluation
from raysst.evaluate.report import card, report
from raysst.predict.export import save_predictor
from raysst.predict.featurizer import Pretrained
from raysst.predict.predictor import Predictor
from raysst.runs.folder import (
    LABELED,
    LEARNED,
    MODEL_FOLDERS,
    MOST_COMPARED,
    REFERENCE,
    VALIDATION,
    RunFolder,
)
from raysst.runs.teachers import save_joint
from raysst.train.checks import cut_short
from raysst.train.exits import with_exits

log = logging.getLogger("raysst")

_FEWEST_COMPARED = 500  # pool rows


def write_results(
    evaluation: Evaluation,
    blocks: Blocks,
    pretrained: Pretrained,
    config: str,
    warnings: list[str],
    out: StoragePath,
) -> dict[str, Any]:
    """Write every file but metrics.json, and return what that is to hold."""
    task, audit, kept = evaluation.task, evaluation.audit, evaluation.verdict.kept
    reads = evaluation.models[kept].classifiers[0].featurizer.tokenizer
    found = audit.warnings + (cut_short(task, reads) if task.long else [])
    for warning in found:
        log.warning(warning)
    folders = {kept: "model", DISTILLED: "distilled", COMMITTEE: COMMITTEE}
    models = {name: folders.get(name, "alternative") for name in evaluation.models}
    metrics: dict[str, Any] = evaluation.metrics()
    metrics |= {"warnings": warnings + found, "models": models}
    metrics["label_separators"] = list(task.classes.form.separators)
    if (changed := audits.write_audit(audit, blocks, task, out)) is not None:
        said = f"{metrics['noise']['sentence']} Rows that corrected.csv changes: {changed:,}."
        metrics["noise"] = metrics["noise"] | {"changed": changed, "sentence": said}
    audits.write_csv(evaluation.label_next, blocks, task.pairs, out / "label-next.csv")
    _write_disputes(evaluation, blocks, out)
    _write_reference(evaluation, blocks, out)

    for name in (*MODEL_FOLDERS, VALIDATION):
        (out / name).remove()  # what an interrupted attempt wrote
    shipped, run = evaluation.fitted.shipped, RunFolder(out)
    noisy = np.setdiff1d(evaluation.fitted.whole.pool.with_labels().rows, shipped.withheld)
    labeled = np.append(task.known["labeled"].rows, noisy)
    learned = task.learned_with(np.intersect1d(shipped.learned, labeled))
    run.write_hashes(LEARNED, learned.exact)
    run.write_hashes(LABELED, task.hashes_of(labeled))
    if counted := {name: rows for name in models if (rows := evaluation.validation(name))}:
        (out / VALIDATION).write(Validation.stored(counted))
    predictors = {name: _noting(learned, evaluation.predictor(name)) for name in models}
    own = evaluation.models[kept]
    exact = evaluation.estimates[kept].logits(own.logits[0, own.tapped])
    predictors[kept], fast = with_exits(
        predictors[kept], own.rows[own.tapped], own.inner, exact, blocks
    )
    metrics |= fast
    for name, predictor in predictors.items():
        if name == COMMITTEE:
            with staged(out / name) as folder:
                save_joint(predictor, metrics["method"], evaluation.settings.teacher, folder)
        else:
            _write_model(predictor, pretrained, out / models[name], run=metrics, name=name)

    shown = {"suspect": audit.rows, "next": evaluation.label_next.drop(columns="label")}
    shown |= {name: table for name, table in evaluation.mistakes.items() if len(table)}
    tables = {k: next(audits.with_text(v.head(20), blocks, task.pairs)) for k, v in shown.items()}
    risk = predictors[kept].risk
    assert risk is not None
    (out / "report.html").write(
        report(metrics, evaluation, risk, tables, config, out.name).encode()
    )
    return metrics


def _noting(learned: Learned, predictor: Predictor) -> Predictor:
    """With the record of what its encoders learned, for a run that starts from them."""
    classifiers = []
    for classifier in predictor.classifiers:
        config = learned.noted_in(classifier.featurizer.config)
        featurizer = replace(classifier.featurizer, config=config)
        classifiers.append(replace(classifier, featurizer=featurizer))
    return replace(predictor, classifiers=classifiers)


def _write_disputes(evaluation: Evaluation, blocks: Blocks, out: StoragePath) -> None:
    (rows, predicted, share), fitted = evaluation.disputed, evaluation.fitted
    ids = blocks.texts(rows)["id"]
    unique = ~ids.duplicated().to_numpy()  # an answer finds its row by id
    table = pd.DataFrame({"label": "", "picked": "disputed"}, index=rows[unique])
    audits.write_csv(table, blocks, evaluation.task.pairs, out / "disputed.csv")
    by_id = dict(zip(ids[unique], predicted[unique].tolist(), strict=True))
    flattering = fitted.whole.noisy and not np.isin(rows, fitted.shipped.withheld).all()
    key = Disputes(list(evaluation.pair), share, by_id, flattering)
    (out / "disputed.json").write(key.stored())


def _write_reference(evaluation: Evaluation, blocks: Blocks, out: StoragePath) -> None:
    """Texts that the encoder has learned stand out to it, so the others come first.

    The rows that training left out, such as stock messages and empty texts, keep their share.
    """
    task, settings = evaluation.task, evaluation.settings
    rng = generator(settings.seed, "reference")
    rows = rng.permutation(task.usable.rows)
    learned = np.isin(rows, evaluation.fitted.shipped.learned)
    rows = rows[np.argsort(learned, kind="stable")[: max(_FEWEST_COMPARED, (~learned).sum())]]
    once = ~pd.Series(task.pool.text_hashes).duplicated(keep=False).to_numpy()
    tuned_on = task.overlap & once & (not settings.frozen)  # and so not to be met again
    rest = np.setdiff1d(task.first_pool_row + np.flatnonzero(~tuned_on), task.usable.rows)
    share = min(len(rows) / len(task.usable), MOST_COMPARED / (~task.pool.empty).sum())
    parts = rows[: round(share * len(task.usable))], rng.permutation(rest)[: int(share * len(rest))]
    write_table([blocks.texts(np.concatenate(parts)).drop(columns="id")], out / REFERENCE)


def _write_model(
    predictor: Predictor, pretrained: Pretrained, out: StoragePath, **facts: Any
) -> None:
    with staged(out) as folder:
        save_predictor(predictor, pretrained.tokenizer, folder)
        (folder / "README.md").write_text(card("model-card.md", predictor, **facts), "utf-8")
