from types import SimpleNamespace

import pytest

from raysst.config import resolve
from raysst.methods.problem import Problem
from raysst.workflow.contest import prepare
from raysst.workflow.engines import open_committee
from raysst.workflow.train import load_inputs


@pytest.fixture
def watched(given):
    """Run a method on real members, and keep every lesson with its trace."""

    def run(method, **settings):
        plan, task, pretrained, _ = load_inputs(resolve(method, given(method, **settings)))
        problem, calls = Problem(len(task.classes), task.known["labeled"], task.usable), []
        with open_committee(task, pretrained, plan.settings) as (committee, _):
            learn = committee.learn

            def noting(lessons):
                calls.append((lessons, learn(lessons)))
                return calls[-1][1]

            committee.learn = noting
            outcome, close = prepare(problem, committee, plan.settings)
            model = close(problem.labeled)
        return SimpleNamespace(problem=problem, calls=calls, outcome=outcome, model=model)

    return run
