"""Zero-shot classification: a text belongs to the class whose name or description is nearest.

Names are short and texts are not, so each kind is centred on its own mean.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raysst.core.arrays import Array, State
from raysst.core.labels import counts
from raysst.core.problem import Labeled, Problem, Shares
from raysst.core.seeds import spread
from raysst.core.target import Target
from raysst.members.committee import Committee, Model

_SAMPLE = 2000  # pool rows
_SPREAD = 4.0  # the standard deviation of the logits
_STANDS_OUT = 2.0  # standard deviations: with several labels a row, a text then has that label
_SLACK = 0.75


def name_head(names: Array, labels: Array, pool: Array, target: Target) -> tuple[Array, Array]:
    """Its weight and bias, from the features of the classes' names and of some of the pool."""
    belongs = target.encode(labels).T
    weight = belongs @ names / belongs.sum(1, keepdims=True)
    weight -= weight.mean(0)
    weight /= np.linalg.norm(weight, axis=1, keepdims=True).clip(1e-9)
    scores = (pool - pool.mean(0)) @ weight.T
    deviation = scores.std(0)[:, None] if target.several else scores.std()
    weight *= _SPREAD / np.maximum(deviation, 1e-6)
    return weight, -weight @ pool.mean(0) - target.several * _SPREAD * _STANDS_OUT


def by_names(committee: Committee, members: Sequence[int], problem: Problem) -> Model:
    """A head for each of these members, which knows the classes by their names alone."""
    return [head for head, _ in _heads(committee, members, problem)]


def lean_on_names(
    committee: Committee, members: Sequence[int], problem: Problem, weight: float
) -> None:
    """Mix that head into each member's own. The more labeled rows a class has, the less of it."""
    share = weight / (1 + counts(problem.examples.labels, problem.classes))
    states, mixed = committee.snapshot(members), {}
    for k, own, (named, pool) in zip(
        members, states, _heads(committee, members, problem), strict=True
    ):
        logits = (pool - pool.mean(0)) @ own["head.weight"].T
        scale = logits.std() / _SPREAD or 1.0
        # With no labeled row to renew it, a head's confidence would fade from round to round.
        of_own, of_name = np.array([1 - share, share * scale]) / (1 if problem.examples else scale)
        mixed[k] = {key: (of_own * own[key].T + of_name * named[key].T).T for key in named}
    committee.restore(mixed)


def _heads(
    committee: Committee, members: Sequence[int], problem: Problem
) -> list[tuple[State, Array]]:
    """Each with the features of the pool rows that it was centred on."""
    rows, names, found = problem.pool.rows, problem.names, []
    rows = spread(rows[committee.read_by(members, rows)], _SAMPLE, 0)
    features = committee.embed(dict.fromkeys(members, np.append(names.rows, rows)))
    for k in members:
        named, pool = np.split(features[k], [len(names)])
        weight, bias = name_head(named, names.labels, pool, problem.target)
        found.append(({"head.weight": weight, "head.bias": bias}, pool))
    return found


def shares_by_names(problem: Problem, labeled: Labeled, logits: Array, pool: Array) -> Shares:
    """When a class has no labeled row. `logits` are the name head's for `labeled`, as `pool`."""
    target, classes = problem.target, problem.classes
    named = Labeled(np.arange(len(pool)), target.predict(pool)).shares(classes)
    if not labeled:
        values = named if target.several else np.full(classes, 1 / classes)
        return Shares(values, "names", "no row is labeled", _SLACK * (not target.several))
    guessed, true = target.encode(target.predict(logits)), target.encode(labeled.labels)
    # Labeled rows show how often a name draws its own class's texts, and how often others.
    recall, mistaken = (guessed * true).sum() / max(true.sum(), 1), guessed.mean(0)
    estimate = ((named - mistaken) / max(recall, 0.3)).clip(
        max=max(0.5 * (classes < 4), 1.5 / classes)
    )
    drawn = labeled.shares(classes)
    values = np.where(true.any(0), drawn, np.maximum(drawn, estimate))
    why = "each class that has no labeled row gets the texts that its name draws"
    shares = Shares(values, "labeled", why)
    return shares if target.several else replace(shares, values=values / values.sum(), slack=_SLACK)
