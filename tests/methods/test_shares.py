import numpy as np
import pandas as pd
import pytest

import raysst
from raysst.data.labels import Classes
from raysst.data.shares import given_shares
from raysst.methods.shares import _calibration, likeliest_shares
from raysst.model.lesson import softmax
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
    assert metrics["noise"]["wrong_share"] == pytest.approx(wrong, abs=0.04)
    assert metrics["shares"]["values"] == pytest.approx(SKEWED, abs=0.05)
    assert not [warning for warning in metrics["warnings"] if "collapsed" in warning]


def test_given_shares_are_used_shown_and_stored(given, cli, tmp_path):
    flags = ("--shares", "Food=80%,sport=0.15", "--out", tmp_path)
    result = cli("rst", *flags, **given("rst", frozen=True))
    assert "The class shares are given: food 80%, sport 15%, travel 5%." in result.out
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


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("noisy", [False, True])
def test_true_likelihoods_give_the_true_shares(seed, noisy):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet([2] * 3)
    labels = rng.choice(3, 4000, p=shares)
    likelihoods = softmax(2 * rng.normal(2 * np.eye(3)[labels]))
    given = np.where(rng.random(4000) < 0.2, rng.integers(3, size=4000), labels)
    found = likeliest_shares(likelihoods, given if noisy else np.full(4000, -1))
    assert found == pytest.approx(shares, abs=0.03)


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


@pytest.mark.parametrize("seed", range(5))
def test_a_class_with_no_held_out_row_does_not_take_the_pool(seed):
    """A class's only row is never held out, and a head gives that class low logits."""
    rng = np.random.default_rng(seed)
    held, pool = (rng.choice(3, rows, p=[0.5, 0.3, 0.2]) for rows in (120, 2000))
    logits, scored = (3 * rng.normal(3 * np.eye(4)[own] - [0, 0, 0, 3]) for own in (held, pool))
    temperature, shift = _calibration(logits, held, picked=False)
    found = likeliest_shares(softmax(scored / temperature + shift), np.full(2000, -1))
    assert found == pytest.approx([0.5, 0.3, 0.2, 0], abs=0.05)


def test_the_shares_of_a_draw_move_towards_the_pools(watched):
    labeled = drawn(0, food=200, sport=60, travel=12)
    arguments = {"labeled": labeled, "unlabeled": POOL, "frozen": True, "rounds": 5}
    moved, held = (watched("rst", shares=how, **arguments).outcome for how in ("auto", "labeled"))
    assert moved.problem.stated.source == "labeled"
    sport = [np.mean(own.findings.labels == 1) for own in (moved, held)]
    assert sport[1] == pytest.approx(60 / 272, abs=0.025)
    assert SKEWED["sport"] <= sport[0] < sport[1] - 0.015
