"""A resume replays any method in the same way, so the two share out the failures."""

import subprocess

import pytest
import ray

from tests.runner import assert_same_run, command, run


@pytest.mark.parametrize(
    ("method", "losses", "expected"),
    [
        ("rst", {2: "member-1", 3: "node"}, [1, 2, 2, 3, 3]),
        ("wct", {2: "coordinator"}, [1, 2, 2, 3]),
    ],
    ids=["member-and-node", "coordinator"],
)
def test_each_loss_costs_one_round(
    method, losses, expected, cluster, actor, given, finished, files, tmp_path
):
    rounds = []

    def listen(stage):
        if stage.name in ("training", "co-training"):
            lost = None if stage.round in rounds else losses.get(stage.round)
            rounds.append(stage.round)
            if lost == "node":
                cluster.replace_worker()
            elif lost:
                ray.kill(actor(lost))

    run(method, given(method, engine="ray"), tmp_path, listen)
    assert rounds == expected
    assert_same_run(tmp_path, finished[method], files.test)


def test_a_killed_driver_resumes(cluster, given, finished, files, tmp_path):
    arguments = given("wct", engine="ray")
    started = [*command("wct", arguments, tmp_path), "--address", cluster.address]
    with subprocess.Popen(started, stderr=subprocess.PIPE, text=True) as driver:
        reached = any("round 2" in line for line in driver.stderr)
        driver.kill()
    assert reached
    stages = []
    run("wct", arguments, tmp_path, stages.append, resume=True)
    assert all(stage.round >= 2 for stage in stages if stage.name == "co-training")
    assert any(stage.name.startswith("resuming") for stage in stages)
    assert_same_run(tmp_path, finished["wct"], files.test)
