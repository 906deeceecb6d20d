"""What raysst writes is safe in a spreadsheet, and goes back in with the same values."""

import numpy as np
import pandas as pd
import pytest

from raysst import InputError
from raysst.core.storage import StoragePath
from raysst.data import formats
from raysst.data.blocks import shards_of, with_ids
from raysst.data.columns import ReadOptions
from raysst.data.loading import read_table, read_task
from raysst.data.options import read_options_from
from raysst.data.records import SUGGESTED
from raysst.data.task import Inputs
from raysst.data.writers import escaping_formulas, spreadsheet_safe, unescaped, write_table
from raysst.evaluate.corrected import write_corrected
from tests.data.test_awkward_files import EXPORTS, ROWS
from tests.data.test_exports import CROWD

RUNNABLE = ["=1+1", "-2+3", "+A1", "- a list", "@SUM(A1)", "@x|y!A0", "=cmd|'/c x'!A0", "+1+cmd()"]
HARMLESS = ["-1", "+1", "-0.5e3", "-5%", "-", "@name", "@name hello there!", "'tis", "a=b", "'"]
LOOKS_ESCAPED = ["'=1+1", "''-x", "'+1", "'@name"]
VALUES = [*RUNNABLE, *HARMLESS, *LOOKS_ESCAPED]
SIGNS = pd.DataFrame({"id": VALUES, "text": VALUES, "label": VALUES})

FOR_A_PERSON = {
    "label-next": {"predicted": "x", "confidence": 0.5, "margin": 0.1, "picked": "uncertain"},
    "label-next without picked": {"predicted": "x", "confidence": 0.5, "margin": 0.1},
    "disputed": {"picked": "disputed"},
    "rst audit": {"round": 1, "score": 1.0, "confidence": 0.5},
    "wct audit": {"predicted": "x", "confidence": 0.5, "variability": 0.1, "correctness": 1.0},
}
THE_USERS = {
    "predict": {"predicted": "x", "confidence": 0.5},
    "predict with a prefix": {"new_predicted": "x", "new_confidence": 0.5},
    "corrected": {"changed": False},
    "label": {"confidence": 0.5, "labelled_by": "m"},
    "augment": {"augmented": "x"},
}
RENAMED = ReadOptions(text_column="body", label_column="predicted", id_column="ticket")


def cells(path):
    return pd.read_csv(path, dtype=str, na_filter=False)


def records(source, options=None):
    return read_table(source, "labeled", options or ReadOptions(), None).records


def values(source, options=None):
    return records(source, options)[["id", "text", "label"]].to_numpy().tolist()


def written(frame, path):
    write_table(escaping_formulas([frame], StoragePath.of(path)), StoragePath.of(path))
    return path


def test_the_users_table_has_an_apostrophe_only_where_a_cell_could_run(tmp_path, caplog):
    table = pd.DataFrame({"=name": [*RUNNABLE, *HARMLESS], "n": -1, "nested": None})
    found = cells(written(table, tmp_path / "out.csv"))
    assert found["'=name"].tolist() == [*(f"'{cell}" for cell in RUNNABLE), *HARMLESS]
    assert [f"formulas: {len(RUNNABLE)}." in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("kind", THE_USERS)
@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "jsonl", "parquet"])
def test_the_users_table_reads_back_to_the_same_values(kind, suffix, tmp_path):
    path = written(SIGNS.assign(**THE_USERS[kind]), tmp_path / f"out.{suffix}")
    assert values(path) == SIGNS.to_numpy().tolist()


def test_labeled_pairs_read_back_to_the_same_values(tmp_path):
    pairs = pd.DataFrame({"id": "1.2:3-4", "text": VALUES, "text_pair": "b", "label": "x"})
    assert records(written(pairs, tmp_path / "out.csv"))["text"].tolist() == VALUES


def test_a_table_that_raysst_did_not_write_keeps_its_apostrophes(tmp_path):
    SIGNS.assign(picked="yes", changed="May").to_csv(tmp_path / "label-next.csv", index=False)
    assert values(tmp_path / "label-next.csv") == SIGNS.to_numpy().tolist()
    assert not records(tmp_path / "label-next.csv")[SUGGESTED].any()


