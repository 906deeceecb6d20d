"""Distant supervision (DS): one classifier on the clean and noisy rows together, unweighted."""

from dataclasses import replace

from raysst.methods.baselines.labels_only import labels_only
from raysst.methods.baselines.shared import given_labels
from raysst.methods.committee import Committee
from raysst.methods.lessons import scaled_c
from raysst.methods.problem import Labeled, Problem
from raysst.methods.settings import WctSettings
from raysst.model.lesson import State


def ds(problem: Problem, committee: Committee, settings: WctSettings) -> list[State]:
    both = problem.labeled + given_labels(problem.pool)
    return as_given(committee, both, problem.classes, settings)


def as_given(
    committee: Committee, rows: Labeled, classes: int, settings: WctSettings
) -> list[State]:
    """Learn labels as they stand, for as long and as firmly as WCT learns the pool."""
    c = scaled_c(settings.pool_c, classes) if settings.frozen else settings.labeled_c
    longer = replace(settings, epochs=settings.pool_epochs, labeled_c=c)
    return labels_only(committee, rows, classes, longer)
