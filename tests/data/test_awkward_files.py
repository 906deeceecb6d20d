"""Files as tools and people really write them: every row is read, or the message names one."""

import csv
import gzip
import json
import re
import zipfile

import datasets
import numpy as np
import openpyxl
import pandas as pd
import pytest

from raysst import InputError
from raysst.data import formats
from raysst.data.labels import Classes
from raysst.predict.featurizer import load_pretrained
from raysst.predict.tokens import encodings
from raysst.train.checks import warnings_for
from tests import topics
from tests.data.test_reading import read, rows_of

ROWS = [["hot soup", "food"], ["a late goal", "sport"]]
PIECES = ['"', '"', '""', ",", ";", "\t", " ", "'", "word", "é", "12", "\n", "\r\n"]


def saved(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


def awkward(rng, pieces):
    texts = [
        "".join(rng.choice(pieces, rng.integers(0, 4)))
        + "t"
        + "".join(rng.choice(pieces, rng.integers(0, 4)))
        for _ in range(12)
    ]
    return [[text, ("x", "y")[row % 2]] for row, text in enumerate(texts)]


@pytest.mark.parametrize("seed", range(16))
def test_a_table_that_a_csv_writer_wrote_is_read_whole(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK", 5)
    rng = np.random.default_rng(seed)
    rows, order = awkward(rng, PIECES), slice(None, None, rng.choice([1, -1]))
    style = {
        "delimiter": rng.choice(list(",;\t|")),
        "quoting": [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][seed % 2],
    }
    with (tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **style).writerows(row[order] for row in [["text", "label"], *rows])
    assert rows_of(read(tmp_path / "table.csv")) == rows


@pytest.mark.parametrize("seed", range(40))
def test_a_table_that_was_only_joined_is_read_whole_or_refused_by_row(seed, tmp_path):
    rng = np.random.default_rng(seed)
    separator, order = ",\t"[seed % 2], slice(None, None, rng.choice([1, -1]))
    rows = awkward(rng, ['"', " ", "'", *["word"] * 6])
    text = "\n".join(separator.join(row[order]) for row in [["text", "label"], *rows])
    try:
        found = rows_of(read(saved(tmp_path, "table.csv", text)))
    except InputError as error:
        row, line = re.search(r"row (\d+) (?:\(line (\d+))?.*quote", str(error)).groups()
        assert rows[int(line) - 2 if line else int(row) - 1][0].startswith('"')
    else:  # a text that is wholly in quotes may lose them
        assert [[t.replace('"', ""), label] for t, label in found] == [
            [t.replace('"', ""), label] for t, label in rows
        ]


def test_a_stray_quote_far_down_a_tsv_is_only_text(tmp_path):
    rows = [*ROWS * 300, ['"so it began', "food"], ['he said "no" twice', "sport"]]
    path = saved(
        tmp_path, "t.tsv", "text\tlabel\n" + "".join("\t".join(row) + "\n" for row in rows)
    )
    assert rows_of(read(path)) == rows


@pytest.mark.parametrize("later", ['it is 6"', 'a "good" one', "never closed"])
def test_a_stray_quote_in_a_csv_is_named_by_its_row(later, tmp_path):
    text = f'Title\nlabel,text\nfood,"two\nlines"\n\nfood,"a\nsport,b\nsport,{later}\nfood,c\n'
    with pytest.raises(InputError, match=r"row 2 .*quote"):
        read(saved(tmp_path, "t.csv", text))


def test_text_in_unnamed_columns_gets_a_warning_and_an_index_does_not(tmp_path):
    task = read(saved(tmp_path, "t.csv", ",label,text,,\n0,food,hot, salty,\n1,sport,goal,,\n"))
    [warning] = [warning for warning in warnings_for(task, None) if "unnamed" in warning]
    assert warning.endswith(": 1.")


def studio(text, *answers):
    made = [
        {
            "was_cancelled": False,
            "result": [{"from_name": "topic", "type": "choices", "value": {"choices": [answer]}}],
        }
        for answer in answers
    ]
    return {"data": {"text": text}, "annotations": [*made, {"was_cancelled": True, "result": []}]}


def argilla(text, *answers):
    given = [{"value": answer, "user_id": "u"} for answer in answers]
    return {
        "fields": {"text": text},
        "suggestions": {},
        "responses": {"topic": given} if given else {},
    }


def flat_argilla(text, *answers):
    statuses = ["submitted"] * len(answers) + ["discarded"]
    return {
        "text": text,
        "topic.responses": [*answers, "other"],
        "topic.responses.status": statuses,
    }


EXPORTS = {
    "doccano": lambda text, *answers: {"text": text, "label": list(answers), "Comments": []},
    "doccano 1.4": lambda text, *answers: {"data": text, "label": list(answers)},
    "prodigy": lambda text, *answers: {
        "text": text,
        "label": [*answers, "food"][0],
        "answer": "accept" if answers else "reject",
    },
    "prodigy choice": lambda text, *answers: {
        "text": text,
        "accept": [*answers, "food"][:1],
        "answer": "accept" if answers else "ignore",
    },
    "label studio": studio,
    "argilla": argilla,
    "argilla flat": flat_argilla,
    "argilla 1": lambda text, *answers: {
        "inputs": {"text": text},
        "annotation": [*answers, None][0],
        "annotation_agent": "u",
    },
}


@pytest.mark.parametrize("tool", EXPORTS)
@pytest.mark.parametrize("kind", ["array", "lines", "dicts", "dataset"])
def test_a_labeling_tools_export_goes_in_as_it_is(tool, kind, tmp_path):
    source = [EXPORTS[tool](*row) for row in (*ROWS, ["not yet"])]
    if kind == "dataset":
        source = datasets.Dataset.from_list(source)
    elif kind != "dicts":
        text = (
            json.dumps(source, indent=1) if kind == "array" else "\n".join(map(json.dumps, source))
        )
        source = saved(tmp_path, "export.json", text)
    task = read(source)
    assert (rows_of(task), task.pool.sample["text"].tolist()) == (ROWS, ["not yet"])
    assert any("reject or ignore: 1." in warning for warning in warnings_for(task, None)) == (
        "prodigy" in tool
    )


def test_annotators_who_disagree_leave_a_row_unlabeled():
    task = read(
        [studio("hot soup", "food", "food"), studio(*ROWS[1]), studio("hm", "food", "sport")]
    )
    assert rows_of(task) == ROWS
    assert any("disagree: 1." in warning for warning in warnings_for(task, None))


def test_several_values_in_a_cell_are_named():
    with pytest.raises(InputError, match=r'"text" has several values in a cell, in row 2'):
        read([{"text": ["a"], "label": "x"}, {"text": ["b", "c"], "label": "y"}])


def test_fast_text_and_a_folder_for_each_class(tmp_path):
    assert (
        rows_of(
            read(saved(tmp_path, "a.train", "__label__food hot soup\n\n__label__sport a late goal"))
        )
        == ROWS
    )
    for text, label in ROWS:
        (tmp_path / "classes" / label).mkdir(parents=True)
        saved(tmp_path / "classes" / label, "0.txt", text.replace(" ", "\n") + "\n")
    assert rows_of(read(tmp_path / "classes")) == [
        [text.replace(" ", "\n"), label] for text, label in ROWS
    ]


@pytest.mark.parametrize("name", ["t.tsv", "t.csv", "t.xlsx"])
def test_a_table_with_no_header_is_read_by_position(name, tmp_path):
    rows, path = [["hot, hot, hot", "1"], ["goal", "2"]], tmp_path / name
    bare = {"header": False, "index": False}
    pd.DataFrame(rows).to_excel(path, **bare) if "xlsx" in name else pd.DataFrame(rows).to_csv(
        path, sep="\t", **bare
    )
    with pytest.raises(InputError, match="header is missing"):
        read(path)
    task = read(
        path, saved(tmp_path, "pool.csv", "id,text\n7,rice\n"), text_column="1", label_column="2"
    )
    assert (rows_of(task), task.pool.sample["text"].tolist()) == (rows, ["rice"])


def test_a_final_period_and_a_float_id_make_no_difference():
    labeled = pd.DataFrame({"text": list("abcd"), "label": ["Yes", "yes.", "No", "..."]})
    noisy = pd.DataFrame({"id": ["101.0", "7.5"], "text": list("ef"), "label": ["No.", "no"]})
    task = read(labeled, noisy, noisy=True)
    assert (task.classes.names, task.pool.sample["id"].tolist()) == (
        ["...", "No", "Yes"],
        ["101", "7.5"],
    )
    assert 'The noisy table has only one class, "No".' in warnings_for(task, None)
    with pytest.raises(InputError, match="duplicate ids: 101"):
        read(labeled, noisy.assign(id=["101.0", "101"]), noisy=True)
    assert [Classes(["etc", "etc."]).code_of(label) for label in ("ETC", "Etc.")] == [0, 1]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "txt"])
