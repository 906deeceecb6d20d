import numpy as np
import pandas as pd
import pytest

from raysst import InputError
from raysst.core.problem import Votes
from raysst.data.columns import ReadOptions
from raysst.data.loading import read_task
from raysst.data.task import Inputs
from raysst.methods.votes import truth_from

CLEAN = pd.DataFrame({"text": ["p", "q"], "label": ["x", "y"]})
WIDE = pd.DataFrame(
    {
        "id": list("abc"),
        "text": list("rst"),
        "Ann": ["x", -1, None],
        "Bo": ["x", "Y", ""],
        "Cy": ["y", "", "-1.0"],
    }
)
LONG = WIDE.melt(["id", "text"], var_name="source", value_name="label")


def read(noisy, labeled=CLEAN, unlabeled=None, **options):
    return read_task(
        Inputs(labeled, noisy, noisy=True, unlabeled=unlabeled), ReadOptions(**options)
    )


def cast(task):
    votes = task.pool.votes
    named = zip(votes.rows, votes.sources, votes.labels, strict=True)
    return {(row, task.pool.sources[k], task.classes.names[code].lower()) for row, k, code in named}


@pytest.mark.parametrize("labeled", [CLEAN, None])
def test_long_and_wide_tables_hold_the_same_votes(labeled):
    tasks = (
        read(LONG, labeled),
        read([LONG[:4], LONG[4:]], labeled),
        read(
            LONG.drop(columns="id").rename(columns={"source": "who"}), labeled, source_column="who"
        ),
        read(WIDE, labeled, vote_columns="Ann, Bo,Cy"),
    )
    for task in tasks:
        assert cast(task) == {(0, "Ann", "x"), (0, "Bo", "x"), (0, "Cy", "y"), (1, "Bo", "y")}
        assert task.pool.labels.tolist() == [0, 1, -1]
        assert [
            t for piece in task.pool.pieces for rows in piece.records() for t in rows["text"]
        ] == list("rst")


def test_minus_one_may_be_a_class():
    votes = pd.DataFrame({"text": list("rs"), "a": [-1, 1], "b": [-1, None]})
    for labeled in (CLEAN.assign(label=[-1, 1]), None):
        assert read(votes, labeled, vote_columns="a,b").pool.labels.tolist() == [0, 1]


def test_a_source_column_beside_unique_ids_is_not_read():
    assert read(LONG[LONG["source"] == "Bo"]).pool.votes is None


def test_unlabeled_texts_join_the_pool_once():
    task = read(LONG, unlabeled=["s", "u"])
    assert [
        t for piece in task.pool.pieces for rows in piece.records() for t in rows["text"]
    ] == list("rstu")


@pytest.mark.parametrize(
    ("noisy", "message"),
    [
        (LONG.assign(text=list("rstrztrst")), r"two texts under one id: b \(rows 2, 5, 8\)"),
        (LONG.replace({"source": {"Cy": "Ann"}}), r"one source for a row: a \(rows 1, 7\)"),
        (LONG.replace({"label": {"Y": "z", "y": "z"}}), r'"z", in rows 5 \(id b\), 7'),
        (LONG.replace({"source": {"Cy": ""}}), "no source, in row 7"),
        (
            pd.DataFrame({"id": 1, "text": "r", "label": "x", "source": range(10_001)}),
            "10,000 sources",
        ),
    ],
)
def test_bad_votes_are_named(noisy, message):
    with pytest.raises(InputError, match=message):
        read(noisy)


@pytest.mark.parametrize("seed", range(3))
def test_a_spammer_and_an_adversary_are_seen_through(seed):
    rng, count = np.random.default_rng(seed), 3000
    true = rng.integers(3, size=count)
    honest = [
        np.where(rng.random(count) < accuracy, true, rng.integers(3, size=count))
        for accuracy in (0.7, 0.5, 0.4)
    ]
    every = np.stack([*honest, rng.integers(3, size=count), (true + 1) % 3])
    sources, rows = np.nonzero(rng.random(every.shape) < 0.7)
    votes = Votes(rows, sources, every[sources, rows])
    hints = np.exp(rng.normal(size=(count, 3)) + np.eye(3)[true])
    truth = truth_from(hints / hints.sum(1, keepdims=True), votes)
    assert (truth.argmax(1) == true).mean() > max(
        0.85, (votes.majority(count, 3) == true).mean() + 0.2
    )
    estimated = np.bincount(sources, truth[rows, votes.labels]) / np.bincount(sources)
    assert list(np.argsort(-estimated)) == [0, 1, 2, 3, 4]
