"""Probabilities follow the classes' shares, but a rare class is favoured in the decision."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import raysst
from raysst.serve.answers import Batcher
from raysst.serve.app import app_for
from raysst.serve.guard import Guard
from tests import topics
from tests.runner import card_probabilities


@pytest.fixture(scope="module")
def skewed(tiny, tmp_path_factory):
    """An estimator, its run's folder, and texts whose label is not their likeliest."""
    rng, out = np.random.default_rng(0), tmp_path_factory.mktemp("skewed")
    rows = topics.table(900, 0)
    rows = rows[(rows["label"] == "food") | (rng.random(900) < 0.15)].sample(frac=1, random_state=0)
    labels = rows["label"].where(np.arange(len(rows)) < 150)
    settings = {"engine": "local", "threads": 1, "folds": 2, "rounds": 1, "out": out}
    model = raysst.TextClassifier(tiny, frozen=True, settings=settings).fit(rows["text"], labels)
    texts = np.array([" ".join(rng.choice(topics.WORDS, 9)) for _ in range(400)], object)
    run = raysst.load(out)
    likeliest = np.array(run.labels)[run.predict_proba(list(texts)).argmax(1)]
    chosen = list(texts[likeliest != run.predict(list(texts))][:12])
    assert len(chosen) == 12
    return model, run, chosen


def test_the_label_that_is_not_the_likeliest_is_a_rare_one(skewed, cli, tmp_path):
    _, run, texts = skewed
    pd.DataFrame({"text": texts}).to_csv(new := tmp_path / "new.csv", index=False)
    assert cli("predict", run.path, new, "--out", tmp_path / "out.csv").code == 0
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written["predicted"]) == run.predict(texts) and "food" not in run.predict(texts)
    chances = run.predict_proba(texts)[range(12), [*map(run.labels.index, written["predicted"])]]
    np.testing.assert_allclose(written["confidence"], chances, atol=1e-4)


def test_the_model_card_and_the_onnx_card_give_that_label(skewed, cli, tmp_path, capsys):
    _, run, texts = skewed
    assert cli("export", run.path, "--onnx", "--out", tmp_path / "onnx").code == 0
    for folder in (Path(run.path, "model"), tmp_path / "onnx"):
        probabilities = card_probabilities(folder, texts)
        np.testing.assert_allclose(probabilities, run.predict_proba(texts), atol=1e-4)
        assert capsys.readouterr().out.splitlines()[-1] == str(run.predict(texts))


@pytest.mark.parametrize("top_k", [1, 3])
def test_the_server_puts_that_label_first(top_k, skewed):
    _, run, texts = skewed
    with TestClient(app_for(Batcher(run._saved.predictor), Guard()), "http://localhost") as client:
        answers = client.post("/", json={"inputs": texts, "parameters": {"top_k": top_k}}).json()
    assert [row[0]["label"] for row in answers] == run.predict(texts)


def test_the_estimator_and_the_fast_model_give_that_label(skewed):
    model, run, texts = skewed
    assert list(model.predict(texts)) == run.predict(texts)
    assert raysst.load(run.path, fast=True).predict(texts) == run.predict(texts)
