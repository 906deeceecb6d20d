"""The maths of several labels a row, against scikit-learn, torch and simulated noise."""

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score

from raysst.core.labels import keys, strata
from raysst.core.problem import Labeled
from raysst.core.target import AnyOf
from raysst.evaluate.intervals import macro_f1_gap
from raysst.methods import flips

TARGET = AnyOf(tuple("abcde"), "none")
SHARES = np.array([0.5, 0.3, 0.2, 0.1, 0.05])


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


def drawn(rng, *rows):
    return (rng.random((*rows, 5)) < SHARES).astype(np.int8)


def test_the_loss_is_torchs_binary_cross_entropy(rng):
    logits, targets = torch.tensor(rng.normal(0, 30, (20, 5))), torch.tensor(rng.random((20, 5)))
    expected = torch.binary_cross_entropy_with_logits(logits, targets, reduction=0)
    torch.testing.assert_close(TARGET.loss(targets, logits), expected)


def test_each_labels_rows_weigh_as_much_as_those_without_it(rng):
    targets = TARGET.encode(drawn(rng, 200))
    np.testing.assert_allclose((TARGET.balanced_weights(targets) * targets).mean(0), 0.5, 1e-5)


@pytest.mark.parametrize("none", ["none", ""])
def test_confidence_is_the_chance_that_all_of_a_row_is_right(none, rng):
    chances, target = rng.random(5) ** 3, AnyOf(TARGET.names, none)
    rows = rng.random((50_000, 5)) < chances
    rows = rows if none else rows[rows.any(1)]
    right = (rows == target.decide(chances)).all(1).mean()
    assert target.confidence(chances) == pytest.approx(right, abs=0.02)


def test_the_difference_in_f1_is_scikit_learns(rng):
    labels, ours, theirs = drawn(rng, 3, 15)
    present = np.flatnonzero(labels.any(0))
    scores = [f1_score(labels, each, labels=present, average="macro") for each in (ours, theirs)]
    assert TARGET.macro_f1(labels, ours) == pytest.approx(scores[0])
    assert macro_f1_gap(labels, ours, theirs, np.ones(5), 0).difference == pytest.approx(
        scores[0] - scores[1]
    )


def test_the_interval_holds_the_true_difference():
    rng = np.random.default_rng(0)
    labels = drawn(rng, 50_000)
    ours, theirs = (labels ^ (rng.random(labels.shape) < error) for error in (0.03, 0.08))
    true = TARGET.macro_f1(labels, ours) - TARGET.macro_f1(labels, theirs)
    draws = rng.choice(len(labels), (30, 150))
    gaps = [macro_f1_gap(labels[at], ours[at], theirs[at], np.ones(5), 0) for at in draws]
    assert sum(gap.low <= true <= gap.high for gap in gaps) >= 28
    assert np.median([gap.high - gap.low for gap in gaps]) < 0.35


def test_every_fold_leaves_each_label_a_row_to_learn(rng):
    labels = drawn(rng, 40)
    folds = Labeled(np.arange(40), labels).folds(6, rng)
    assert all((labels[folds != fold].any(0) == labels.any(0)).all() for fold in range(6))
    assert len(np.unique(keys(labels))) == len(np.unique(labels, axis=0))
    assert ((strata(labels) < 0) == ~labels.any(1)).all()


def test_the_noise_model_calibrates_a_model_and_finds_the_share_of_wrong_labels(rng):
    logits = rng.normal(-3, 5, (4000, 5))
    true = rng.random(logits.shape) < TARGET.probabilities(logits)
    noisy = (true ^ (rng.random(true.shape) < np.where(true, 0.2, 0.02))).astype(np.int8)
    beliefs = flips.calibrated(TARGET.probabilities(logits / 3 + 1).astype("f"), noisy)
    assert np.abs(beliefs - TARGET.probabilities(logits)).mean() < 0.02
    wrong = np.abs(flips.posterior(beliefs, noisy) - noisy).mean()
    assert wrong == pytest.approx((true != noisy).mean(), rel=0.15)
