"""These runs share their actors. An actor's name holds its encoder's, so all take the same one."""

import os
import re
import subprocess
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
from raysst.members.member import Head, Network
from raysst.train.committees import open_committee
from raysst.train.plan import resolve
from raysst.train.run import load_inputs
from tests import topics
from tests.runner import assert_same_run, command, run

pytestmark = pytest.mark.usefixtures("warm")

STUDENTS = "tuning encoders on the committee's labels"


@pytest.fixture(scope="module")
def short(default):
    """A default run on Ray, with few rounds."""

    def arguments(method, **more):
        few = {"rounds": 2} if method == "rst" else {"pool_epochs": 2}
        return default(method, **few | {"engine": "ray"} | more)

    return arguments


@pytest.fixture(scope="module")
def in_process(short, tmp_path_factory):
    def result(method, **more):
        out = tmp_path_factory.mktemp("local")
        return getattr(raysst, method)(out=out, **short(method, engine="local", **more))

    return result


@pytest.fixture(scope="module")
def reference(in_process):
    return in_process("rst")


@pytest.fixture(scope="module")
def frozen(short):
    return lambda method, **more: short(method, frozen=True, folds=2, teacher=None, **more)


def test_a_killed_driver_resumes(cluster, warm, short, reference, files, tmp_path):
    warm.keep_only()  # the other driver needs their cores
    started = [*command("rst", short("rst"), tmp_path), "--address", cluster.address]
    with subprocess.Popen(started, stderr=subprocess.PIPE, text=True) as driver:
        reached = any("cross-validating" in line for line in driver.stderr)
        driver.kill()
    assert reached
    stages = []
    run("rst", short("rst"), tmp_path, lambda stage: stages.append(stage.name), resume=True)
    assert any(name.startswith("resuming") for name in stages)
    assert not [name for name in stages if name.startswith(("tuning", "labeling"))]
    assert_same_run(tmp_path, reference, files.test)


def test_ray_gives_the_in_process_result_through_the_coordinator(
    actor, short, in_process, deep, teacher, files, tmp_path
):
    """WCT's, with several labels a row and texts of several chunks. RST's runs are interrupted."""
    more = {"labeled": topics.tagged(60, 0), "noisy": topics.flipped(topics.tagged(300, 1))}
    more |= {"max_tokens": 8, "teacher": teacher, "teacher_rows": 200}
    ledger = []

    def listen(stage):
        if stage.name == "writing the run folder":
            ledger.extend(ray.get(actor("coordinator").ledger.remote()))

    run("wct", short("wct", **more), tmp_path, listen)
    assert_same_run(tmp_path, in_process("wct", **more), files.test)
    exchanges = {(who, verb, key.split("/")[0]) for who, verb, key in ledger}
    for k, encoder in enumerate([deep, deep, teacher]):
        member = f"member-{k}-{Path(encoder).name}"
        assert {(member, "post", "scores"), (member, "read", "lesson")} <= exchanges


def test_a_lost_teacher_member_or_node_costs_one_step(
    cluster, actor, short, reference, files, tmp_path
):
    losses = {
        (STUDENTS, 0): lambda: ray.kill(actor("member-1")),
        ("training", 1): lambda: ray.kill(actor("member-2")),
        ("training", 2): cluster.replace_worker,
    }
    steps = []

    def listen(stage):
        if stage.name.startswith(("tuning", "training")):
            steps.append(step := (stage.name, stage.round))
            losses.pop(step, lambda: None)()

    run("rst", short("rst"), tmp_path, listen)
    tuned = [("tuning encoders on the labeled rows", 0)] * 2  # three encoders, on two members
    rounds = [("training", 1)] * 2 + [("training", 2)] * 2
    assert steps == [*tuned, *[(STUDENTS, 0)] * 3, *rounds, ("training labels-only", 0)]
    assert_same_run(tmp_path, reference, files.test)


def test_unlike_members_score_as_in_one_process(short):
    found = []
    for engine in ("ray", "local"):
        plan, task, pretrained, _ = load_inputs(resolve("rst", short("rst", engine=engine)))
        first, [other], rows = pretrained.featurizer, pretrained.teachers, task.usable.rows
        with open_committee(task, first.tokenizer, plan.settings) as (committee, _):
            committee.seat([Network(featurizer=first), Head(featurizer=other, rows=rows)])
            committee.reset({0: 7, 1: 7})
            found.append(committee.score_all(2, rows))
    np.testing.assert_array_equal(*found)


def exported_gauges():
    ports = [node["MetricsExportPort"] for node in ray.nodes() if node["Alive"]]
    token = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
    requests = [Request(f"http://127.0.0.1:{port}/metrics", headers=token) for port in ports]
    pages = [urlopen(request).read().decode() for request in requests]
    return set(re.findall(r"^ray_raysst_(\w+)", "".join(pages), re.MULTILINE))


