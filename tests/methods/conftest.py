from dataclasses import replace
from types import SimpleNamespace

import pytest

from raysst.train.committees import open_committee
from raysst.train.compare.entries import entries_for
from raysst.train.context import Context
from raysst.train.fit import fit
from raysst.train.plan import resolve
from raysst.train.run import load_inputs
from raysst.train.splits import Trial


def noting(verb, calls):
    def call(asked):
        calls.append((asked, verb(asked)))
        return calls[-1][1]

    return call


def observed(settings, task, featurizer):
    """Run a method on real members, and keep every lesson and score with its answer."""
    if settings.family == "rst":  # so that the tests can count on the whole pool
        settings = replace(settings, withhold=0)
    trial = Trial.of(task.problem, task.known["test"], settings)
    run = SimpleNamespace(calls=[], scores=[])
    with open_committee(task, featurizer.tokenizer, settings) as (committee, blocks):
        run.texts = lambda rows: blocks.texts(rows)["text"].tolist()
        committee.learn = noting(committee.learn, run.calls)
        committee.score = noting(committee.score, run.scores)
        fitted = fit(task, Context(committee, settings, featurizer, trial=trial)).fitted
        run.features = committee.read(committee.members[0]) if committee.only_heads else None
    del run.scores[-3:]  # of the finished model
    run.outcome = fitted.shipped.outcome
    run.problem, run.model = run.outcome.problem, fitted.shipped.models[settings.method].classifiers
    run.lessons = [course for course, _ in run.calls]
    run.probabilities = task.target.ensemble(fitted.held.logits[settings.method])
    run.accuracy = (run.probabilities.argmax(1) == trial.held.labels).mean()
    return run


@pytest.fixture(scope="session")
def watched(given):
    def run(method, **settings):
        plan, task, pretrained, _ = load_inputs(resolve(method, given(method, **settings)))
        return observed(plan.settings, task, pretrained.featurizer)

    return run


@pytest.fixture(scope="session")
def baseline(with_views):
    """An entry of a comparison, on the noisy task."""

    def run(name, tuning="none", **tables):
        plan = resolve("wct", with_views("wct", tuning=tuning, shares="labeled", **tables))
        entry = entries_for(plan, [name])[-1]
        _, task, pretrained, _ = load_inputs(plan, entry.method.needs_views)
        return observed(entry.settings, task, pretrained.featurizer)

    return run
