from types import SimpleNamespace

import pytest

from raysst.compare.entries import entries_for
from raysst.config import resolve
from raysst.methods.lessons import ensemble, score_model
from raysst.methods.problem import Problem
from raysst.workflow.contest import prepare
from raysst.workflow.engines import open_committee
from raysst.workflow.train import load_inputs


def noting(verb, calls):
    def call(asked):
        calls.append((asked, verb(asked)))
        return calls[-1][1]

    return call


@pytest.fixture
def watched(given):
    """Run a method on real members, and keep every lesson with its trace."""

    def run(method, **settings):
        plan, task, pretrained, _ = load_inputs(resolve(method, given(method, **settings)))
        problem, calls = Problem(len(task.classes), task.known["labeled"], task.usable), []
        with open_committee(task, pretrained, plan.settings) as (committee, _):
            committee.learn = noting(committee.learn, calls)
            committee.score = noting(committee.score, scores := [])
            outcome, close = prepare(problem, committee, plan.settings)
            model = close(problem.labeled)
        return SimpleNamespace(
            problem=problem, calls=calls, scores=scores, outcome=outcome, model=model
        )

    return run


@pytest.fixture
def baseline(given):
    """Run an entry of a comparison on the noisy task, and keep its lessons and its scores."""

    def run(name, frozen=True):
        plan, task, pretrained, _ = load_inputs(resolve("wct", given("wct", frozen=frozen)))
        entry, test = entries_for(plan, [name])[-1], task.known["test"]
        problem = Problem(len(task.classes), task.known["labeled"], task.usable)
        lessons, scores = [], []
        with open_committee(task, pretrained, entry.settings) as (committee, _):
            committee.learn = noting(committee.learn, lessons)
            committee.score = noting(committee.score, scores)
            model = entry.method.train(problem, committee, entry.settings)
            predicted = ensemble(score_model(committee, model, test.rows)).argmax(1)
        return SimpleNamespace(
            problem=problem,
            lessons=[own for own, _ in lessons],
            scores=scores[:-1],
            accuracy=(predicted == test.labels).mean(),
        )

    return run
