"""What each model sees in the training texts, taken while the members still hold its encoder."""

from dataclasses import dataclass

import numpy as np

from raysst.methods.committee import Committee, Model
from raysst.methods.problem import generator
from raysst.methods.runner import Outcome
from raysst.model.lesson import Array

_FOR_HEADS, _FOR_NETWORKS = 50_000, 600  # pool rows to look at: a network encodes each anew


@dataclass(frozen=True)
class View:
    """One model's look at the training texts. The features are its first member's."""

    labeled: Array
    pool: Array
    logits: Array  # (members, pool rows, classes)

    @classmethod
    def of(cls, committee: Committee, model: Model, labeled: Array, pool: Array) -> "View":
        committee.restore(dict(enumerate(model)))
        features = committee.embed(dict.fromkeys(range(len(model)), pool))
        logits = [
            features[k] @ own["head.weight"].T + own["head.bias"] for k, own in enumerate(model)
        ]
        return cls(committee.embed({0: labeled})[0], features[0], np.stack(logits))


def rows_to_view(outcome: Outcome, heads: bool, seed: int) -> tuple[Array, Array]:
    """Samples of the labeled rows and of the pool. The second has every row left unlearned."""
    problem, unlearned = outcome.problem, outcome.unlearned
    most = _FOR_HEADS if heads else _FOR_NETWORKS
    rest = problem.pool[~np.isin(problem.pool.rows, unlearned)]
    rest = rest.at_most(most - len(unlearned), generator(seed, "look"))
    labeled = problem.labeled.at_most(min(most, 2000), generator(seed, "look", "labeled"))
    return labeled.rows, np.union1d(unlearned, rest.rows)
