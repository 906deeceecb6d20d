import os
import re
import time
from urllib.request import Request, urlopen

import numpy as np
import pytest
import ray
from ray.util.state import list_tasks

import raysst
from raysst.config import resolve
from raysst.engine.placement import Capacity, Placement, Share, place
from raysst.workflow.engines import open_committee
from raysst.workflow.train import load_inputs
from tests import topics
from tests.runner import assert_same_run, run


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_ray_gives_the_in_process_result_through_the_coordinator(
    method, actor, given, finished, files, tmp_path
):
    ledger = []

    def listen(stage):
        if stage.name == "writing the run folder":
            ledger.extend(ray.get(actor("coordinator").ledger.remote()))

    run(method, given(method, engine="ray"), tmp_path, listen)
    assert_same_run(tmp_path, finished[method], files.test)
    exchanges = {(who, verb, key.split("/")[0]) for who, verb, key in ledger}
    for member in ("member-0", "member-1"):
        assert {(member, "post", "scores"), (member, "read", "lesson")} <= exchanges


def exported_gauges():
    ports = [node["MetricsExportPort"] for node in ray.nodes() if node["Alive"]]
    token = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
    requests = [Request(f"http://127.0.0.1:{port}/metrics", headers=token) for port in ports]
    pages = [urlopen(request).read().decode() for request in requests]
    return set(re.findall(r"^ray_raysst_(\w+)", "".join(pages), re.MULTILINE))


def test_the_dashboard_gets_each_members_stage_and_the_gauges(cluster, given, tmp_path):
    expected, seen = {"round", "loss", "rows_per_second", "pseudo_labels", "agreement"}, set()

    def listen(stage):
        for _ in range(60 if stage.name == "writing the run folder" else 0):
            seen.update(exported_gauges())
            if seen >= expected:
                return
            time.sleep(1)

    run("rst", given("rst", engine="ray", frozen=True), tmp_path, listen)
    assert seen == expected
    assert list_tasks(cluster.dashboard, filters=[("name", "=", "member-1: round 2, training")])


def test_a_frozen_run_on_many_files_gives_the_result_of_one_table(cluster, given, files, tmp_path):
    pool = topics.table(300, 1)
    for part in range(3):
        pool[100 * part : 100 * part + 100].to_parquet(tmp_path / f"{part}.parquet")
    spread = given("rst", frozen=True, engine="ray", unlabeled=tmp_path / "*.parquet")
    raysst.rst(out=tmp_path / "ray", **spread)
    reference = raysst.rst(out=tmp_path / "local", **given("rst", frozen=True))
    assert_same_run(tmp_path / "ray", reference, files.test)


def test_each_member_gets_its_own_gpu_and_a_spare_one_scores(cluster, actor, given):
    arguments = given("rst", engine="ray", unlabeled=topics.table(4000, 1))
    plan, task, pretrained, _ = load_inputs(resolve("rst", arguments))
    node, rows = cluster.add(num_gpus=3), task.usable.rows
    try:
        with open_committee(task, pretrained, plan.settings) as (committee, _):
            names = ("member-0", "member-1", "scorer-0")
            places = ray.get([actor(name).whereabouts.remote() for name in names])
            assert sorted(int(gpu) for _, [gpu] in places) == [0, 1, 2]
            committee.reset({0: 7})
            shared = committee.score({0: rows})[0]
            ledger = ray.get(actor("coordinator").ledger.remote())
            assert any(who == "scorer-0" and verb == "post" for who, verb, _ in ledger)
            alone = [committee.score({0: rows[at : at + 1024]})[0] for at in range(0, 4000, 1024)]
            np.testing.assert_array_equal(shared, np.concatenate(alone))
    finally:
        cluster.remove(node)


def test_a_request_that_can_never_be_met_fails_with_what_is_missing(cluster, given):
    with pytest.raises(raysst.ClusterError, match="2 GPU, and the cluster can have at most 0"):
        raysst.rst(**given("rst", engine="ray", gpus=2))


@pytest.mark.parametrize(
    ("capacity", "members", "expected"),
    [
        (Capacity([Share(2)]), 2, Placement(Share(1), 1)),
        (Capacity([Share(2)]), 3, Placement(Share(0.5), 1)),
        (Capacity([Share(32)]), 2, Placement(Share(8), 8, scorers=2)),
        (Capacity([Share(4, 1)]), 3, Placement(Share(0, 0.33), 1)),
        (Capacity([Share(4)], addable=[Share(4, 1)] * 4), 2, Placement(Share(0, 1), 1)),
    ],
)
def test_members_share_out_what_the_cluster_has_or_can_add(capacity, members, expected):
    assert place(capacity, members, None, None) == expected
