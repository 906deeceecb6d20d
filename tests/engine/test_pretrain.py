import json
import subprocess

import pytest
import torch
from safetensors.torch import load_file

import raysst
from tests.runner import command


def test_two_workers_resume_after_a_kill_and_their_model_trains(
    cluster, tiny, files, given, cli, tmp_path
):
    out = tmp_path / "model"
    arguments = {"model": tiny, "epochs": 8, "checkpoint_steps": 20, "learning_rate": 3e-3}
    flags = ["--unlabeled", files.unlabeled, "--test", files.test]
    started = [*command("pretrain", arguments, out), *flags, "--address", cluster.address]
    with subprocess.Popen(started, stderr=subprocess.PIPE, text=True) as driver:
        reached = any("step 20 of 72" in line for line in driver.stderr)
        driver.kill()
    assert reached
    assert "Add --resume" in cli("pretrain", *flags, "--out", out, **arguments).err

    resumed = cli("pretrain", *flags, "--out", out, "--resume", **arguments)
    assert resumed.code == 0, resumed.err
    assert "starting 2 workers" in resumed.err
    assert "step 72 of 72" in resumed.err
    assert "step 20 of" not in resumed.err
    record = json.loads((out / "pretraining.json").read_text())
    assert record["loss_after"] < record["loss_before"] - 0.1
    assert not (out / "checkpoints").exists()

    name = "encoder.layer.0.output.dense.weight"
    before, after = load_file(f"{tiny}/model.safetensors"), load_file(out / "model.safetensors")
    assert not torch.equal(before[name], after[f"bert.{name}"])
    run = raysst.rst(**given("rst", model=out, frozen=True))
    assert run.metrics["scores"]["rst"]["accuracy"] == pytest.approx(1, abs=0.3)
