"""Noise among several labels a row: each label may be dropped from a row, or added to it."""

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import given
from raysst.core.problem import Votes
from raysst.core.target import AnyOf

_PRIOR_ROWS = 20.0  # pull a label's rates towards those of all labels
_PRIOR_VOTES = 4.0
_MOST_CASES = 300_000  # rows times labels, to fit the noise on
_START = (1.0, 0.0, -1.5, -5.0)


def calibrated(beliefs: Array, labels: Array) -> Array:
    """Platt scaling to the true labels, which are seen only through the noise.

    All labels share a slope and two rates of noise. Each has its own offset.
    """
    from scipy.optimize import minimize

    logits, some = AnyOf.logits(beliefs), _some(labels)
    scores, seen = logits[some].astype(float), labels[some]

    def loss(values: Array) -> tuple[float, Array]:
        (slope, offset), own = values[:2], values[4:]
        dropped, added = 0.5 * AnyOf.probabilities(values[2:4])
        true = AnyOf.probabilities(slope * scores + offset + own)
        chance = added + (1 - dropped - added) * true
        surprise = np.where(seen, -1 / chance, 1 / (1 - chance))
        by_logit = surprise * (1 - dropped - added) * true * (1 - true)
        by_rates = [-(surprise * true).sum(), (surprise * (1 - true)).sum()]
        by_rates *= np.array([dropped * (1 - 2 * dropped), added * (1 - 2 * added)])
        gradient = [(by_logit * scores).sum(), by_logit.sum(), *by_rates, *(by_logit.sum(0) + own)]
        total = own @ own / 2 - np.log(np.where(seen, chance, 1 - chance)).sum()
        return total / len(seen), np.array(gradient) / len(seen)

    start = np.append(_START, np.zeros(labels.shape[1]))
    bounds = [(0.1, 20), (None, None), (-12, 3), (-12, 3), *[(None, None)] * labels.shape[1]]
    best = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 60}).x
    return AnyOf.probabilities(np.float32(best[0]) * logits + (best[1] + best[4:]).astype("f"))


def posterior(beliefs: Array, labels: Array) -> Array:
    """P(the row has each label | text, given labels). A row with none given keeps its beliefs."""
    some = _some(labels)
    by_text, seen = beliefs[some], labels[some] > 0
    truth = (by_text + seen) / 2
    for _ in range(30):
        dropped, added = _rate(truth, ~seen), _rate(1 - truth, seen)
        truth = _updated(by_text, seen, dropped, added)
    return np.where(given(labels)[:, None], _updated(beliefs, labels > 0, dropped, added), beliefs)


def truth_from(beliefs: Array, votes: Votes) -> Array:
    """The same from votes, by expectation maximisation.

    For each source and label, it counts how often a row has the label when the source names it,
    and when it votes without it. So a rule tells by firing, and says little of other labels.
    """
    from scipy import sparse

    each, named = np.arange(len(votes)), votes.labels > 0
    of_source = sparse.csr_array((np.ones(len(votes), "f"), (votes.sources, each)))
    of_row = sparse.csr_array(
        (np.ones(len(votes), "f"), (votes.rows, each)), (len(beliefs), len(each))
    )
    by_text, truth = AnyOf.logits(beliefs), beliefs
    ayes, noes = of_source @ named, of_source @ ~named
    for _ in range(10):
        shares, true = truth.mean(0).clip(1e-6, 1 - 1e-6), truth[votes.rows]
        right, missed = of_source @ (true * named), of_source @ (true * ~named)
        usual = (right.sum() + 1) / (ayes.sum() + 2)
        precision = (right.sum(1) + _PRIOR_VOTES * usual) / (ayes.sum(1) + _PRIOR_VOTES)
        if_named = (right + _PRIOR_VOTES * precision[:, None]) / (ayes + _PRIOR_VOTES)
        if_not = (missed + _PRIOR_VOTES * shares) / (noes + _PRIOR_VOTES)
        pro, contra = (AnyOf.logits(chance) - AnyOf.logits(shares) for chance in (if_named, if_not))
        evidence = np.where(named, pro[votes.sources], (contra * (ayes > 0))[votes.sources])
        truth = AnyOf.probabilities(by_text + of_row @ evidence.astype("f"))
    return truth


def _some(labels: Array) -> Array:
    rows = np.flatnonzero(given(labels))
    return rows[:: len(rows) * labels.shape[1] // _MOST_CASES + 1]


def _rate(cases: Array, events: Array) -> Array:
    """For each label, the share of these soft cases in which the event occurs."""
    found, size = (cases * events).sum(0), cases.sum(0)
    usual = (found.sum() + 0.5) / (size.sum() + 1)
    pull = max(_PRIOR_ROWS, 1 / usual)
    rates: Array = (found + pull * usual) / (size + pull)
    return rates.astype(np.float32)


def _updated(beliefs: Array, seen: Array, dropped: Array, added: Array) -> Array:
    true = beliefs * np.where(seen, 1 - dropped, dropped)
    updated: Array = true / (true + (1 - beliefs) * np.where(seen, added, 1 - added))
    return updated
