"""From a judged model to the files of a run folder."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import generator
from raysst.core.settings import DISTILLED, JOINT, Settings
from raysst.core.storage import StoragePath, staged
from raysst.data.blocks import Blocks
from raysst.data.checks import cut_short
from raysst.data.learned import Learned
from raysst.data.writers import write_table
from raysst.evaluate import audit as audits
from raysst.evaluate.disputes import Disputes
from raysst.evaluate.evaluation import Evaluation
from raysst.evaluate.fitted import has_student, teachers_sample, unlearned_in
from raysst.evaluate.report import card, report
from raysst.predict.export import save_predictor
from raysst.predict.featurizer import Pretrained
from raysst.predict.predictor import Predictor
from raysst.runs.folder import LABELED, LEARNED, MODEL_FOLDERS, MOST_COMPARED, REFERENCE, RunFolder
from raysst.runs.teachers import save_joint
from raysst.train.exits import with_exits

log = logging.getLogger("raysst")

_FEWEST_COMPARED = 500  # pool rows


def write_results(
    evaluation: Evaluation,
    blocks: Blocks,
    pretrained: Sequence[Pretrained],
    config: str,
    warnings: list[str],
    out: StoragePath,
) -> dict[str, Any]:
    """Write every file but metrics.json, and return what that is to hold."""
    task, audit, kept = evaluation.task, evaluation.audit, evaluation.verdict.kept
    reads = evaluation.fitted.models[kept].classifiers[0].featurizer.tokenizer
    found = audit.warnings + (cut_short(task, reads) if task.long else [])
    for warning in found:
        log.warning(warning)
    folders = {kept: "model", DISTILLED: "distilled"} | {name: name for name in JOINT}
    models = {name: folders.get(name, "alternative") for name in evaluation.fitted.models}
    metrics: dict[str, Any] = evaluation.metrics()
    metrics |= {"warnings": warnings + found, "models": models}
    metrics["label_separators"] = list(task.classes.form.separators)
    if (changed := audits.write_audit(audit, blocks, task, out)) is not None:
        said = f"{metrics['noise']['sentence']} Rows that corrected.csv changes: {changed:,}."
        metrics["noise"] = metrics["noise"] | {"changed": changed, "sentence": said}
    audits.write_csv(evaluation.label_next, blocks, task.pairs, out / "label-next.csv")
    _write_disputes(evaluation, blocks, out)
    _write_reference(evaluation, blocks, out)

    for name in MODEL_FOLDERS:
        (out / name).remove()  # what an interrupted attempt wrote
    learned = task.learned_with(_tuned_on(evaluation.fitted.whole, evaluation.settings))
    run, whole = RunFolder(out), evaluation.fitted.whole
    run.write_hashes(LEARNED, learned.exact)
    noisy = np.setdiff1d(whole.pool.with_labels().rows, unlearned_in(whole, evaluation.settings))
    run.write_hashes(LABELED, task.hashes_of(np.append(task.known["labeled"].rows, noisy)))
    predictors = {name: _noting(learned, evaluation.predictor(name)) for name in models}
    seen, seed = evaluation.fitted.models[kept], evaluation.settings.seed
    predictors[kept], fast = with_exits(predictors[kept], seen.rows, seen.features, blocks, seed)
    metrics |= fast
    for name, predictor in predictors.items():
        if name in JOINT:
            base = evaluation.pair[JOINT.index(name)]
            with staged(out / name) as folder:
                save_joint(predictor, base, evaluation.settings.teacher, folder)
        else:
            _write_model(predictor, pretrained, out / models[name], run=metrics, name=name)

    shown = {"suspect": audit.rows, "next": evaluation.label_next.drop(columns="label")}
    shown |= {name: rows for name, rows in evaluation.mistakes.items() if len(rows)}
    tables = {k: next(audits.with_text(v.head(20), blocks, task.pairs)) for k, v in shown.items()}
    risk = predictors[kept].risk
    assert risk is not None
    (out / "report.html").write(report(metrics, evaluation, risk, tables, config).encode())
    return metrics


def _tuned_on(whole: Problem, settings: Settings) -> Array:
    """The rows whose labels, clean or noisy, the encoder has learned."""
    rows = Labeled.empty() if settings.frozen else whole.labeled + whole.extra
    noisy = whole.pool.with_labels()
    if has_student(whole, settings):
        taught = np.setdiff1d(teachers_sample(whole, settings), unlearned_in(whole, settings))
        return np.append(rows.rows, np.intersect1d(noisy.rows, taught))
    return (rows + noisy if settings.tuning == "every-round" else rows).rows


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
    flattering = fitted.whole.noisy and not len(fitted.outcome.unlearned)
    key = Disputes(list(evaluation.pair), share, by_id, flattering)
    (out / "disputed.json").write(key.stored())


def _write_reference(evaluation: Evaluation, blocks: Blocks, out: StoragePath) -> None:
    """Texts that the encoder has learned stand out to it, so the others come first.

    The rows that training left out, such as stock messages and empty texts, keep their share.
    """
    task, whole, settings = evaluation.task, evaluation.fitted.whole, evaluation.settings
    rng = generator(settings.seed, "reference")
    rows = rng.permutation(task.usable.rows)
    if has_student(whole, settings):
        learned = np.isin(rows, teachers_sample(whole, settings))
        rows = rows[np.argsort(learned, kind="stable")[: max(_FEWEST_COMPARED, (~learned).sum())]]
    once = ~pd.Series(task.pool.text_hashes).duplicated(keep=False).to_numpy()
    tuned_on = task.overlap & once & (not settings.frozen)  # and so not to be met again
    rest = np.setdiff1d(task.first_pool_row + np.flatnonzero(~tuned_on), task.usable.rows)
    share = min(len(rows) / len(task.usable), MOST_COMPARED / (~task.pool.empty).sum())
    parts = rows[: round(share * len(task.usable))], rng.permutation(rest)[: int(share * len(rest))]
    write_table([blocks.texts(np.concatenate(parts)).drop(columns="id")], out / REFERENCE)


def _write_model(
    predictor: Predictor, pretrained: Sequence[Pretrained], out: StoragePath, **facts: Any
) -> None:
    count = len(predictor.classifiers)
    with staged(out) as folder:
        tokenizers = [model.tokenizer for model in islice(cycle(pretrained), count)]
        save_predictor(predictor, tokenizers, folder)
        (folder / "README.md").write_text(card("model-card.md", predictor, **facts), "utf-8")
