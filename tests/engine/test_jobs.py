import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from transformers import MarianMTModel, MarianTokenizer

import raysst
from raysst.label.language import LanguageModel, Question
from raysst.label.phrases import PHRASES
from tests import topics
from tests.mlflow_server import runs_of
from tests.runner import as_flags
from tests.tiny import save_tiny_translator, save_tiny_writer

ROOT = Path(__file__).parents[2]


def test_a_submitted_job_leaves_its_run_where_the_user_finds_it(cluster, given, tmp_path):
    arguments = given("rst", frozen=True, classifiers=1)
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")
    submit = ["ray", "job", "submit", "--address", cluster.dashboard, "--working-dir", "."]
    script = ["jobs/rst.py", *as_flags(arguments | {"engine": "ray"}), "--out", "run"]
    result = subprocess.run(
        [*submit, "--", *script], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    out = Path(cluster.home, "raysst-runs/run")
    assert f"are in {out}" in result.stdout, result.stdout + result.stderr
    assert json.loads((out / "metrics.json").read_text()) == raysst.rst(**arguments).metrics


def test_a_sweep_fits_two_cores_stops_a_bad_trial_and_keeps_and_tracks_each_result(
    cluster, server, given, cli, tmp_path
):
    """With two or three members a trial, they run in turn. The last one's heads learn nothing."""
    arguments = given("rst", engine="ray", frozen=True, pool_c=0.3, closing_c=1e-12, align=False)
    out, varied = tmp_path / "sweep", ("--vary=classifiers=2,3", "--vary=pool_c=0.3,1e-12")
    flags = ("sweep", *varied, "--search=axes", "--out", out)
    result = cli(*flags, "--track", **arguments)
    assert result.code == 0 and "not tracked" not in result.err, result.err
    trials = pd.read_csv(out / "trials.csv")
    status = trials.set_index(["classifiers", "pool_c"])["status"]
    assert (status[2, 0.3], status[2, 1e-12]) == ("finished", "stopped early")
    assert status[3, 0.3] != "failed"
    assert (out / "classifiers.svg").exists()
    assert not list(out.rglob("*.pkl"))
    raysst.rst(out=tmp_path / "best", config=out / "best.yaml", engine="local")
    best = yaml.safe_load((tmp_path / "best/config.yaml").read_text())
    assert best["classifiers"] == trials["classifiers"][trials["macro_f1"].idxmax()]

    [parent] = runs_of(server, "run_name = 'sweep'")
    children = [
        k.data for k in runs_of(server, f"tags.mlflow.parentRunId = '{parent.info.run_id}'")
    ]
    logged = {
        (int(k.params["classifiers"]), float(k.params["pool_c"])): k.metrics["macro_f1"]
        for k in children
    }
    scores = trials.set_index(["classifiers", "pool_c"])["macro_f1"]
    assert logged == pytest.approx(scores.to_dict())
    assert parent.data.metrics["macro_f1"] == pytest.approx(scores.iloc[0])

    for name in ("best.yaml", "trials.csv"):  # as if it had been killed before it wrote them
        (out / name).unlink()
    assert "trial " not in cli(*flags, "--resume", **arguments).err
    pd.testing.assert_frame_equal(pd.read_csv(out / "trials.csv"), trials)


def test_predict_on_a_cluster_keeps_the_order(cluster, finished, cli, tmp_path):
    rows = topics.table(5000, 4)
    rows.loc[[0, 300, 4999], "text"] = ""
    rows.to_csv(tmp_path / "in.csv", index=False)
    predict = ("predict", finished["rst"].path, tmp_path / "in.csv", "--unfamiliar", "--out")
    assert cli(*predict, tmp_path / "ray.csv", "--ray").code == 0
    assert cli(*predict, tmp_path / "here.csv").code == 0
    tables = (pd.read_csv(tmp_path / name) for name in ("ray.csv", "here.csv"))
    pd.testing.assert_frame_equal(*tables, atol=1e-3)


def test_count_on_a_cluster_is_the_same(cluster, finished, files, cli):
    count = "count", finished["rst"].path, files.noisy, "--by=label"
    assert cli(*count, "--ray").out == (here := cli(*count)).out and "300 rows" in here.out


def test_label_pairs_writes_a_balanced_noisy_table(cluster, cli, tmp_path):
    openings = [f"{phrases[0]}, " for phrases in PHRASES.values()] + ["However, ", "So "]
    documents = [
        " ".join(f"{opening}we saw part {n} of it." for n, opening in enumerate(openings * 3))
    ] * 2
    pd.DataFrame({"text": documents}).to_csv(tmp_path / "documents.csv", index=False)
    out = tmp_path / "pairs.csv"
    assert cli("label-pairs", tmp_path / "documents.csv", "--out", out).code == 0
    counts = pd.read_csv(out)["label"].value_counts().to_dict()
    assert counts == dict.fromkeys([*PHRASES, "neutral"], 6)
    assert cli("check", "--labeled", out, "--noisy", out).code == 0


def test_a_language_model_writes_a_noisy_table(cluster, cli, tmp_path):
    writer, rows = save_tiny_writer(tmp_path / "writer", topics.WORDS, "chat"), topics.table(600, 0)
    rows.loc[3, "text"] = ""
    rows.to_csv(tmp_path / "in.csv", index=False)
    (classes := tmp_path / "classes.csv").write_text("label,description\nbread,oven\ngoal,team\n")
    flags = ("--classes", classes, "--model", writer, "--out", tmp_path / "out.csv")
    assert "model-labelled" in cli("label", tmp_path / "in.csv", *flags).out
    written = pd.read_csv(tmp_path / "out.csv", na_filter=False)
    asked = "Which class does this text belong to?"
    question = Question(["bread", "goal"], asked, [], 128, ["oven", "team"])
    found = LanguageModel(writer, question).probabilities(rows["text"].tolist())
    sure = written["confidence"].drop(3).astype(float)
    np.testing.assert_allclose(sure, np.delete(found.max(1), 3), atol=1e-4)
    expected = np.take(question.names, found.argmax(1))
    expected[3] = ""
    assert written[["id", "text", "label"]].equals(rows.assign(label=expected))
    assert set(written["labelled_by"]) == {writer}
    assert cli("check", "--noisy", tmp_path / "out.csv", "--model", writer).code == 0


def test_augment_translates_there_and_back_and_keeps_every_column(cluster, cli, tiny, tmp_path):
    models = [save_tiny_translator(tmp_path / str(k), topics.WORDS, k) for k in (0, 1)]
    rows = topics.table(12, 0)
    rows.loc[3, "text"] = ""
    rows.to_csv(tmp_path / "in.csv", index=False)
    flags = ("augment", tmp_path / "in.csv", "--out", tmp_path / "out.csv", "--model")
    assert "as a translation model" in cli(*flags, tiny).err
    assert "one --prompt for each" in cli(*flags, tiny, "--prompt=a", "--prompt=b").err
    assert cli(*flags, models[0], "--model", models[1]).code == 0
    written = pd.read_csv(tmp_path / "out.csv", na_filter=False)
    assert written.drop(columns="augmented").equals(rows)
    assert written["augmented"][3] == ""
    assert written["augmented"].nunique() > 2

    texts = rows["text"].drop(3).tolist()
    for name in models:
        tokenizer = MarianTokenizer.from_pretrained(name)
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        most = 2 * inputs.input_ids.shape[1]
        out = MarianMTModel.from_pretrained(name).generate(**inputs, max_new_tokens=most)
        texts = tokenizer.batch_decode(out, skip_special_tokens=True)
    assert written["augmented"].drop(3).tolist() == texts
    again = ("augment", tmp_path / "out.csv", "--out", tmp_path / "twice.csv", "--model", models[0])
    assert "already has a column" in cli(*again).err
