"""Any method ships, and so does a committee of unlike members."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

import raysst
from raysst.core.storage import StoragePath
from raysst.members.committee import Member
from raysst.methods.registry import METHODS
from raysst.predict.featurizer import load_pretrained
from raysst.runs.folder import RunFolder
from raysst.train.committees import open_committee
from raysst.train.fit import fit
from raysst.train.plan import resolve
from raysst.train.results import write_results
from raysst.train.run import load_inputs
from tests import topics
from tests.runner import assert_same_run, run
from tests.tiny import save_tiny_encoder

FILES = {
    "audit.csv",
    "audit.parquet",
    "config.yaml",
    "label-next.csv",
    "labeled.npy",
    "reference.parquet",
    "report.html",
    "disputed.csv",
    "disputed.json",
    "metrics.json",
    "model",
}


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("rst", "wct")])
def test_a_baseline_leaves_a_whole_run_folder(method, with_views, files, tmp_path, request):
    if method in ("labels-only", "ups", "ds"):  # one of each kind of audit
        request.getfixturevalue("with_plots")
    command = "wct" if METHODS[method].needs_noisy else "rst"
    arguments = with_views(command, frozen=True, dev=topics.table(30, 5)) | {"method": method}
    arguments["pool_epochs" if METHODS[method].family == "wct" else "rounds"] = 1
    shipped = getattr(raysst, command)(out=tmp_path, **arguments)
    metrics = shipped.metrics
    assert {path.name for path in tmp_path.iterdir()} - {"alternative", "corrected.csv"} == FILES
    assert (metrics["method"], set(metrics["scores"])) == (method, {method, "labels-only"})
    assert (
        shipped.evaluate(files.test)["macro_f1"] == metrics["scores"][metrics["kept"]]["macro_f1"]
    )
    assert ("predicted" in pd.read_csv(tmp_path / "audit.csv")) == (command == "wct")
    stored = {"config": tmp_path / "config.yaml", "labeled": files.labeled}
    assert (
        resolve(
            command, stored | {"noisy": files.noisy} if command == "wct" else stored
        ).settings.method
        == method
    )


def test_a_baseline_that_reads_features_resumes(given, files, tmp_path):
    arguments = given("rst", dev=topics.table(30, 5)) | {"method": "bdd"}
    whole = raysst.rst(out=tmp_path / "whole", **arguments)

    def interrupt(stage):
        if stage.round == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run("rst", arguments, tmp_path / "cut", interrupt)
    run("rst", arguments, tmp_path / "cut", resume=True)
    assert_same_run(tmp_path / "cut", whole, files.test)


@pytest.mark.parametrize(
    ("command", "change", "words"),
    [
        ("rst", {"method": "magic"}, 'no method "magic"'),
        ("rst", {"method": "ds"}, "ds needs noisy labels"),
        ("wct", {"method": "ups"}, "Run it with `raysst rst`"),
        ("rst", {"method": "tri-training", "classifiers": 2}, "always has classifiers=3"),
    ],
)
def test_a_method_that_does_not_fit_is_refused(command, change, words, given):
    with pytest.raises(raysst.InputError, match=words):
        resolve(command, given(command) | change)


@pytest.mark.parametrize(
    ("tuning", "learners"),
    [
        ("none", ("head", "head")),
        ("once", ("network", "network")),
        ("once", ("head", "network")),
        ("every-round", ("network", "network")),
        ("every-round", ("head", "network")),
    ],
    ids=str,
)
def test_unlike_members_are_fitted_saved_and_loaded(tuning, learners, given, files, tmp_path):
    plan, task, first, _ = load_inputs(resolve("wct", given("wct", tuning=tuning, pool_epochs=2)))
    other = save_tiny_encoder(tmp_path / "other", topics.WORDS[::-1], width=48)
    both, out = [first, load_pretrained(str(other), None, "mean", 128)], tmp_path / "run"
    featurizers, place = [model.featurizer for model in both], StoragePath.of(out)
    with open_committee(task, featurizers, plan.settings) as (committee, blocks):
        committee.seat(list(map(Member, featurizers, learners)))
        evaluation = fit(task, plan.settings, committee)
        metrics = write_results(evaluation, blocks, both, plan.to_yaml(), [], place)
    RunFolder(place).finish(metrics)
    logits, loaded = evaluation.fitted.models["wct"].test, raysst.load(out, use="wct")
    expected = evaluation.probabilities("wct", logits)
    np.testing.assert_allclose(loaded.predict_proba(files.test), expected, atol=1e-4)
    assert (logits.argmax(2) == task.known["test"].labels).mean(1).min() > 0.7  # chance: a third
    name = "encoder.layer.0.output.dense.weight"
    for k, (featurizer, learner) in enumerate(zip(featurizers, learners, strict=True)):
        saved = load_file(out / metrics["models"]["wct"] / f"member-{k}/model.safetensors")[name]
        assert len(saved) == (32, 48)[k]
        assert np.array_equal(saved, featurizer.weights[name]) == (learner == "head")
