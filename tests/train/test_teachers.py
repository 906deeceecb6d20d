"""Teachers join the committee, and the student learns its labels."""

import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import yaml

import raysst
from raysst.core.seeds import spread
from raysst.core.settings import JOINT, Settings
from raysst.members.encoding import RowEncoder
from raysst.members.learners import HeadLearner, NetworkLearner
from raysst.members.local import LocalCommittee
from raysst.train import fit
from raysst.train.compare.entries import entries_for
from raysst.train.plan import resolve
from raysst.train.splits import Trainer
from tests import topics
from tests.runner import assert_same_run, run
from tests.tiny import save_tiny_encoder

POOL = range(150, 450)  # row numbers, after the labeled and the test rows


@pytest.fixture(scope="module")
def taught(given, teacher, tmp_path_factory):
    folder, more = tmp_path_factory.mktemp("taught"), {"teacher": teacher, "teacher_rows": 200}
    return {m: getattr(raysst, m)(out=folder / m, **given(m, **more)) for m in ("rst", "wct")}


@pytest.fixture
def tunings(monkeypatch):
    """Every lesson that a whole network learns."""
    lessons, learn = [], NetworkLearner.learn

    def noting(member, lesson):
        lessons.extend([] if lesson.head_only else [lesson])
        return learn(member, lesson)

    monkeypatch.setattr(NetworkLearner, "learn", noting)
    return lessons


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_every_model_in_the_table_predicts_its_stated_score(method, taught, files):
    test, run = pd.read_csv(files.test), taught[method]
    assert set(run.metrics["scores"]) == {method, "labels-only", *JOINT}
    each = {name: raysst.load(run.path, use=name) for name in run.metrics["scores"]}
    for name, model in each.items():
        accuracy = np.mean(np.array(model.predict(test)) == test["label"])
        assert accuracy == pytest.approx(run.metrics["scores"][name]["accuracy"])
    assert len({model.predict_proba(test).tobytes() for model in each.values()}) == 4
    assert len(run.audit) > 200  # also the rows that no teacher read


def test_one_small_model_ships_and_no_teachers_weights_are_stored(taught, finished, tiny):
    run = Path(taught["rst"].path)
    configs = [json.loads(file.read_text()) for file in run.glob("*/config.json")]
    assert [config["hidden_size"] for config in configs] == [32, 32]
    assert len({file.read_bytes() for file in run.glob("*/model.safetensors")}) == 2
    assert not list(run.glob("*/member-*"))
    texts = ["bread and soup", "a goal"]
    ours, plain = (raysst.load(each["rst"].path, "labels-only") for each in (taught, finished))
    np.testing.assert_allclose(*(np.argsort(m.predict_proba(texts)) for m in (ours, plain)))


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_the_gains_sum_to_the_verdict_and_the_report_names_each_member(method, taught, teacher):
    metrics, page = taught[method].metrics, Path(taught[method].path, "report.html").read_text()
    committee = metrics["committee"]
    assert sum(committee["gains"].values()) == pytest.approx(metrics["verdict"]["difference"])
    model, other = committee["members"]
    assert model["with_pool"] == pytest.approx(metrics["scores"][method]["macro_f1"])
    assert model["labels_only"] == pytest.approx(metrics["scores"]["labels-only"]["macro_f1"])
    assert other["encoder"] == Path(teacher).name
    assert f"{other['encoder']} (teacher)" in page
    assert 0 < committee["disagree"]["labels_only"] < 0.5


def test_a_model_that_cannot_learn_the_task_is_told_to_use_the_committee(given, teacher, tmp_path):
    """Its tokenizer knows none of the topics' words, so only the teacher can tell them apart."""
    blind = str(save_tiny_encoder(tmp_path / "blind", ["the a of and"]))
    run = raysst.rst(**given("rst", model=blind, teacher=teacher, frozen=True))
    committee, scores = run.metrics["committee"], run.metrics["scores"]
    assert committee["better"] and "--use committee" in committee["sentence"]
    assert committee["gains"]["teachers"] > 0.3 and committee["gains"]["student"] < -0.3
    assert scores["committee"]["accuracy"] > scores["rst"]["accuracy"] + 0.3
    assert run.use("committee").predict(["bread soup rice apple salt"]) == ["food"]


def test_a_teacher_finds_wrong_labels_that_the_model_cannot_see(given, teacher, tmp_path):
    blind = str(save_tiny_encoder(tmp_path / "blind", ["the a of and"]))
    found = []
    for name in ("none", teacher):
        audit = raysst.wct(**given("wct", model=blind, teacher=name, frozen=True)).audit
        found.append(np.mean(audit["id"].head(60).str[1:].astype(int) % 5 == 4))
    assert found[0] < 0.4 and found[1] > 0.7  # a fifth of the labels is wrong


