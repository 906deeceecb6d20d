"""A first look at the pool, before the encoder learns anything.

A tuned encoder draws the rows that it has learned towards their classes, so that they no longer
look like a sample of the pool. Only on untuned features can the two be compared.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.linear_model import Ridge

from raysst.core.arrays import Array
from raysst.core.labels import given, strata
from raysst.core.problem import Labeled, OutOfScope, Problem
from raysst.core.seeds import generator
from raysst.core.settings import Settings
from raysst.core.target import OneOf, Target
from raysst.methods.checked import surplus
from raysst.methods.forms import form_for
from raysst.methods.names import name_head, shares_by_names
from raysst.methods.scope import Coverage
from raysst.methods.shares import Evidence

_FOLDS = 10
_MOST_LABELED = 1500
_MOST_SCREENED = 50_000  # pool rows without a label
_FEWEST = 20  # rows of either kind


Embed = Callable[[Array], Array]
"""From rows to the pretrained encoder's features."""


def rows_to_survey(problem: Problem) -> int:
    return int(np.clip(5 * len(problem.labeled), 1000, 3000))


def surveyed(problem: Problem, read: Array, embed: Embed, settings: Settings) -> Problem:
    """With its class shares, and without the unlabeled rows that seem to be of no class.

    `read` is a sample of the pool that is encoded already.
    """
    rng, pool = generator(settings.seed, "survey"), problem.pool
    labeled = problem.labeled.distinct().at_most(_MOST_LABELED, rng)
    checked = problem.checked.at_most(_MOST_LABELED, rng)
    problem = replace(problem, checked=checked, out_of_scope=OutOfScope())
    # Copies would crowd a row's surroundings, so each group is there once, on either side.
    others = pool[~np.isin(pool.groups, problem.labeled.groups)].distinct()
    sample = others[np.isin(others.rows, read)].at_most(rows_to_survey(problem), rng)
    if problem.names:
        return _by_names(problem, labeled, sample or pool, embed)
    if max(len(labeled), len(checked)) < 4 or len(sample) < _FEWEST:
        return replace(problem, stated=form_for(problem).shares(None, settings))
    # A row that a run asked for covers its surroundings too, unless the answer was "other".
    known = np.isin(strata(problem.extra.labels), strata(labeled.labels))
    extra = problem.extra[known].at_most(_MOST_LABELED, rng)
    rows = np.unique((labeled + checked + extra + sample).rows)
    features = embed(rows)

    def of(chosen: Labeled) -> Array:
        found: Array = features[np.searchsorted(rows, chosen.rows)]
        return found

    if len(checked) >= _FEWEST:
        noisy = checked + sample.with_labels()
        ranks = _suspicion(of(noisy), noisy, len(checked), problem.target, rng)
        # Suspects are the hard rows. As a sample of the pool, they would spoil scores and shares.
        picked = checked.groups[surplus(ranks, rng)]
        aside = np.isin(problem.labeled.groups, picked)
        drawn, more = problem.labeled[~aside], problem.extra + problem.labeled[aside]
        problem = replace(problem, labeled=drawn, extra=more, suspicion=ranks)
        aside = np.isin(labeled.groups, picked)
        labeled, extra = labeled[~aside], extra + labeled[aside]
    if len(labeled) < 4:
        return replace(problem, stated=form_for(problem).shares(None, settings))

    held, pooled = cross_validated(of(labeled), labeled, of(sample), problem.target, rng)
    unseen, in_scope = problem.unseen(labeled), np.ones(len(sample), bool)
    if min(unseen.sum(), len(sample)) >= _FEWEST:
        anchors = np.vstack([of(labeled[unseen]), of(labeled[~unseen] + extra)])
        coverage = Coverage.of(anchors, of(sample), *map(OneOf.likeliest, (held[unseen], pooled)))
        problem = replace(problem, out_of_scope=OutOfScope(tested_on=int(unseen.sum())))
        if coverage:
            problem = _screened(problem, sample, coverage, embed, rng)
            in_scope = ~coverage.flags(coverage.remoteness)
    # The shares are of rows, so there each text counts as often as the pool has it.
    of_labeled = rng.binomial(_rows_like(labeled, pool), len(sample) / len(others))
    copies = np.append(of_labeled, sample.copies_in(pool) * in_scope)
    outputs = np.repeat(np.vstack([held, pooled]), copies, axis=0)
    evidence = Evidence(labeled.labels, held, outputs, fair=bool(unseen.all()))
    return replace(problem, stated=form_for(problem).shares(evidence, settings))


