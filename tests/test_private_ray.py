"""The Ray that a command starts for itself."""

import os
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.runner import command


@pytest.mark.ray
def test_it_stays_on_loopback_and_ctrl_c_leaves_no_process(given, tmp_path):
    arguments = given("rst", engine="ray", rounds=500, tuning="every-round")
    with subprocess.Popen(
        command("rst", arguments, tmp_path),
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        assert any("round 2" in line for line in driver.stderr)
        started, hosts = psutil.Process(driver.pid).children(recursive=True), set()
        for process in started:
            with suppress(psutil.Error):
                for link in process.net_connections():
                    hosts |= {
                        end.ip.removeprefix("::ffff:") for end in (link.laddr, link.raddr) if end
                    }
        os.killpg(driver.pid, signal.SIGINT)
        assert "Traceback" not in driver.stderr.read()
    assert driver.returncode == 130
    assert "127.0.0.1" in hosts
    assert hosts <= {"127.0.0.1", "::1"}
    _, alive = psutil.wait_procs(started, timeout=5)
    assert [p for p in alive if p.status() != psutil.STATUS_ZOMBIE] == []
