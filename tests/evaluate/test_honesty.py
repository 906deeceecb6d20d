"""Unkind tables, on which a run's figures must still be true."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score

import raysst
from tests import topics


def tossed(rows, seed):
    """Labels that have nothing to do with the texts."""
    labels = np.random.default_rng(seed).choice(["heads", "tails"], rows)
    return topics.table(rows, seed).assign(label=labels)


@pytest.fixture(scope="module")
def trained(given):
    def train(method="rst", **more):
        arguments = given(method, **{"frozen": True, "test": None} | more)
        return getattr(raysst, method)(**{k: v for k, v in arguments.items() if v is not None})

    return train


@pytest.mark.parametrize("form", ["{}", "RT @desk: {} the"])
@pytest.mark.parametrize("method", ["rst", "wct"])
def test_copies_of_coin_flips_score_as_chance(method, form, trained):
    rows = tossed(40, 0).drop(columns="id")
    copies = rows.assign(text=rows["text"].map(form.format))
    noisy = {"noisy": pd.concat([*[copies] * 5, tossed(30, 1).drop(columns="id")])}
    run = trained(
        method, labeled=pd.concat([rows, copies, copies]), **noisy if method == "wct" else {}
    )
    assert run.metrics["verdict"]["rows"] == 40
    assert all(scores["accuracy"] < 0.68 for scores in run.metrics["scores"].values())
    assert set(run.predict(rows, precision=0.8)) == {""}


def test_dev_and_test_rows_that_were_learned_score_nothing(trained):
    labeled, new = tossed(40, 0), tossed(30, 1)
    both = pd.concat([labeled, new])
    metrics = trained(labeled=labeled, dev=both, test=both, rounds=1).metrics
    assert (metrics["verdict"]["rows"], "on 30 test rows" in metrics["scores_describe"]) == (
        30,
        True,
    )


@pytest.fixture(scope="module")
def tuned(finished):
    return Path(finished["rst"].path)


def test_a_warm_start_scores_only_on_rows_that_the_encoder_has_not_learned(
    tuned, trained, files, tmp_path
):
    same = trained(model=str(tuned / "model"), out=tmp_path / "frozen", rounds=1)
    assert (same.metrics["scored_on"], same.metrics["scores"]) == ("none", {})
    assert "may have learned them" in " ".join(same.metrics["warnings"])
    more = [pd.read_csv(files.labeled), topics.table(90, 9).drop(columns="id")]
    published = shutil.copytree(tuned / "model", tmp_path / "published")
    exact, inherited, blurred = (
        trained(model=str(model), labeled=more, rounds=1).metrics["verdict"]["rows"]
        for model in (tuned / "model", tmp_path / "frozen/model", published)
    )
    assert exact == inherited == 90 > 45 > blurred > 10


def test_a_model_keeps_nothing_of_a_single_text(tuned, finished, files):
    stored = load_file(tuned / "model/raysst/assurance.safetensors")
    assert max(len(array) for array in stored.values() if array.ndim == 2) <= 32
    assert (
        len(json.dumps(json.loads((tuned / "model/config.json").read_text())["raysst_learned"]))
        < 30
    )
    new = finished["rst"].unfamiliar(topics.table(300, 11))
    for table in (files.labeled, files.unlabeled):
        old = finished["rst"].unfamiliar(table)
        assert roc_auc_score(np.arange(len(old) + 300) >= len(old), np.append(old, new)) < 0.65


def traffic(rows, seed, share):
    """`share` of these rows are on travel, of which no row is labeled."""
    table = topics.table(3 * rows, seed)
    strays = table.query("label == 'travel'")[: int(share * rows)]
    known = table.query("label != 'travel'")[: rows - len(strays)]
    return pd.concat([known, strays]).sample(frac=1, random_state=0, ignore_index=True)


@pytest.fixture(scope="module", params=[0.2, 0.8])
def strayed(request, trained):
    pool = traffic(600, 1, request.param)
    run = trained(labeled=traffic(150, 0, 0), unlabeled=pool[["id", "text"]])
    return run, pool, request.param


def test_near_copies_of_a_stray_text_leave_its_features_out_of_the_model(trained, tmp_path):
    secret = " ".join(np.random.default_rng(0).choice(topics.TOPICS["travel"].split(), 12))
    copies = [f"{secret} {word}" for word in topics.WORDS]
    pool = [*traffic(300, 1, 0.1)["text"], *copies]
    run = trained(labeled=traffic(150, 0, 0), unlabeled=pool, rounds=1, out=tmp_path)
    stored = load_file(tmp_path / "model/raysst/assurance.safetensors")
    [[features]] = run._saved.predictor.features([secret])
    direction = features / np.linalg.norm(features) - stored["novelty.middle"]
    assert (stored["novelty.clusters"] @ direction).max() < 0.95 * np.linalg.norm(direction)


def test_rows_of_no_class_are_counted_and_kept_out(strayed):
    run, pool, share = strayed
    strays = pool.query("label == 'travel'")["id"]
    assert run.metrics["out_of_scope"]["share"] == pytest.approx(share, abs=0.07)
    assert strays.isin(run.audit.dropna(subset="label")["id"]).mean() < 0.25
    assert min(run.metrics["shares"]["values"].values()) > 0.4
    assert run.label_next.query("picked == 'unfamiliar'")["id"].isin(strays).sum() >= 12


def test_rows_of_no_class_are_unfamiliar_and_count_against_a_precision(strayed):
    run, _, share = strayed
    new = traffic(600, 2, share)
    stray, confidence = new["label"] == "travel", run.predict_proba(new).max(1)
    assert roc_auc_score(stray, run.unfamiliar(new)) >= max(0.9, roc_auc_score(stray, -confidence))
    answered = new.assign(answer=run.predict(new, precision=0.8)).query("answer != ''")
    assert (answered["answer"] == answered["label"]).mean() >= 0.8
    assert len(answered) > 0.3 * (~stray).sum()


def test_rows_of_no_class_leave_the_others_confidence_true(strayed):
    run, fresh = strayed[0], traffic(600, 2, 0)
    confidence = run._saved.predictor.target.confidence(run.predict_proba(fresh))
    assert confidence.mean() == pytest.approx(run.evaluate(fresh)["accuracy"], abs=0.05)  # one draw
    favour = run._saved.predictor.target.favour
    assert max(favour) < 5 * min(favour)  # the two classes are as common as each other


def test_an_answer_of_other_is_learned_but_is_no_draw(strayed, trained):
    run, pool, _ = strayed
    gold = pool.set_index("id")["label"].replace("travel", "other")
    answers = run.label_next.assign(label=lambda rows: rows["id"].map(gold))
    again = trained(labeled=[traffic(150, 0, 0), answers], unlabeled=pool[["id", "text"]], rounds=1)
    assert again.metrics["verdict"]["rows"] == 150
    assert again.predict([topics.TOPICS["travel"], topics.TOPICS["food"]]) == ["other", "food"]


def test_a_plain_pool_loses_no_row(finished):
    assert finished["rst"].metrics["out_of_scope"]["share"] == 0


def test_the_sentence_and_the_table_are_one_measurement(trained):
    pool = traffic(500, 1, 0.8)[["id", "text"]]
    metrics = trained(labeled=topics.table(45, 0), unlabeled=pool).metrics
    assert "weighted to the pool's shares" in metrics["verdict"]["sentence"]
    ours, theirs = (scores["macro_f1"] for scores in metrics["scores"].values())
    assert metrics["verdict"]["difference"] == pytest.approx(ours - theirs)
    assert ours != theirs


def test_the_only_row_of_a_rare_class_is_scored(trained):
    labeled = pd.concat([traffic(40, 0, 0), traffic(1, 3, 1)])
    run = trained(labeled=labeled, rounds=1)
    assert run.metrics["scores"][run.metrics["kept"]]["per_class"]["travel"]["support"] == 1


def test_a_class_that_its_fold_never_learned_is_scored_on_the_pool(trained):
    labeled = pd.concat([traffic(60, 0, 0), traffic(1, 3, 1)])
    run = trained(labeled=labeled, unlabeled=traffic(900, 1, 0.04)[["text"]])
    said = run.metrics["scores"][run.metrics["kept"]]["per_class"]["travel"]["f1"]
    true = run.evaluate(traffic(900, 2, 0.04))["per_class"]["travel"]["f1"]
    assert said > 0.1 and said == pytest.approx(true, abs=0.3)
