import os
import re
import time
from pathlib import Path
from urllib.request import Request, urlopen

import boto3
import numpy as np
import pytest
import ray
import torch
from moto.server import ThreadedMotoServer
from ray.util.state import list_tasks

import raysst
from raysst.members.committee import Member
from raysst.predict.featurizer import load_pretrained
from raysst.train.committees import open_committee
from raysst.train.plan import resolve
from raysst.train.run import load_inputs
from tests import topics
from tests.runner import assert_same_run, run
from tests.tiny import save_tiny_encoder

pytestmark = pytest.mark.usefixtures("warm")


@pytest.mark.parametrize("method", ["rst", "wct"])
def test_ray_gives_the_in_process_result_through_the_coordinator(
    method, actor, given, tiny, teacher, files, tmp_path
):
    more = {"teacher": teacher, "teacher_rows": 200}
    if method == "wct":  # also with several labels a row, and texts of several chunks
        more |= {"labeled": topics.tagged(60, 0), "noisy": topics.flipped(topics.tagged(300, 1))}
        more |= {"max_tokens": 8}
    ledger, local = [], getattr(raysst, method)(out=tmp_path / "local", **given(method, **more))

    def listen(stage):
        if stage.name == "writing the run folder":
            ledger.extend(ray.get(actor("coordinator").ledger.remote()))

    run(method, given(method, engine="ray", **more), tmp_path / "ray", listen)
    assert_same_run(tmp_path / "ray", local, files.test)
    exchanges = {(who, verb, key.split("/")[0]) for who, verb, key in ledger}
    for k, encoder in enumerate([tiny, tiny, teacher]):
        member = f"member-{k}-{Path(encoder).name}"
        assert {(member, "post", "scores"), (member, "read", "lesson")} <= exchanges


def exported_gauges():
    ports = [node["MetricsExportPort"] for node in ray.nodes() if node["Alive"]]
    token = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
    requests = [Request(f"http://127.0.0.1:{port}/metrics", headers=token) for port in ports]
    pages = [urlopen(request).read().decode() for request in requests]
    return set(re.findall(r"^ray_raysst_(\w+)", "".join(pages), re.MULTILINE))


def test_the_dashboard_gets_each_members_stage_and_the_gauges(cluster, given, tiny, tmp_path):
    expected, seen = {"round", "loss", "rows_per_second", "pseudo_labels", "agreement"}, set()

    def listen(stage):
        for _ in range(60 if stage.name == "writing the run folder" else 0):
            seen.update(exported_gauges())
            if seen >= expected:
                return
            time.sleep(1)

    run("rst", given("rst", engine="ray", frozen=True), tmp_path, listen)
    assert seen == expected
    task = f"member-1-{Path(tiny).name}: round 2, training"
    assert list_tasks(cluster.dashboard, filters=[("name", "=", task)])


def test_a_frozen_baseline_on_many_files_gives_the_result_of_one_table(given, files, tmp_path):
    pool = topics.table(300, 1)
    for part in range(3):
        pool[100 * part : 100 * part + 100].to_parquet(tmp_path / f"{part}.parquet")
    arguments = given("rst", frozen=True) | {"method": "co-training"}
    spread = {"engine": "ray", "unlabeled": tmp_path / "*.parquet"}
    raysst.rst(out=tmp_path / "ray", **arguments | spread)
    reference = raysst.rst(out=tmp_path / "local", **arguments)
    assert_same_run(tmp_path / "ray", reference, files.test)


def test_unlike_members_score_as_in_one_process(given, tmp_path):
    other = save_tiny_encoder(tmp_path, topics.WORDS[::-1], width=48)
    found = []
    for engine in ("ray", "local"):
        plan, task, first, _ = load_inputs(resolve("rst", given("rst", engine=engine, frozen=True)))
        encoders = [first.featurizer, load_pretrained(str(other), None, "mean", 128).featurizer]
        with open_committee(task, encoders, plan.settings) as (committee, _):
            committee.seat([Member(encoders[0], "network"), Member(encoders[1], "head")])
            committee.reset({0: 7, 1: 7})
            found.append(committee.score_all(2, task.usable.rows))
    np.testing.assert_array_equal(*found)


def test_data_and_the_run_folder_may_be_on_s3(cluster, given, files, finished):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        host = f"127.0.0.1:{server.get_host_and_port()[1]}"
        keys = {"aws_access_key_id": "key", "aws_secret_access_key": "hidden"}
        s3 = boto3.client("s3", "us-east-1", endpoint_url=f"http://{host}", **keys)
        s3.create_bucket(Bucket="texts")
        s3.upload_file(files.noisy, "texts", "noisy/part.csv")
        uri = f"s3://key:hidden@texts/{{}}?endpoint_override={host}&scheme=http&region=us-east-1"
        raysst.wct(out=uri.format("run"), **given("wct", engine="ray", noisy=uri.format("noisy")))
        assert raysst.load(uri.format("run")).metrics == finished["wct"].metrics
        assert b"hidden" not in s3.get_object(Bucket="texts", Key="run/config.yaml")["Body"].read()
    finally:
        server.stop()


def test_a_request_that_can_never_be_met_fails_with_what_is_missing(cluster, given, monkeypatch):
    monkeypatch.setattr("raysst.engine.growth._PATIENCE", 1)  # this cluster has no autoscaler
    with pytest.raises(raysst.ClusterError, match="2 GPU, and the cluster can have at most 0"):
        raysst.rst(**given("rst", engine="ray", gpus=2))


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


def test_a_run_gives_up_after_four_losses_at_one_point(actor, given, tmp_path):
    rounds = []

    def listen(stage):
        if stage.name == "training":
            rounds.append(stage.round)
            if stage.round == 2:
                ray.kill(actor("coordinator"))

    with pytest.raises(raysst.ClusterError, match=r"died 4 times .* add --resume"):
        run("rst", given("rst", engine="ray", frozen=True), tmp_path, listen)
    assert rounds == [1, 2, 2, 2, 2]


def test_each_member_gets_its_own_gpu_and_a_spare_one_scores(cluster, actor, given, teacher):
    arguments = given("rst", engine="ray", teacher=teacher, unlabeled=topics.table(4000, 1))
    plan, task, pretrained, _ = load_inputs(resolve("rst", arguments))
    node, rows = cluster.add(num_gpus=4), task.usable.rows
    featurizers, teachers = [pretrained.featurizer], pretrained.teachers
    try:
        with open_committee(task, featurizers, plan.settings, teachers=teachers) as (committee, _):
            names = ("member-0", "member-1", "member-2", "scorer-0")
            places = ray.get([actor(name).whereabouts.remote() for name in names])
            assert sorted(int(gpu) for _, [gpu], _ in places) == [0, 1, 2, 3]
            assert committee.devices == (
                "1 GPU each" if torch.cuda.is_available() else "1 CPU thread each"
            )
            committee.reset({0: 7})
            shared = committee.score({0: rows})[0]
            ledger = ray.get(actor("coordinator").ledger.remote())
            assert any(who == "scorer-0" and verb == "post" for who, verb, _ in ledger)
            alone = [committee.score({0: rows[at : at + 1024]})[0] for at in range(0, 4000, 1024)]
            np.testing.assert_array_equal(shared, np.concatenate(alone))
    finally:
        cluster.remove(node)
