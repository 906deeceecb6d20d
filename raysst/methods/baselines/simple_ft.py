"""Simple fine-tuning: the noisy rows unweighted, and then WCT's closing stage on the clean ones."""

from raysst.methods.baselines.ds import as_given
from raysst.methods.baselines.shared import given_labels
from raysst.methods.committee import Committee
from raysst.methods.lessons import closing_lesson, draw_seed
from raysst.methods.problem import Problem
from raysst.methods.settings import WctSettings
from raysst.model.lesson import State


def simple_ft(problem: Problem, committee: Committee, settings: WctSettings) -> list[State]:
    as_given(committee, given_labels(problem.pool), problem.classes, settings)
    seed = draw_seed(settings, "close")
    committee.learn({0: closing_lesson(problem.labeled, problem.classes, settings, seed)})
    return committee.snapshot([0])
