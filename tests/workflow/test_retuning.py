"""`retune`: the encoder is tuned a second time, on pool rows too."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysst
from raysst.compare.entries import entries_for
from raysst.config import resolve
from raysst.methods.local import LocalCommittee
from raysst.methods.progress import Watch
from raysst.methods.runner import run_alone
from raysst.methods.validation import validation_for
from raysst.model.member import NetworkMember
from raysst.workflow.engines import open_committee
from raysst.workflow.fitting import fit
from raysst.workflow.train import load_inputs
from tests import topics
from tests.runner import assert_same_run, run


@pytest.fixture(scope="module")
def retuned(given, tmp_path_factory):
    folder = tmp_path_factory.mktemp("retuned")
    return {m: getattr(raysst, m)(out=folder / m, **given(m, retune=100)) for m in ("rst", "wct")}


@pytest.fixture
def tunings(monkeypatch):
    """Every lesson that a whole network learns."""
    lessons, learn = [], NetworkMember.learn

    def noting(member, lesson):
        lessons.extend([] if lesson.head_only else [lesson])
        return learn(member, lesson)

    monkeypatch.setattr(NetworkMember, "learn", noting)
    return lessons


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_only_the_methods_model_changes_and_each_is_saved_with_its_own_encoder(
    method, retuned, finished, files
):
    test = pd.read_csv(files.test)
    for name in (method, "labels-only"):
        once, twice = (raysst.load(own[method].path, use=name) for own in (finished, retuned))
        same = np.array_equal(once.predict_proba(test), twice.predict_proba(test))
        assert same == (name == "labels-only")
        accuracy = np.mean(np.array(twice.predict(test)) == test["label"])
        assert accuracy == pytest.approx(retuned[method].metrics["scores"][name]["accuracy"])
        assert accuracy > 0.7  # chance: a third
    folders = retuned[method].metrics["models"].values()
    weights = {Path(retuned[method].path, own, "model.safetensors").read_bytes() for own in folders}
    assert len(weights) == 2


def test_the_audit_of_noisy_labels_is_that_of_the_first_encoder(retuned, finished):
    for name in ("audit.csv", "corrected.csv"):
        once, twice = (Path(own["wct"].path, name).read_text() for own in (finished, retuned))
        assert once == twice


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_no_encoder_learns_a_row_that_judges_it(method, given, tunings):
    plan, task, pretrained, _ = load_inputs(resolve(method, given(method, retune=1000)))
    with open_committee(task, [pretrained.encoder], plan.settings) as opened:
        unlearned = fit(task, opened.committee, plan, Watch()).outcome.unlearned
    assert len(unlearned) == (30 if method == "wct" else 0)
    pool = set(task.usable.rows) - set(unlearned)
    assert len(tunings) == 6  # two folds and the model that ships, twice
    for first, second in zip(tunings[:3], tunings[3:], strict=True):
        assert set(second.rows) == set(first.rows) | pool


def test_noisy_rows_are_learned_as_corrected(given, files, tunings, tmp_path):
    labels = run("wct", given("wct", retune=1000, dev=files.test, test=None), tmp_path)["labels"]
    lesson, first_pool_row = tunings[-1], 60 + 90
    in_pool = lesson.rows >= first_pool_row
    at, learned = lesson.rows[in_pool] - first_pool_row, lesson.targets[in_pool].argmax(1)
    true, noisy = topics.table(300, 1)["label"][at], pd.read_csv(files.noisy)["label"][at]
    assert np.mean(np.array(labels)[learned] != true) < 0.5 * np.mean(noisy != true)


@pytest.mark.parametrize(
    ("name", "rows"), [("labels-only", [60]), ("self-training", [60, 2 * 60 + 100])]
)
def test_in_a_comparison_every_method_that_learns_the_pool_gets_it(name, rows, given, tunings):
    plan, task, pretrained, _ = load_inputs(resolve("rst", given("rst", retune=100)))
    entry = entries_for(plan, [name])[-1]
    [split] = validation_for(task.problem, task.known["test"], entry.settings).splits
    with open_committee(task, [pretrained.encoder], entry.settings) as opened:
        run_alone(entry.method, split, entry.settings, opened.committee, Watch())
    assert [len(lesson.rows) for lesson in tunings] == rows


@pytest.mark.parametrize(
    ("method", "stop", "times", "encodings"),
    [
        ("rst", "tuning the encoder again", 1, 4),
        ("rst", "tuning the encoder again", 2, 3),
        ("wct", "making the final classifier", 2, 1),
    ],
)
def test_it_resumes_and_encodes_only_for_the_steps_that_remain(
    method, stop, times, encodings, given, retuned, files, tmp_path, monkeypatch
):
    stages = []

    def listen(stage):
        stages.append(stage.name.startswith(stop))
        if sum(stages) == times:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(method, given(method, retune=100), tmp_path, listen)
    frozen, freeze = [], LocalCommittee.freeze
    monkeypatch.setattr(LocalCommittee, "freeze", lambda *given: frozen.append(freeze(*given)))
    run(method, given(method, retune=100), tmp_path, resume=True)
    assert len(frozen) == encodings
    assert_same_run(tmp_path, retuned[method], files.test)
