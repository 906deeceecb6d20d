"""The Ray that a command starts for itself."""

import os
import signal
import subprocess
import sys

import pytest

from tests.runner import command, processes_and_hosts, survivors


@pytest.mark.ray
def test_it_stays_on_loopback_and_ctrl_c_leaves_no_process(given, tmp_path):
    arguments = given("rst", engine="ray", rounds=500, tuning="every-round", classifiers=1)
    with subprocess.Popen(
        command("rst", arguments, tmp_path),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        assert any("round 2" in line for line in driver.stderr)
        started, hosts = processes_and_hosts(driver)
        os.killpg(driver.pid, signal.SIGINT)
        assert "Traceback" not in driver.stderr.read()
    assert driver.returncode == 130
    assert "127.0.0.1" in hosts
    assert hosts <= {"127.0.0.1", "::1"}
    assert survivors(started, 5) == []


@pytest.mark.ray
def test_it_starts_under_a_long_tmpdir_keeps_nccl_on_loopback_and_dies_with_its_driver(tmp_path):
    (folder := tmp_path / ("long" * 30)).mkdir()
    script = """
import os, ray
from raysst.engine.session import session
with session("local"):
    input(ray.get(ray.remote(lambda: os.environ["NCCL_SOCKET_IFNAME"]).remote()) + "\\n")
"""
    values = os.environ | {"TMPDIR": str(folder), "NCCL_SOCKET_IFNAME": "eth0"}
    values.pop("RAY_TMPDIR", None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=values, **pipes) as driver:
        said = next((line for line in driver.stdout if line in (b"lo\n", b"eth0\n")), None)
        started, _ = processes_and_hosts(driver)
        driver.kill()
    assert said == b"lo\n"
    assert list(folder.glob("ray/session_*/logs"))
    assert len(started) > 3
    assert survivors(started, 30) == []


STOPPED = """
import gc, ray
from raysst.engine.session import session
from tests.slow_job import job

try:
    with session(), job(None, 40) as frames:
        next(frames)
        raise OSError("the disk is full")
except OSError as error:
    del frames
    gc.collect()
    print(error, ray.is_initialized())
"""


@pytest.mark.ray
def test_a_job_that_is_stopped_halfway_shows_its_cause_and_starts_no_other_ray():
    done = subprocess.run([sys.executable, "-c", STOPPED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "the disk is full False" in done.stdout