@pytest.mark.parametrize("kind", FOR_A_PERSON)
@pytest.mark.parametrize("options", [ReadOptions(), RENAMED])
def test_a_runs_table_goes_back_in_under_any_name(kind, options, tmp_path):
    safe = spreadsheet_safe(SIGNS.assign(**FOR_A_PERSON[kind]))
    assert set(safe["text"][safe["text"].str.match("[=+@-]")]) == {"-1", "+1"}
    safe.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "b.csv").write_text(f"Done; by Friday\n{safe.to_csv(index=False, sep=';')}")
    safe.to_excel(tmp_path / "c.xlsx", index=False)
    for source in (*tmp_path.iterdir(), safe, unescaped(safe).assign(note="")):
        assert values(source, options) == SIGNS.to_numpy().tolist()
        assert records(source, options)[SUGGESTED].all()


def test_only_rows_that_were_not_drawn_at_random_count_as_suggested():
    picked = ["random", "uncertain", "unfamiliar", "disputed", ""]
    asked = pd.DataFrame({"text": list("abcde"), "label": list("xyxyx"), "picked": picked})
    assert records(asked)[SUGGESTED].tolist() == [False, True, True, True, False]
    task = read_task(Inputs([asked, asked.assign(text=list("fghij"), label="")]), ReadOptions())
    assert task.pool.sample["text"].tolist() == ["j"]


def test_a_disputed_table_without_picked_is_known_by_its_name(tmp_path):
    spreadsheet_safe(SIGNS).to_csv(tmp_path / "disputed.csv", index=False)
    assert values(tmp_path / "disputed.csv", RENAMED) == SIGNS.to_numpy().tolist()
    assert records(tmp_path / "disputed.csv")[SUGGESTED].all()
    (tmp_path / "none.csv").write_text("id,text,label,picked\n")
    assert len(records([tmp_path / "disputed.csv", tmp_path / "none.csv"], RENAMED)) == len(SIGNS)


def noisy_task(noisy, unlabeled=None, **options):
    return read_task(Inputs(None, noisy, noisy=True, unlabeled=unlabeled), ReadOptions(**options))


@pytest.fixture(params=[2, 100])
def corrected(request, tmp_path, monkeypatch):
    """The cells of corrected.csv, for a task and its rows' best labels."""
    monkeypatch.setattr(formats, "CHUNK", request.param)

    def write(task, labels):
        codes = np.array([task.classes.code_of(label) for label in labels])
        write_corrected(task, codes, StoragePath.of(tmp_path / "corrected.csv"))
        return cells(tmp_path / "corrected.csv")

    return write


def test_the_corrected_table_is_the_users_with_its_labels_mended(corrected, tmp_path):
    rows = [
        ["-7", "=2+2", "+1", "desk"],
        ["-7", "@bo hello", "-1", "007"],
        ["", "", "", "only a note"],
        ["101.0", "'=x", " +1", ""],
        ["", "", "-1", "no text"],
        ["", "new", "", "desk"],
    ]
    header, names = ["Ticket", "body", "topic", "team"], {"text_column": "body"}
    names |= {"id_column": "ticket", "label_column": "topic"}
    pd.DataFrame(rows, columns=header).to_csv(tmp_path / "noisy.csv", index=False)
    best = ["-1", "-1", "+1", "", "+1"]
    found = corrected(noisy_task(tmp_path / "noisy.csv", **names), best)
    rows[0][1:3], rows[3][1], rows[5][2] = ["'=2+2", "-1"], "''=x", "+1"
    assert found[header].to_numpy().tolist() == rows
    assert list(found) == [*header, "changed"]
    assert np.flatnonzero(found["changed"] == "True").tolist() == [0, 5]

    (tmp_path / "corrected.csv").rename(tmp_path / "again.csv")
    again = noisy_task(tmp_path / "again.csv", **names)
    assert again.pool.sample["text"].tolist() == ["=2+2", "@bo hello", "'=x", "", "new"]
    assert corrected(again, best).equals(found.assign(changed="False"))