def test_no_encoder_learns_a_row_that_judges_it(given, teacher, tunings, tmp_path):
    run("rst", given("rst", teacher=teacher, teacher_rows=200, rounds=1, folds=6), tmp_path)
    plain, students = (
        [set(t.rows) for t in tunings if (t.rows.max() in POOL) == s] for s in (0, 1)
    )
    assert len(plain) == len(students) == 3  # the folds' mean stands in for a fourth tuning
    assert [len(rows) for rows in plain] == [40] * 3 and len(set.union(*plain)) == 60
    assert [student - set(POOL) for student in students] == plain
    guessed = [student & set(POOL) for student in students]
    assert sum(map(len, guessed)) == len(set.union(*guessed)) == 200


def test_with_dev_rows_one_student_learns_all_that_the_teacher_read(given, teacher, tunings, files):
    raysst.rst(
        **given("rst", teacher=teacher, teacher_rows=200, rounds=1, dev=files.test, test=None)
    )
    assert [len(set(lesson.rows)) for lesson in tunings] == [60, 60 + 200]


def test_a_folds_student_learns_from_heads_that_lack_its_held_out_rows(
    given, teacher, tunings, tmp_path, monkeypatch
):
    seen, learn, guesses = [], HeadLearner.learn, Trainer.findings

    def noting(trainer, split, *more):
        with mock.patch.object(HeadLearner, "learn", autospec=True, side_effect=learn) as spy:
            found = guesses(trainer, split, *more)
        rows = {row for call in spy.call_args_list for row in call.args[1].rows}
        seen.extend([(rows, set(split.held.rows))] if found[0] and split.held else [])
        return found

    monkeypatch.setattr(Trainer, "findings", noting)
    run("rst", given("rst", teacher=teacher, rounds=1, folds=6), tmp_path)
    assert len(seen) == 3
    assert all(len(held) == 20 and rows and not rows & held for rows, held in seen)


@pytest.mark.parametrize("taught", [False, True])
def test_the_shipped_encoder_is_the_mean_of_the_folds(taught, given, teacher, monkeypatch):
    spy = mock.Mock(side_effect=fit.averaged)
    monkeypatch.setattr(fit, "averaged", spy)
    run = raysst.rst(**given("rst", folds=3, rounds=1, teacher=teacher if taught else "none"))
    [classifier] = run.use("rst")._saved.predictor.classifiers
    assert spy.call_count == 1 + taught
    name = "encoder.layer.0.output.dense.weight"
    each = [state[name] for tuned in spy.call_args.args[0] for state in tuned.values()]
    assert len({weights.tobytes() for weights in each}) == 3
    np.testing.assert_allclose(classifier.featurizer.weights[name], sum(each) / 3, atol=1e-7)


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_a_teacher_encodes_a_bounded_sample_once(method, given, teacher, monkeypatch):
    rows, encode = [], RowEncoder.__call__

    def noting(encoder, span):
        rows.extend(span if encoder.encoder.featurizer.width == 128 else [])
        return encode(encoder, span)

    monkeypatch.setattr(RowEncoder, "__call__", noting)
    getattr(raysst, method)(**given(method, teacher=teacher, teacher_rows=100))
    assert len(rows) == len(set(rows)) == 60 + 90 + 100


def test_the_sample_follows_a_sorted_table_and_survives_a_few_changes():
    rng = np.random.default_rng(0)
    for seed in range(20):
        rows = np.arange(rng.integers(500), 10_000)
        sample = spread(rows, 1000, seed)
        assert np.ptp(np.histogram(sample, 10, (rows[0], 10_000))[0]) <= 6
        assert len(np.intersect1d(sample, spread(rng.permutation(rows)[100:], 1000, seed))) > 950


def test_it_resumes_and_encodes_for_no_fold_that_is_done(
    given, teacher, taught, files, tmp_path, monkeypatch
):
    """Each attempt has the teacher encode. The model that ships has two encoders."""
    encode = mock.create_autospec(LocalCommittee._encode, side_effect=LocalCommittee._encode)
    monkeypatch.setattr(LocalCommittee, "_encode", encode)
    arguments = given("rst", teacher=teacher, teacher_rows=200)

    def encodings_until(stop, times):
        def listen(stage):
            stages.append(stage.name.startswith(stop))
            if sum(stages) == times:
                raise KeyboardInterrupt

        stages, before = [], encode.call_count
        with pytest.raises(KeyboardInterrupt):
            run("rst", arguments, tmp_path, listen, resume=True)
        return encode.call_count - before

    assert encodings_until("tuning the student", 1) == 1 + 2  # the folds' first encoders
    assert encodings_until("tuning the student", 2) == 1 + 2 + 1
    assert encodings_until("making the final classifier", 1) == 1 + 2
    with pytest.raises(raysst.InputError, match="Changed: teacher"):
        run("rst", arguments | {"teacher": "none"}, tmp_path, resume=True)
    run("rst", arguments, tmp_path, resume=True)
    assert_same_run(tmp_path, taught["rst"], files.test)


@pytest.mark.parametrize(
    "more",
    [{"labeled": None}, {"tuning": "every-round", "cross_fit": False, "pool_epochs": 2}],
    ids=["no clean rows", "networks in a ring"],
)
def test_teachers_join_the_other_forms_of_wct(more, given, teacher):
    run = raysst.wct(**given("wct", teacher=teacher, teacher_rows=200, **more))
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
