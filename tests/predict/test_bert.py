import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel

from raysst.core.labels import same
from raysst.core.target import AnyOf, OneOf
from raysst.predict.bert import Bert, can_run
from raysst.predict.chunks import Chunking
from raysst.predict.encoder import Encoder
from raysst.predict.featurizer import load_pretrained
from raysst.predict.predictor import Classifier, Predictor
from raysst.predict.tokens import tokenize
from raysst.train.exits import fit_exits
from tests import topics
from tests.tiny import save_tiny_encoder

TEXTS = [f"{text} " * (1 + at % 7) for at, text in enumerate(topics.table(60, 0)["text"])]


def featurizer_of(kind, pooling, folder):
    save_tiny_encoder(folder, topics.WORDS)
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    config = AutoConfig.for_model(kind, **sizes, vocab_size=40, initializer_range=0.1)
    torch.manual_seed(0)
    AutoModel.from_config(config).save_pretrained(folder)
    return load_pretrained(str(folder), None, pooling, 40).featurizer


@pytest.mark.parametrize(
    ("kind", "pooling", "reading"),
    [("bert", "mean", "pairs"), ("roberta", "cls", "start"), ("xlm-roberta", "mean", "chunks")],
)
def test_the_graph_computes_what_transformers_does_whatever_the_batch(
    kind, pooling, reading, tmp_path
):
    chunking = Chunking(100, 3) if reading == "chunks" else Chunking()
    featurizer = featurizer_of(kind, pooling, tmp_path).cutting(chunking)
    pairs = TEXTS[::-1] if reading == "pairs" else None
    tokens, bert = tokenize(featurizer.tokenizer.load(), TEXTS, pairs, chunking), Bert(featurizer)
    expected = Encoder(featurizer, torch.device("cpu")).features(tokens, None)
    assert can_run(featurizer)
    for fast, error in ((False, 1e-4), (True, 0.1)):
        together = bert.features(tokens, fast)
        assert np.linalg.norm(together - expected) < error * np.linalg.norm(expected)
        alone = np.vstack([bert.features([row], fast) for row in tokens])
        np.testing.assert_allclose(alone, together, atol=0 if fast else 1e-5, rtol=0)


@pytest.mark.parametrize("share", ["", "0", "8"])
def test_the_threads_stay_within_a_containers_cpu_quota(share, tmp_path, monkeypatch):
    """joblib reads the quota from the cgroup, and takes this variable as one more such limit."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    session = Bert(featurizer_of("bert", "mean", tmp_path))._session(0, False)
    assert session.get_session_options().intra_op_num_threads == 1


FORKING = """
import os, signal, sys
from pathlib import Path
from raysst.predict.export import load_predictor

os.environ["OMP_NUM_THREADS"] = "2"
model, texts = load_predictor(Path(sys.argv[1])), ["bread goal train " * 9] * 50
expected = model.predict(texts)
for use in ("predict", "free", "nothing"):
    if not os.fork():
        signal.alarm(30)  # ends a child that hangs
        if use == "predict":
            assert (model.predict(texts) == expected).all()
        if use == "free":
            del model
        sys.exit()
    print(use, os.wait()[1], flush=True)
"""


def test_a_forked_child_can_predict_free_the_model_and_exit():
    model = Path(__file__).parents[1] / "stored/format-2/rst/model"
    said = subprocess.check_output([sys.executable, "-c", FORKING, model], text=True)
    assert said.splitlines() == ["predict 0", "free 0", "nothing 0"]


def test_other_encoders_are_left_to_torch(tmp_path):
    assert not can_run(featurizer_of("mpnet", "mean", tmp_path / "mpnet"))
    bert = featurizer_of("bert", "mean", tmp_path / "bert")
    assert not can_run(replace(bert, config=bert.config.replace('"gelu"', '"relu"')))


def test_torch_predicts_fast_in_16_bits_and_near_ties_in_32(tmp_path, monkeypatch):
    """Any CPU can compute in bfloat16, if slowly."""
    monkeypatch.setattr("raysst.predict.devices.half_precision", lambda _: torch.bfloat16)
    head = {"weight": np.random.default_rng(0).normal(0, 2, (3, 32)), "bias": np.zeros(3)}
    classifier = Classifier(featurizer_of("mpnet", "mean", tmp_path), head)
    exact = Predictor([classifier], OneOf(tuple("abc")), pairs=False, gpu=False)
    head["bias"] -= exact.logits(exact.features(TEXTS))[0].mean(0)
    slow, fast = exact.predict(TEXTS), replace(exact, fast=True).predict(TEXTS)
    close = exact.target.leads(np.log(slow)) < 0.2
    assert close.any() and 1e-4 < np.abs(fast - slow).max() < 0.1
    np.testing.assert_allclose(fast[close], slow[close], atol=1e-5)


@pytest.mark.parametrize("target", [OneOf(tuple("abc")), AnyOf(tuple("abc"))])
def test_exits_keep_their_agreement_on_fresh_rows_and_a_useless_one_is_not_taken(target):
    rng = np.random.default_rng(0)
    hidden, head = rng.normal(size=(22_000, 20)), rng.normal(size=(20, 3))
    inner = np.array([rng.normal(size=hidden.shape), hidden + rng.normal(0, 0.2, hidden.shape)])
    exits, taken, _ = fit_exits(inner[:, :2000], hidden[:2000] @ head, target)
    early = inner[1, 2000:] @ exits.weights[1] + exits.biases[1]
    leaves = target.leads(early) >= exits.leads[1]
    differs = ~same(target.predict(early), target.predict(hidden[2000:] @ head))
    assert (taken == 0).mean() < 0.01 and leaves.mean() > 0.4
    assert (differs & leaves).mean() < 0.01
