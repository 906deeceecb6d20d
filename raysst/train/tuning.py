"""`tuning=once`: the encoder learns the labeled rows, and the members are then heads on it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raysst.core.arrays import State, under
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import draw_seed
from raysst.core.settings import Settings
from raysst.members.committee import Committee, Member
from raysst.methods.lessons import labeled_lesson, reinitialize

_CONTRAST = 0.5  # later heads read the features, so these must part the classes by themselves
_REHEARSALS = 2  # of each labeled row, in the one epoch of a student

Tuned = dict[str, State]
"""The encoder's weights that changed, by the fingerprint of the featurizer that was tuned."""


def tune(
    committee: Committee,
    problems: Sequence[Problem],
    settings: Settings,
    guesses: Sequence[Labeled] = (),
) -> list[Tuned]:
    """Tune each network's featurizer for each problem. Alike members take a problem each.

    With each problem's `guesses` for pool rows, it trains a student, for one epoch.
    """
    groups = [group for group in committee.groups if not committee.members[group[0]].is_head]
    prints = [committee.members[group[0]].featurizer.fingerprint for group in groups]
    if not (guesses or problems[0].has_clean_rows):
        return [{key: {} for key in prints} for _ in problems]
    sets = probed = [problem.labeled + problem.extra for problem in problems]
    if guesses:
        sets = [sum([rows] * _REHEARSALS, more) for rows, more in zip(sets, guesses, strict=True)]
        settings = replace(settings, epochs=1)
        probed = probed if problems[0].has_clean_rows else sets

    def dealt(each: list[Labeled]) -> dict[int, Labeled]:
        return {group[at]: rows for at, rows in enumerate(each) for group in groups}

    reinitialize(committee, dealt(probed), settings, "tuning")
    labeled = dealt(sets)
    seed = draw_seed(settings.seed, "tuning")
    course = {k: labeled_lesson(labeled[k], committee.target, settings, seed) for k in labeled}
    committee.learn({k: replace(lesson, contrast=_CONTRAST) for k, lesson in course.items()})
    states = dict(zip(labeled, committee.snapshot(list(labeled)), strict=True))
    return [
        {key: under("body.", states[group[at]]) for key, group in zip(prints, groups, strict=True)}
        for at in range(len(sets))
    ]


def averaged(tunings: Sequence[Tuned]) -> Tuned:
    """A model soup (Wortsman et al. 2022): the mean weights of encoders tuned from one start."""
    return {
        key: {name: np.mean([each[key][name] for each in tunings], axis=0) for name in state}
        for key, state in tunings[0].items()
    }


def heads_on(members: Sequence[Member], tuned: Tuned) -> list[Member]:
    """For each member a head: on its featurizer as tuned, or as it is if it was a head already."""
    networks = {m.featurizer.fingerprint: m.featurizer for m in members if not m.is_head}
    heads = {
        key: Member(featurizer.tuned(tuned[key]), "head") for key, featurizer in networks.items()
    }
    return [m if m.is_head else heads[m.featurizer.fingerprint] for m in members]
