"""Ray's real autoscaler, which starts workers as local processes."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

import raysst
from raysst.engine.session import loopback
from tests.engine.conftest import free_port
from tests.runner import assert_same_run, command

HEAD = "f" * 51 + "00000"  # the id that the provider gives its head
COMMANDS = (
    "initialization",
    "setup",
    "head_setup",
    "worker_setup",
    "head_start_ray",
    "worker_start_ray",
)
CONFIG = {
    "cluster_name": "grown",
    "max_workers": 2,
    "provider": {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "head_node_id": HEAD,
        **dict.fromkeys(
            ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True
        ),
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {
            "resources": {"CPU": 1, "GPU": 1, "object_store_memory": 200 << 20},
            "node_config": {},
            "max_workers": 2,
        },
    },
    **{key: {} for key in ("auth", "docker", "file_mounts")},
    **{f"{key}_commands": [] for key in COMMANDS},
    **{key: [] for key in ("cluster_synced_files", "rsync_exclude", "rsync_filter")},
    "file_mounts_sync_continuously": False,
    "idle_timeout_minutes": 5,
}


@pytest.fixture
def autoscaled(tmp_path):
    """Runs a command against a head with no worker. Gives its result, and the count of nodes."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    config = CONFIG | {"provider": CONFIG["provider"] | {"gcs_address": address}}
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(config))
    start = [
        "ray",
        "start",
        "--head",
        "--block",
        "--num-cpus=0",
        f"--port={port}",
        "--include-dashboard=false",
    ]
    with loopback() as home:
        values = os.environ | {
            "HOME": home,
            "RAY_FAKE_CLUSTER": "1",
            "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        }
        ids = dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), HEAD)
        with subprocess.Popen(
            [*start, f"--autoscaling-config={tmp_path}/cluster.yaml", f"--temp-dir={home}/ray"],
            env=values | ids | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            text=True,
        ) as head:
            try:
                assert any("runtime started" in line for line in head.stdout)

                def run(*arguments):
                    result = subprocess.run(
                        arguments,
                        env=values | {"RAY_ADDRESS": address},
                        capture_output=True,
                        text=True,
                        timeout=240,
                    )
                    assert result.returncode == 0, result.stderr
                    tree = psutil.Process(head.pid).children(recursive=True)
                    return result, sum(child.name() == "raylet" for child in tree)

                yield run
            finally:
                for process in (*psutil.Process(head.pid).children(recursive=True), head):
                    with suppress(psutil.Error):
                        process.kill()


@pytest.mark.ray
def test_a_head_with_no_worker_grows_a_gpu_node_for_each_member(autoscaled, given, files, tmp_path):
    arguments = given("rst", frozen=True)
    result, nodes = autoscaled(*command("rst", arguments | {"engine": "ray"}, tmp_path / "run"))
    assert nodes == 3
    assert "GPUs that torch cannot use" in result.stderr or "1 GPU each" in result.stderr
    assert_same_run(tmp_path / "run", raysst.rst(out=tmp_path / "local", **arguments), files.test)


MAPPING = """
from raysst.engine.session import session
from tests.slow_job import job

with session():
    with job(0, 1) as frames:
        assert {frame["node"][0] for frame in frames} == {"cpu"}
    with job(None, 1000) as frames:
        found = (frame["node"][0] for frame in frames)
        first = next(found)
        assert "cpu" not in (first, next(node for node in found if node != first))
"""


@pytest.mark.ray
def test_a_job_over_a_table_grows_past_one_gpu_unless_it_is_kept_to_cpus(autoscaled):
    assert autoscaled(sys.executable, "-c", MAPPING)[1] == 3


SERVING = """
import signal, sys
import ray
from raysst.core.storage import StoragePath
from raysst.runs.saved import SavedModel
from raysst.serve.run import Guard, Listener, serve

def ready(url):
    print("reserved", ray.cluster_resources()["GPU"] - ray.available_resources().get("GPU", 0))
    signal.raise_signal(signal.SIGTERM)

saved = SavedModel.open(StoragePath.of(sys.argv[1])).predictor
serve(saved, Listener("127.0.0.1", int(sys.argv[2])), Guard(), None, ready)
"""


@pytest.mark.ray
def test_a_replica_reserves_the_gpu_of_a_cluster_that_had_no_worker(autoscaled):
    run = Path(__file__).parent / "stored/format-2/rst"
    result, _ = autoscaled(sys.executable, "-c", SERVING, run, str(free_port()))
    assert "reserved 1.0" in result.stdout.splitlines()
