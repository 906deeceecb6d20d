"""Whether to read a text's start or all of it. In some tasks, the rest is only noise."""

from dataclasses import dataclass

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import generator
from raysst.core.settings import WHOLE, Settings
from raysst.core.target import Target
from raysst.members.committee import Committee
from raysst.members.member import Head
from raysst.methods.survey import cross_validated
from raysst.predict.featurizer import Featurizer

_MOST_ROWS, _FEWEST_ROWS = 600, 10
_CLEAR = 1.0  # standard errors: whole texts take longer, so they must earn it


@dataclass(frozen=True)
class Lengths:
    """Labeled rows' features on the pretrained encoder, read both ways."""

    rows: Array  # rising
    labels: Array
    groups: Array
    start: Array
    whole: Array

    @classmethod
    def of(
        cls, problem: Problem, featurizer: Featurizer, committee: Committee, settings: Settings
    ) -> "Lengths":
        """With no clean rows, the noisy ones choose."""
        rows = (problem.labeled or problem.pool.with_labels()).distinct()
        rows = rows.at_most(_MOST_ROWS, generator(settings.seed, "lengths"))
        heads = (Head(featurizer=featurizer.reading(most), rows=rows.rows) for most in (1, WHOLE))
        features = (committee.read(head)(rows.rows) for head in heads)
        return cls(rows.rows, rows.labels, rows.groups, *features)

    def chunks(self, without: Labeled, target: Target, seed: int) -> int:
        """By the cross-validated error of a linear model, on the rows that are not held out."""
        used = ~np.isin(self.groups, without.groups)
        rows = Labeled(self.rows, self.labels, self.groups)[used]
        if len(rows) < _FEWEST_ROWS:
            return 1
        targets, errors = target.encode(rows.labels), []
        for features in (self.start[used], self.whole[used]):
            held, _ = cross_validated(
                features, rows, features[:0], target, generator(seed, "chunks")
            )
            errors.append(np.square(held + targets.mean(0) - targets).sum(1))
        gains = errors[0] - errors[1]
        return WHOLE if gains.mean() > _CLEAR * gains.std() / np.sqrt(len(gains)) else 1
