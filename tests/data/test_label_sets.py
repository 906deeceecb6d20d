"""Several labels in a cell, and several columns in a text, as people save them."""

import json

import numpy as np
import pandas as pd
import pytest

from raysst.core.errors import InputError
from raysst.data.columns import ReadOptions
from raysst.data.loading import read_task
from raysst.data.options import read_options_from
from raysst.data.task import Inputs

SETS = [["food"], ["sport"], ["food", "sport"], ["travel", "food"], ["travel"]]
WRITTEN = ["food", "sport", "food,sport", "food,travel", "travel"]


def table(labels):
    return pd.DataFrame({"text": [f"text {at}" for at in range(len(labels))], "label": labels})


def read(labeled, noisy=None, test=None, **options):
    labeled = table(labeled) if isinstance(labeled, list) else labeled
    pool = ["more"] if noisy is None else noisy
    inputs = Inputs(labeled, pool, test=test, noisy=noisy is not None)
    return read_task(inputs, read_options_from(options))


def written(task, labels=None):
    return list(task.target.written(task.known["labeled"].labels if labels is None else labels))


@pytest.mark.parametrize("joint", [",", ", ", ";", " | ", "#", "\n", "\r\n"])
def test_every_separator_gives_the_same_labels(joint, tmp_path):
    table(list(map(joint.join, SETS))).to_csv(tmp_path / "labeled.csv", index=False)
    task = read(tmp_path / "labeled.csv")
    assert written(task) == WRITTEN
    assert "also stand alone" in task.decided[0]


@pytest.mark.parametrize("form", ["jsonl", "parquet", "csv", "fastText", "hashtags", "studio"])
def test_lists_give_the_same_labels(form, tmp_path):
    rows, path = table(SETS), tmp_path / f"labeled.{form}"
    if form == "jsonl":
        rows.to_json(path, orient="records", lines=True)
    elif form == "parquet":
        rows.to_parquet(path)
    elif form == "csv":  # as pandas saves a list
        rows.to_csv(path, index=False)
    elif form == "fastText":
        lines = (
            " ".join(f"__label__{n}" for n in names) + f" {text}" for text, names in rows.values
        )
        (path := tmp_path / "labeled.txt").write_text("\n".join(lines))
    elif form == "hashtags":
        path = table([" ".join(f"#{name}" for name in names) for names in SETS])
    else:
        tasks = [
            {
                "data": {"text": text},
                "annotations": [{"result": [{"from_name": "tags", "value": {"choices": names}}]}],
            }
            for text, names in rows.values
        ]
        (path := tmp_path / "export.json").write_text(json.dumps(tasks))
    assert written(read(path)) == WRITTEN


@pytest.mark.parametrize("seed", range(10))
def test_any_table_of_combinations_is_read_back(seed):
    rng, names = np.random.default_rng(seed), np.array([f"tag {n}" for n in "abcdefghijkl"])
    present = np.vstack([np.eye(12, dtype=bool), rng.random((60, 12)) < rng.random(12) / 2])
    cells = [
        rng.choice(list(",;|#")).join(rng.permutation(names[row])) or "None" for row in present
    ]
    np.testing.assert_array_equal(read(cells).known["labeled"].labels, present)


@pytest.mark.parametrize(
    "labels",
    [
        ["Food, drink", "Sport", "Travel"] * 3,
        ["Billing, refund", "Billing, invoice", "Tech, login", "Tech, crash"] * 3,
        ["C#", "F#", "C"],
    ],
)
def test_a_separator_within_a_name_leaves_one_class(labels):
    task = read(labels)
    assert not task.target.several and written(task) == labels


def test_such_a_name_stays_whole_among_several_labels():
    task = read(["Food, drink", "sport", "Food, drink,sport", "travel", "sport,travel"] * 2)
    assert task.target.several and task.classes.names == ["Food, drink", "sport", "travel"]
    assert task.known["labeled"].labels[2].tolist() == [1, 1, 0]


def test_the_flags_overrule_the_cells():
    assert read(WRITTEN, multi_label=False).classes.names == sorted(WRITTEN)
    assert read(["a,b", "c,d"] * 3, multi_label=True).classes.names == list("abcd")
    assert "add --multi-label" in read(["a,b", "c,d"]).decided[0]
    with pytest.raises(InputError, match="several labels in a cell, in rows 3, 4"):
        read(SETS, multi_label=False)


@pytest.mark.parametrize("classes", [None, "food,sport,travel"])
def test_none_is_a_row_of_no_class_and_an_empty_cell_has_no_label(classes):
    task = read([*WRITTEN, "None", ""], classes=classes)
    assert task.classes.names == ["food", "sport", "travel"]
    assert written(task) == [*WRITTEN, "None"]
    assert not task.known["labeled"].labels[-1].any()


def test_the_test_rows_do_not_decide_and_an_unknown_label_is_named():
    with pytest.raises(InputError, match='lack: "food,sport"'):
        read(["food", "sport"], test=table(["food,sport"]))
    with pytest.raises(InputError, match='lack: "music", in row 2'):
        read(WRITTEN, test=table(["food;sport", "sport,music"]))


def test_a_labeler_that_hedges_does_not_make_a_task_multi_label():
    noisy = table(["food", "sport"] * 30 + ["food, sport"]).assign(text=lambda t: "n " + t["text"])
    for clean in (None, ["food", "sport"]):
        task = read(clean, noisy)
        assert not task.target.several and task.pool.labels[-1] == -1


def test_each_label_of_a_noisy_cell_is_read_as_a_single_one_is():
    cells = ["food|sport", "**travel**|food", "abstain", "none", *["food", "sport", "travel"] * 9]
    task = read(WRITTEN, table(cells).assign(text=lambda t: "n " + t["text"]))
    assert written(task, task.pool.labels[:4]) == ["food,sport", "food,travel", "", "none"]


def test_a_source_is_not_against_a_label_that_it_never_gives():
    votes = pd.DataFrame(
        {
            "text": ["one", "two", "three"],
            "ann": ["food,sport", "sport", "food"],
            "bo": ["food", "food,sport", "food"],
            "cy": ["food", "sport", "food,sport"],
            "rule": ["travel", "", ""],
        }
    )
    task = read(None, votes, vote_columns="ann,bo,cy,rule")
    assert written(task, task.pool.labels) == ["food,travel", "sport", "food"]


TICKETS = pd.DataFrame(
    {
        "Body": ["It broke.\n\n\nTwice.", "", "Only a body", " "],
        "subject": [" Help", "Only a subject", None, ""],
        "label": ["a", "b", "a", "b"],
    }
)


def test_columns_join_in_their_order_and_a_row_is_empty_only_if_all_are():
    options = read_options_from({"text_column": ["subject", "body"]})
    task = read_task(Inputs(TICKETS, [("Hi", "there"), ("", "x")]), options)
    labeled = task.tables["labeled"]
    expected = ["Help\n\nIt broke.\nTwice.", "Only a subject", "Only a body"]
    assert (labeled.records["text"].tolist(), labeled.without_text) == (expected, 1)
    assert task.pool.sample["text"].tolist() == ["Hi\n\nthere", "x"]


def test_a_missing_or_repeated_column_is_named():
    with pytest.raises(InputError, match=r'no column "title".*made of subject, title'):
        read_task(Inputs(TICKETS), ReadOptions("subject", more_text=("title",)))
    with pytest.raises(InputError, match="names a column twice"):
        read_options_from({"text_column": ["body", "Body"]})
