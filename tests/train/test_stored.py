"""What earlier releases wrote still opens, and gives what they gave."""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest
import yaml

import raysst
from raysst.core.storage import StoragePath
from raysst.runs.saved import SavedModel
from raysst.train.claim import as_begun
from raysst.train.migrations import RETIRED, migrated
from raysst.train.plan import by_key, resolve
from tests import topics
from tests.runner import run

STORED = Path(__file__).parents[1] / "stored"
RUNS = ["rst-frozen", "rst-tuned", "wct-frozen", "wct-tuned"]
pytestmark = pytest.mark.usefixtures("stored")


def assert_predicts(model, stored, tolerance=2e-3):
    expected = pd.read_csv(stored)
    assert model.labels == list(expected)
    np.testing.assert_allclose(model.predict_proba("labeled.csv"), expected, atol=tolerance)


def assert_retrained(model, stored):
    """The same but for the temperature, and the class balancing that format 1 left in."""
    predictor = SavedModel.open(StoragePath.of(model.path)).predictor
    expected, target = pd.read_csv(stored), predictor.target
    each = predictor.logits(predictor.features(pd.read_csv("labeled.csv")["text"].tolist()))
    balanced = each + np.log(target.favour)
    gaps = (target.ensemble(balanced, t) - expected.to_numpy() for t in np.geomspace(1 / 3, 3, 300))
    assert model.labels == list(expected)
    assert min(np.abs(gap).max() for gap in gaps) < 0.02


def assert_same_classes(model, stored):
    assert (pd.read_csv(stored).idxmax(axis=1) == model.predict("labeled.csv")).mean() > 0.95


def test_the_oldest_model_and_config_give_the_stored_predictions():
    assert_predicts(raysst.load("run"), "probabilities.csv", 0.02)
    assert_retrained(raysst.rst(config="run/config.yaml", out="again"), "probabilities.csv")


@pytest.mark.parametrize("name", RUNS)
def test_a_finished_run_and_its_config_give_the_stored_predictions(name):
    again = getattr(raysst, name[:3])(config=f"b0012cc/{name}/config.yaml", out="again")
    assert_predicts(raysst.load(f"b0012cc/{name}"), f"b0012cc/probabilities/{name}.csv")
    assert_retrained(again, f"b0012cc/probabilities/{name}.csv")


@pytest.mark.parametrize(
    ("written", "folder", "predicted"),
    [
        (1, "unfinished-rst", "b0012cc/probabilities/unfinished-rst.csv"),
        (1, "unfinished-wct", "b0012cc/probabilities/unfinished-wct.csv"),
        (1, "b0012cc/unfinished-rst-frozen", "b0012cc/probabilities/rst-frozen.csv"),
        (1, "b0012cc/unfinished-wct-tuned", "b0012cc/probabilities/wct-tuned.csv"),
        (2, "unfinished-wct", "wct.csv"),
        (3, "unfinished-rst", "probabilities/rst.csv"),
    ],
)
def test_an_unfinished_run_starts_over_from_its_config_and_says_so(
    written, folder, predicted, request, caplog
):
    if written > 1:
        request.getfixturevalue(f"format_{written}")
    config = {"config": f"{folder}/config.yaml"}
    before = resolve(None, config).settings
    model = getattr(raysst, before.method)(out=folder, resume=True)
    assert caplog.text.count("starts over") == 1
    assert by_key(resolve(None, config).settings) == by_key(before) | {"model": ANY}
    assert_same_classes(model, predicted)
    assert not Path(folder, "checkpoints").exists()


