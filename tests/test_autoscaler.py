"""Ray's real autoscaler, which starts workers as local processes."""

import os
import subprocess
from contextlib import suppress

import psutil
import pytest
import yaml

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


@pytest.mark.ray
def test_a_head_with_no_worker_grows_a_gpu_node_for_each_member(given, finished, files, tmp_path):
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
                started = [
                    *command("rst", given("rst", engine="ray"), tmp_path / "run"),
                    "--address",
                    address,
                ]
                result = subprocess.run(
                    started, env=values, capture_output=True, text=True, timeout=240
                )
                tree = psutil.Process(head.pid).children(recursive=True)
                nodes = [own for own in tree if own.name() == "raylet"]
            finally:
                for process in (*psutil.Process(head.pid).children(recursive=True), head):
                    with suppress(psutil.Error):
                        process.kill()
    assert (result.returncode, len(nodes)) == (0, 3), result.stderr
    assert "GPUs that torch cannot use" in result.stderr or "1 GPU each" in result.stderr
    assert_same_run(tmp_path / "run", finished["rst"], files.test)
