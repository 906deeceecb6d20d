"""What a run concluded about each row of the pool. Text joins it only as it is written."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from raysst.core.arrays import Array
from raysst.core.errors import InputError
from raysst.core.labels import counts, given
from raysst.core.problem import Problem
from raysst.core.settings import WctSettings
from raysst.core.storage import StoragePath
from raysst.core.target import Target
from raysst.data.blocks import Blocks
from raysst.data.formats import in_chunks
from raysst.data.task import Task
from raysst.data.writers import spreadsheet_safe, write_table
from raysst.evaluate.corrected import write_corrected
from raysst.evaluate.noise_rate import counted_noise_in, noise_summary
from raysst.methods.forms import form_for
from raysst.methods.history import GivenLabels, History
from raysst.methods.method import Findings
from raysst.methods.selection import PseudoLabels

log = logging.getLogger("raysst")

_COLLAPSE = 0.25  # a class's share of the pool's labels may exceed its expected share by this


@dataclass(frozen=True)
class Audit:
    rows: pd.DataFrame  # indexed by row number, most suspect first
    summary: dict[str, Any]  # for metrics.json
    warnings: list[str]
    corrected: Array | None = None  # a label for each of the pool's rows

    def with_answers(self, rows: Array, probabilities: Array, target: Target) -> "Audit":
        """With the kept model's for these rows. Those that the audit lacks follow its own."""
        name = "model_predicted" if "predicted" in self.rows else "predicted"
        answers = {
            name: _cells(target.decide(probabilities), target),
            "model_confidence": target.confidence(probabilities),
        }
        every = np.append(self.rows.index, np.setdiff1d(rows, self.rows.index))
        return replace(self, rows=self.rows.reindex(every).join(pd.DataFrame(answers, rows)))


def audit_of(findings: Findings, problem: Problem, task: Task, held_out_right: Array) -> Audit:
    """`held_out_right` says which clean rows the method got right without having learned them."""
    if isinstance(findings, PseudoLabels):
        return _of_pseudo_labels(findings, problem, task)
    return _of_given_labels(findings, problem, task, held_out_right)


def predicted_findings(probabilities: Array, problem: Problem) -> Findings:
    """A finished model's view of the pool, for a method that keeps no record of its own."""
    pool, target = problem.pool, problem.target
    if problem.noisy:
        history = History.begin(probabilities, pool.labels, target)
        truth = form_for(problem).truth(probabilities, WctSettings.noise_prior)
        return GivenLabels([history], np.full(len(pool), np.nan), truth)
    logits = target.logits(probabilities)
    labels, confidence = target.decide(probabilities), target.confidence(probabilities)
    return PseudoLabels(pool.rows, labels, logits, np.ones(len(pool), int), confidence)


def _of_pseudo_labels(pseudo: PseudoLabels, problem: Problem, task: Task) -> Audit:
    names, target = task.classes.names, problem.target
    rows = pd.DataFrame(
        {
            "label": pd.Categorical(target.written(pseudo.labels)),
            "round": pd.array(pseudo.rounds, "Int64"),
            "score": pseudo.scores,
            "confidence": target.confidence(target.probabilities(pseudo.logits)),
        },
        index=pseudo.rows,
    )
    added = [
        counts(pseudo.labels[pseudo.rounds == round_], len(names)).tolist()
        for round_ in range(1, int(pseudo.rounds.max(initial=0)) + 1)
    ]
    by_round = [dict(zip(names, row, strict=True)) for row in added]
    warnings = _collapse(pseudo.labels, problem.shares, task, "pseudo-labels")
    if len(pseudo) == 0:
        warnings.append("No row passed the selection, so the unlabeled text was not used.")
    summary = {"pseudo_labels": {"rows": len(pseudo), "by_round": by_round}}
    return Audit(rows.sort_values("confidence", kind="stable"), summary, warnings)


