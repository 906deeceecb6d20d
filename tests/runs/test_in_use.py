"""A model after training: fast, explained, compared with another, and watched for drift."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysst
from raysst.core.problem import Labeled
from raysst.core.target import OneOf
from raysst.evaluate.drift import drift_between
from raysst.evaluate.mistakes import mislabeled_in, mistakes_in
from tests import topics
from tests.tiny import save_tiny_encoder

FRESH = topics.table(600, 7)


@pytest.fixture(scope="module")
def layered(given, tmp_path_factory):
    """A run with layers to skip. Its first labeled row has the wrong label."""
    folder, labeled = tmp_path_factory.mktemp("layered"), topics.table(150, 0)
    labeled.loc[0, ["text", "label"]] = "<b>" + f"{topics.TOPICS['food']} " * 4, "sport"
    model = str(save_tiny_encoder(folder / "encoder", topics.WORDS, layers=6))
    tables = {"labeled": labeled, "unlabeled": topics.table(900, 1)[["text"]]}
    return raysst.rst(out=folder / "run", **given("rst", frozen=True, model=model, **tables))


@pytest.fixture(scope="module")
def narrow(given, tmp_path_factory):
    """A run that has never heard of travel."""
    labeled, out = topics.table(60, 0).query("label != 'travel'"), tmp_path_factory.mktemp("narrow")
    return raysst.rst(out=out, **given("rst", frozen=True, labeled=labeled, test=None))


def test_fast_skips_layers_agrees_as_stated_and_ignores_the_batch(layered):
    stated, fast = layered.metrics["fast"], raysst.load(layered.path, fast=True)
    assert stated["layers"] < 0.6 and stated["agreement"] > 0.99
    assert np.mean(np.array(fast.predict(FRESH)) == layered.predict(FRESH)) >= 0.99
    together = fast.predict_proba(FRESH)[:40]
    alone = np.vstack([fast.predict_proba([text]) for text in FRESH["text"][:40]])
    np.testing.assert_allclose(alone, together, atol=1e-6)


def test_no_row_exits_early_under_a_precision(layered, monkeypatch):
    monkeypatch.setattr("raysst.predict.exits.Exits.logits", lambda *_: pytest.fail("an exit"))
    said = np.array(raysst.load(layered.path, fast=True).predict(FRESH, precision=0.9))
    assert (said != "").mean() > 0.5 and (said == FRESH["label"])[said != ""].mean() >= 0.9


def test_the_words_that_decided_are_those_of_the_predicted_topic(finished, cli, tmp_path):
    run, filler = finished["rst"], [f"w{at}" for at in range(20)]
    texts = ["Bread and soup", "", " ".join([*["goal team race ball"] * 6, *filler]), "!!"]
    pd.DataFrame({"id": range(4), "text": texts}).to_csv(source := tmp_path / "in.csv", index=False)
    assert cli("predict", run.path, source, "--explain", "--out", tmp_path / "out.csv").code == 0
    because = pd.read_csv(tmp_path / "out.csv", na_filter=False)["because"].tolist()
    assert because == run.explain(texts)
    assert because[0].split()[0] in ("Bread", "soup") and because[1::2] == ["", ""]
    assert because[2].split()[0] in topics.TOPICS["sport"] and len(because[2].split()) <= 5
    strongest = [words.split()[0] for words in run.explain(FRESH[:60])]
    topical = map(str.__contains__, FRESH["label"].map(topics.TOPICS), strongest)
    assert np.mean(list(topical)) > 0.85


@pytest.mark.parametrize("spaced", ["我们 需要 退款", "ฉัน ต้องการ เงิน", "मेरी शिकायत दर्ज करें"])
def test_an_explanation_has_whole_words_in_every_script(spaced, finished):
    text = spaced if "श" in spaced else spaced.replace(" ", "")
    [because] = finished["rst"].explain([text])
    assert because and set(because.split()) <= set(spaced.split())


def test_the_report_shows_the_wrong_label_as_text(layered):
    page = Path(layered.path, "report.html").read_text()
    assert "&lt;b&gt;bread" in page.partition('<h2 id="labeled">')[2].partition("</table>")[0]
    assert "<b>bread" not in page


def test_confusions_count_both_ways_and_a_label_that_one_model_finds_is_not_suspect():
    rows, said = Labeled(np.arange(5), np.array([0, 1, 0, 2, 2])), [1, 0, 1, 0, 2]
    kept = np.eye(3)[said] * 0.7 + 0.1
    other = np.vstack([np.eye(3)[[0]], kept[1:]])
    found = mistakes_in(rows, kept, target := OneOf(tuple("abc")))
    each = {"rst": kept, "other": other}
    found["mislabeled"] = mislabeled_in(rows, each, dict.fromkeys(each, target), "rst")
    assert dict(found["confused"][["pair", "mistakes"]].to_numpy()) == {"a and b": 3, "a and c": 1}
    assert (set(found["surest"].index), set(found["mislabeled"].index)) == ({0, 1, 2, 3}, {1, 2, 3})


def test_a_class_that_the_model_lacks_counts_as_wrong(narrow, files, cli):
    scores = narrow.evaluate(files.test)
    assert scores["unknown_classes"] == {"travel": 30} and scores["per_class"]["travel"]["f1"] == 0
    assert (
        scores["accuracy"]
        == (pd.read_csv(files.test)["label"] == narrow.predict(files.test)).mean()
    )
    assert 'count as wrong: "travel" (30)' in cli("evaluate", narrow.path, files.test).out
    with pytest.raises(raysst.InputError, match="No label"):
        narrow.evaluate(files.test, label_column="id")


def test_two_runs_with_other_classes_are_compared_on_the_same_rows(layered, narrow, files, cli):
    command = "evaluate", layered.path, files.test, "--against", narrow.path
    result, rows = json.loads(cli(*command, "--json").out), pd.read_csv(files.test)
    ours, theirs = (np.array(run.predict(rows)) for run in (layered, narrow))
    gap = (ours == rows["label"]).mean() - (theirs == rows["label"]).mean()
    assert (result["outcome"], result["difference"]) == ("too close", pytest.approx(gap))
    assert result["interval"][0] > 0 > result["shared"]["interval"][0]
    assert [row["id"] for row in result["changed"]] == rows["id"][ours != theirs].tolist()
    assert f"{narrow.path} lacks these classes" in cli(*command).out
    assert narrow.evaluate(rows, against=layered)["interval"][1] < 0
    assert layered.evaluate(rows, against=layered.path)["interval"] == pytest.approx(
        [0, 0], abs=0.05
    )


def test_a_run_with_several_labels_is_compared_with_one_with_a_single_label(layered, given):
    tables = {"labeled": topics.tagged(90, 0), "unlabeled": topics.tagged(150, 1), "test": None}
    tagger, rows = raysst.rst(**given("rst", frozen=True, **tables)), topics.tagged(90, 2)
    result = tagger.evaluate(rows, against=layered)
    assert result["outcome"] == "better"
    assert result["scores"]["the run"]["micro_f1"] == tagger.evaluate(rows)["micro_f1"]
    rows.loc[0, "label"] += ",music"
    assert tagger.evaluate(rows)["unknown_classes"] == {"music": 1}


def test_with_no_labels_the_disputed_rows_settle_it_and_are_never_overwritten(
    layered, narrow, cli, tmp_path
):
    run = shutil.copytree(narrow.path, tmp_path / "run")
    FRESH[["text"]].to_csv(source := tmp_path / "new.csv", index=False)
    command = "evaluate", run, source, "--against", layered.path, "--json"
    place = json.loads(cli(*command).out)["disputed"]
    rows = pd.read_csv(place)
    assert list(rows) == ["id", "text", "label", "picked"] and len(rows) == 60
    rows["label"] = rows["text"].map(dict(FRESH[["text", "label"]].to_numpy()))
    rows.to_csv(place, index=False)
    assert json.loads(cli(*command).out)["disputed"] == place
    settled = json.loads(cli("settle", run, place, "--json").out)
    assert (settled["outcome"], settled["use"]) == ("worse", layered.path)
    assert settled["interval"][0] < layered.evaluate(FRESH, against=narrow)["difference"] * -1
    assert (run / "disputed.csv").read_bytes() == Path(narrow.path, "disputed.csv").read_bytes()


def test_drift_finds_foreign_texts_and_moved_shares_but_not_fresh_rows(layered, cli, tmp_path):
    assert not layered.drift(FRESH)["drifted"]
    rng, mixed = np.random.default_rng(0), FRESH.copy()
    mixed.loc[:89, "text"] = [" ".join(rng.choice(topics.WORDS[-4:], 9)) for _ in range(90)]
    mixed.to_csv(tmp_path / "mixed.csv", index=False)
    found = json.loads(cli("drift", layered.path, tmp_path / "mixed.csv", "--json").out)
    assert found["drifted"] and found["texts"]["drifted"]
    assert np.mean([row["row"] <= 90 for row in found["unfamiliar"]]) >= 0.5
    skewed = layered.drift(FRESH.drop(FRESH.query("label == 'food'").index[:120]))
    assert skewed["shares"]["moved"][0] == "food" and "food from 3" in skewed["sentence"]


@pytest.fixture(scope="module")
def stocked(given, tmp_path_factory):
    """A run and its pool, of which a third is labeled stock messages and a tenth is empty."""
    labeled, pool = topics.table(60, 0), topics.table(600, 1)[["id", "text"]]
    pool.loc[:199, "text"] = np.resize(labeled["text"][:12:3], 200)
    pool.loc[200:259, "text"] = ""
    arguments = given("rst", frozen=True, labeled=labeled, unlabeled=pool, rounds=1)
    return raysst.rst(out=tmp_path_factory.mktemp("stocked"), **arguments), pool


def test_a_pool_with_labeled_stock_messages_and_empty_texts_has_not_drifted(stocked):
    run, pool = stocked
    found = run.drift(pool)
    assert not found["drifted"] and found["empty"]["before"] == found["empty"]["now"] == 0.1
    assert not run.drift(pd.concat([pool[:260], FRESH[:340]])[["id", "text"]])["drifted"]


@pytest.mark.parametrize("form", [str, str.upper])
def test_fresh_texts_that_are_listed_again_are_no_drift(form, layered):
    texts = FRESH["text"][:300].tolist()
    assert not layered.drift([*texts, *map(form, texts)] * 3)["drifted"]


def test_drift_counts_empty_texts_and_finds_a_rise_in_them(layered):
    found = layered.drift(FRESH.assign(text=FRESH["text"].mask(FRESH.index < 360, " ")))
    assert found["drifted"] and not found["texts"]["drifted"]
    assert (found["empty"]["rows"], found["rows"]) == (360, 240)
    assert "60% of the rows are empty, against 0%" in found["sentence"]
    few = layered.drift(FRESH.assign(text=FRESH["text"].mask(FRESH.index < 2, "")))
    assert not few["drifted"] and "empty texts left out: 2" in few["sentence"]
    with pytest.raises(raysst.InputError, match="0 different texts and 600 empty"):
        layered.drift(FRESH.assign(text=""), reference=FRESH.assign(text=""))


def test_repeated_rows_do_not_settle_a_close_comparison(layered, narrow, tmp_path):
    ours, theirs = (FRESH["label"] == run.predict(FRESH) for run in (layered, narrow))
    rows = pd.concat([FRESH[ours & ~theirs][:3], FRESH[ours & theirs][:30]])
    again = pd.concat([rows, rows.assign(text=rows["text"].str.upper())] * 10)
    once, repeated = (layered.evaluate(table, against=narrow) for table in (rows, again))
    assert once["outcome"] == repeated["outcome"] == "too close"
    assert repeated["interval"] == pytest.approx(once["interval"])
    assert (repeated["rows"], repeated["distinct_rows"]) == (660, 33)
    run = raysst.load(shutil.copytree(narrow.path, tmp_path / "run"))
    asked = pd.read_csv(run.evaluate(again[["text"]], against=layered)["disputed"])
    assert len(asked) == len(once["changed"])


def test_evaluate_says_how_many_rows_the_model_was_trained_on(finished, layered, files, cli):
    run, labeled = finished["rst"], pd.read_csv(files.labeled)
    assert (
        "on 60 rows, of which the model was trained on 60"
        in cli("evaluate", run.path, files.labeled).out
    )
    mixed = pd.concat([labeled[:25].assign(text=labeled["text"].str.title()), FRESH[:50]])
    assert run.evaluate(mixed)["learned_rows"] == 25
    assert layered.evaluate(topics.table(150, 0)[1:])["learned_rows"] == 149  # a frozen run
    assert finished["wct"].evaluate(files.noisy)["learned_rows"] > 200
    assert f"{run.path} was trained on 25 of" in run.evaluate(mixed, against=layered)["sentence"]
    alone = raysst.load(Path(run.path, "model"))
    assert alone.evaluate(labeled)["learned_rows"] == 60
    assert alone.evaluate(FRESH)["learned_rows"] == run.evaluate(FRESH)["learned_rows"] == 0


def test_drift_of_a_model_alone_takes_a_reference(layered, files, cli):
    command = "drift", Path(layered.path, "model"), files.test
    assert "--reference" in cli(*command).err
    assert "No drift" in cli(*command, "--reference", files.unlabeled).out
    with pytest.raises(raysst.InputError, match="20 or more"):
        layered.drift(["bread"])


def test_the_drift_tests_keep_their_level_on_rows_with_copies():
    rng, alarms = np.random.default_rng(0), 0
    texts = rng.normal(size=(400, 12)) @ rng.normal(size=(12, 12))
    for _ in range(150):
        before, now = (texts[rng.integers(400, size=size)] for size in (300, 100))
        labels = [np.eye(4)[rows[:, :4].argmax(1)] for rows in (before, now)]
        alarms += drift_between(before, now, labels, "abcd")[0]["drifted"]
    assert alarms <= 150 / 20


def test_a_tenth_of_foreign_rows_is_drift_even_if_they_lie_in_no_one_direction():
    rng = np.random.default_rng(0)
    before, now = np.split(rng.normal(size=(1500, 4)) @ rng.normal(size=(4, 30)), [1000])
    now[:50] = rng.normal(size=(50, 30))
    found, distances = drift_between(before, now, [np.ones((1000, 1)), np.ones((500, 1))], "a")
    assert found["outliers"]["drifted"] and set(np.argsort(-distances)[:50]) == set(range(50))