def test_the_first_command_resumes_its_run_however_often_it_is_interrupted():
    given = {"labeled": "labeled.csv", "unlabeled": "pool.csv", "model": "run/model", "rounds": 3}
    given |= {"threads": 1, "mixed_precision": False, "engine": "local"}

    def interrupt(stage):
        if stage.round == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("rst", given, "b0012cc/unfinished-rst-tuned", interrupt, resume=True)
    stages = []
    run("rst", given, "b0012cc/unfinished-rst-tuned", stages.append, resume=True)
    assert any(stage.name.startswith("resuming") for stage in stages)
    assert_retrained(
        raysst.load("b0012cc/unfinished-rst-tuned"), "b0012cc/probabilities/rst-tuned.csv"
    )


def test_a_resume_keeps_the_defaults_that_its_run_began_with():
    marker = StoragePath.of("unfinished-rst/checkpoints/run.json")
    settings = as_begun(resolve("rst", {"labeled": "labeled.csv"}), marker).settings
    assert (settings.pooling, settings.labeled_c) == ("mean", 10)
    assert (settings.quick_kernels, settings.reselect, settings.tuning) == (False, False, "none")


def test_a_migrated_config_names_every_setting():
    paths = [*Path().glob("**/config.yaml"), Path("b0012cc/sweep/best.yaml")]
    assert len(paths) == 14
    for path in paths:
        stored = yaml.safe_load(path.read_text())
        settings = by_key(resolve(None, {"config": path}).settings)
        explicit = migrated(stored, stored["method"], path)
        assert settings.keys() <= explicit.keys()
        settings["teacher"] = list(settings["teacher"])
        assert all(settings[key] == explicit[key] for key in settings.keys() - {"model"})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"augment": 0.5}, r"augment \(None, now 0.5"),
        ({"score": "entropy"}, r"score \(hybrid, now entropy"),
        ({"frozen": False}, r"tuning \(none, now"),
    ],
)
def test_a_resume_refuses_a_change_to_what_its_run_did_not_name(change, words):
    with pytest.raises(raysst.InputError, match=words):
        run("rst", {"config": "unfinished-rst/config.yaml"} | change, "unfinished-rst", resume=True)


