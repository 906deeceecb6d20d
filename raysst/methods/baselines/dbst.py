"""DBST (Sadat and Caragea 2022): self-training on the rows whose given label it predicts."""

import numpy as np

from raysst.methods.baselines.self_training import self_training
from raysst.methods.committee import Committee
from raysst.methods.problem import Labeled, Problem
from raysst.methods.settings import RstSettings
from raysst.model.lesson import Array, State


def dbst(problem: Problem, committee: Committee, settings: RstSettings) -> list[State]:
    def confirmed(predicted: Labeled) -> Array:
        given = problem.pool.labels[np.searchsorted(problem.pool.rows, predicted.rows)]
        same: Array = given == predicted.labels
        return same

    return self_training(problem, committee, settings, confirmed)
