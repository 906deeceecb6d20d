import subprocess

import pytest
import ray

from tests.runner import assert_same_run, command, run

pytestmark = pytest.mark.parametrize("method", ["rst", "wct"])


def test_losing_a_member_the_coordinator_and_a_node_costs_a_round_each(
    method, cluster, actor, given, finished, files, tmp_path
):
    blows = {
        1: lambda: ray.kill(actor("coordinator")),
        2: lambda: ray.kill(actor("member-1")),
        3: cluster.replace_worker,
    }
    rounds = []

    def listen(stage):
        if stage.name in ("training", "co-training"):
            rounds.append(stage.round)
            blows.pop(stage.round, lambda: None)()

    run(method, given(method, engine="ray"), tmp_path, listen)
    assert rounds == [1, 1, 2, 2, 3, 3]
    assert_same_run(tmp_path, finished[method], files.test)


def test_a_killed_driver_resumes(method, cluster, given, finished, files, tmp_path):
    arguments = given(method, engine="ray")
    started = [*command(method, arguments, tmp_path), "--address", cluster.address]
    with subprocess.Popen(started, stderr=subprocess.PIPE, text=True) as driver:
        reached = any("round 2" in line for line in driver.stderr)
        driver.kill()
    assert reached
    stages = []
    run(method, arguments, tmp_path, stages.append, resume=True)
    assert all(stage.round >= 2 for stage in stages if stage.name in ("training", "co-training"))
    assert any(stage.name.startswith("resuming") for stage in stages)
    assert_same_run(tmp_path, finished[method], files.test)