@pytest.fixture
def format_2(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-2", tmp_path / "2"))


@pytest.mark.usefixtures("format_2")
@pytest.mark.parametrize("method", ["rst", "wct"])
def test_a_run_of_format_2_predicts_abstains_and_settles(method):
    model = raysst.load(method)
    assert_predicts(model, f"{method}.csv")
    assert model.predict("labeled.csv", precision=0.6).count("") < 10
    assert set(model.predict("labeled.csv", precision=0.99)) == {""}
    known, foreign = model.unfamiliar("pool.csv"), model.unfamiliar(["quark " * 8])
    assert foreign > np.quantile(known, 0.95)
    assert model.settle(model.disputed.assign(label="food"))["rows"] == len(model.disputed)


@pytest.mark.usefixtures("format_2")
def test_a_config_of_format_2_gives_the_stored_classes():
    assert_same_classes(raysst.rst(config="rst/config.yaml"), "rst.csv")


@pytest.mark.parametrize("written", [1, 2])
def test_removed_settings_in_a_config_are_dropped_with_one_warning(written, request, cli):
    config = Path("b0012cc/rst-frozen/config.yaml")
    if written == 2:
        request.getfixturevalue("format_2")
        config = Path("rst/config.yaml")
    values = yaml.safe_load(config.read_text()) | dict.fromkeys(RETIRED, 1)
    assert values["format"] == written
    config.write_text(yaml.safe_dump(values))
    result = cli("rst", "--config", config, "--out", "again", rounds=1)
    assert result.code == 0, result.err
    [warning] = [line for line in result.err.splitlines() if "removed" in line]
    assert [key for key in RETIRED if key not in warning] == []
    assert not yaml.safe_load(Path("again/config.yaml").read_text()).keys() & set(RETIRED)


@pytest.mark.usefixtures("format_2")
@pytest.mark.parametrize(("earlier", "rows"), [("rst", 0), ("wct", 60)])
def test_a_tuned_model_with_no_record_may_have_learned_any_row(earlier, rows):
    again = raysst.rst(config="rst/config.yaml", model=f"{earlier}/model", frozen=True)
    assert again.metrics["verdict"]["rows"] == rows


@pytest.mark.parametrize("written", [1, 2])
def test_a_sweeps_best_config_a_comparisons_and_a_pretrained_model_train(written, request):
    if written == 2:
        request.getfixturevalue("format_2")
    folder = Path("b0012cc" if written == 1 else ".")
    for config in ("sweep/best.yaml", "comparison/config.yaml"):
        model = raysst.rst(config=folder / config, engine="local", rounds=1, folds=2)
        assert model.evaluate("labeled.csv")["accuracy"] > 0.8
    adapted = {
        "model": folder / "pretraining",
        "frozen": True,
        "engine": "local",
        "rounds": 1,
        "folds": 2,
    }
    assert raysst.rst("labeled.csv", "pool.csv", **adapted).labels == model.labels


@pytest.fixture
def format_3(stored, tmp_path, monkeypatch):
    """Its paths were made relative, and its report and largest checkpoints left out."""
    monkeypatch.chdir(shutil.copytree(STORED / "format-3", tmp_path / "3"))


@pytest.mark.usefixtures("format_3")
@pytest.mark.parametrize("name", ["rst", "labels-only", "committee", "labels-only+teachers"])
def test_each_model_of_format_3_gives_the_stored_predictions(name):
    model, stored = raysst.load("rst", use=name), f"probabilities/{name}.csv"
    assert_predicts(model, stored, 1e-4)
    assert model.predict("labeled.csv") == pd.read_csv(stored).idxmax(axis=1).tolist()


@pytest.mark.usefixtures("format_3")
def test_a_run_of_format_3_is_shown_evaluated_and_settled():
    model = raysst.load("rst")
    assert model.metrics == json.loads(Path("rst/metrics.json").read_text())
    assert "labels-only" in repr(model) + str(model.verdict)
    assert model.evaluate(topics.table(90, 2))["accuracy"] > 0.8
    assert model.settle(model.disputed.assign(label="food"))["rows"] == len(model.disputed)


@pytest.mark.usefixtures("format_3")
def test_a_config_of_format_3_freezes_no_layer_withholds_no_row_and_keeps_its_teacher():
    model = raysst.rst(config="rst/config.yaml", out="again")
    written = yaml.safe_load(Path("again/config.yaml").read_text())
    assert (written["frozen_share"], written["withhold"]) == (0, 0)
    assert "committee" in model.metrics["scores"]
    assert_same_classes(model, "probabilities/rst.csv")


def test_wct_of_format_3_keeps_its_share_of_withheld_rows():
    assert migrated({"format": 3, "withhold": 0.1}, "wct", "")["withhold"] == 0.1


@pytest.mark.usefixtures("format_3")
@pytest.mark.parametrize("kind", ["sweep/sweep", "comparison/compare"])
@pytest.mark.parametrize("preset", ["default", "best"])
def test_trials_of_format_3_take_a_presets_teachers_only_if_they_began_with_some(kind, preset):
    marker = Path(f"unfinished-{kind}.json")
    begun = json.loads(marker.read_text())
    plan = resolve("rst", {"labeled": "tagged.csv", "preset": preset})
    assert as_begun(plan, StoragePath.of(marker)).settings.teacher == plan.settings.teacher != ()
    marker.write_text(json.dumps(begun | {"teacher": []}))
    assert as_begun(plan, StoragePath.of(marker)).settings.teacher == ()


def test_work_of_a_later_format_is_refused():
    marker = Path("unfinished-rst/checkpoints/run.json")
    marker.write_text(json.dumps({"format": 99}))
    Path("later.yaml").write_text("format: 99")
    for given in ({"config": "later.yaml"}, {"labeled": "labeled.csv"}):
        with pytest.raises(raysst.InputError, match="newer raysst"):
            run("rst", given, "unfinished-rst", resume=True)
