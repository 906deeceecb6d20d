import numpy as np
import pandas as pd
import pytest

import raysst
from raysst.core.problem import Labeled, Problem
from raysst.core.target import OneOf
from raysst.data.labels import Classes
from raysst.data.shares import given_shares
from raysst.methods.shares import Evidence, class_shares
from tests import topics

SKEWED = {"food": 0.8, "sport": 0.15, "travel": 0.05}


def drawn(seed, **counts):
    rows = topics.table(3 * max(counts.values()), seed)
    return pd.concat(rows[rows["label"] == label][:count] for label, count in counts.items())


POOL = drawn(1, food=320, sport=60, travel=20).sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize(
    ("counts", "source"),
    [((30, 30, 30), "estimated"), ((36, 25, 29), "estimated"), ((72, 13, 5), "labeled")],
    ids=["even", "roughly even", "a random draw"],
)
def test_shares_are_estimated_unless_the_labels_could_be_a_draw(counts, source, watched):
    labeled = drawn(0, **dict(zip(SKEWED, counts, strict=True)))
    run = watched("rst", labeled=labeled, unlabeled=POOL, frozen=True)
    shares = run.outcome.problem.stated
    assert shares.source == source
    assert shares.values == pytest.approx(list(SKEWED.values()), abs=0.07)
    pseudo = run.outcome.findings.labels
    assert np.bincount(pseudo) / len(pseudo) == pytest.approx(shares.values, abs=0.04)


def test_wct_finds_the_noise_of_a_skewed_pool_from_even_clean_rows(given):
    noisy = POOL.assign(label=POOL["label"].mask(POOL.index % 10 == 0, "sport"))
    metrics = raysst.wct(**given("wct", noisy=noisy, frozen=True)).metrics
    wrong = (noisy["label"] != POOL["label"]).mean()
    assert metrics["noise"]["disagrees"] == pytest.approx(wrong, abs=0.04)
    assert metrics["shares"]["values"] == pytest.approx(SKEWED, abs=0.1)
    assert not [warning for warning in metrics["warnings"] if "collapsed" in warning]


def test_given_shares_are_used_shown_and_stored(given, cli, tmp_path):
    flags = ("--shares", "Food=80%,sport=0.15", "--out", tmp_path)
    result = cli("rst", *flags, **given("rst", frozen=True, rounds=1))
    page = (tmp_path / "report.html").read_text()
    assert "The class shares are given: food 80%, sport 15%, travel 5%." in page, result.err
    again = raysst.rst(config=tmp_path / "config.yaml").metrics["shares"]
    assert (again["from"], again["values"]) == ("given", pytest.approx(SKEWED))
    assert (pd.read_csv(tmp_path / "audit.csv")["label"] == "travel").sum() <= 15


def test_a_label_may_hold_a_comma_or_an_equals_sign():
    classes = Classes(["a,b", "x=y", "1"])
    for stated in ("a,b=0.5, x=y=.3", {"A,B": 0.5, 1: 0.2}):
        assert given_shares(stated, classes).values == pytest.approx([0.5, 0.3, 0.2])


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ("even", "takes auto, labeled or"),
        ("a=-0.1", "takes auto, labeled or"),
        ("c=0.5", 'names "c". The classes are a, b'),
        ("a=0.9,b=0.9", "adds up to 1.8"),
        ("a=0.2,b=0.2", "adds up to 0.4"),
        ("a=0.5,A=0.5", "one share"),
        ({"a": -1.0}, "one share"),
    ],
)
def test_shares_that_cannot_be_are_refused(stated, words):
    with pytest.raises(raysst.InputError, match=words):
        given_shares(stated, Classes(["a", "b"]))


TRUE = np.array([0.3, 0.2, 0.15, 0.1, 0.1, 0.06, 0.05, 0.04])


def found_with(skill, labels, rng):
    """A head's outputs lean to the true class by `skill` standard deviations."""
    pool = rng.choice(len(TRUE), 1000, p=TRUE)
    outputs = (0.1 * rng.normal(skill * np.eye(len(TRUE))[codes]) for codes in (labels, pool))
    labeled = Labeled(np.arange(len(labels)), labels)
    problem = Problem(
        OneOf(tuple("abcdefgh")), labeled, Labeled(1000 + np.arange(1000), np.full(1000, -1))
    )
    return class_shares(problem, Evidence(labels, *outputs, fair=True))


@pytest.mark.parametrize("skill", [0, 0.7, 4])
def test_a_random_draw_is_seldom_overruled_however_weak_the_head(skill):
    rng = np.random.default_rng(0)
    found = [found_with(skill, rng.choice(len(TRUE), 100, p=TRUE), rng) for _ in range(40)]
    assert sum(shares.source == "estimated" for shares in found) <= 3


@pytest.mark.parametrize(("skill", "error"), [(0, 0.2), (0.7, 0.2), (4, 0.04)])
def test_even_labels_give_way_as_far_as_the_head_is_good_and_no_class_vanishes(skill, error):
    rng = np.random.default_rng(0)
    found = np.array([found_with(skill, np.arange(160) % 8, rng).values for _ in range(20)])
    assert np.abs(found - TRUE).max(1).mean() < error
    assert (found > TRUE / 3).all(1).mean() >= 0.9


def test_with_few_rows_a_class_the_rounds_move_the_shares(watched):
    """Four rows a class cannot show that a pool is uneven, and given shares stay as they are."""
    pool = drawn(1, food=150, sport=90, travel=60)
    arguments = {"labeled": topics.table(12, 0), "unlabeled": pool, "frozen": True, "rounds": 5}
    moved, held = (watched("rst", shares=how, **arguments) for how in ("auto", "labeled"))
    truth = pd.factorize(pool["label"])[0]
    right = [
        (run.outcome.findings.labels == truth[run.outcome.findings.rows - 102]).sum()
        for run in (moved, held)
    ]
    assert right[0] > right[1] + 15


def test_the_shares_of_a_draw_move_towards_the_pools(watched):
    labeled = drawn(2, food=200, sport=60, travel=12)
    arguments = {"labeled": labeled, "unlabeled": POOL, "frozen": True, "rounds": 5}
    moved, held = (watched("rst", shares=how, **arguments).outcome for how in ("auto", "labeled"))
    assert moved.problem.stated.source == "labeled"
    sport = [np.mean(outcome.findings.labels == 1) for outcome in (moved, held)]
    assert sport[1] == pytest.approx(60 / 272, abs=0.025)
    assert SKEWED["sport"] <= sport[0] < sport[1] - 0.015
