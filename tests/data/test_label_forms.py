"""A label column has one reading, or the user is asked."""

import csv
import json
from collections import Counter
from itertools import zip_longest

import datasets
import numpy as np
import pandas as pd
import pytest

from raysst import InputError
from raysst.data.labels import Classes
from tests.data.test_label_sets import SETS, WRITTEN, read, table, written

TAGS = ["food", "sport", "travel"]
NAMES = [*TAGS, "C#", "F#", "C", "C++", "it's late", "gift card", "शिकायत", "配送", "007", "4.5"]
NAMES += ["a/b test", "Food, drink", "Yes, often", "keys (car, door)", 'the "best"', "x;y", "R&D"]


def sets_in(task):
    labels = task.known["labeled"].labels
    if not task.target.several:
        return [{task.classes.names[code]} for code in labels]
    return [set(names) - {"none"} for names in task.target.listed(labels)]


def cells(write, **options):
    return lambda rows, names: (table([write(row, names) for row in rows]), options)


def joined(separator, **options):
    def write(row, _):
        safe = (f'"{name}"' if separator.strip() in name else name for name in row)
        return separator.join(safe) or "none"

    return cells(write, **options)


def vectors(write):
    def form(rows, names):
        bits = [write([int(name in row) for name in names]) for row in rows]
        return table(bits), {"classes": names}

    return form


def ticks(yes, no):
    def form(rows, names):
        columns = {name: [yes if name in row else no for row in rows] for name in names}
        return table(rows)[["text"]].assign(**columns), {"label_column": names, **EMPTY}

    return form


def repeated_header(rows, _):
    wide = pd.DataFrame(list(zip_longest(*rows))).T.rename(columns=lambda _: "label")
    return pd.concat([table(rows)[["text"]], wide], axis=1), EMPTY


def row_for_each(rows, _):
    quoted = [[f'"{name}"' if set(name) & set(",;") else name for name in row] for row in rows]
    return table(quoted).explode("label").fillna("none"), {"label_separator": ","}