def test_several_files_and_unlabeled_texts_make_one_corrected_table(corrected, tmp_path):
    (tmp_path / "a.csv").write_text("Text,label,changed\na,x,May\nb,y,June\n")
    lines = ['{"label": "x", "text": "c"}', '{"text": "d"}', '{"text": "e", "tags": ["p", "é"]}']
    (tmp_path / "b.jsonl").write_text("\n".join(lines), "utf-8")
    task = noisy_task([tmp_path / "a.csv", tmp_path / "b.jsonl"], ["b", "f"])
    assert corrected(task, "xxxyyy").to_dict("list") == {
        "Text": list("abcdebf"),
        "label": list("xxxyyxy"),
        "changed": ["May", "June", *[""] * 5],
        "tags": [*[""] * 4, '["p", "é"]', "", ""],
        "label_changed": ["False", "True", "False", *["True"] * 4],
    }


def test_each_vote_takes_its_rows_label_and_a_column_of_votes_stays(corrected, tmp_path):
    names = {"id_column": "HITId", "source_column": "WorkerId"}
    more = pd.DataFrame({"HITId": ["h9"], "text": "rice"})
    found = corrected(noisy_task(CROWD, more, **names), ["food", "sport", "sport", "food"])
    assert found["label"].tolist() == ["food", "food", *["sport"] * 4, "food"]
    assert np.flatnonzero(found["changed"] == "True").tolist() == [2, 4, 6]
    assert noisy_task(tmp_path / "corrected.csv", **names).pool.labels.tolist() == [0, 1, 1, 0]

    wide = pd.DataFrame({"text": list("abc"), "r": ["x", "y", ""], "s": ["x", "-1", "-1"]})
    found = corrected(noisy_task(wide, vote_columns="r,s"), "xxy")
    assert found.equals(wide.assign(label=list("xxy"), changed=["False", "True", "True"]))
    found = corrected(noisy_task(wide.assign(label="gold"), vote_columns="r,s"), "xxy")
    assert (set(found["label"]), found["corrected_label"].tolist()) == ({"gold"}, list("xxy"))


@pytest.mark.parametrize("tool", EXPORTS)
def test_a_corrected_export_reads_back_with_its_mended_labels(tool, corrected, tmp_path):
    task = noisy_task([EXPORTS[tool](*row) for row in (*ROWS, ["not yet"])])
    assert corrected(task, ["sport", "sport", "food"])["changed"].tolist() == [
        "True",
        "False",
        "True",
    ]
    assert noisy_task(tmp_path / "corrected.csv").pool.labels.tolist() == [1, 1, 0]


def test_labels_are_never_put_beside_other_texts(corrected, tmp_path):
    (tmp_path / "noisy.csv").write_text("text,label\na,x\nb,y\n")
    task = noisy_task(tmp_path / "noisy.csv")
    (tmp_path / "noisy.csv").write_text("text,label\nb,y\na,x\n")
    with pytest.raises(InputError, match="changed while"):
        corrected(task, "xy")


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["a", "b"], ["a", "b", "3", "4"]),
        (["3", ""], ["3", "row-2", "row-3", "row-4"]),
        (["3", "row-4"], ["3", "row-4", "row-row-3", "row-row-4"]),
    ],
)
def test_a_made_up_id_is_no_real_rows(ids, expected):
    task = noisy_task(
        pd.DataFrame({"id": ids, "text": ["a", "b"], "label": ["x", "y"]}), ["c", "d"]
    )
    chunks = [rows for shard in shards_of(task) for rows in with_ids(shard.piece, shard.first_id)]
    assert pd.concat(chunks)["id"].tolist() == expected


def test_a_named_id_column_may_repeat_but_not_with_one_text():
    tickets = pd.DataFrame({"ticket": 7, "text": ["a", "b"], "label": ["x", "y"]})
    assert len(noisy_task(tickets, id_column="ticket").pool) == 2
    with pytest.raises(InputError, match="--source-column"):
        noisy_task(tickets.assign(text="a"), id_column="ticket")


