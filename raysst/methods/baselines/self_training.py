"""Self-training (Yarowsky 1995): a classifier's most confident predictions become labels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from raysst.methods import selection
from raysst.methods.baselines.shared import retrain
from raysst.methods.committee import Committee, Stage
from raysst.methods.problem import Labeled, Problem
from raysst.methods.selection import PseudoLabels
from raysst.methods.settings import RstSettings
from raysst.model.lesson import Array, State

Gate = Callable[[Labeled], Array]
"""Which of these predictions may be selected."""


def self_training(
    problem: Problem, committee: Committee, settings: RstSettings, gate: Gate | None = None
) -> list[State]:
    pseudo, labeled = PseudoLabels.empty(problem.classes), {0: problem.labeled}
    for round_ in range(1, settings.rounds + 1):
        retrain(committee, labeled, {0: pseudo.hard}, problem.classes, settings, round_)
        problem.on_round()
        added = most_confident(problem, pseudo, committee, 0, round_, settings, gate)
        pseudo += added
        committee.announce(Stage("selected", 0, round_, {"pseudo_labels": len(pseudo)}))
        if len(added) == 0 or len(pseudo) >= selection.goal(len(problem.pool), settings):
            break
    retrain(committee, labeled, {0: pseudo.hard}, problem.classes, settings, "final")
    return committee.snapshot([0])


def most_confident(
    problem: Problem,
    pseudo: PseudoLabels,
    committee: Committee,
    member: int,
    round_: int,
    settings: RstSettings,
    gate: Gate | None = None,
) -> PseudoLabels:
    """What one member adds to `pseudo`, at RST's pace and within its class quotas."""
    rows = selection.candidates(problem.pool.rows, pseudo, settings, round_)
    logits = committee.score({member: rows})[member][None]
    logits = selection.aligned(logits, problem, pseudo, settings)
    passed = gate(Labeled(rows, logits[0].argmax(1))) if gate else np.ones(len(rows), bool)
    sizes = len(pseudo), len(problem.labeled), len(problem.pool)
    return selection.select(
        rows[passed],
        logits[:, passed],
        pseudo,
        selection.size_after(round_, *sizes, settings),
        problem.labeled.shares(problem.classes),
        round_,
        replace(settings, score="confidence"),
    )
