"""`tuning=once`: an encoder learns some labels, and the members are then heads on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from raysst.core.arrays import State, under
from raysst.core.problem import Labeled
from raysst.core.seeds import draw_seed
from raysst.core.settings import Settings
from raysst.members.committee import Committee
from raysst.members.layers import layers_of
from raysst.members.member import Head, Network
from raysst.methods.lessons import labeled_lesson, probe_lesson

_CONTRAST = 0.5  # later heads read the features, so these must part the classes by themselves


@dataclass(frozen=True)
class Encoders:
    """Each is the weights that differ from the pretrained encoder's."""

    tuned: State  # on the labeled rows alone, for labels-only
    student: State  # for the method. Without teachers, it is the same


def tuned_on(
    sets: Sequence[Labeled],
    probed: Sequence[Labeled],
    pretrained: Head,
    committee: Committee,
    settings: Settings,
) -> list[State]:
    """An encoder for each set of rows, a member each. Its head is first fitted to `probed`."""
    members, target, seed = range(len(sets)), committee.target, draw_seed(settings.seed, "tuning")
    heads = dict.fromkeys(members, None if settings.probe else seed)
    committee.seat([pretrained] * len(sets))
    committee.reset(heads)
    if settings.probe:
        committee.learn({k: probe_lesson(probed[k], target, settings) for k in members})
    states = dict(enumerate(committee.snapshot(members)))
    committee.seat([Network(featurizer=pretrained.featurizer)] * len(sets))
    committee.restore(states)
    # Fewer layers must move further to learn as much.
    frozen, depth = layers_of(pretrained.featurizer, settings)
    faster = replace(settings, learning_rate=settings.learning_rate * depth / (depth - frozen))
    course = {k: labeled_lesson(sets[k], target, faster, seed) for k in members}
    committee.learn({k: replace(lesson, contrast=_CONTRAST) for k, lesson in course.items()})
    return [under("body.", state) for state in committee.snapshot(members)]


def averaged(each: Sequence[Encoders]) -> Encoders:
    """A model soup (Wortsman et al. 2022): the mean weights of encoders tuned from one start."""

    def mean(states: Sequence[State]) -> State:
        names = states[0] if states else ()
        return {name: np.mean([state[name] for state in states], axis=0) for name in names}

    return Encoders(mean([own.tuned for own in each]), mean([own.student for own in each]))