def test_nested_columns_that_raysst_also_writes_are_only_columns(corrected, tmp_path):
    nested = {name: [["a"], []] for name in ("picked", "changed", "status", "answer")}
    pd.DataFrame({"text": ["a", "b"], "label": ["x", "y"], **nested}).to_parquet(
        tmp_path / "a.parquet"
    )
    assert corrected(noisy_task(tmp_path / "a.parquet"), "xx")["picked"].tolist() == ['["a"]', "[]"]


def test_a_runs_table_without_its_texts_is_refused():
    with pytest.raises(InputError, match='no column "text"'):
        records(pd.DataFrame({"id": ["1"], "label": "x", "picked": "random"}))


def mended(noisy, best, path, **options):
    """corrected.csv, the count of its changes, and its labels when it is read again."""

    def read(source):
        return read_task(Inputs(None, source, noisy=True), read_options_from(options))

    task = read(noisy)
    labels = task.classes.known_in(np.array(best, object))
    count, again = write_corrected(task, labels, StoragePath.of(path)), read(path)
    assert count == (cells(path)["changed"] == "True").sum()
    return cells(path), list(again.target.written(again.pool.labels))


def texts_with(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(text=[f"text {at}" for at in frame.index])


def test_what_the_model_did_not_learn_stays_as_given(tmp_path):
    usual = ["x", "y", "x;y"] * 20
    noisy = texts_with(label=["x;tin", "x;zinc", "lead", "abstain", "**x**", *usual])
    found, _ = mended(noisy, ["x", "y", "x", "x", "x", *usual], tmp_path / "tags.csv")
    assert found["label"].tolist() == ["x;tin", "y;zinc", "lead", "x", "**x**", *usual]
    assert np.flatnonzero(found["changed"] == "True").tolist() == [1, 3]

    noisy = texts_with(label=["lead", "Label: x", "I cannot decide.", *"xy" * 20])
    found, _ = mended(noisy, ["x", "x", "x", *"xy" * 20], tmp_path / "classes.csv")
    assert found["label"].tolist()[:3] == ["lead", "Label: x", "x"]


@pytest.mark.parametrize(
    ("columns", "options", "first"),
    [
        ({"label": [["x"], ["y"], ["x", "y"]]}, {}, ['["y"]']),
        ({"label": [[1, 0], [0, 1], [1, 1]]}, {"classes": "x,y"}, ["[0, 1]"]),
        ({"label": [{"x": 1, "y": 0}, {"y": 1}, {"x": 1, "y": 1}]}, {}, ['{"x": 0, "y": 1}']),
        ({"x": [1, 0, 1], "y": [0, 1, 1]}, {"label_column": ["x", "y"]}, ["0", "1"]),
        ({"x": ["x", "", "x"], "y": ["", "x", "x"]}, {"label_column": ["x", "y"]}, ["0", "1"]),
    ],
)
def test_a_correction_is_in_the_columns_own_form(columns, options, first, tmp_path):
    best = ["y", "y", "x,y"]
    found, again = mended(texts_with(**columns), best, tmp_path / "out.csv", **options)
    assert (found.loc[0, list(columns)].tolist(), again) == (first, best)


def test_an_unlabeled_text_gets_its_labels_in_the_yes_or_no_columns(tmp_path):
    options = read_options_from({"label_column": ["x", "y"]})
    inputs = Inputs(None, texts_with(x=[1, 0, 1], y=[0, 1, 1]), noisy=True, unlabeled=["new"])
    best = np.array([[1, 0], [0, 1], [1, 1], [0, 1]], np.int8)
    assert (
        write_corrected(read_task(inputs, options), best, StoragePath.of(tmp_path / "o.csv")) == 1
    )
    assert cells(tmp_path / "o.csv")[["x", "y"]].astype(int).to_numpy().tolist() == best.tolist()


def test_a_corrected_table_keeps_its_row_for_each_label(tmp_path):
    rows = texts_with(label=[["x"], ["x", "y"], ["x", "y"], ["y"]]).explode("label")
    best = ["x,y", "y", "x,y", "y"]
    found, again = mended(rows, best, tmp_path / "out.csv", multi_label=True)
    assert (found["label"].tolist(), again) == (list("xyyxyy"), best)