def _by_names(problem: Problem, labeled: Labeled, sample: Labeled, embed: Embed) -> Problem:
    """Texts that no labeled row is like may be of a class that has none, so all are in scope."""
    names = problem.names
    features = embed((labeled + sample + names).rows)
    texts, named = np.split(features, [-len(names)])
    weight, bias = name_head(named, names.labels, texts[len(labeled) :], problem.target)
    logits = np.split(texts @ weight.T + bias, [len(labeled)])
    return replace(problem, stated=problem.stated or shares_by_names(problem, labeled, *logits))


def _rows_like(rows: Labeled, pool: Labeled) -> Array:
    """How many of the pool's rows are in each one's group, whatever their labels."""
    return replace(rows, labels=0 * rows.rows).copies_in(replace(pool, labels=0 * pool.rows))


def _suspicion(
    features: Array, noisy: Labeled, checked: int, target: Target, rng: np.random.Generator
) -> Array:
    """For each of the first rows, the share of the others whose given label is less suspect."""
    outputs, _ = cross_validated(features, noisy, features[:0], target, rng)
    doubt = target.doubt(noisy.labels, outputs)
    below = np.searchsorted(np.sort(doubt[checked:]), doubt[:checked])
    ranks: Array = (below + 0.5) / (len(noisy) - checked + 1)
    return ranks


def _screened(
    problem: Problem,
    sample: Labeled,
    coverage: Coverage,
    embed: Embed,
    rng: np.random.Generator,
) -> Problem:
    """A row that was given a label stays in the pool: its audit is the user's to read."""
    pool = problem.pool
    rest = pool[~given(pool.labels) & ~np.isin(pool.rows, sample.rows)]
    rest = rest.at_most(_MOST_SCREENED, rng)
    remoteness = coverage.remoteness
    if rest:
        remoteness = np.append(remoteness, coverage.remoteness_of(embed(rest.rows)))
    rows = (sample + rest).rows
    rising, flags = np.argsort(rows), coverage.flags(remoteness)
    flagged = rows[flags][np.argsort(-remoteness[flags], kind="stable")]
    found = OutOfScope(rows[rising], coverage.chances(remoteness)[rising], flagged)
    kept = given(pool.labels) | np.isin(pool.rows, rows[~flags])
    return replace(problem, pool=pool[kept], out_of_scope=found)


def cross_validated(
    features: Array, labeled: Labeled, others: Array, target: Target, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Ridge regression's outputs for the labeled rows and for the others, each (n, classes).

    Every row of either kind is scored by one fold's model, so that the two kinds compare.
    """
    centre = features.mean(0)
    scale = max(np.sqrt(np.square(features - centre).sum(1).mean()), 1e-6)
    features, others = ((rows - centre).astype(float) / scale for rows in (features, others))
    folds = labeled.folds(_FOLDS, rng)
    folds[folds < 0] = rng.integers(_FOLDS, size=(folds < 0).sum())
    used = np.unique(folds)
    held, scored = (np.zeros((len(rows), len(target))) for rows in (features, others))
    for turn, fold in enumerate(used if len(used) > 1 else ()):
        labels, theirs = labeled.labels[folds != fold], slice(turn, None, len(used))
        targets, weights = target.encode(labels), target.row_weights(labels)
        ridge = Ridge().fit(features[folds != fold], targets, weights / weights.mean())
        usual = np.average(targets, 0, weights)
        held[folds == fold] = features[folds == fold] @ ridge.coef_.T + ridge.intercept_ - usual
        scored[theirs] = others[theirs] @ ridge.coef_.T + ridge.intercept_ - usual
    return held, scored
