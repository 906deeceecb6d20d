"""An earlier release's unfinished comparison, sweep and pretraining go on where they stopped.

Format 2's sweep has Tune's state without the pickles in it, which hold paths and are never read.
"""

import re
import shutil
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from raysst.core.storage import StoragePath
from raysst.train.compare.run import compare
from raysst.train.plan import resolve
from raysst.train.pretrain.run import pretrain
from raysst.train.sweep.run import Search, sweep

pytestmark = pytest.mark.usefixtures("cluster")

GIVEN = {"unlabeled": "pool.csv", "mixed_precision": False}
TRIALS = GIVEN | {"labeled": "labeled.csv", "frozen": True, "rounds": 3, "threads": 1}
TAGGED = {"labeled": "tagged.csv", "unlabeled": "untagged.csv", "model": "encoder", "rounds": 2}
TAGGED |= {"teacher": "teacher", "threads": 1, "mixed_precision": False, "classifiers": 1}


class Begun(Exception):
    """With what the work would have been started on."""


def begin(*given):
    raise Begun(*given)


@pytest.fixture
def pending(monkeypatch):
    """The settings of the trials that a sweep or a comparison would run, by their numbers."""
    for kind, runs in (("sweep", "run_sweep"), ("compare", "run_comparison")):
        monkeypatch.setattr(f"raysst.train.{kind}.run.shared_by_trials", lambda *_: nullcontext())
        monkeypatch.setattr(f"raysst.train.{kind}.trial.{runs}", begin)

    def trials(work, *arguments):
        with pytest.raises(Begun) as begun:
            work(*arguments, resume=True)
        return begun.value.args[0]

    return trials


@pytest.fixture
def release(tmp_path, monkeypatch):
    def work_in(written):
        stored = Path(__file__).parents[1] / f"stored/format-{written}"
        monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))

    return work_in


def test_the_first_releases_trials_are_taken_up_with_their_settings(stored, pending):
    plan, folder = resolve(None, TRIALS | {"model": "run/model"}), StoragePath.of("b0012cc")
    search = Search({"lambda": [0, 0.6]}, "grid", asha=False)
    swept = pending(sweep, plan, search, folder / "unfinished-sweep")
    assert [(each.lambda_, each.pool_c) for each in swept.values()] == [(0, 0.3), (0.6, 0.3)]
    compared = pending(compare, plan, ["rst"], 1, folder / "unfinished-comparison")
    assert [(each.method, each.pool_c) for each in compared.values()] == [("rst", 0.3)]


def test_the_first_releases_pretraining_is_handed_its_checkpoint(stored, monkeypatch):
    monkeypatch.setattr("raysst.train.pretrain.trainer.fit", begin)
    out = StoragePath.of("b0012cc/unfinished-pretraining")
    before = {name: (out / "checkpoints" / name).read() for name in (out / "checkpoints").files()}
    with pytest.raises(Begun) as begun:
        pretrain(GIVEN | {"model": "run/model", "epochs": 150, "checkpoint_steps": 150}, out, True)
    folder = begun.value.args[1]
    assert {name: (folder / name).read() for name in folder.files()} == before


def test_a_comparison_keeps_its_trials_and_runs_one_that_names_a_removed_setting(release, cli):
    release(2)
    flags = ("--seeds", 1, "--resume", "--out", "unfinished-comparison")
    result = cli("compare", *flags, model="encoder", **TRIALS)
    assert re.findall(r"trial \d of 3: (.*),", result.err) == ["self-training:full_rules=false"]
    ours, stored = (pd.read_csv(f"{out}comparison/trials.csv") for out in ("unfinished-", ""))
    pd.testing.assert_frame_equal(ours[:2], stored[:2])
    assert ours["macro_f1"][2] == pytest.approx(stored["macro_f1"][2], abs=0.1)


def test_a_sweep_keeps_its_finished_trials(release, cli):
    release(2)
    flags = ("--no-asha", "--resume", "--out", "unfinished-sweep")
    result = cli("sweep", *flags, model="encoder", **TRIALS)
    assert re.findall(r"trial (\d) of 3: lambda=(\S+),", result.err) == [("3", "0.6")]
    ours, stored = (
        pd.read_csv(f"{out}sweep/trials.csv", index_col="lambda") for out in ("unfinished-", "")
    )
    pd.testing.assert_frame_equal(ours.loc[[0, 0.3]], stored.loc[[0, 0.3]])
    assert set(ours["status"]) == {"finished"}


def test_a_pretraining_repeats_no_step_and_ends_with_the_stored_weights(release):
    release(2)
    given = GIVEN | {"model": "encoder", "epochs": 4, "checkpoint_steps": 20, "workers": 1}
    stages = []
    pretrain(given, StoragePath.of("unfinished-pretraining"), True, None, stages.append)
    # Its checkpoint is of the last step, which work that started over would reach and announce.
    assert [stage.name for stage in stages if stage.name.startswith("step")] == []
    ours, stored = (load_file(f"{out}pretraining/model.safetensors") for out in ("unfinished-", ""))
    torch.testing.assert_close(ours, stored, rtol=0, atol=1e-4)


def test_a_comparison_of_several_labels_with_a_teacher_keeps_its_trial(release, cli):
    release(3)
    out = Path("unfinished-comparison")
    kept = (out / "trials/0-0.json").read_text()
    result = cli("compare", "--methods=rst", "--seeds=1", "--resume", "--out", out, **TAGGED)
    assert re.findall(r"trial \d of 2: (.*),", result.err) == ["rst"], result.err
    assert (out / "trials/0-0.json").read_text() == kept
    table = pd.read_csv(out / "compare.csv").set_index("method")
    assert table["macro_f1"].min() > 0.85
    assert 0 < table["p"]["rst"] <= 1


def test_a_sweep_of_several_labels_with_a_teacher_keeps_its_trial(release, cli):
    release(3)
    out = Path("unfinished-sweep")
    kept = (out / "trials/0.json").read_text()
    flags = ("--search=grid", "--no-asha", "--frozen", "--resume", "--out", out)
    assert "Changed: trials" in cli("sweep", "--vary=lambda=0,0.6", *flags, **TAGGED).err
    result = cli("sweep", "--vary=lambda=0,0.3", *flags, **TAGGED)
    assert re.findall(r"trial (\d) of 2: lambda=([\d.]+)", result.err) == [("2", "0.3")]
    assert (out / "trials/0.json").read_text() == kept
    trials = pd.read_csv(out / "trials.csv")
    assert set(trials["status"]) == {"finished"}
    assert trials["macro_f1"].min() > 0.8