def _of_given_labels(
    found: GivenLabels, problem: Problem, task: Task, held_out_right: Array
) -> Audit:
    pool, target, histories = problem.pool, problem.target, found.histories
    belief = np.mean([history.belief for history in histories], axis=0)
    predicted = target.decide(belief)
    rows = pd.DataFrame(
        {
            "confidence": found.confidence,
            "variability": np.mean([history.given.std(1) for history in histories], axis=0),
            "correctness": np.mean([history.agreed.mean(1) for history in histories], axis=0),
            "weight": found.weights,
        },
        index=pool.rows,
    )
    for name, cells in target.differences(pool.labels, predicted, belief).items():
        rows[name] = pd.Categorical(cells) if cells.dtype == object else cells
    rows[~given(pool.labels)] = np.nan
    rows.insert(0, "predicted", _cells(predicted, target))
    # Rows that training left out stay in the audit, at its end.
    rows = rows.reindex(pd.RangeIndex(task.first_pool_row, task.size))
    rows.insert(0, "label", _cells(task.pool.labels, target))

    warnings = _collapse(predicted, problem.shares, task, "suggested labels")
    count = counted_noise_in(problem, task)
    by_text = np.mean([history.by_text for history in histories], axis=0)
    counted = count["interval"][0] if count else None
    best = form_for(problem).corrected(found.truth, by_text, counted, held_out_right)
    summary = {"noise": noise_summary(predicted, count, problem, task)}
    if problem.votes:
        summary["sources"] = _sources(found.truth, problem, task)
    corrected = task.pool.labels.copy()
    corrected[pool.rows - task.first_pool_row] = best
    if task.overlap.any():  # a row that is also a labeled row takes that label
        corrected[task.overlap] = task.known["labeled"].labels[task.overlapped]
    order = "distance" if "distance" in rows else "confidence"
    rows = rows.sort_values(order, ascending=order == "confidence", kind="stable")
    return Audit(rows, summary, warnings, corrected)


def _cells(labels: Array, target: Target) -> pd.Categorical:
    """A row with no label is missing."""
    return pd.Categorical(np.where(given(labels), target.written(labels), np.array(None)))


def _sources(truth: Array, problem: Problem, task: Task) -> dict[str, Any]:
    """Each source's votes, coverage, estimated accuracy and commonest confusion, the best first.

    With several labels a vote, accuracy is the share of those that are right.
    """
    assert problem.votes is not None
    votes, target = problem.votes.among(problem.pool.rows), problem.target
    likeliest = target.decide(truth)[votes.rows]
    right = target.share_right(votes.labels, truth[votes.rows])
    wrong = target.exceeds(votes.labels, likeliest)
    cast = pd.DataFrame({"right": right, "wrong": wrong})
    cast = cast.assign(true=target.written(likeliest), given=target.written(votes.labels))
    found: dict[str, Any] = {}
    for source, own in cast.groupby(votes.sources):
        mistakes, confusion = own[own["wrong"]].value_counts(["true", "given"]), None
        if len(mistakes):
            true, mistaken = mistakes.index[0]
            confusion = {
                "true": true,
                "given": mistaken,
                "share": float(mistakes.iloc[0] / len(own)),
            }
        found[task.pool.sources[source]] = {
            "votes": len(own),
            "coverage": len(own) / len(problem.pool),
            "accuracy": float(own["right"].mean()),
            "confusion": confusion,
        }
    return dict(sorted(found.items(), key=lambda item: -item[1]["accuracy"]))


def _collapse(labels: Array, expected: Array, task: Task, what: str) -> list[str]:
    if len(labels) < 20:
        return []
    shares = counts(labels, len(task.classes)) / len(labels)
    return [
        f'The {what} collapsed onto "{task.classes.names[code]}": {shares[code]:.0%} of them, '
        f"against {expected[code]:.0%} expected. If that is wrong, state the pool's shares."
        for code in np.flatnonzero(
            shares > np.minimum(expected + _COLLAPSE, (1 + 2 * expected) / 3)
        )
    ]


def with_text(rows: pd.DataFrame, blocks: Blocks, pairs: bool) -> Iterator[pd.DataFrame]:
    for chunk in in_chunks(rows):
        texts = blocks.texts(chunk.index.to_numpy())
        plain = chunk.astype(dict.fromkeys(chunk.select_dtypes("category"), "string"))
        shown = texts if pairs else texts.drop(columns="text_pair")
        yield pd.concat([shown, plain.reset_index(drop=True)], axis=1)


def write_audit(audit: Audit, blocks: Blocks, task: Task, folder: StoragePath) -> int | None:
    """Returns how many rows corrected.csv changes, if it is written."""
    write_table(with_text(audit.rows, blocks, task.pairs), folder / "audit.parquet")
    write_csv(audit.rows, blocks, task.pairs, folder / "audit.csv")
    if audit.corrected is None:
        return None
    try:
        return write_corrected(task, audit.corrected, folder / "corrected.csv")
    except InputError as error:  # the noisy table is read again, and may be gone by now
        log.warning(f"corrected.csv is not written, but the audit has every row. {error}")
        return None


def write_csv(rows: pd.DataFrame, blocks: Blocks, pairs: bool, place: StoragePath) -> None:
    write_table((spreadsheet_safe(f.round(6)) for f in with_text(rows, blocks, pairs)), place)