def test_an_enormous_line_is_refused_before_it_is_read_whole(suffix, tmp_path):
    """The file is cut off past the limit, so reading all of it would give another error."""
    start = '{"text": "a"}\n' if suffix == "jsonl" else "text\n" + "a\n" * 300
    whole = gzip.compress(start.encode() + b"a" * 5 * formats.MAX_ROW, 1)
    (tmp_path / f"big.{suffix}.gz").write_bytes(whole[:-100])
    with pytest.raises(InputError, match="the limit for a row"):
        read(pd.DataFrame(ROWS, columns=["text", "label"]), tmp_path / f"big.{suffix}.gz")


def test_a_workbook_past_a_limit_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", "label"])
    book.active["ZZ90000"] = "stray"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="reaches to ZZ90000"):
        read(tmp_path / "far.xlsx")
    with zipfile.ZipFile(tmp_path / "far.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings2.xml", b" " * 70_000_000)
    with pytest.raises(InputError, match="100 times its size"):
        read(tmp_path / "far.xlsx")


@pytest.mark.parametrize("lengths", [(300, 301), (301, 300), (300, 300), (900, 40), (40, 35)])
@pytest.mark.parametrize("most", [16, 17])
def test_a_long_pair_gets_the_same_tokens_from_few_pieces(lengths, most, tiny):
    tokenizer = load_pretrained(tiny, None, "mean", most).featurizer.tokenizer.load()
    first, second = (" ".join(np.random.default_rng(n).choice(topics.WORDS, n)) for n in lengths)
    [ours] = encodings(tokenizer, [first], [second])
    assert ours.ids == tokenizer.encode(first, second).ids
    assert 0 < len(ours.overflowing) < 400
