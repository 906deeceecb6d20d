"""What is written stays exact, nothing is overwritten, and Python's users are spoken to as such."""

import errno
import io
import socket
import subprocess
import sys
from datetime import datetime

import datasets
import openpyxl
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score

import raysst
from raysst.cli.terminal import table
from raysst.members import cache
from raysst.predict.encoder import Encoder
from tests import topics

FOOD = topics.TOPICS["food"]


def test_long_ids_and_dates_survive_a_workbook(finished, cli, tmp_path):
    rows = {"id": [1234567890123456789, 5], "day": datetime(2020, 2, 3), "text": FOOD}
    pd.DataFrame(rows).to_parquet(tmp_path / "in.parquet")
    assert (
        cli(
            "predict", finished["rst"].path, tmp_path / "in.parquet", "--out", tmp_path / "out.xlsx"
        ).code
        == 0
    )
    _, first, second = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert (first[:2], second[0]) == (("1234567890123456789", rows["day"]), 5)


def test_formulas_are_escaped_with_one_word(finished, cli, tmp_path):
    pd.DataFrame({"text": ["=SUM(A1)", "@x"], "n": "-1"}).to_csv(tmp_path / "in.csv", index=False)
    said = [
        cli("predict", finished["rst"].path, tmp_path / "in.csv", "--out", tmp_path / name).err
        for name in ("o.csv", "o.xlsx")
    ]
    assert [errors.count("as formulas: 1.") for errors in said] == [1, 0]
    assert pd.read_csv(tmp_path / "o.csv")["text"].tolist() == ["'=SUM(A1)", "@x"]


def test_a_table_survives_line_breaks_and_a_narrow_encoding(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    table([["a\nb", "é体"]])
    assert written.getvalue() == b"a\\nb  \xe9\\u4f53\n"


def test_any_collection_of_texts_is_predicted(given, files):
    renamed = {
        role: pd.read_csv(vars(files)[role]).rename(columns={"text": "body"})
        for role in ("labeled", "unlabeled")
    }
    tables = {role: (row for row in rows.to_dict("records")) for role, rows in renamed.items()}
    model = raysst.rst(
        **given("rst", frozen=True, test=None, rounds=1, text_column="body", **tables)
    )
    stream = datasets.IterableDataset.from_generator(lambda: iter([{"body": FOOD}]))
    for texts in ((text for text in [FOOD]), [{"body": FOOD}], stream):
        assert model.predict(texts) == ["food"]
    with pytest.raises(raysst.InputError, match=r'Name it with text_column="NAME"') as raised:
        model.predict([{"content": FOOD}])
    assert "--" not in str(raised.value)
    with pytest.raises(raysst.InputError, match="Put one text in a list"):
        model.predict("hello")


@pytest.mark.parametrize(
    "change",
    [
        {"labeled": None},
        {"max_tokens": 500},
        {"shares": "a=1"},
        {"tuning": "once", "frozen": True},
        {"model": "no/such"},
    ],
)
def test_no_message_in_python_names_a_flag(change, given):
    with pytest.raises(raysst.InputError) as raised:
        raysst.rst(**given("rst", **change))
    assert "--" not in str(raised.value)


def test_the_estimator_knows_which_rows_are_unlabeled(tiny):
    rows = topics.table(120, 0)
    texts, codes = (
        rows["text"],
        pd.Series(pd.factorize(rows["label"])[0]).where(rows.index % 4 < 2, -1),
    )
    quick = {
        "model": tiny,
        "frozen": True,
        "settings": {"engine": "local", "rounds": 1, "folds": 2},
    }
    with pytest.warns(UserWarning, match="unlabeled_value=-1"):
        every = raysst.TextClassifier(**quick).fit(texts, codes)
    assert (every.classes_.tolist(), every.run_.metrics["warnings"]) == ([-1, 0, 1, 2], [])
    marked = raysst.TextClassifier(**quick, unlabeled_value=-1).fit(texts, codes)
    assert (marked.classes_.tolist(), marked.score(texts, codes) > 0.9) == ([0, 1, 2], True)
    labels = [
        label if code >= 0 else (None, "")[row % 2]
        for row, (label, code) in enumerate(zip(rows["label"], codes, strict=True))
    ]
    assert (
        min(
            cross_val_score(
                raysst.TextClassifier(**quick), texts, labels, cv=KFold(2), error_score="raise"
            )
        )
        > 0.7
    )


@pytest.fixture
def port():
    """One that is held, and on which nothing answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("command", ["rst", "sweep", "compare"])
def test_a_folder_is_claimed_only_while_its_process_lives(command, given, cli, port, tmp_path):
    hold = "import filelock as f, sys; (h := f.FileLock(sys.argv[1])).acquire(); print(); input()"
    flags, arguments = (
        (command, "--out", tmp_path, "--address", f"ray://127.0.0.1:{port}"),
        given("rst", engine="ray"),
    )
    with subprocess.Popen(
        [sys.executable, "-uc", hold, tmp_path / ".lock"], stdin=-1, stdout=-1
    ) as other:
        other.stdout.readline()
        assert "Another raysst is working" in cli(*flags, **arguments).err
        other.kill()
    assert "not through ray://" in cli(*flags, **arguments).err


def no_space(*arguments, **keywords):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_cache_leaves_nothing_and_other_threads_still_hit_it(given, tmp_path, monkeypatch):
    import torch

    monkeypatch.setenv("RAYSST_CACHE", str(tmp_path))
    arguments = given("rst", frozen=True, threads=None, rounds=1)
    with monkeypatch.context() as patch:
        patch.setattr(cache.np, "savez", no_space)
        raysst.rst(**arguments)
    assert list(tmp_path.glob("features/*")) == []
    first = raysst.rst(**arguments)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(Encoder, "features", lambda *_, **__: pytest.fail("encoded again"))
    assert raysst.rst(**arguments).metrics == first.metrics
    torch.set_num_threads(1)
