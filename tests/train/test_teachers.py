"""Teachers join the committee, and the student learns its labels."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import raysst
from raysst.core.seeds import spread
from raysst.core.settings import Settings
from raysst.train.compare.entries import entries_for
from raysst.train.plan import resolve
from tests import topics
from tests.tiny import save_tiny_encoder


@pytest.fixture(scope="module")
def taught(finished, given, teacher, tmp_path_factory):
    arguments = given("wct", teacher=teacher, teacher_rows=200)
    return finished | {"wct": raysst.wct(out=tmp_path_factory.mktemp("taught"), **arguments)}


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_every_model_in_the_table_predicts_its_stated_score(method, taught, files):
    test, run = pd.read_csv(files.test), taught[method]
    assert set(run.metrics["scores"]) == {method, "labels-only", "committee"}
    each = {name: raysst.load(run.path, use=name) for name in run.metrics["scores"]}
    for name, model in each.items():
        accuracy = np.mean(np.array(model.predict(test)) == test["label"])
        assert accuracy == pytest.approx(run.metrics["scores"][name]["accuracy"])
    assert len({model.predict_proba(test).tobytes() for model in each.values()}) == 3
    assert len(run.audit) == 300  # also the rows that no teacher read


def test_one_small_model_ships_and_no_teachers_weights_are_stored(taught):
    run = Path(taught["rst"].path)
    configs = [json.loads(file.read_text()) for file in run.glob("*/config.json")]
    assert [config["hidden_size"] for config in configs] == [32, 32]
    assert len({file.read_bytes() for file in run.glob("*/model.safetensors")}) == 2
    assert not list(run.glob("*/member-*"))


def test_labels_only_owes_nothing_to_a_teacher(taught, default):
    plain = raysst.rst(**default("rst", teacher="none", rounds=1))
    ours, theirs = (
        each.use("labels-only")._saved.predictor.classifiers[0] for each in (taught["rst"], plain)
    )
    np.testing.assert_equal(ours.featurizer.weights, theirs.featurizer.weights)
    weights = (own.head["weight"] / np.abs(own.head["weight"]).max() for own in (ours, theirs))
    np.testing.assert_allclose(*weights, atol=1e-3)  # but for the temperature


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_the_report_says_whether_the_committee_is_better(method, taught):
    page = Path(taught[method].path, "report.html").read_text()
    assert taught[method].metrics["committee"]["sentence"] in page


def test_a_model_that_cannot_learn_the_task_is_told_to_use_the_committee(given, teacher, tmp_path):
    """Its tokenizer knows none of the topics' words, so only the teacher can tell them apart."""
    blind = str(save_tiny_encoder(tmp_path / "blind", ["the a of and"]))
    run = raysst.rst(**given("rst", model=blind, teacher=teacher, frozen=True))
    committee, scores = run.metrics["committee"], run.metrics["scores"]
    assert committee["better"] and "--use committee" in committee["sentence"]
    assert scores["committee"]["accuracy"] > scores["rst"]["accuracy"] + 0.3
    assert run.use("committee").predict(["bread soup rice apple salt"]) == ["food"]


def test_a_teacher_finds_wrong_labels_that_the_model_cannot_see(given, teacher, tmp_path):
    blind = str(save_tiny_encoder(tmp_path / "blind", ["the a of and"]))
    found = []
    for name in ("none", teacher):
        audit = raysst.wct(**given("wct", model=blind, teacher=name, frozen=True)).audit
        found.append(np.mean(audit["id"].head(60).str[1:].astype(int) % 5 == 4))
    assert found[0] < 0.4 and found[1] > 0.7  # a fifth of the labels is wrong


def test_the_sample_follows_a_sorted_table_and_survives_a_few_changes():
    rng = np.random.default_rng(0)
    for seed in range(20):
        rows = np.arange(rng.integers(500), 10_000)
        sample = spread(rows, 1000, seed)
        assert np.ptp(np.histogram(sample, 10, (rows[0], 10_000))[0]) <= 6
        assert len(np.intersect1d(sample, spread(rng.permutation(rows)[100:], 1000, seed))) > 950


