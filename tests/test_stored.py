"""What earlier releases wrote still opens."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import raysst
from raysst.config import as_begun, resolve
from raysst.methods.settings import PLAIN
from raysst.storage import Place
from tests.runner import run


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).parent.glob("stored/*")), ids=lambda p: p.name
)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


def test_a_stored_model_and_a_stored_config_give_the_stored_predictions():
    expected = pd.read_csv("probabilities.csv")
    for model in (raysst.load("run"), raysst.rst(config="run/config.yaml")):
        assert model.labels == list(expected)
        np.testing.assert_allclose(model.predict_proba("labeled.csv"), expected, atol=0.02)


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_stored_checkpoints_resume(method):
    folder, stages = f"unfinished-{method}", []
    metrics = run(method, {"config": f"{folder}/config.yaml"}, folder, stages.append, resume=True)
    assert any(stage.name.startswith("resuming") for stage in stages)
    assert metrics["scores"][method]["accuracy"] > 0.8


def test_a_resume_keeps_the_defaults_that_its_run_began_with():
    given = yaml.safe_load(Path("unfinished-rst/config.yaml").read_text())
    for key in ("format", "method", "labeled_c"):
        del given[key]
    identity = Place.of("unfinished-rst/checkpoints/run.json")

    def interrupt(stage):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("rst", given, "unfinished-rst", interrupt, resume=True)
    assert json.loads(identity.read())["labeled_c"] == 10
    unnamed = as_begun(resolve("rst", {"labeled": "labeled.csv"}), identity)
    assert unnamed.settings.model == "sentence-transformers/all-MiniLM-L6-v2"
    assert run("rst", given, "unfinished-rst", resume=True)["scores"]["rst"]["accuracy"] > 0.8


def test_stored_work_takes_no_shortcut_that_it_does_not_name():
    settings = vars(resolve("rst", {"config": "run/config.yaml"}).settings)
    assert {key: settings[key] for key in PLAIN} == PLAIN
    given = {"config": "unfinished-rst/config.yaml", "shortlist": 2}
    with pytest.raises(raysst.InputError, match=r"shortlist \(None, now 2"):
        run("rst", given, "unfinished-rst", resume=True)
