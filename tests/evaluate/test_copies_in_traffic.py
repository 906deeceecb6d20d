"""Copies of a text are no further evidence, for drift or for one run against another."""

import numpy as np
import pytest

from raysst.evaluate.drift import Samples, drift_between
from raysst.evaluate.intervals import accuracy_gap, paired_accuracy_gap

TEXTS = np.random.default_rng(0).normal(size=(20_000, 12))


def drift_of(before, now):
    """Each sample lists texts by their numbers."""
    groups = np.append(before, now)
    labels = [np.eye(4)[(TEXTS[rows, :4] * [1, 1, 1, 0.1]).argmax(1)] for rows in (before, now)]
    samples = Samples.of(np.arange(len(groups)) >= len(before), groups)
    return drift_between(TEXTS[before], TEXTS[now], labels, "abcd", samples)[0]


def drawn(rng, size, stock=0):
    """With that many stock messages, which make two fifths of the traffic."""
    texts = rng.choice(np.arange(50, len(TEXTS)), size, replace=False)
    return (
        np.where(rng.random(size) < 0.4, rng.integers(stock, size=size), texts) if stock else texts
    )


TRAFFIC = {
    "twice": lambda rng: (drawn(rng, 300), drawn(rng, 150).repeat(2)),
    "many times": lambda rng: (drawn(rng, 300), drawn(rng, 25).repeat(30)),
    "unevenly": lambda rng: (drawn(rng, 300), drawn(rng, 100).repeat(rng.geometric(0.3, 100))),
    "in the reference": lambda rng: (drawn(rng, 100).repeat(4), drawn(rng, 200)),
    "a few stock messages": lambda rng: (drawn(rng, 400, 3), drawn(rng, 100, 3).repeat(3)),
    "many stock messages": lambda rng: (drawn(rng, 400, 30), drawn(rng, 100, 30)),
}


@pytest.mark.parametrize("kind", TRAFFIC)
def test_repeated_texts_seldom_raise_a_false_alarm(kind):
    rng = np.random.default_rng(0)
    assert sum(drift_of(*TRAFFIC[kind](rng))["drifted"] for _ in range(20)) <= 2


@pytest.mark.parametrize("fresh", [0, 200])
def test_a_flood_of_one_message_is_drift(fresh):
    rng = np.random.default_rng(0)
    assert drift_of(drawn(rng, 300), np.append(drawn(rng, fresh), [0] * 100))["texts"]["drifted"]


def test_a_shift_shows_in_texts_that_are_listed_twice():
    rng = np.random.default_rng(0)
    now = drawn(rng, 400)
    assert drift_of(drawn(rng, 300), now[TEXTS[now, 0] > 0].repeat(2))["shares"]["moved"][0] == "a"


@pytest.mark.parametrize("times", [1, 2, 25])
@pytest.mark.parametrize("counts", [(6, 1, 93), (20, 2, 78), (0, 0, 100)])
def test_a_table_that_is_repeated_gives_the_same_interval(counts, times):
    gains, once = np.repeat([1, -1, 0], counts), accuracy_gap(*counts, 1.0)
    gap = paired_accuracy_gap(gains.repeat(times), np.arange(100).repeat(times))
    assert vars(gap) == pytest.approx(vars(once))


@pytest.mark.parametrize("repeated", [1, 6])
def test_repeating_the_rows_that_one_model_gets_right_does_not_make_it_win(repeated):
    rows = np.append(np.arange(100), np.arange(repeated).repeat(30))
    gains = np.repeat([1, -1, 0], [6, 1, 93])[rows]
    gap = paired_accuracy_gap(gains, rows)
    assert (gap.outcome, gap.difference) == ("too close", gains.mean())
