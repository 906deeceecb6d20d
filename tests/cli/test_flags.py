import re

import pandas as pd
import pytest
import typer

import raysst
from raysst.cli import app
from tests import topics

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("command", COMMANDS)
def test_a_repeated_flag_that_takes_one_value_is_refused(command, cli):
    options = [option for option in COMMANDS[command].params if option.opts[0].startswith("--")]
    single = [option.opts[0] for option in options if not (option.multiple or option.is_flag)]
    assert single
    for flag in single:
        result = cli(command, flag, "1", f"{flag}=2")
        assert (result.code, f"{flag} takes one value" in result.err) == (2, True)


def test_a_setting_or_a_column_is_given_once(files, cli):
    result = cli("check", "--labeled", files.labeled, "--set", "seed=1", "--set", "seed=2")
    assert (result.code, "seed twice" in result.err) == (2, True)
    with pytest.raises(raysst.InputError, match="Name one column"):
        raysst.rst(files.labeled, id_column=["subject", "body"])


@pytest.mark.parametrize("command", ["rst", "wct", "check", "sweep", "compare"])
def test_each_command_that_learns_takes_the_classes(command, files, cli, tmp_path):
    out = [] if command == "check" else ["--out", tmp_path / "out"]
    pool = ["--unlabeled" if command == "rst" else "--noisy", files.noisy]
    result = cli(command, "--labeled", files.labeled, *pool, "--classes", "food,sport", *out)
    assert (result.code, 'the classes given lack: "travel"' in result.err) == (2, True)


def test_marks_may_repeat(tiny, cli, tmp_path):
    (tmp_path / "noisy.csv").write_text("text,label\nsoup,1\ngoal,2\nrice,-1\nball,0\n")
    marks = ["--abstain", "-1", "--abstain", "0"]
    result = cli("check", "--noisy", tmp_path / "noisy.csv", *marks, "--model", tiny)
    assert re.findall(r"^(-?\d) +0 +1$", result.out, re.M) == ["1", "2"]


def test_close_classes_and_no_clean_rows_give_a_model_that_tells_them_apart(given, tmp_path):
    names = {"food": "US", "sport": "us", "travel": "250.0"}
    noisy, test = (topics.table(rows, 1).replace({"label": names}) for rows in (150, 30))
    test = test.assign(text=test["text"] + " the")
    pd.DataFrame({"label": names.values()}).to_csv(tmp_path / "classes.csv", index=False)
    arguments = given("wct", labeled=None, noisy=noisy, test=None, frozen=True)
    raysst.wct(out=tmp_path / "run", classes=tmp_path / "classes.csv", **arguments)
    (tmp_path / "classes.csv").unlink()
    run = raysst.load(tmp_path / "run")
    assert run.labels == list(names.values())
    assert run.evaluate(test)["accuracy"] > 0.8


def test_a_text_is_never_a_path(finished, files, tmp_path):
    run, texts = finished["rst"], [files.test, files.labeled]
    expected = run.predict_proba(pd.DataFrame({"text": texts}))
    for asked in (texts, tuple(texts), iter(texts)):
        assert run.predict_proba(asked).tolist() == expected.tolist()
    assert len(run.predict(texts[:1])) == len(run.unfamiliar(texts[:1])) == 1
    assert run.evaluate([files.test])["rows"] == 90


def test_the_estimator_knows_a_class_that_only_the_noisy_rows_have(tiny):
    codes = {"food": 10, "sport": 2, "travel": 5}
    clean, noisy = (
        topics.table(rows, seed).assign(label=lambda rows: rows["label"].map(codes))
        for seed, rows in enumerate((30, 150))
    )
    clean = clean[clean["label"] != 2]
    estimator = raysst.TextClassifier(tiny, frozen=True, settings={"engine": "local"})
    estimator.fit(clean["text"], clean["label"], noisy=noisy)
    assert estimator.classes_.tolist() == [2, 5, 10]
    assert estimator.predict([topics.TOPICS["food"], topics.TOPICS["travel"]]).tolist() == [10, 5]
