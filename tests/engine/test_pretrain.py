import json
import os
import signal
import subprocess

import torch
from safetensors.torch import load_file

import raysst
from tests.runner import command, processes_and_hosts


def test_two_workers_resume_after_ctrl_c_and_their_model_trains(
    cluster, tiny, files, given, cli, tmp_path
):
    out = tmp_path / "model"
    arguments = {"model": tiny, "epochs": 8, "checkpoint_steps": 20, "learning_rate": 3e-3}
    flags = ["--unlabeled", files.unlabeled, "--test", files.test, "--workers", "2"]
    started = [*command("pretrain", arguments, out), *flags]
    with subprocess.Popen(
        [*started, "--address=local"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        assert any("step 20 of 72" in line for line in driver.stderr)
        assert processes_and_hosts(driver)[1] <= {"127.0.0.1", "::1"}
        os.killpg(driver.pid, signal.SIGINT)
        assert "Traceback" not in driver.stderr.read()
    assert driver.returncode == 130
    assert "Add --resume" in cli("pretrain", *flags, "--out", out, **arguments).err

    resumed = cli("pretrain", *flags, "--out", out, "--resume", **arguments)
    assert resumed.code == 0, resumed.err
    assert "step 72 of 72" in resumed.err
    assert "step 20 of" not in resumed.err
    record = json.loads((out / "pretraining.json").read_text())
    assert record["loss_after"] < record["loss_before"] - 0.1
    assert not (out / "checkpoints").exists()

    name = "encoder.layer.0.output.dense.weight"
    before, after = load_file(f"{tiny}/model.safetensors"), load_file(out / "model.safetensors")
    assert not torch.equal(before[name], after[f"bert.{name}"])
    run = raysst.rst(**given("rst", model=out, frozen=True))
    assert run.metrics["scores"]["rst"]["accuracy"] > 0.7