EMPTY = {"empty_list": "none"}
FORMS = {
    **{f"joined by {mark!r}": joined(mark) for mark in (",", ", ", ";", " | ", "\n", "\uff0c")},
    "joined, as was asked": joined(",", multi_label=True),
    "joined by a named mark": joined(" ~ ", label_separator="~"),
    "a list": cells(lambda row, _: row, **EMPTY),
    "JSON": cells(lambda row, _: json.dumps(row), **EMPTY),
    "Python": cells(lambda row, _: repr(row), **EMPTY),
    "a tuple": cells(lambda row, _: repr(tuple(row)), **EMPTY),
    "a set": cells(lambda row, _: repr(set(row)), **EMPTY),
    "numpy": cells(lambda row, _: str(np.array(row)), **EMPTY),
    "numpy's scalars": cells(lambda row, _: repr(list(np.array(row))), **EMPTY),
    "cats": cells(lambda row, names: {name: float(name in row) for name in names}),
    "cats as text": cells(lambda row, names: repr({name: name in row for name in names})),
    "vectors": vectors(list),
    "vectors of numpy": vectors(lambda bits: str(np.array(bits, float))),
    "vectors without brackets": vectors(lambda bits: ",".join(map(str, bits))),
    "columns of 1 and 0": ticks(1, 0),
    "columns of x": ticks("x", ""),
    "columns of yes and no": ticks("Yes", "No"),
    "a repeated header": repeated_header,
    "a row for each": row_for_each,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_labels_in_any_form_read_back_the_same_or_are_refused(form, tmp_path):
    refused = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        usable = [name for name in NAMES if '"' not in name or "join" not in form]
        names = rng.choice(usable, rng.integers(3, 7), replace=False).tolist()
        present = rng.random((30, len(names))) < rng.uniform(0.15, 0.5, len(names))
        rows = [rng.permutation(np.array(names)[row]).tolist() for row in present]
        source, options = FORMS[form](rows, names)
        if seed % 2:
            source.to_csv(source := tmp_path / "labeled.csv", index=False)
        try:
            task = read(source, **options)
        except InputError:
            refused += 1
        else:
            assert sets_in(task) == list(map(set, rows)), seed
    assert refused < 4


@pytest.mark.parametrize(
    ("labels", "flag"),
    [
        (["Yes, often", "Yes, seldom", "No, often", "No, seldom"], '--label-separator ","'),
        (["Yes", "Yes, often", "No", "No, often"], '--label-separator ","'),
        (["Food, drink", "Food", "Sport"], '--label-separator ","'),
        (["3", "3,5", "4", "4,5", "5"], '--label-separator ","'),
        (["food", "sport", "food sport"], '--label-separator " "'),
        (["food", "sport", "food/sport"], '--label-separator "/"'),
    ],
)
def test_two_readings_are_both_shown_and_a_flag_chooses(labels, flag):
    with pytest.raises(InputError, match=f"two readings.*--single-label.*{flag}"):
        read(labels * 2)
    assert written(read(labels * 2, multi_label=False)) == labels * 2
    mark = flag.split('"')[1]
    parted = [{part.strip() for part in cell.split(mark)} for cell in labels * 2]
    assert sets_in(read(labels * 2, label_separator=mark)) == parted


@pytest.mark.parametrize("options", [{}, {"multi_label": True}, {"label_separator": "#"}])
def test_a_sharp_stays_in_its_name(options):
    joint = options.get("label_separator", ",")
    rows = [["C#"], ["F#"], ["C"], ["Go"], ["C#", "Go"], ["Go", "F#"], ["C", "Go"]]
    assert sets_in(read(list(map(joint.join, rows)), **options)) == list(map(set, rows))


@pytest.mark.parametrize("pattern", ["[{}]", "{{{}}}"])
def test_a_list_needs_no_quotes_where_the_column_is_one_of_lists(pattern):
    assert written(read([pattern.format(", ".join(row)) for row in SETS])) == WRITTEN
    labels = ["[deleted]", "spam", "ham", "spam"]
    assert written(read(labels)) == labels


def test_vectors_need_a_name_for_each_place_and_numbers_of_classes_do_not():
    one_hot = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    for options in ({}, {"classes": "food,sport"}):
        with pytest.raises(InputError, match=r"3 places.*--classes"):
            read(one_hot, **options)
    task = read(one_hot, classes="travel,food,sport")
    assert (task.target.several, written(task)) == (False, ["travel", "food", "sport"])
    assert written(read([[0], [1], [0, 1], [2]])) == ["0", "1", "0,1", "2"]


def test_a_datasets_list_of_class_labels_gives_their_names():
    kinds = {"text": datasets.Value("string")}
    kinds["label"] = datasets.Sequence(datasets.ClassLabel(names=TAGS))
    rows = table([list(map(TAGS.index, row)) for row in SETS]).to_dict("list")
    assert written(read(datasets.Dataset.from_dict(rows, datasets.Features(kinds)))) == WRITTEN


@pytest.mark.parametrize("cell", ["['food', 'spo", [0.2, 0.8], {"food": 0.7}, [{"name": "food"}]])
def test_a_cell_that_is_no_list_of_labels_is_refused(cell):
    with pytest.raises(InputError, match="cannot read"):
        read([["food"], ["sport"], cell])


@pytest.mark.parametrize("empty", [[], "[]", "[ ]"])
def test_an_empty_list_means_what_the_user_says(empty):
    with pytest.raises(InputError, match=r"row 6.*--empty-list none.*--empty-list unlabeled"):
        read([*SETS, empty])
    assert written(read([*SETS, empty], empty_list="none")) == [*WRITTEN, "none"]
    assert written(read([*SETS, empty], empty_list="unlabeled")) == WRITTEN
    assert written(read([["spam"], empty], empty_list="none")) == ["spam", "none"]


def test_yes_or_no_columns_tell_no_from_not_yet_and_refuse_other_values():
    rows = pd.DataFrame({"text": list("abcd"), "p": [1, 1, 0, None], "q": [0, 1, 0, None]})
    assert written(read(rows, label_column=["p", "q"])) == ["p", "p,q", "none"]
    with pytest.raises(InputError, match='"q" holds "-1"'):
        read(rows.assign(q=-1), label_column=["p", "q"])
    with pytest.raises(InputError, match='"q" says no in some rows'):
        read(rows.assign(q=[0, None, 1, None]), label_column=["p", "q"])
    with pytest.raises(InputError, match='no column "r"'):
        read(rows, label_column=["p", "r"])


def test_a_row_for_each_label_is_asked_about_and_then_merged():
    rows = table(SETS * 2).explode("label").reset_index(names="id")
    with pytest.raises(InputError, match=r"--multi-label.*--single-label"):
        read(rows)
    assert written(read(rows, multi_label=True)) == WRITTEN * 2
    task = read(None, rows, multi_label=True)
    assert written(task, task.pool.labels) == WRITTEN * 2


def test_prodigys_rejects_and_empty_accepts_are_answers():
    answers = ["accept", "reject", "reject", "ignore"]
    assert written(read(table(["LATE"] * 4).assign(answer=answers))) == ["LATE", *["not LATE"] * 2]
    asked = table([["LATE", "LOST"]] * 3).explode("label")
    answers = ["accept", "reject", "reject", "accept", "reject", "reject"]
    assert written(read(asked.assign(answer=answers))) == ["LATE", "LOST", "none"]
    chosen = table([*SETS, []]).rename(columns={"label": "accept"}).assign(answer="accept")
    assert written(read(chosen)) == [*WRITTEN, "none"]


@pytest.mark.parametrize("headers", [2, 3])
def test_a_surveys_further_headers_are_no_rows(headers, tmp_path):
    top = [["ResponseId", "Q1", "Q2"], ["Response ID", "Why?", "Which?"]]
    top.append([json.dumps({"ImportId": name}) for name in ("_recordId", "QID1", "QID2")])
    with (tmp_path / "survey.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [*top[:headers], ["R_1", "soup", "food"], ["R_2", "go", "sport"]]
        )
    task = read(tmp_path / "survey.csv", text_column="Q1", label_column="Q2")
    assert written(task) == ["food", "sport"]


def test_the_signs_of_a_misread_column_are_refused():
    with pytest.raises(InputError, match=r'Every row .* "news"'):
        read([["news", tag] for tag in TAGS * 2])
    labels = [f"note {letter}" for letter in "abcdefg"]
    for tables in ((labels,), (None, table(labels))):
        with pytest.raises(InputError, match="class of their own"):
            read(*tables)
    assert written(read(labels, classes=labels)) == labels


@pytest.mark.parametrize("gap", ["\n", "\n\n", " - ", ": ", ". ", " because "])
@pytest.mark.parametrize("known", [{}, {"classes": "UP,DOWN"}])
def test_a_label_that_is_followed_by_its_reasons_is_read(gap, known):
    labels = ["UP", "DOWN"] * 6
    reasons = "the text, number {}, does not say whether prices go up, or down."
    answers = [f"{label}{gap}{reasons.format(at)}" for at, label in enumerate(labels)]
    task = read(None, table(answers), **known)
    assert written(task, task.pool.labels) == labels


@pytest.mark.parametrize("joint", ["; ", "\n", ", "])
def test_many_long_noisy_tags_are_not_taken_for_reasons(joint):
    tags = ["late - parcel", "card (lost)", "state of the order", "wrong size or colour", "fees"]
    task = read(None, table([joint.join(tags), joint.join(tags[::-1]), *tags * 3]))
    assert task.pool.labels[:2].tolist() == [[1] * 5] * 2


@pytest.mark.parametrize("times", [1, 12])
@pytest.mark.parametrize(
    "answer",
    [
        "It is unlikely to be spam.",
        "I doubt that this is spam.",
        "This is anything but spam.",
        "It is hardly spam.",
        "Das ist kein Spam.",
        "Spam: no, a friend of the reader wrote this.",
        "Spam. On a second reading, it is not spam.",
        "Is it spam? No.",
        "Spam: it is unlikely that a stranger would write such a thing.",
        "Spam - not spam at all, since the reader asked for it.",
    ],
)
def test_a_negated_answer_is_no_vote(answer, times):
    task = read(None, table(["spam", "ham"] * 30 + [answer] * times))
    assert Counter(written(task, task.pool.labels)) == {"spam": 30, "ham": 30, "": times}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("शिकायत", "शिकायत"),
        ("ขนส่ง", "ขนส่ง"),
        ("好", "好"),
        ("2 stars", "2 stars"),
        ("top_up_3d", "top up 3d"),
        ("LateCard", "late card"),
        ("LABEL_2", ""),
        ("3.5", ""),
    ],
)
def test_a_name_is_learned_with_its_marks_and_numbers(name, text):
    assert Classes([name]).phrases == [text]
