"""Whole runs on a pretend GPU, so that a tensor left on the CPU fails here too."""

import numpy as np
import pandas as pd
import pytest
import torch

import raysst
from raysst.label.language import LanguageModel, Question
from raysst.predict.devices import best_device
from raysst.predict.featurizer import load_pretrained
from raysst.predict.tokens import tokenize
from raysst.train.pretrain.masked import MaskedModel
from tests import topics
from tests.pretend_gpu import pretend_gpu
from tests.tiny import save_tiny_writer

TEXTS = topics.table(12, 3)["text"].tolist()


def test_the_pretend_gpu_refuses_a_tensor_left_on_the_cpu(monkeypatch):
    with pretend_gpu(monkeypatch):
        layer = torch.nn.Linear(2, 2).to(best_device())
        with pytest.raises(RuntimeError, match="on the GPU and on the CPU"):
            layer(torch.ones(2))
        with pytest.raises(TypeError, match="cannot become an array"):
            layer(torch.ones(2, device="cuda")).detach().numpy()


@pytest.mark.parametrize(
    ("kind", "method", "tuning"),
    [
        ("cuda", "rst", "none"),
        ("cuda", "rst", "every-round"),
        ("cuda", "rst", "once"),
        ("cuda", "wct", "once"),
        ("mps", "rst", "once"),
        ("mps", "wct", "every-round"),
    ],
)
def test_a_run_on_a_gpu_predicts_as_on_the_cpu(
    kind, method, tuning, default, monkeypatch, tmp_path
):
    short = {"rounds": 2} if method == "rst" else {"pool_epochs": 1}
    short["dev"] = topics.table(30, 5)  # folds would only repeat the same operations
    if tuning != "once":
        short["teacher"] = None
    elif (kind, method) == ("cuda", "wct"):  # also with several labels a row
        short |= {"labeled": topics.tagged(90, 0), "noisy": topics.flipped(topics.tagged(300, 1))}
        short |= {"dev": topics.tagged(30, 5), "test": topics.tagged(90, 2)}
    with monkeypatch.context() as patch, pretend_gpu(patch, kind) as gpu:
        run = getattr(raysst, method)(out=tmp_path, **default(method, tuning=tuning, **short))
        found = run.predict_proba(TEXTS)
    assert gpu.layers_run[kind] > 0
    assert gpu.layers_run["cpu"] == 0
    assert run.metrics["scores"][method]["accuracy"] > 0.7
    np.testing.assert_allclose(found, raysst.load(tmp_path).predict_proba(TEXTS), atol=1e-4)


@pytest.mark.parametrize(("flags", "used"), [(["--fast"], {"cuda"}), (["--gpus=0"], set())])
def test_predict_uses_the_gpu_unless_told_not_to(
    flags, used, finished, files, cli, monkeypatch, tmp_path
):
    with pretend_gpu(monkeypatch) as gpu:
        cli("predict", finished["rst"].path, files.test, "--out", tmp_path / "out.csv", *flags)
    assert {kind for kind, count in gpu.layers_run.items() if count} == used  # by torch
    written = pd.read_csv(tmp_path / "out.csv")
    assert (written["predicted"] == written["label"]).mean() > 0.7


def test_a_run_that_was_kept_off_the_gpu_predicts_off_it(given, finished, monkeypatch):
    with pretend_gpu(monkeypatch) as gpu:
        trained = raysst.rst(**given("rst", frozen=True, gpus=0, rounds=1))
        for run in (trained, raysst.load(finished["rst"].path, gpus=0)):
            run.use("labels-only").predict(TEXTS)
    assert gpu.layers_run["cuda"] == 0 < gpu.layers_run["cpu"]


@pytest.mark.parametrize(
    ("capability", "expected"),
    [((6, 1), "cpu"), ((7, 0), "cpu"), ((7, 5), "cuda"), ((8, 6), "cuda"), ((12, 0), "cuda")],
)
def test_a_gpu_that_torch_has_no_code_for_is_left_alone(capability, expected, monkeypatch):
    with pretend_gpu(monkeypatch, capability=capability):
        assert best_device().type == expected


@pytest.mark.parametrize("kind", ["t5", "chat", "lfm2"])
def test_a_language_model_on_a_gpu_answers_as_on_the_cpu(kind, monkeypatch, tmp_path):
    question = Question(["bread soup", "goal"], "Which?", [], 12)
    model = LanguageModel(save_tiny_writer(tmp_path, topics.WORDS, kind), question)
    expected = model.probabilities(TEXTS)
    with pretend_gpu(monkeypatch) as gpu:
        model.network.to(best_device())
        np.testing.assert_allclose(model.probabilities(TEXTS), expected, atol=1e-5)
    assert gpu.layers_run["cpu"] == 0


def test_pretraining_on_a_gpu_fetches_no_kernel_from_the_hub(tiny, monkeypatch):
    def fetch(*_, **__):
        pytest.fail("transformers looked for kernels on the hub")

    monkeypatch.setenv("USE_HUB_KERNELS", "1")
    monkeypatch.setattr("transformers.modeling_utils.kernelize", fetch)
    loaded = load_pretrained(tiny, None, "mean", 32)
    model = MaskedModel.load(tiny, None, loaded.tokenizer)
    batch = model.mask(tokenize(loaded.featurizer.tokenizer.load(), TEXTS, None), 0.3, 0)
    with pretend_gpu(monkeypatch) as gpu:
        model.network.to(best_device())
        model.accumulate(batch, 1.0, 12)
    assert gpu.layers_run["cuda"] > 0
