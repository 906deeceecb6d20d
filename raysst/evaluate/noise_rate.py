"""The share of wrong labels, counted on the noisy rows that the labeled table holds too.

A model cannot see a mistake that the labels make consistently, so no model's guess is stated.
"""

from typing import Any

import numpy as np
from scipy.special import betaincinv

from raysst.core.arrays import Array
from raysst.core.labels import counts, given, same, strata
from raysst.core.problem import Problem
from raysst.core.target import Target
from raysst.data.task import Task
from raysst.methods.checked import SHARES, drawn_among, strata_of


def noise_summary(
    predicted: Array, count: dict[str, Any], problem: Problem, task: Task
) -> dict[str, Any]:
    """For metrics.json, from the audit's label for each pool row."""
    labels, checked = problem.pool.labels, problem.checked
    differs = ~same(predicted, labels)[given(labels)]
    wrong = len(checked) and int(
        (~same(task.known["labeled"].labels[checked.rows], checked.labels)).sum()
    )
    sentence = (
        f"The model disagrees with {differs.mean():.1%} of the noisy labels, and audit.csv has the "
        "most suspect first. "
    )
    if count:
        low, high = count["interval"]
        sentence += (
            f"Of {len(checked):,} checked rows, the noisy table has {wrong:,} wrong. Weighted to "
            f"stand for all of it, that is {count['wrong_share']:.0%} (95% interval {low:.0%} to "
            f"{high:.0%})."
        )
    else:
        sentence += (
            "That is not the share of wrong labels, as no model sees a consistent mistake. To "
            "count it, check about 100 noisy rows drawn at random, and give them as labeled rows."
        ) + " label-next.csv is such a draw." * (len(problem.labeled) == len(problem.extra))
    return count | {
        "disagrees": float(differs.mean()),
        "checked": {"rows": len(checked), "wrong": wrong},
        "by_class": _by_class(labels[given(labels)], predicted[given(labels)], problem.target),
        "unlabeled_rows": int((~given(labels)).sum()),
        "sentence": sentence,
    }


def _by_class(labels: Array, predicted: Array, target: Target) -> dict[str, Any]:
    present = np.flatnonzero(counts(labels, len(target))).tolist()
    return {target.names[code]: target.disagreement(labels, predicted, code) for code in present}


def counted_noise_in(problem: Problem, task: Task) -> dict[str, Any]:
    if problem.suspicion is None or problem.stated is None:
        return {}
    true = task.known["labeled"].labels[problem.checked.rows]
    weights = problem.stated.weights_for(true)[strata(true)]
    others = int(given(problem.pool.labels).sum())
    return counted_noise(~same(true, problem.checked.labels), problem.suspicion, weights, others)


def counted_noise(wrong: Array, ranks: Array, weights: Array, others: int) -> dict[str, Any]:
    """`wrong_share` and its 95% `interval`, or nothing if the checked rows cannot tell.

    `ranks` holds how suspect each checked row's label was, `weights` what a row of its class
    counts for, and `others` the number of noisy labels that no one checked.
    """
    # Suspects that were picked by another audit skew even their own stratum. And a table of
    # nothing but corrections leaves out the labels that were found right.
    if drawn_among(ranks) < len(ranks) or wrong.all():
        return {}
    levels = strata_of(ranks)
    present = np.unique(levels)
    # A stratum with no checked row goes with the next one up.
    shares = np.bincount(
        np.searchsorted(present, range(len(SHARES))).clip(max=len(present) - 1), SHARES
    )
    levels = np.searchsorted(present, levels)
    mass = np.bincount(levels, weights)
    rows = mass**2 / np.bincount(levels, weights**2)
    rates = np.bincount(levels, weights * wrong) / mass
    share = float(shares @ rates)
    low, high = _interval(shares, rates, rows)
    share, low, high = (
        (wrong.sum() + others * rate) / (len(wrong) + others) for rate in (share, low, high)
    )
    return {"wrong_share": float(share), "interval": [float(low), float(high)]}


def _interval(shares: Array, rates: Array, rows: Array) -> tuple[float, float]:
    """The Jeffreys interval, at the stratified sample's effective size."""
    share = shares @ rates
    smooth = (rates * rows + share) / (rows + 1)
    variance = (shares**2 * smooth * (1 - smooth) / rows).sum()
    plain = 1 / (shares**2 / rows).sum()
    worth = min(share * (1 - share) / variance, 1.25 * plain) if variance else plain
    low, high = betaincinv(share * worth + 0.5, (1 - share) * worth + 0.5, [0.025, 0.975])
    return float(min(low, share)), float(max(high, share))
