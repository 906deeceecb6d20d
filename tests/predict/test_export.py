import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

import raysst
from raysst.core.target import OneOf
from tests import topics

KINDS = {
    "frozen texts": ("rst", False, {"frozen": True}),
    "fine-tuned texts, first token": ("rst", False, {"pooling": "cls"}),
    "frozen pairs": ("wct", True, {"frozen": True}),
    "an ensemble on pairs": ("wct", True, {"tuning": "every-round"}),
}


@pytest.fixture(scope="module", params=KINDS)
def case(request, given, tmp_path_factory):
    """A run's folder, inputs for it, and what `raysst predict` makes of them."""
    from raysst.core.storage import StoragePath
    from raysst.runs.predict import PredictOptions, predict_file
    from raysst.runs.saved import SavedModel

    method, pairs, settings = KINDS[request.param]
    arguments, out = given(method, **settings), tmp_path_factory.mktemp("export")
    arguments |= {"rounds" if method == "rst" else "pool_epochs": 1}
    rows = topics.table(20, 3)
    rows.loc[0, "text"] *= 40  # past the token limit
    if pairs:
        rows = topics.paired(rows)
        for role in ("labeled", "noisy", "test"):
            arguments[role] = topics.paired(pd.read_csv(arguments[role]))
    getattr(raysst, method)(out=out, **arguments)
    predict_file(
        SavedModel.open(StoragePath.of(out)),
        rows,
        StoragePath.of(out / "p.csv"),
        {},
        PredictOptions("", True),
    )
    inputs = list(zip(rows["text"], rows["text_pair"], strict=True) if pairs else rows["text"])
    return out, inputs, pd.read_csv(out / "p.csv")


def assert_same(probabilities, labels, predicted, folder):
    """The folder's card says how much each class is favoured."""
    favour = json.loads(re.search(r"favour = (.*?)  #", (folder / "README.md").read_text())[1])
    assert [labels[code] for code in (probabilities * favour).argmax(1)] == predicted[
        "predicted"
    ].tolist()
    np.testing.assert_allclose(probabilities, predicted.filter(like="p_"), atol=1e-4)


def test_sentence_transformers_alone_predicts_the_same(case):
    out, inputs, predicted = case
    members = sorted(out.glob("model/member-*")) or [out / "model"]
    logits = np.stack([SentenceTransformer(str(member)).encode(inputs) for member in members])
    id2label = json.loads((out / "model/config.json").read_text())["id2label"]
    assert_same(
        OneOf.probabilities(logits).mean(0), list(id2label.values()), predicted, out / "model"
    )
    assert {file.suffix for file in out.glob("model/**/*.*")} == {".json", ".md", ".safetensors"}


def test_onnx_runtime_predicts_the_same(case, cli):
    out, inputs, predicted = case
    assert cli("export", out, "--onnx").code == 0
    rows = Tokenizer.from_file(str(out / "onnx/tokenizer.json")).encode_batch(inputs)
    feed = {
        "input_ids": [row.ids for row in rows],
        "attention_mask": [row.attention_mask for row in rows],
        "token_type_ids": [row.type_ids for row in rows],
    }
    [probabilities] = onnxruntime.InferenceSession(out / "onnx/model.onnx").run(None, feed)
    assert_same(
        probabilities, json.loads((out / "onnx/labels.json").read_text()), predicted, out / "onnx"
    )


def test_the_model_cards_example_runs(case, monkeypatch, capsys):
    monkeypatch.chdir(case[0] / "model")
    exec(re.search(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out.strip("[]'\n") in topics.TOPICS
