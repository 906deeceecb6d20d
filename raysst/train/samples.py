"""Which of the pool's rows each step reads. The samples are nested, so few rows are encoded."""

from dataclasses import dataclass, replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Problem
from raysst.core.seeds import spread
from raysst.core.settings import Settings
from raysst.data.task import Task
from raysst.methods.noise import withheld
from raysst.methods.survey import rows_to_survey

LOOKED_AT = 600  # rows at the least on which a finished model is looked at
_FOR_FOLDS, _FOR_FROZEN_FOLDS, _A_CLASS, _MOST = 1200, 3000, 25, 20_000
_FEWEST_WITHHELD = 20
_FOR_COMMITTEE = 120  # probed rows, as a teacher is slow to read them


@dataclass(frozen=True)
class Samples:
    """Rising row numbers."""

    encoded: Array  # all that a head may read
    withheld: Array  # no model learns them
    probed: Array  # where models are compared: the withheld rows, if there are enough
    taught: Array  # the folds' pool, which the teachers read
    surveyed: Array  # all of these but the first, and more if the labeled rows are many

    @classmethod
    def of(cls, task: Task, problem: Problem, settings: Settings) -> "Samples":
        # By position and with no seed, so that cached features serve other labels and trials.
        cuts = settings.tuning != "every-round" and not problem.noisy
        most = settings.most_scored if cuts else len(task.pool)
        encoded = task.first_pool_row + spread(np.arange(len(task.pool)), most, 0)
        pool = problem.within(encoded).pool
        unlearned = pool.rows[withheld(pool, settings)]
        rest = np.setdiff1d(pool.rows, unlearned)
        size = _FOR_FROZEN_FOLDS if settings.frozen else _FOR_FOLDS // (1 + task.long)
        size = max(size, _A_CLASS * problem.classes)
        if settings.teacher:  # with no clean rows, one student has nothing else to learn
            size = settings.teacher_rows or min(size * (2 - problem.has_clean_rows), _MOST)
        taught = spread(rest, size, settings.seed)
        enough = len(unlearned) >= _FEWEST_WITHHELD
        probed = unlearned if enough else spread(pool.rows, LOOKED_AT, settings.seed)
        more = spread(rest, max(size, rows_to_survey(problem) - len(unlearned)), settings.seed)
        encoded = np.union1d(encoded, pool.rows)
        return cls(
            encoded, unlearned, probed, taught, np.union1d(more, np.append(unlearned, probed))
        )

    def in_scope(self, surveyed: Problem) -> "Samples":
        """Validation says nothing of rows of no class, so no model is calibrated on those."""
        found = surveyed.out_of_scope
        probed = np.setdiff1d(self.probed, found.flagged) if found else self.probed
        return replace(self, probed=probed) if len(probed) >= _FEWEST_WITHHELD else self

    def for_teachers(self, settings: Settings) -> Array:
        """WCT may validate on its withheld rows, so there they read them all."""
        few = spread(self.probed, _FOR_COMMITTEE, settings.seed)
        return np.union1d(self.taught, self.probed if settings.family == "wct" else few)

    def learnable(self, problem: Problem, settings: Settings) -> Problem:
        """WCT keeps the withheld rows in its pool, as it audits them."""
        rows = problem.pool.rows
        return problem.within(
            rows if settings.family == "wct" else np.setdiff1d(rows, self.withheld)
        )
