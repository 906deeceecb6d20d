import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import raysst
from raysst.members.member import Network
from raysst.methods.baselines.supervised import side_by_side
from raysst.train.committees import open_committee
from raysst.train.plan import resolve
from raysst.train.run import load_inputs
from tests import topics
from tests.runner import assert_same_run, run

AUDIT = {
    "rst": "id text label round score confidence predicted model_confidence",
    "wct": "id text label predicted confidence variability correctness weight "
    "model_predicted model_confidence",
}


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_the_run_folder_holds_the_model_that_was_scored(method, finished, files):
    run, folder = finished[method], Path(finished[method].path)
    metrics = json.loads((folder / "metrics.json").read_text())
    assert (metrics["format"], metrics["method"], metrics["scored_on"]) == (1, method, "test")
    assert set(metrics["scores"]) - {"committee"} == {method, "labels-only"}
    assert ("committee" in metrics["scores"]) == (method == "rst")
    assert metrics["scores"][method]["macro_f1"] > 0.8
    assert run.evaluate(files.test)["per_class"] == metrics["scores"][metrics["kept"]]["per_class"]
    assert list(pd.read_csv(folder / "audit.csv")) == AUDIT[method].split()
    assert not (folder / "checkpoints").exists()


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_config_yaml_repeats_a_run(method, finished, files, tmp_path):
    """Meanwhile, a second run in its folder is refused."""
    again, refusals = {"config": Path(finished[method].path, "config.yaml")}, []

    def listen(stage):
        if stage.name in ("starting", "writing the run folder"):
            with pytest.raises(raysst.InputError, match="Another raysst is working"):
                run(method, again | {"seed": 1}, tmp_path, resume=True)
            refusals.append(stage)

    run(method, again, tmp_path, listen)
    assert len(refusals) == 2
    assert_same_run(tmp_path, finished[method], files.test)


def test_labels_only_models_are_the_same_side_by_side_as_in_turn(given):
    plan, task, pretrained, _ = load_inputs(resolve("rst", given("rst", tuning="every-round")))
    labeled, settings = task.problem.labeled, plan.settings
    sets = [labeled, labeled[np.arange(30)]]
    with open_committee(task, pretrained.featurizer.tokenizer, settings) as (committee, _):
        committee.seat([Network(featurizer=pretrained.featurizer)] * 2)
        together = side_by_side(committee, sets, settings)
        in_turn = [side_by_side(committee, [rows], settings)[0] for rows in sets]
    np.testing.assert_equal(together, in_turn)
    assert not np.array_equal(*(state["head.weight"] for state in together))


def test_the_audit_puts_wrong_labels_first_and_counts_its_disagreements(finished):
    audit = pd.read_csv(Path(finished["wct"].path, "audit.csv"))
    wrong = audit["id"].str[1:].astype(int) % 5 == 4
    assert roc_auc_score(wrong, -audit.index) > 0.95
    assert finished["wct"].metrics["noise"]["disagrees"] == pytest.approx(0.2, abs=0.06)


def test_extra_data_that_hurts_is_not_shipped(given, files):
    noisy = pd.read_csv(files.noisy)
    misled = {"noisy": noisy.assign(label=np.roll(noisy["label"], 1)), "closing_c": 1e-6}
    run = raysst.wct(**given("wct", frozen=True, correct=False, weights="none", **misled))
    assert run.metrics["kept"] == "labels-only"
    assert run.evaluate(files.test)["macro_f1"] == run.metrics["scores"]["labels-only"]["macro_f1"]


def test_dev_rows_decide_and_a_distilled_model_has_its_own_score(given, files, tmp_path):
    run = raysst.wct(
        out=tmp_path, **given("wct", dev=topics.table(45, 5), distill=True, tuning="every-round")
    )
    assert "on 45 dev rows" in run.verdict
    distilled = raysst.load(tmp_path / "distilled").evaluate(files.test)
    assert distilled["macro_f1"] == run.metrics["scores"]["wct-distilled"]["macro_f1"]


@pytest.mark.parametrize("method", ["rst", "wct"])
@pytest.mark.parametrize("tuning", ["none", "once", "every-round"])
def test_one_row_a_class_and_one_pool_row_still_train(method, tuning, given, request):
    if tuning == "none":
        request.getfixturevalue("with_plots")
    pool = {"unlabeled" if method == "rst" else "noisy": topics.table(1, 9)}
    arguments = given(method, labeled=topics.table(3, 0), test=None, tuning=tuning, **pool)
    run = getattr(raysst, method)(**arguments)
    assert run.metrics["scored_on"] == "none"
    assert np.isfinite(run.predict_proba(["soup"])).all()


def test_pseudo_labels_that_collapse_get_a_warning(given):
    pool = topics.table(300, 1).query("label == 'food'")
    run = raysst.rst(
        **given("rst", unlabeled=pool, frozen=True, align=False, quotas=False, shares="labeled")
    )
    assert any('collapsed onto "food"' in warning for warning in run.metrics["warnings"])


@pytest.mark.parametrize(("method", "tuning"), [("rst", "once"), ("wct", "none")])
def test_a_run_may_withhold_no_row(method, tuning, default):
    short = {"rounds" if method == "rst" else "pool_epochs": 2}
    found = getattr(raysst, method)(**default(method, tuning=tuning, withhold=0, **short))
    assert (
        found.audit["round" if method == "rst" else "weight"].count() > 270
    )  # RST's quotas leave a few rows, but not a fifth
    assert found.metrics["scores"][method]["accuracy"] > 0.8


@pytest.mark.parametrize("labeled", [None, topics.table(3, 0)], ids=["no labels", "one a class"])
@pytest.mark.parametrize("method", ["rst", "wct"])
def test_a_teacher_and_a_student_make_do_with_a_tiny_pool(method, labeled, default, teacher):
    pool = {"unlabeled" if method == "rst" else "noisy": topics.table(4, 9)}
    more = {"labeled": labeled, "classes": topics.TOPICS, "test": None, "teacher": teacher}
    found = getattr(raysst, method)(**default(method, **pool, **more))
    assert np.isfinite(found.predict_proba(["soup"])).all()
