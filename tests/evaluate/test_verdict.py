from functools import partial

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import f1_score

from raysst.core.problem import Shares
from raysst.core.target import OneOf
from raysst.evaluate.intervals import accuracy_gap, macro_f1_gap
from raysst.evaluate.verdict import Compared, verdict_on
from raysst.methods.calibration import fit_temperature

THREE, NINE = OneOf(tuple("abc")), OneOf(tuple("abcdefghi"))


@pytest.mark.parametrize("seed", range(10))
def test_the_difference_in_f1_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    (labels, *predicted), weights = rng.integers(0, 9, (3, 12)), rng.random(9)
    f1 = partial(f1_score, labels, labels=np.unique(labels), average="macro")
    assert NINE.macro_f1(labels, predicted[0]) == pytest.approx(f1(predicted[0]))
    ours, theirs = (f1(answers, sample_weight=weights[labels]) for answers in predicted)
    assert NINE.scores(labels, predicted[0], weights[labels])["macro_f1"] == pytest.approx(ours)
    assert macro_f1_gap(labels, *predicted, weights, 0).difference == pytest.approx(ours - theirs)


def test_two_rows_that_both_models_miss_say_little_of_their_class():
    """If one model finds half of that class and the other none, it is 11 points ahead."""
    labels = np.append(np.arange(118) % 5, [5, 5])
    gap = macro_f1_gap(labels, labels % 5, labels % 5, np.ones(6), 0)
    assert gap.low < -0.08 and gap.high > 0.08


def test_a_class_with_no_rows_is_not_in_macro_f1():
    labels = np.arange(100) % 2
    scores = THREE.scores(labels, np.append(labels[:-1], 2))
    assert (list(scores["per_class"]), round(scores["macro_f1"], 3)) == (["a", "b"], 0.995)


def verdict(rows, our_errors, their_errors, disputed=60):
    labels = np.arange(rows) % 2
    ours, theirs = (labels ^ (np.arange(rows) < errors) for errors in (our_errors, their_errors))
    compared = Compared(labels, ours, theirs, np.ones(2), "rows")
    return verdict_on(compared, "rst", "labels-only", disputed, seed=0)


@pytest.mark.parametrize(
    ("rows", "our_errors", "their_errors", "outcome", "kept"),
    [
        (1000, 50, 100, "better", "rst"),
        (1000, 100, 50, "worse", "labels-only"),
        (60, 0, 4, "too close", "rst"),
        (60, 0, 7, "better", "rst"),
        (60, 6, 5, "too close", "rst"),
        (60, 10, 5, "too close", "labels-only"),
        (60, 5, 5, "no difference", "rst"),
        (4, 4, 0, "too close", "rst"),
    ],
)
def test_only_a_gap_beyond_noise_decides(rows, our_errors, their_errors, outcome, kept):
    found = verdict(rows, our_errors, their_errors)
    assert (found.outcome, found.kept) == (outcome, kept)
    assert f"Kept {kept}".lower() in found.sentence.lower()
    assert found.rows_to_settle == (None if outcome in ("better", "worse") else 60)


def test_no_sentence_asks_for_what_cannot_help():
    assert "settle" not in verdict(60, 5, 5).sentence
    few = verdict(60, 6, 5, disputed=1)
    assert ("too few pool rows" in few.sentence, few.rows_to_settle) == (True, None)
    assert "no row could compare" in verdict(0, 0, 0).sentence


@pytest.mark.parametrize(
    ("rows", "shares"), [(60, [0.5, 0.5]), (80, [0.9, 0.1]), (300, [0.25] * 4)]
)
def test_equal_models_are_seldom_told_apart(rows, shares):
    rng, classes, claims = np.random.default_rng(0), len(shares), 0
    for seed in range(100):
        labels = rng.choice(classes, rows, p=shares)
        slips = rng.integers(1, classes, (2, rows)) * (rng.random((2, rows)) < 0.08)
        gap = macro_f1_gap(labels, *(labels + slips) % classes, np.ones(classes), seed)
        claims += gap.outcome != "too close"
    assert claims <= 7


def test_three_lucky_classes_of_one_row_decide_nothing():
    labels = np.append(np.arange(57) % 2, [2, 3, 4])
    assert macro_f1_gap(labels, labels, labels % 2, np.ones(5), 0).outcome == "too close"


def test_balanced_rows_do_not_hide_harm_to_the_common_class():
    labels = np.repeat([0, 1], 100)
    ours, theirs = labels.copy(), labels.copy()
    ours[:15], theirs[100:115] = 1, 0
    weights = Shares(np.array([0.9, 0.1]), "estimated", "").weights_for(labels)
    assert macro_f1_gap(labels, ours, theirs, np.ones(2), 0).outcome == "too close"
    assert macro_f1_gap(labels, ours, theirs, weights, 0).outcome == "worse"


@pytest.mark.parametrize(("ours", "theirs"), [(5, 0), (6, 0), (38, 22), (39, 21), (10, 25), (0, 0)])
def test_settling_agrees_with_the_exact_sign_test(ours, theirs):
    gap = accuracy_gap(ours, theirs, 10, 0.2)
    decided = ours + theirs > 0 and binomtest(ours, ours + theirs).pvalue < 0.05
    assert (gap.outcome != "too close") == decided
    assert gap.difference == pytest.approx(0.2 * (ours - theirs) / (ours + theirs + 10))


@pytest.mark.parametrize("temperature", [0.5, 1, 3])
def test_calibration_recovers_a_known_temperature(temperature):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 3))
    labels = rng.multinomial(1, OneOf.probabilities(logits)).argmax(1)
    found = fit_temperature(temperature * logits[None], labels, THREE)
    assert found == pytest.approx(temperature, 0.1)
