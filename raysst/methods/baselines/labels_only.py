"""The labeled rows alone: what the extra data has to beat."""

from collections.abc import Sequence

from raysst.methods.committee import Committee
from raysst.methods.lessons import draw_seed, labeled_lesson, start_afresh
from raysst.methods.problem import Labeled
from raysst.methods.settings import Settings
from raysst.model.lesson import State


def labels_only(
    committee: Committee, labeled: Labeled, classes: int, settings: Settings
) -> list[State]:
    return side_by_side(committee, [labeled], classes, settings)


def side_by_side(
    committee: Committee, sets: Sequence[Labeled], classes: int, settings: Settings
) -> list[State]:
    """A model for each set of rows, each on a member of its own."""
    labeled, seed = dict(enumerate(sets)), draw_seed(settings, "labels-only")
    start_afresh(committee, labeled, classes, settings, "labels-only")
    committee.learn({k: labeled_lesson(own, classes, settings, seed) for k, own in labeled.items()})
    return committee.snapshot(list(labeled))
