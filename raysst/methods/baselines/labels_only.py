"""The labeled rows alone: what the extra data has to beat."""

from raysst.methods.committee import Committee
from raysst.methods.lessons import draw_seed, labeled_lesson, start_afresh
from raysst.methods.problem import Labeled
from raysst.methods.settings import Settings
from raysst.model.lesson import State


def labels_only(
    committee: Committee, labeled: Labeled, classes: int, settings: Settings
) -> list[State]:
    start_afresh(committee, {0: labeled}, classes, settings, "labels-only")
    seed = draw_seed(settings, "labels-only")
    committee.learn({0: labeled_lesson(labeled, classes, settings, seed)})
    return committee.snapshot([0])
