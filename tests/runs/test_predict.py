import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import raysst
from raysst.core.storage import StoragePath
from raysst.data import formats
from raysst.runs.folder import RunFolder
from raysst.runs.saved import SavedModel
from tests import topics

READERS = {
    "csv": lambda path: pd.read_csv(path, dtype=str, na_filter=False),
    "tsv.gz": lambda path: pd.read_csv(path, sep="\t", dtype=str, na_filter=False),
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
    "parquet": pd.read_parquet,
    "xlsx": lambda path: pd.read_excel(path, dtype=str, na_filter=False),
}


@pytest.mark.parametrize("suffix", READERS)
def test_every_row_and_column_is_kept_in_order(suffix, finished, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "CHUNK", 2)
    food, sport = topics.TOPICS["food"], topics.TOPICS["sport"]
    rows = {"zip": ["007", "NA", "-1"], "Text ": [food, "", sport]}
    pd.DataFrame(rows).to_csv(tmp_path / "in.csv", index=False)
    out = tmp_path / f"out.{suffix}"
    assert cli("predict", finished["rst"].path, tmp_path / "in.csv", "--out", out).code == 0
    written = READERS[suffix](out).to_dict("list")
    assert float(written.pop("confidence")[0]) > 0.5
    assert written == rows | {"predicted": ["food", "", "sport"]}


def test_neither_a_file_nor_a_column_is_overwritten(finished, files, cli, tmp_path):
    first, second, run = tmp_path / "first.csv", tmp_path / "second.csv", finished["rst"].path
    assert cli("predict", run, files.test, "--out", first).code == 0
    assert "already exists" in cli("predict", run, files.test, "--out", first).err
    assert "--prefix" in cli("predict", run, first, "--out", second).err
    assert cli("predict", run, first, "--out", second, "--prefix", "new_").code == 0
    assert list(pd.read_csv(second))[-3:] == ["confidence", "new_predicted", "new_confidence"]


def test_with_no_exits_fast_predictions_are_near_the_exact_ones(given, files, cli, tmp_path):
    raysst.wct(out=tmp_path / "run", **given("wct", frozen=True))
    predict = ("predict", tmp_path / "run", files.test, "--out")
    assert cli(*predict, tmp_path / "exact.csv").code == 0
    assert cli(*predict, tmp_path / "fast.csv", "--fast").code == 0
    exact, fast = (pd.read_csv(tmp_path / name) for name in ("exact.csv", "fast.csv"))
    pd.testing.assert_frame_equal(exact, fast, atol=0.02)
    assert not exact.equals(fast)


def test_fast_predictions_settle_near_ties_in_32_bits(finished):
    exact = SavedModel.open(StoragePath.of(finished["rst"].path)).predictor
    texts = [" ".join(words) for words in np.random.default_rng(0).choice(topics.WORDS, (2000, 9))]
    slow, fast = (each.predict(texts, None) for each in (exact, replace(exact, fast=True)))
    second, first = np.sort(slow * exact.target.favour)[:, -2:].T
    close = second > 0.9 * first
    assert close.sum() > 10 and (fast != slow).any()
    np.testing.assert_allclose(fast[close], slow[close], atol=1e-5)
    assert list(exact.target.decide(fast)) == list(exact.target.decide(slow))


def test_evaluate_prints_json(finished, files, cli):
    scores = json.loads(
        cli("evaluate", finished["wct"].path, files.test, "--json", "--use", "wct").out
    )
    assert scores["accuracy"] == finished["wct"].metrics["scores"]["wct"]["accuracy"]


def test_the_estimator_drops_into_a_pipeline(tiny):
    rows, test = topics.table(150, 0), topics.table(30, 1)
    codes = {"food": 10, "sport": 2, "travel": 5}
    y = [codes[label] if row < 60 else None for row, label in enumerate(rows["label"])]
    estimator = raysst.TextClassifier(tiny, frozen=True, settings={"engine": "local", "folds": 2})
    pipeline = clone(make_pipeline(FunctionTransformer(lambda X: X["text"]), estimator))
    assert pipeline.fit(rows, y).classes_.tolist() == [2, 5, 10]
    assert pipeline.score(test, test["label"].map(codes)) > 0.8
    assert pipeline.predict_proba(test).sum(1) == pytest.approx(np.ones(30))


def test_predicting_imports_neither_torch_nor_training(finished):
    script = (
        "import sys, raysst\n"
        "print(*raysst.load(sys.argv[1]).predict([sys.argv[2]]))\n"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, finished["rst"].path, topics.TOPICS["food"]]
    label, *modules = subprocess.check_output(command, text=True).split()
    training = (
        "ray.",
        "torch.",
        "transformers.",
        "raysst.methods.",
        "raysst.members.",
        "raysst.train.",
    )
    assert (label, "raysst.predict.predictor" in modules) == ("food", True)
    assert [name for name in modules if f"{name}.".startswith(training)] == []


@pytest.fixture
def restless_threads():
    """Python switches between them far more often than it usually does."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.usefixtures("restless_threads")
@pytest.mark.parametrize("kind", ["plain", "fast", "long pairs"])
def test_eight_threads_on_a_freshly_loaded_run_answer_as_one_does(kind, finished):
    def loaded():
        place = StoragePath.of(finished["rst"].path)
        saved = SavedModel.open(place)
        predictor = replace(saved.predictor, fast=kind == "fast", pairs=kind == "long pairs")
        return raysst.Run(replace(saved, predictor=predictor), str(place), RunFolder(place))

    def request(seed):
        texts = topics.table(6 + seed, seed)["text"].tolist()
        long = [f"{text} " * 40 for text in texts]  # each far past the token limit
        return list(zip(long, long[::-1], strict=True)) if kind == "long pairs" else texts

    def answers(texts):
        together.wait(60)
        return [shared.predict_proba(texts) for _ in range(3)]

    requests, shared, together = list(map(request, range(8))), loaded(), threading.Barrier(8)
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(answers, requests))
    for repeats, expected in zip(found, map(loaded().predict_proba, requests), strict=True):
        np.testing.assert_array_equal(repeats, [expected] * 3)
