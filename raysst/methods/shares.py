"""The pool's class shares: the user's, the labeled rows', or an estimate from the pool itself."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from raysst.methods import lessons
from raysst.methods.calibration import fit_temperature
from raysst.methods.committee import Committee
from raysst.methods.noise import noise_matrix, posterior
from raysst.methods.problem import NO_LABEL, Problem, Shares, generator
from raysst.methods.settings import Settings
from raysst.model.lesson import Array, softmax

_FOLDS = 5
_EVEN_NOISE = 100.0  # a prior so firm that only the rate of noise is estimated
_SAMPLE = 2000  # pool rows
_SLACK_OF_A_DRAW = 0.75  # its shares are a few points off, which hard quotas would turn into errors
_SHIFT_PRIOR = 5  # a class with this many held-out rows gets half of its shift


def with_shares(problem: Problem, committee: Committee, settings: Settings) -> Problem:
    return replace(problem, stated=problem.stated or _shares(problem, committee, settings))


def _shares(problem: Problem, committee: Committee, settings: Settings) -> Shares:
    """People draw labels at random, or pick about as many of each class. Only a draw tells."""
    if not problem.labeled:
        noisy = problem.pool[problem.pool.labels != NO_LABEL]
        return Shares(noisy.shares(problem.classes), "noisy", "there are no clean rows")
    counts, own, pool = np.bincount(problem.labeled.labels), problem.shares, problem.pool
    if settings.shares == "labeled":
        return Shares(own, "labeled", "the settings ask for them")
    if np.median(counts) < 2 or len(pool) < 10 * problem.classes:
        return Shares(own, "labeled", "the rows are too few for an estimate")
    freedom = problem.classes - 1

    def gap(first: Array, second: Array) -> float:
        """Freeman and Tukey's χ², halved: both sides are about as uncertain as the counts."""
        return float(2 * counts.sum() * np.square(first**0.5 - second**0.5).sum())

    evenness = chdtrc(freedom, counts.var() * len(counts) / counts.mean())  # the tail of χ²
    sample = pool.at_most(_SAMPLE, generator(settings.seed, "shares"))
    likelihoods = _likelihoods(problem, sample.rows, committee, settings, evenness > 0.95)
    estimate = likeliest_shares(likelihoods, np.full(len(sample), NO_LABEL))
    trust = 1 - (freedom / max(gap(own, estimate), freedom)) ** 2  # none if chance explains it
    mixed = np.square((1 - trust) * own**0.5 + trust * estimate**0.5)
    # Five rows a class say next to nothing about its share, and twenty say enough.
    slack = float(1 / (1 + (counts.mean() / 10) ** 4))
    why = "they could be a random draw from the pool"
    shares = Shares(own, "labeled", why, max(slack, _SLACK_OF_A_DRAW))
    if evenness > 0.95:
        why = "the labeled rows are too even for a random draw"
        shares = Shares(mixed / mixed.sum(), "estimated", why, slack)
    elif chdtrc(freedom, gap(own, estimate)) < (0.01 if evenness > 0.05 else 0.001):
        why = "the labeled rows' shares do not fit it"
        shares = Shares(mixed / mixed.sum(), "estimated", why, slack)
    # Labels that go wrong in one direction would drag the estimate with them.
    given = pool[pool.labels != NO_LABEL].shares(problem.classes)
    nearest = min(gap(shares.values, given), gap(own, given))
    if problem.noisy and chdtrc(freedom, nearest) > 0.05:
        why = "its texts and its noisy labels tell more than the labeled rows"
        return Shares(likeliest_shares(likelihoods, sample.labels), "estimated", why)
    return shares


def likeliest_shares(likelihoods: Array, given: Array) -> Array:
    """Expectation maximisation (Saerens et al. 2002), from probabilities under even shares.

    A row's given label is a second witness, which errs evenly, at a rate estimated alongside.
    """
    classes = likelihoods.shape[1]
    shares, noise = np.full(classes, 1 / classes), np.ones((classes, classes))
    for step in range(100):
        beliefs = likelihoods * shares.astype(np.float32)
        beliefs /= beliefs.sum(1, keepdims=True)
        if step % 20 == 0 and (given >= 0).any():
            noise = noise_matrix(beliefs, given, _EVEN_NOISE)
        shares = (posterior(beliefs, given, noise).sum(0) + 0.5) / (len(given) + classes / 2)
    return shares


def _likelihoods(
    problem: Problem, rows: Array, committee: Committee, settings: Settings, picked: bool
) -> Array:
    """Cross-validated heads score `rows`, and their held-out rows calibrate them."""
    labeled = problem.labeled
    folds = labeled.folds(_FOLDS, generator(settings.seed, "shares", "folds"))
    even = replace(settings, balance=True, labeled_c=lessons.scaled_c(3.0, problem.classes))
    held, labels = [], []
    pool: list[Array] = []
    for fold in range(folds.max() + 1):
        lesson = lessons.labeled_lesson(labeled[folds != fold], problem.classes, even, 0)
        committee.reset({0: None})
        committee.learn({0: replace(lesson, head_only=True)})
        held.append(committee.score({0: labeled.rows[folds == fold]})[0])
        labels.append(labeled.labels[folds == fold])
        if committee.heads or not pool:  # a network would encode the sample anew each time
            pool.append(committee.score({0: rows})[0])
    temperature, shift = _calibration(np.concatenate(held), np.concatenate(labels), picked)
    return softmax(np.mean(pool, axis=0) / temperature + shift) + 1e-12


def _calibration(logits: Array, labels: Array, picked: bool) -> tuple[float, Array]:
    """A temperature and a shift of each class, under which the logits are those of even shares.

    A head leans to the classes of which it saw more rows, even if they weighed no more.
    """
    none = np.zeros(logits.shape[1], np.float32)
    if picked:
        return fit_temperature(logits[None], labels), none
    counts = np.bincount(labels, minlength=len(none)) + 0.5
    shares = counts / counts.sum()
    temperature = fit_temperature(
        logits[None], labels, lambda own: lessons.align(own[0], shares)[None]
    )
    shift = lessons.align(logits / temperature, shares)[0] - logits[0] / temperature
    shift = shift - np.log(shares)
    # A class of one row is never held out, so that nothing says how far a head leans to it.
    held = np.bincount(labels, minlength=len(none))
    shift = (shift - np.average(shift, weights=held)) * held / (held + _SHIFT_PRIOR)
    return temperature, shift.astype(np.float32)
