"""Runs that a test can watch, interrupt and compare."""

import re
import socket
import subprocess
import sys
import time
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import raysst
from raysst.core.storage import StoragePath
from raysst.runs.folder import RunFolder
from raysst.train.run import train


def run(method, arguments, out, listener=lambda stage: None, resume=False):
    train(method, arguments, StoragePath.of(out), resume, None, listener)
    return RunFolder(StoragePath.of(out)).metrics()


def as_flags(arguments):
    return [f"--set={key}={value}" for key, value in arguments.items()]


def command(method, arguments, out):
    return [sys.executable, "-m", "raysst", method, *as_flags(arguments), "--out", str(out)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(run, *flags, command="serve", python=(sys.executable,), **options):
    """The process of `raysst serve`, with its `url`. What it prints next is left in `stdout`."""
    started = [*python, "-m", "raysst", command, *map(str, (run, *flags))]
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(started, **options) as server:
        try:
            said = []
            for line in server.stdout:
                if line.startswith("Serving"):
                    break
                said.append(line)
            else:
                raise AssertionError("".join(said))
            server.url = line.split()[-1]
            yield server
        finally:
            server.terminate()


def assert_same_run(out, reference, texts):
    for use in (None, reference.metrics["method"]):  # the verdict may have kept the other model
        ours, theirs = (raysst.load(folder, use=use) for folder in (out, reference.path))
        np.testing.assert_array_equal(ours.predict_proba(texts), theirs.predict_proba(texts))
    audits = (pd.read_parquet(Path(folder, "audit.parquet")) for folder in (out, reference.path))
    pd.testing.assert_frame_equal(*audits, check_exact=True)


def processes_and_hosts(driver):
    """What a command has started, and every address at which those listen or connect."""
    started, hosts = psutil.Process(driver.pid).children(recursive=True), set()
    for process in started:
        with suppress(psutil.Error):
            for link in process.net_connections():
                hosts |= {end.ip.removeprefix("::ffff:") for end in (link.laddr, link.raddr) if end}
    return started, hosts


def survivors(processes, seconds):
    """A zombie has ended: a container's first process may never collect it."""

    def runs(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + seconds
    while (alive := list(filter(runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return alive


def card_probabilities(folder, rows):
    """Runs the code of a folder's README.md, with these rows in place of its example."""
    [code] = re.findall(r"```python\n(.*?)```", Path(folder, "README.md").read_text(), re.DOTALL)
    name = "rows" if "\nrows = " in code else "texts"
    with chdir(folder):
        exec(re.sub(f"\n{name} = .*", f"\n{name} = given", code), defined := {"given": rows})
    return defined["probabilities"]
