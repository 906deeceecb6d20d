"""One method with one seed. Its members share a process, so they can exchange on every batch."""

import time
from dataclasses import dataclass, replace
from typing import Any

from raysst.compare.entries import Entry
from raysst.data.blocks import Blocks
from raysst.methods.committee import Stage
from raysst.methods.lessons import ensemble, score_all, score_model
from raysst.methods.local import LocalCommittee
from raysst.methods.problem import Labeled, Problem, generator
from raysst.model.encoder import Encoder
from raysst.model.lesson import Array
from raysst.runs.scores import scores_of


@dataclass(frozen=True)
class Prepared:
    encoder: Encoder
    blocks: Blocks
    problem: Problem
    judges: Labeled | None  # None: each seed holds out its own labeled rows
    names: list[str]


class _Counting(LocalCommittee):
    pseudo_labels = 0

    def announce(self, stage: Stage) -> None:
        self.pseudo_labels = int(stage.figures.get("pseudo_labels", self.pseudo_labels))


def run_trial(entry: Entry, seed: int, data: Prepared, drift: bool) -> dict[str, Any]:
    """The scores and the training time; with `drift`, also the scores as pseudo-labels grow."""
    settings, problem, judges = replace(entry.settings, seed=seed), data.problem, data.judges
    if judges is None:
        kept, judges = problem.labeled.split(settings.holdout, generator(seed, "verdict"))
        problem = replace(problem, labeled=kept)
    committee = _Counting(data.encoder, data.blocks, problem.classes, settings)
    curve, watching = [], 0.0

    def measure(logits: Array) -> dict[str, Any]:
        scores = scores_of(judges.labels, ensemble(logits).argmax(1), data.names)
        return scores | {"pseudo_labels": committee.pseudo_labels}

    def watch() -> None:
        nonlocal watching
        began = time.perf_counter()
        curve.append(measure(score_all(committee, settings.classifiers, judges.rows)))
        watching += time.perf_counter() - began

    if drift and entry.method.settings_of == "rst":
        problem = replace(problem, on_round=watch)
    start = time.perf_counter()
    model = entry.method.train(problem, committee, settings)
    seconds = time.perf_counter() - start - watching
    final = measure(score_model(committee, model, judges.rows))
    points = [[own["pseudo_labels"], own["macro_f1"]] for own in (*curve, final)]
    return final | {"seconds": seconds, "drift": points if curve else []}
