"""Which given labels corrected.csv replaces.

A weak model's own mistakes look just like noise, and a noise model would act on them. So a label
is replaced only where the noise that is known to be there explains most of the disagreement.
"""

import numpy as np
from scipy.special import betaincinv
from sklearn.isotonic import isotonic_regression

from raysst.core.arrays import Array

_SAFE_ODDS = 3.0  # of fixing a label against breaking one: at even odds, overconfidence does harm
_EXPLAINED = 0.62  # the share of a disagreement that must be due to noise
_MOST_UNCOUNTED = 0.3  # a model that disagrees more often at its surest may just be guessing
_LEAST_NOISE = 0.04  # the best of models is wrong about as often, even where it is sure


def likelier(truth: Array, given: Array) -> Array:
    """Where the likeliest class is far likelier than the given label."""
    safe: Array = truth.max(1) > _SAFE_ODDS * truth[np.arange(len(given)), given]
    return safe


def safely_flipped(truth: Array, by_text: Array | None, labels: Array) -> Array:
    """For several labels a row, which of them. The text alone must speak for it too."""
    wrong = np.where(labels > 0, 1 - truth, truth)
    safe: Array = wrong > _SAFE_ODDS**2 * (1 - wrong)
    return safe if by_text is None else safe & ((by_text > 0.5) != labels)


def explained(by_text: Array, given: Array, counted: float | None, held_out_right: Array) -> Array:
    """Where the model disagrees, and noise is the likelier cause.

    `counted` is a lower bound on the share of wrong labels, if noisy rows were checked.
    """
    surest = np.argsort(-by_text.max(1), kind="stable")
    places = (by_text > by_text[np.arange(len(given)), given, None]).sum(1)[surest]
    # The model disagrees with more labels than it gets clean rows wrong.
    known = np.mean(places > 0) - (1 - _at_least(held_out_right)) if counted is None else counted
    found, top = np.zeros(len(given), bool), max(len(given) // 5, min(len(given) // 2, 300), 1)
    # Among many classes, even a model that errs seldom ranks the right one far down.
    for near in {1, -(-by_text.shape[1] // 10)}:
        differs = places >= near
        at_best = differs[:top].mean()
        # Noise is as common where the model is surest as elsewhere, and its own mistakes are not.
        level = _at_least(differs[:top]) - max(0, differs.mean() - at_best)
        noise = max(known * (near == 1), level * (at_best < _MOST_UNCOUNTED))
        rates = isotonic_regression(differs.astype(float)).clip(at_best)
        if noise >= _LEAST_NOISE:
            found[surest] |= differs & (noise * (1 - rates) > _EXPLAINED * (1 - noise) * rates)
    return found


def _at_least(events: Array) -> float:
    """The Clopper-Pearson lower bound on their rate, at one standard error."""
    return float(betaincinv(events.sum() + 1e-9, len(events) - events.sum() + 1, 0.16))
