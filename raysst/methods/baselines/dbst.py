"""DBST (Sadat and Caragea 2022): self-training on the rows whose given label it predicts."""

import numpy as np

from raysst.methods.baselines.self_training import Grown, SelfTraining
from raysst.methods.problem import Labeled
from raysst.model.lesson import Array


class Dbst(SelfTraining):
    needs_noisy = True

    def allowed(self, predicted: Labeled) -> Array:
        pool = self.problem.pool
        same: Array = pool.labels[np.searchsorted(pool.rows, predicted.rows)] == predicted.labels
        return same

    def audit(self, state: Grown) -> None:
        return None
