"""Both models, settling, abstaining, unfamiliar texts and the labeling loop."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import raysst
from raysst.data.loading import read_task
from raysst.train.plan import resolve
from tests import topics

GOLD = topics.table(300, 1).set_index("id")["label"]


@pytest.fixture(scope="module")
def misled(given, files, tmp_path_factory):
    """Every noisy label is wrong and is learned. So are the dev rows', so WCT is kept."""

    def shifted(table):
        return table.assign(label=np.roll(table["label"], 1))

    tables = {"noisy": shifted(topics.table(300, 1)), "dev": shifted(topics.table(45, 5))}
    settings = {"correct": False, "weights": "none", "closing_c": 1e-6, "withhold": 0.3}
    return raysst.wct(
        out=tmp_path_factory.mktemp("misled"), **given("wct", frozen=True, **tables, **settings)
    )


def test_test_rows_that_contradict_the_verdict_are_reported_first(misled, finished, capsys):
    from raysst.cli.terminal import results

    assert misled.metrics["kept"] == "wct"
    results(misled.metrics, "run")
    for shown in (
        capsys.readouterr().out,
        Path(misled.path, "report.html").read_text(),
        misled._repr_html_(),
    ):
        assert shown.index("The test rows contradict") < shown.index("WCT beats labels-only")
    assert finished["rst"].metrics["verdict"]["contradiction"] is None


def test_either_model_can_be_used(misled, files, cli):
    for name, scores in misled.metrics["scores"].items():
        printed = json.loads(cli("evaluate", misled.path, files.test, "--json", "--use", name).out)
        assert (
            printed["macro_f1"]
            == scores["macro_f1"]
            == misled.use(name).evaluate(files.test)["macro_f1"]
        )
    assert (
        'no model "rst". It has: wct, labels-only'
        in cli("evaluate", misled.path, files.test, "--use", "rst").err
    )


def test_disputed_rows_settle_the_verdict_and_change_nothing(misled, cli, tmp_path):
    disputed = misled.disputed
    assert (list(disputed), len(disputed), set(disputed["label"])) == (
        ["id", "text", "label", "picked"],
        60,
        {""},
    )
    assert (np.array(misled.predict(disputed)) != misled.use("labels-only").predict(disputed)).all()
    answers = disputed.assign(label=disputed["id"].map(GOLD).str.upper())
    answers.to_csv(tmp_path / "answers.csv", index=False, sep=";")
    before = {path: path.stat().st_mtime_ns for path in Path(misled.path).rglob("*")}
    result = json.loads(cli("settle", misled.path, tmp_path / "answers.csv", "--json").out)
    assert result == misled.settle(answers)
    assert (result["outcome"], result["use"]) == ("worse", "labels-only")
    scores = misled.metrics["scores"]
    low, high = result["interval"]
    assert low - 0.1 < scores["wct"]["accuracy"] - scores["labels-only"]["accuracy"] < high + 0.1
    assert before == {path: path.stat().st_mtime_ns for path in Path(misled.path).rglob("*")}
    assert (
        misled.settle(answers.assign(label=answers["label"].where(answers.index < 3, "")))[
            "outcome"
        ]
        == "too close"
    )


def test_an_answer_of_no_class_counts_for_neither_model(misled):
    result = misled.settle(misled.disputed.assign(label=["Other", "off-topic", *[""] * 58]))
    assert (result["rows"], sum(result["right"].values())) == (2, 0)


def test_no_row_is_asked_for_twice(misled):
    assert not set(misled.disputed["id"]) & set(misled.label_next["id"])


@pytest.mark.parametrize(("name", "kept"), [("disputed.json", 30), ("config.yaml", 0)])
def test_a_damaged_file_of_a_run_is_named(name, kept, misled, files, cli, tmp_path):
    run = shutil.copytree(misled.path, tmp_path / "run")
    (run / name).write_bytes((run / name).read_bytes()[:kept])
    result = cli("settle" if kept else "evaluate", run, files.test)
    assert (result.code, name in result.err) == (2, True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows, "no label filled in, in rows 1 "),
        (lambda rows: rows.assign(label="food", id=["x", *rows["id"][1:]]), "row 1 (id x)"),
        (lambda rows: rows.assign(label=["food", "soup", *[""] * 58]), '"soup", in row 2'),
        (lambda rows: rows.iloc[[0, 0]].assign(label=["food", "sport"]), "two labels for one id"),
    ],
)
def test_bad_answers_are_named(change, words, misled, cli, tmp_path):
    change(misled.disputed).to_csv(tmp_path / "answers.csv", index=False)
    result = cli("settle", misled.path, tmp_path / "answers.csv")
    assert (result.code, words in result.err) == (2, True), result.err


