"""What labeling tools decided about a row is what raysst reads."""

import pandas as pd
import pytest

from raysst import InputError
from raysst.data import formats
from raysst.train.checks import warnings_for
from tests.data.test_awkward_files import EXPORTS, ROWS, argilla, saved, studio
from tests.data.test_reading import read, rows_of


def said(task):
    return "\n".join(warnings_for(task, None))


@pytest.mark.parametrize(
    "tool", ["label studio", "argilla", "argilla flat", "argilla 1", "prodigy choice"]
)
def test_annotations_win_over_an_imported_label(tool):
    rows = [EXPORTS[tool](*row) for row in (*ROWS, ["not yet"])]
    for row in rows:
        row.get("data", row.get("fields", row))["label"] = "imported"
    assert rows_of(read(rows)) == ROWS


def test_an_imported_column_is_read_if_it_is_named_or_nothing_is_annotated():
    rows = [studio(text, "other") for text, _ in ROWS]
    for row, (_, label) in zip(rows, ROWS, strict=True):
        row["data"] |= {"label": label, "old": label}
    assert rows_of(read(rows, label_column="old")) == ROWS
    assert rows_of(read([row | {"annotations": []} for row in rows])) == ROWS


@pytest.mark.parametrize(
    "tool", ["label studio", "argilla", "argilla flat", "argilla 1", "prodigy choice"]
)
def test_a_named_question_that_does_not_exist_is_refused(tool):
    with pytest.raises(InputError, match=r'no question or column "mood", only \w+\.'):
        read([EXPORTS[tool](*row) for row in ROWS], label_column="mood")


def test_a_question_that_only_later_rows_have_is_no_substitute(monkeypatch):
    monkeypatch.setattr(formats, "CHUNK", 2)
    later = {"fields": {"text": "hm"}, "responses": {"mood": [{"value": "calm"}]}}
    rows = [*(argilla(*row) for row in ROWS), later]
    with pytest.raises(InputError, match="only topic, mood"):
        read(rows)
    assert rows_of(read(rows, label_column="Topic")) == ROWS


def marked_studio(**marks):
    def export(text, label, good):
        row = studio(text, label)
        row["annotations"][0] |= {} if good else marks
        return row

    return export


def response(label, good):
    return {"user_id": "u", "value": label, "status": "submitted" if good else "draft"}


STATUSES = {
    "studio review": marked_studio(reviews=[{"accepted": False}]),
    "studio action": marked_studio(last_action="rejected"),
    "argilla 1": lambda text, label, good: (
        EXPORTS["argilla 1"](text, label) | {"status": "Validated" if good else "Discarded"}
    ),
    "argilla record": lambda text, label, good: (
        argilla(text, label) | {"status": "completed" if good else "discarded"}
    ),
    "argilla by question": lambda text, label, good: {
        "fields": {"text": text},
        "responses": {"topic": [response(label, good)]},
    },
    "argilla by annotator": lambda text, label, good: {
        "fields": {"text": text},
        "responses": [response(None, good) | {"values": {"topic": {"value": label}}}],
    },
    "argilla feedback": lambda text, label, good: {
        "text": text,
        "topic": [response(label, good)],
        "external_id": None,
        "metadata": "{}",
    },
    "mechanical turk": lambda text, label, good: {
        "text": text,
        "label": label,
        "AssignmentStatus": "Submitted" if good else "Rejected",
    },
    "toloka": lambda text, label, good: {
        "text": text,
        "label": label,
        "ASSIGNMENT:status": "APPROVED" if good else "REJECTED",
    },
}


@pytest.mark.parametrize("tool", STATUSES)
def test_work_that_its_tool_refused_gives_no_label(tool):
    export = STATUSES[tool]
    task = read([*(export(*row, True) for row in ROWS), export("rice", "sport", False)])
    assert (rows_of(task), task.pool.sample["text"].tolist()) == (ROWS, ["rice"])
    assert "left unlabeled" in said(task)


def test_a_status_column_of_the_users_own_means_nothing():
    rows = pd.DataFrame(ROWS, columns=["text", "label"]).assign(status=["rejected", "discarded"])
    assert rows_of(read(rows)) == ROWS