def test_teachers_join_networks_in_a_ring(given, teacher):
    ring = {"tuning": "every-round", "cross_fit": False, "pool_epochs": 2}
    run = raysst.wct(**given("wct", teacher=teacher, teacher_rows=200, **ring))
    assert run.metrics["scores"]["committee"]["accuracy"] > 0.85


def test_a_teacher_from_an_earlier_run_is_not_judged_on_what_it_learned(given, finished):
    run = raysst.rst(**given("rst", teacher=f"{finished['rst'].path}/model", frozen=True))
    assert run.metrics["verdict"]["rows"] == 0


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, Settings.teacher),
        ({"teacher": "none"}, ()),
        ({"teacher": ["None"]}, ()),
        ({"frozen": True}, ()),
        ({"frozen": True, "teacher": "a/b"}, ("a/b",)),
        ({"teacher": ["a/b", "c/d", "a/b"]}, ("a/b", "c/d")),
        ({"model": "another/encoder"}, ()),
        ({"method": "self-training"}, ()),
        ({"preset": "paper"}, ()),
    ],
)
def test_the_default_teachers_go_with_the_default_run(flags, expected, files, tmp_path):
    tables = {"labeled": files.labeled, "unlabeled": files.unlabeled}
    plan = resolve("rst", tables | flags)
    assert plan.settings.teacher == expected
    (config := tmp_path / "config.yaml").write_text(plan.to_yaml())
    assert resolve("rst", {"config": config}).settings == plan.settings
    config.write_text(resolve("rst", tables).to_yaml().replace("base-v2", "base-v2@0123"))
    assert resolve("rst", {"config": config} | flags).settings.teacher[:1] == tuple(
        name.replace("base-v2", "base-v2@0123") for name in expected[:1]
    )


def test_the_best_preset_has_more_teachers_and_a_comparisons_baselines_have_none(files):
    plan = resolve("rst", {"labeled": files.labeled, "preset": "best"})
    assert len(plan.settings.teacher) > len(Settings.teacher)
    entries = entries_for(plan, ["co-training", "rst"])
    assert [bool(entry.settings.teacher) for entry in entries] == [False, False, True]


def test_a_run_stores_its_teachers(taught, teacher):
    config = yaml.safe_load(Path(taught["rst"].path, "config.yaml").read_text())
    assert config["teacher"] == [teacher]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--teacher", Settings.teacher[0] + "@" + 40 * "0"], "add --teacher none"),
        (["--teacher", "none", "--teacher", "a/b"], "cannot stand beside"),
        (["--teacher", "a/b", "--set", "method=ups"], "Only RST and WCT"),
        (["--set", "retune=100"], "retune was removed"),
    ],
)
def test_a_teacher_that_cannot_serve_stops_the_run_before_training(
    flags, message, cli, files, tiny, tmp_path
):
    tables = ["--labeled", files.labeled, "--unlabeled", files.unlabeled]
    ended = cli("rst", *tables, "--model", tiny, "--out", tmp_path / "run", *flags)
    assert ended.code == 2 and message in ended.err
    assert not (tmp_path / "run").exists()


def test_the_committee_refuses_a_teacher_that_changed_or_is_gone(given, teacher, tmp_path):
    copy = shutil.copytree(teacher, tmp_path / "teacher")
    raysst.rst(out=tmp_path / "run", **given("rst", teacher=copy, frozen=True))
    save_tiny_encoder(copy, topics.WORDS[1:], width=128)
    with pytest.raises(raysst.InputError, match="has changed since the run"):
        raysst.load(tmp_path / "run", use="committee")
    shutil.rmtree(copy)
    with pytest.raises(raysst.InputError, match="predict without teachers"):
        raysst.load(tmp_path / "run", use="committee")
    assert raysst.load(tmp_path / "run").predict(["bread soup rice apple salt"]) == ["food"]
