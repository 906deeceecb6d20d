"""No clean rows, several labels a row, and the corrected labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import raysst
from raysst.train.committees import open_committee
from raysst.train.context import Context
from raysst.train.fit import fit
from raysst.train.plan import resolve
from raysst.train.run import load_inputs
from tests import topics

TRUE = topics.table(300, 1)


@pytest.mark.parametrize("tuning", ["once", "every-round"])
def test_noisy_labels_alone_train_and_audit(tuning, given, files, cli, tmp_path):
    arguments = given("wct", tuning=tuning)
    del arguments["labeled"]
    result = cli("wct", "--out", tmp_path / "run", **arguments)
    assert "cannot be seen" in result.out, result.err
    run = raysst.load(tmp_path / "run")
    assert (set(run.metrics["scores"]), run.metrics["verdict"]["rows"]) == ({"wct", "ds"}, 30)
    assert run.metrics["scores"]["wct"]["accuracy"] > 0.8
    assert roc_auc_score(run.audit["id"].str[1:].astype(int) % 5 == 4, -run.audit.index) > 0.9
    assert set(run.predict(files.test, precision=0.6)) == {""}
    checked = run.label_next.assign(
        label=lambda rows: rows["id"].map(TRUE.set_index("id")["label"])
    )
    again = raysst.wct(**given("wct", labeled=checked, frozen=True, pool_epochs=1))
    assert again.metrics["verdict"]["rows"] == len(checked)


def test_settings_that_need_clean_rows_are_refused(files):
    for change in ({"preset": "paper"}, {"classifiers": 1}, {"method": "ds"}):
        with pytest.raises(raysst.InputError, match="--labeled"):
            resolve("wct", {"noisy": files.noisy} | change)


def test_corrected_labels_mend_more_than_they_break(given, files, tmp_path):
    raysst.wct(out=tmp_path, **given("wct"))
    corrected, noisy = pd.read_csv(tmp_path / "corrected.csv"), pd.read_csv(files.noisy)
    assert list(corrected) == ["id", "text", "label", "changed"]
    assert corrected["changed"].equals(corrected["label"] != noisy["label"])
    assert (corrected["label"] != TRUE["label"]).sum() < 30


@pytest.mark.parametrize("clean", [True, False])
def test_a_crowd_is_ranked_and_its_silent_rows_are_learned(clean, given, tmp_path):
    rng, classes = np.random.default_rng(0), list(topics.TOPICS)

    def worker(skill):
        votes = TRUE["label"].where(rng.random(300) < skill, rng.choice(classes, 300))
        return votes.where(rng.random(300) < 0.7, "-1")

    crowd = {
        "careful": worker(0.9),
        "good": worker(0.7),
        "hasty": worker(0.45),
        "spammer": worker(0),
    }
    crowd["<adversary>"] = pd.Series(np.roll(TRUE["label"], 1))
    arguments = given("wct", noisy=TRUE.assign(**crowd), frozen=True, unlabeled=topics.table(40, 7))
    run = raysst.wct(
        out=tmp_path, **arguments | ({} if clean else {"labeled": None}), vote_columns=list(crowd)
    )
    sources = run.metrics["sources"]
    assert list(sources) == list(crowd)
    assert sources["<adversary>"]["coverage"] == 300 / 340
    confusion = sources["<adversary>"]["confusion"]
    assert confusion["given"] == classes[classes.index(confusion["true"]) - 1]
    assert "&lt;adversary&gt;" in (tmp_path / "report.html").read_text()
    corrected = pd.read_csv(tmp_path / "corrected.csv")
    assert (
        corrected["label"] == pd.concat([TRUE, arguments["unlabeled"]])["label"].array
    ).mean() > 0.9


def test_checked_rows_count_the_noise_that_the_model_cannot_see(given, cli, tmp_path):
    """Every text on food is labeled sport."""
    TRUE[:90].to_csv(tmp_path / "clean.csv", index=False)
    noisy = TRUE.assign(label=TRUE["label"].mask((TRUE.index % 3 == 0) & (TRUE.index > 0), "sport"))
    pd.concat([noisy, noisy[:30].drop(columns="id")]).to_csv(tmp_path / "noisy.csv", index=False)
    tables = {"labeled": tmp_path / "clean.csv", "noisy": tmp_path / "noisy.csv"}
    result = cli("wct", "--out", tmp_path / "run", **given("wct", frozen=True, **tables))
    for shown in (result.out, (tmp_path / "run/report.html").read_text("utf-8")):
        assert "Of 90 checked rows, the noisy table has 29 wrong" in shown, result.err
    low, high = raysst.load(tmp_path / "run").metrics["noise"]["interval"]
    assert 0.22 < low < 99 / 300 < high < 0.44


def test_without_a_fair_count_no_share_of_wrong_labels_is_stated(finished, given):
    noisy = topics.corrupted(TRUE)
    suspects = finished["wct"].audit[["id"]][:70].merge(TRUE)
    runs = [finished["wct"]] + [
        raysst.wct(**given("wct", frozen=True, labeled=labeled, noisy=noisy, pool_epochs=2))
        for labeled in (suspects, noisy)
    ]
    for run in runs:
        assert not {"wrong_share", "interval"} & set(run.metrics["noise"])
    assert runs[0].metrics["noise"]["disagrees"] == pytest.approx(0.2, abs=0.04)
    assert runs[1].metrics["verdict"]["against"] == "ds"


def test_a_review_that_lacks_a_class_still_learns_it(given):
    run = raysst.wct(**given("wct", frozen=True, labeled=TRUE[:60].query("label != 'travel'")))
    assert run.metrics["scores"]["wct"]["per_class"]["travel"]["f1"] > 0.8


def test_on_a_tuned_encoder_labels_only_has_half_a_say_in_the_audit(given):
    plan, task, pretrained, _ = load_inputs(resolve("wct", given("wct", pool_epochs=2)))
    featurizer = pretrained.featurizer
    with open_committee(task, featurizer.tokenizer, plan.settings) as (committee, _):
        judged = fit(task, Context(committee, plan.settings, featurizer))
    shipped = judged.fitted.shipped
    members = np.mean([own.given.mean(1) for own in shipped.outcome.findings.histories], axis=0)
    clean = task.target.ensemble(shipped.models["labels-only"].logits)[range(300), task.pool.labels]
    written = judged.audit.rows.sort_index()["confidence"]
    np.testing.assert_allclose(written, (members + clean) / 2, atol=1e-4)
