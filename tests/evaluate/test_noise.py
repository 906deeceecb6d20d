"""The count of wrong labels, and which of them are replaced."""

import numpy as np
import pytest

from raysst.core.problem import Votes
from raysst.core.target import OneOf
from raysst.evaluate.noise_rate import counted_noise
from raysst.methods.corrections import explained
from raysst.methods.votes import truth_from


def noisy_table(rng, rows=3000):
    """Which labels are wrong, and how suspect each is to two audits that see half of them."""
    wrong = rng.random(rows) < 0.35
    seen = 2 * (wrong & (rng.random(rows) < 0.5))
    return wrong, *(rng.normal(seen).argsort().argsort() / rows for _ in range(2))


def counted(wrong, ranks, rows):
    return counted_noise(wrong[rows], ranks[rows], np.ones(len(rows)), len(wrong) - len(rows))


@pytest.mark.parametrize("suspects", [0, 10, 30, 100])
def test_an_interval_is_stated_only_if_it_holds(suspects):
    rng, false, widths = np.random.default_rng(0), 0, []
    for _ in range(100):
        wrong, ranks, earlier = noisy_table(rng)
        rows = np.union1d(rng.choice(3000, 100, replace=False), np.argsort(-earlier)[:suspects])
        if count := counted(wrong, ranks, rows):
            low, high = count["interval"]
            false += not low <= wrong.mean() <= high
            widths.append(high - low)
    assert false <= 10
    assert suspects or (len(widths) >= 95 and np.mean(widths) < 0.2)


def test_suspects_alone_or_corrections_alone_count_nothing():
    wrong, ranks, _ = noisy_table(np.random.default_rng(0))
    assert counted(wrong, ranks, np.argsort(-ranks)[:100]) == {}
    assert counted(wrong, np.arange(3000) % 100 / 100, np.flatnonzero(wrong)[:100]) == {}


def test_the_count_weights_each_class_as_in_the_pool():
    rare, ranks = np.arange(200) % 2 == 0, np.arange(200) / 200
    count = counted_noise(rare, ranks, np.where(rare, 0.2, 1.8), 10**6)
    assert count["wrong_share"] == pytest.approx(0.1, abs=0.01)


def beliefs(rng, true, skill, classes):
    """Three times surer than the head's skill warrants."""
    return OneOf.probabilities(3 * skill * rng.normal(skill * np.eye(classes)[true]))


@pytest.mark.parametrize("classes", [2, 4, 40])
@pytest.mark.parametrize("skill", [0.7, 1.5, 4])
@pytest.mark.parametrize("noise", [0, 0.05, 0.25])
def test_mending_never_adds_wrong_labels(classes, skill, noise):
    rng = np.random.default_rng(0)
    true = rng.integers(classes, size=3000)
    given = (true + rng.integers(1, classes, 3000) * (rng.random(3000) < noise)) % classes
    by_text = beliefs(rng, true, skill, classes)
    right = (by_text.argmax(1) == true)[:100]
    for least, held_out in ((None, right[:0]), (None, right), (0.7 * noise, right)):
        after = np.where(explained(by_text, given, least, held_out), by_text.argmax(1), given)
        limit = 0.5 if (skill, noise) == (4, 0.25) else 1
        assert (after != true).sum() <= limit * (given != true).sum()


@pytest.mark.parametrize("skill", [0.3, 1, 2])
def test_a_weak_head_does_not_outvote_the_majority(skill):
    rng = np.random.default_rng(0)
    true, rows = rng.integers(3, size=2000), np.repeat(np.arange(2000), 5)
    labels = (true[rows] + rng.integers(1, 3, len(rows)) * (rng.random(len(rows)) < 0.25)) % 3
    votes = Votes(rows, np.tile(np.arange(5), 2000), labels)
    found = truth_from(beliefs(rng, true, skill, 3), votes).argmax(1)
    assert (found == true).mean() >= (votes.majority(2000, 3) == true).mean() - 0.003