def test_a_precision_leaves_unsure_rows_empty(given, cli, tmp_path):
    def mixed(rows, seed):
        """A third of the texts say nothing of their class."""
        table = topics.table(rows, seed)
        blank = np.random.default_rng(seed).choice(topics.WORDS[-4:], (rows, 8))
        return table.assign(
            text=table["text"].where(table.index % 9 < 6, list(map(" ".join, blank)))
        )

    arguments = given("rst", frozen=True, dev=mixed(900, 6), mixed_precision=False)
    run = raysst.rst(out=tmp_path / "run", **arguments)
    (new := mixed(600, 7)).to_csv(tmp_path / "new.csv", index=False)
    flags = ("predict", run.path, tmp_path / "new.csv", "--precision")
    assert cli(*flags, 0.9, "--out", tmp_path / "sure.csv").code == 0
    sure = pd.read_csv(tmp_path / "sure.csv", na_filter=False)
    assert sure["predicted"].tolist() == run.predict(new, precision=0.9)
    answered = sure[sure["predicted"] != ""]
    assert (
        run.evaluate(new)["accuracy"]
        < 0.8
        < 0.87
        < (answered["predicted"] == answered["label"]).mean()
    )
    ranked = sure.assign(right=new["label"] == run.predict(new)).sort_values("confidence")[::-1]
    in_hindsight = np.flatnonzero(ranked["right"].expanding().mean() >= 0.9).max() + 1
    assert len(answered) > 0.5 * in_hindsight > 50
    assert "too few" in cli(*flags, 0.9999, "--out", tmp_path / "none.csv").err
    assert pd.read_csv(tmp_path / "none.csv")["predicted"].isna().all()
    assert cli(*flags, 95, "--out", tmp_path / "never.csv").code == 2


def test_texts_of_another_kind_are_unfamiliar(finished, cli, tmp_path):
    known = topics.table(60, 8)["text"].tolist()
    texts = [*known, *("quark " * n for n in range(3, 13)), ""]
    pd.DataFrame({"text": texts, "n": 1}).to_csv(tmp_path / "in.csv", index=False)
    model = Path(finished["rst"].path, "model")
    assert (
        cli(
            "predict", model, tmp_path / "in.csv", "--unfamiliar", "--out", tmp_path / "out.csv"
        ).code
        == 0
    )
    scores = pd.read_csv(tmp_path / "out.csv")["unfamiliar"]
    np.testing.assert_allclose(scores, finished["rst"].unfamiliar(texts), atol=1e-5)
    assert scores[:-1].between(0, 1).all()
    assert scores[:60].mean() == pytest.approx(0.5, abs=0.15)
    assert roc_auc_score(np.arange(70) >= 60, scores[:-1]) > 0.95


def test_suggested_rows_are_learned_but_neither_judge_nor_give_shares(
    given, finished, files, cli, tmp_path
):
    first = finished["rst"]
    asked = first.label_next
    assert asked["predicted"].nunique() == 3
    filled = asked.assign(label=asked["id"].map(GOLD).where(lambda gold: gold == "food", ""))
    filled.to_csv(tmp_path / "more.csv", index=False)
    count, arguments = (
        (filled["label"] != "").sum(),
        given("rst", frozen=True, shares="labeled", rounds=1),
    )
    tables = ("--labeled", arguments.pop("labeled"), "--labeled", tmp_path / "more.csv")
    assert cli("rst", *tables, "--out", tmp_path / "run", **arguments).code == 0
    metrics = raysst.load(tmp_path / "run").metrics
    assert (metrics["rows"]["labeled"], metrics["rows"]["pool"]) == (60 + count, 300 - count)
    assert (metrics["verdict"]["rows"], metrics["shares"]["values"]["food"]) == (60, 1 / 3)
    plan = resolve(None, {"config": tmp_path / "run/config.yaml"})
    assert len(read_task(plan.inputs, plan.reading).problem.extra) == count


def test_the_closest_call_is_suggested_unless_it_is_disputed(finished, files):
    run, pool = finished["rst"], pd.read_csv(files.unlabeled)
    favoured = run.predict_proba(pool[~pool["id"].isin(run.disputed["id"])])
    favoured *= run._saved.predictor.target.favour
    second, first = np.sort(favoured / favoured.sum(1, keepdims=True))[:, -2:].T
    assert run.label_next["margin"].min() == pytest.approx((first - second).min(), abs=0.03)


def test_a_text_comes_back_as_it_was_before_a_spreadsheet_saw_it(given, files, tmp_path):
    pool = topics.table(30, 1).assign(text=lambda rows: "=" + rows["text"])
    run = raysst.rst(out=tmp_path, **given("rst", frozen=True, unlabeled=pool, rounds=1))
    assert set(run.label_next["text"]) == set(pool["text"])
    pd.read_csv(tmp_path / "label-next.csv")[:9].assign(label="food").to_csv(tmp_path / "more.csv")
    plan = resolve("rst", {"labeled": [files.labeled, tmp_path / "more.csv"], "unlabeled": pool})
    assert len(read_task(plan.inputs, plan.reading).usable) == 21


def test_a_run_with_no_folder_keeps_its_tables_and_shows_progress_in_a_notebook(
    given, capsys, monkeypatch
):
    class ZMQInteractiveShell:
        """rich knows a notebook by the name of this class."""

    monkeypatch.setattr("builtins.get_ipython", ZMQInteractiveShell, raising=False)
    run = pickle.loads(pickle.dumps(raysst.wct(**given("wct", frozen=True))))
    assert "co-training, round 2" in capsys.readouterr().out
    assert (len(run.audit), len(run.label_next), list(run.disputed)) == (
        300,
        100,
        ["id", "text", "label", "picked"],
    )
    assert run.use("labels-only").predict([topics.TOPICS["food"]]) == ["food"]


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize(
    "flags", [["--precision", 0.9], ["--unfamiliar"], ["--use", "labels-only"]]
)
def test_an_earlier_run_says_what_it_lacks(flags, cli):
    topics.table(6, 0).to_csv("answers.csv", index=False)
    results = (
        cli("predict", "b0012cc/rst-frozen", "labeled.csv", "--out", "out.csv", *flags),
        cli("settle", "b0012cc/rst-frozen", "answers.csv"),
    )
    assert [(result.code, "an earlier raysst" in result.err) for result in results] == [
        (2, True)
    ] * 2
