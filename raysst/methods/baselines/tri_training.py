"""Tri-training with disagreement (Søgaard 2010): two members that agree correct the third."""

import numpy as np

from raysst.methods import lessons, selection
from raysst.methods.baselines.shared import own_samples, retrain
from raysst.methods.committee import Committee
from raysst.methods.problem import Labeled, Problem
from raysst.methods.selection import PseudoLabels
from raysst.methods.settings import RstSettings
from raysst.model.lesson import Array, State

TRIO = (0, 1, 2)


def tri_training(problem: Problem, committee: Committee, settings: RstSettings) -> list[State]:
    samples, none = own_samples(problem.labeled, 3, settings), PseudoLabels.empty(problem.classes)
    taught = dict.fromkeys(TRIO, Labeled.empty())
    for round_ in range(1, settings.rounds + 1):
        retrain(committee, samples, taught, problem.classes, settings, round_)
        rows = selection.candidates(problem.pool.rows, none, settings, round_)
        # Not aligned: with skewed classes, that costs this method ten points.
        votes = lessons.score_all(committee, 3, rows).argmax(-1)
        fresh = {k: outvoted(rows, votes, k) for k in TRIO}
        # Corrections add up. Dropping one that has worked would bring the mistake back.
        fresh = {k: own[~np.isin(own.rows, taught[k].rows)] for k, own in fresh.items()}
        if not any(fresh.values()):
            break
        taught = {k: taught[k] + fresh[k] for k in TRIO}
    whole = dict.fromkeys(TRIO, problem.labeled)
    retrain(committee, whole, taught, problem.classes, settings, "final")
    return committee.snapshot(TRIO)


def outvoted(rows: Array, votes: Array, member: int) -> Labeled:
    """The rows on which the other two agree against `member`, with their label."""
    first, second = np.delete(votes, member, axis=0)
    return Labeled(rows, first)[(first == second) & (first != votes[member])]
