"""The pool's class shares: the user's, the labeled rows', or an estimate from the pool itself.

A head's mean output on the pool is the mix, in the pool's shares, of its mean outputs on each
class. Held-out rows give those means and their errors. A weak head has
means that are alike and uncertain, so its evidence moves the labeled rows' shares only a little.
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from raysst.core.arrays import Array
from raysst.core.problem import Problem, Shares
from raysst.core.target import OneOf, Target
from raysst.methods.calibration import fit_temperature

_SLACK_OF_A_DRAW = 0.75  # its shares are a few points off, which hard quotas would turn into errors
_UNLIKELY = 0.01  # a p-value under which the labeled rows are no random draw
_MANY_CLASSES = 10
_SHARPER = 8  # ridge regression's outputs span less than logits do


@dataclass(frozen=True)
class Evidence:
    """A cross-validated head's outputs, (n, classes)."""

    labels: Array
    held: Array
    pool: Array
    fair: bool  # False if the encoder has learned some of the labeled rows


def class_shares(problem: Problem, evidence: Evidence | None) -> Shares:
    """People draw labels at random, or pick about as many of each class. Only a draw tells."""
    labeled, classes = problem.labeled.distinct(), problem.classes
    drawn, noisy = labeled.shares(classes), problem.pool.with_labels()
    given = noisy.shares(classes)
    counts = np.bincount(labeled.labels, minlength=classes)
    if (counts == 0)[noisy.labels].any():
        return Shares(given, "noisy", "the clean rows lack some of the classes")
    if evidence is None or np.median(counts) < 2 or len(evidence.pool) < 10 * classes:
        return Shares(drawn, "labeled", "the rows are too few for an estimate")

    drawn = _smoothed(counts)
    # Five rows a class say next to nothing about its share, and twenty say enough.
    vague = float(1 / (1 + (counts.mean() / 10) ** 4))
    # Members that are nearly always right count a class better than any estimate does.
    accuracy = np.mean(OneOf.likeliest(evidence.held) == evidence.labels)
    slack = max(vague, float(np.interp(accuracy, [0.85, 0.92], [0, _SLACK_OF_A_DRAW])))
    estimate, fit = _estimate(evidence, drawn, problem.target)
    even = stats.chisquare(counts[counts > 0]).pvalue > 0.95
    # With many classes, no draw is that even. With two, one in ten may be.
    if even and (fit < 0.5 or classes > 5):
        shares = Shares(
            estimate, "estimated", "the labeled rows are too even for a random draw", slack
        )
    elif evidence.fair and fit < _UNLIKELY:
        shares = Shares(estimate, "estimated", "the labeled rows' shares do not fit it", slack)
    else:
        why = "they could be a random draw from the pool"
        shares = Shares(drawn, "labeled", why, max(vague, _SLACK_OF_A_DRAW))
    # Labels that go wrong in one direction have shares of their own, which must not be followed.
    gap = 4 * len(labeled) * np.square(shares.values**0.5 - given**0.5).sum()  # Freeman and Tukey
    if noisy and stats.chi2.sf(gap, classes - 1) > 0.05:
        why = f"{shares.why}, refined by the noisy labels that fit them"
        trust = min(1.0, (classes - 1) / max(gap, 1e-9)) * len(noisy) / (len(noisy) + len(labeled))
        trust *= vague if shares.source == "estimated" else 1
        mixed = (1 - trust) * shares.values + trust * given
        return Shares(mixed, shares.source, why)
    return shares


def label_shares(problem: Problem) -> Shares:
    """With several labels a row."""
    labeled, classes = problem.labeled.distinct(), problem.classes
    if not (noisy := problem.pool.with_labels()):
        why = "rows with several labels allow no estimate"
        return Shares(labeled.shares(classes), "labeled", why)
    ayes, why = labeled.labels.sum(0), "far as the clean rows bear them out"
    low, high = stats.beta.ppf([[0.025], [0.975]], ayes + 0.5, len(labeled) - ayes + 0.5)
    return Shares(noisy.shares(classes).clip(low, high), "noisy", why)


def _smoothed(counts: Array) -> Array:
    """Among many classes, some get too few rows by chance. The prior is as even as they allow."""
    priors = np.geomspace(1, 100, 20)[:, None] if len(counts) >= _MANY_CLASSES else np.ones((1, 1))
    fits = stats.dirichlet_multinomial.logpmf(counts, priors + 0 * counts, counts.sum())
    rows = counts + priors[np.argmax(fits)]
    smoothed: Array = rows / rows.sum()
    return smoothed


def _estimate(evidence: Evidence, drawn: Array, target: Target) -> tuple[Array, float]:
    """The shares' posterior mean, and the p-value of the labeled rows as a random draw."""
    labels, classes = evidence.labels, len(drawn)
    temperature = fit_temperature(_SHARPER * evidence.held[None], labels, target) / _SHARPER
    held = target.probabilities(evidence.held / temperature)
    pool = target.probabilities(evidence.pool / temperature)
    counts = np.bincount(labels, minlength=classes)
    means = np.array(
        [held[labels == c].mean(0) if counts[c] else held.mean(0) for c in range(classes)]
    )
    residuals = (held - means[labels]) * np.sqrt(counts / (counts - 1).clip(1))[labels, None]
    mix = np.diag(drawn) - np.outer(drawn, drawn)

    def error(shares: Array) -> Array:
        """The covariance of the pool's mean output around the mix of the classes' means."""
        weighted = residuals * (shares / counts.clip(1))[labels, None]
        whole = weighted.T @ weighted + np.cov(pool.T) / len(pool)
        shrunk = min(1.0, 2 * classes / len(labels))
        floor = 1 / len(labels) ** 2  # a head with no mistakes yet still makes some
        covariance: Array = (1 - shrunk) * whole + np.diag(shrunk * np.diag(whole) + floor)
        return covariance

    def spread(shares: Array, variance: float) -> Array:
        covariance: Array = error(shares) + variance * means.T @ mix @ means
        return covariance

    gap, chance = pool.mean(0) - drawn @ means, 1 / len(labels)
    fit = stats.chi2.sf(gap @ np.linalg.solve(spread(drawn, chance), gap), classes - 1)

    def surprise(variance: float) -> float:
        covariance = spread(drawn, variance)
        return float(np.linalg.slogdet(covariance)[1] + gap @ np.linalg.solve(covariance, gap))

    # How far the pool may lie from the labeled rows is itself estimated (empirical Bayes).
    variance = min(np.geomspace(chance, 1, 8), key=surprise)
    shares = drawn
    for _ in range(2):
        gain = np.linalg.solve(spread(shares, variance), variance * means.T @ mix).T
        mean = drawn + gain @ gap
        deviation = np.sqrt(np.diag(variance * (mix - gain @ means.T @ mix)).clip(1e-12))
        # A share is positive, so one that may be near nothing keeps about its own error.
        shares = stats.truncnorm.mean(-mean / deviation, np.inf, mean, deviation)
        shares = np.maximum(shares, 0.5 * deviation)
        shares /= shares.sum()
    return shares, float(fit)