def test_the_dashboard_gets_each_members_stage_and_the_gauges(cluster, frozen, deep, tmp_path):
    expected, seen = {"round", "loss", "rows_per_second", "pseudo_labels", "agreement"}, set()

    def listen(stage):
        for _ in range(60 if stage.name == "writing the run folder" else 0):
            seen.update(exported_gauges())
            if seen >= expected:
                return
            time.sleep(1)

    run("rst", frozen("rst"), tmp_path, listen)
    assert seen == expected
    task = f"member-1-{Path(deep).name}: round 2, training"
    assert list_tasks(cluster.dashboard, filters=[("name", "=", task)])


def test_a_frozen_baseline_on_many_files_gives_the_result_of_one_table(frozen, files, tmp_path):
    pool = topics.table(300, 1)
    for part in range(3):
        pool[100 * part : 100 * part + 100].to_parquet(tmp_path / f"{part}.parquet")
    arguments = frozen("rst", engine="local") | {"method": "co-training"}
    spread = {"engine": "ray", "unlabeled": tmp_path / "*.parquet"}
    raysst.rst(out=tmp_path / "ray", **arguments | spread)
    reference = raysst.rst(out=tmp_path / "local", **arguments)
    assert_same_run(tmp_path / "ray", reference, files.test)


def test_data_and_the_run_folder_may_be_on_s3(frozen, files):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        host = f"127.0.0.1:{server.get_host_and_port()[1]}"
        keys = {"aws_access_key_id": "key", "aws_secret_access_key": "hidden"}
        s3 = boto3.client("s3", "us-east-1", endpoint_url=f"http://{host}", **keys)
        s3.create_bucket(Bucket="texts")
        s3.upload_file(files.noisy, "texts", "noisy/part.csv")
        uri = f"s3://key:hidden@texts/{{}}?endpoint_override={host}&scheme=http&region=us-east-1"
        raysst.wct(out=uri.format("run"), **frozen("wct", noisy=uri.format("noisy")))
        local = raysst.wct(**frozen("wct", engine="local"))
        assert raysst.load(uri.format("run")).metrics == local.metrics
        assert b"hidden" not in s3.get_object(Bucket="texts", Key="run/config.yaml")["Body"].read()
    finally:
        server.stop()


def test_a_request_that_can_never_be_met_fails_with_what_is_missing(cluster, given, monkeypatch):
    monkeypatch.setattr("raysst.engine.growth._PATIENCE", 1)  # this cluster has no autoscaler
    with pytest.raises(raysst.ClusterError, match="2 GPU, and the cluster can have at most 0"):
        raysst.rst(**given("rst", engine="ray", gpus=2))


def test_a_lost_coordinator_costs_one_round(actor, short, in_process, files, tmp_path):
    rounds, more = [], {"tuning": "every-round", "pool_epochs": 3, "dev": topics.table(30, 5)}

    def listen(stage):
        if stage.name == "co-training":
            rounds.append(stage.round)
            if rounds == [1, 2]:
                ray.kill(actor("coordinator"))

    run("wct", short("wct", **more), tmp_path, listen)
    assert rounds == [1, 2, 2, 3]
    assert_same_run(tmp_path, in_process("wct", **more), files.test)


def test_a_run_gives_up_after_four_losses_at_one_point(actor, frozen, tmp_path):
    rounds = []

    def listen(stage):
        if stage.name == "training":
            rounds.append(stage.round)
            if stage.round == 2:
                ray.kill(actor("coordinator"))

    with pytest.raises(raysst.ClusterError, match=r"died 4 times .* add --resume"):
        run("rst", frozen("rst"), tmp_path, listen)
    assert rounds == [1, 2, 2, 2, 2]


def test_each_member_gets_its_own_gpu_a_spare_one_scores_and_a_teacher_takes_none(
    cluster, actor, short
):
    arguments = short("rst", unlabeled=topics.table(4000, 1))
    plan, task, pretrained, _ = load_inputs(resolve("rst", arguments))
    node, rows = cluster.add(num_gpus=3), task.usable.rows
    featurizer = pretrained.featurizer
    try:
        with open_committee(task, featurizer.tokenizer, plan.settings) as (committee, _):
            names = ("member-0", "member-1", "scorer-0", "member-2")
            *places, (_, teachers_gpus, _) = ray.get(
                [actor(name).whereabouts.remote() for name in names]
            )
            assert sorted(int(gpu) for _, [gpu], _ in places) == [0, 1, 2]
            assert teachers_gpus == []
            assert committee.devices == (
                "1 GPU each" if torch.cuda.is_available() else "1 CPU thread each"
            )
            committee.seat([Network(featurizer=featurizer)] * 2)
            committee.reset({0: 7})
            shared = committee.score({0: rows})[0]
            ledger = ray.get(actor("coordinator").ledger.remote())
            assert any(who == "scorer-0" and verb == "post" for who, verb, _ in ledger)
            alone = [committee.score({0: rows[at : at + 1024]})[0] for at in range(0, 4000, 1024)]
            np.testing.assert_array_equal(shared, np.concatenate(alone))
    finally:
        cluster.remove(node)