CROWD = pd.DataFrame(
    [
        ["h0", "w1", "Approved", *ROWS[0]],
        ["h0", "w2", "Approved", *ROWS[0]],
        ["h1", "w3", "Rejected", ROWS[1][0], "food"],
        ["h1", "w1", "Approved", *ROWS[1]],
        ["h2", "w1", "Approved", "pies at half time", "food"],
        ["h2", "w2", "Approved", "pies at half time", "sport"],
    ],
    columns=["HITId", "WorkerId", "AssignmentStatus", "text", "label"],
)


def test_a_crowds_rejected_work_is_no_vote_and_its_disputed_row_no_clean_one():
    task = read(None, CROWD, noisy=True, id_column="HITId", source_column="WorkerId")
    assert (len(task.pool.votes), task.pool.sources) == (5, ["w1", "w2"])
    assert rows_of(read(CROWD)) == ROWS


def test_a_taxonomy_gives_its_path():
    def full(text, label):
        result = {"from_name": "topic", "value": {"taxonomy": [["leisure", label]]}}
        return {"data": {"text": text}, "annotations": [{"result": [result]}]}

    def short(text, label):
        cell = f'[{{"taxonomy": [["leisure", "{label}"]]}}]'
        return {"text": text, "label": cell, "annotator": 1, "annotation_id": 1}

    for export in (full, short):
        task = read([export(*row) for row in ROWS])
        assert task.classes.names == ["leisure / food", "leisure / sport"]


@pytest.mark.parametrize("chunk", [2, 100])
def test_label_studios_row_for_each_annotation_is_one_task(chunk, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK", chunk)
    rows = [[1, "hm", "food", 1], [2, *ROWS[0], 1], [3, *ROWS[1], 1], [2, *ROWS[0], 2]]
    table = pd.DataFrame(
        [*rows, [1, "hm", "sport", 2]], columns=["id", "text", "label", "annotator"]
    )
    task = read(table := table.assign(annotation_id=range(5)))
    assert (rows_of(task), task.pool.sample["text"].tolist()) == (ROWS, ["hm"])
    assert "annotators disagree: 1." in said(task)
    assert read(None, table, noisy=True).pool.labels.tolist() == [-1, 0, 1]
    assert len(read(None, table, noisy=True, source_column="annotator").pool.votes) == 5


@pytest.mark.parametrize(
    "form",
    [
        "{text} __label__{label}",
        "{text}\t__label__{label}",
        "{text}, __label__{label}",
        "__label__{label} , {text}",
        "__label__{label}, {text}",
        "__label__{label},{text}",
        '"__label__{label}","{text}"',
        "__label__{label} {text} __comment__look again __comment__twice",
        "__label__{label} {text}\n__comment__on a line of its own",
        '"__label__{label} {text} __comment__one, and\nanother"',
    ],
)
@pytest.mark.parametrize("start", ["", "not yet\n"])
def test_every_form_of_fast_text_gives_the_text_alone(form, start, tmp_path):
    lines = "\n".join(form.format(text=text, label=label) for text, label in ROWS)
    assert rows_of(read(saved(tmp_path, "a.txt", start + lines))) == ROWS


def test_a_table_whose_labels_look_like_fast_texts_is_a_table(tmp_path):
    path = saved(tmp_path, "a.txt", "text\tlabel\na\t__label__x\nb\t__label__y\n")
    assert rows_of(read(path)) == [["a", "__label__x"], ["b", "__label__y"]]


def test_a_quote_that_never_closes_takes_no_lines_of_fast_text(tmp_path):
    with pytest.raises(InputError, match="badly quoted"):
        read(saved(tmp_path, "a.txt", '__label__x a\n"__label__y b\n__label__y c\n'))


def test_a_position_that_gives_way_to_a_header_is_remarked_on(tmp_path):
    task = read(saved(tmp_path, "a.csv", "text,label,topic\na,x,p\nb,y,q\n"), label_column="3")
    assert "label is read by its header, and not from column 3: 2." in said(task)
