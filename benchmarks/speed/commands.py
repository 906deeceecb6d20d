"""Whole commands, each in a new process, from its start to its exit."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measure import seconds_of
from benchmarks.release import ROOT
from benchmarks.release.cost import cost, saved_flags
from benchmarks.tasks import Case

BARE_RAY = "import torch\nfrom raysst.engine.session import session\nwith session('local'): pass"


def second_frozen_run(case: Case) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        flags, cache = [*saved_flags(case, Path(scratch)), "--set=frozen=true"], f"{scratch}/cache"
        first, second = (
            cost(ROOT, case, flags, Path(scratch, run), cache)["seconds"] for run in "12"
        )
    bare = _median_seconds("-c", BARE_RAY)
    return {"first": first, "second": second, "bare": bare, "ratio": second / bare}


def help_page(_: Case) -> dict[str, float]:
    ours, torch = _median_seconds("-m", "raysst", "--help"), _median_seconds("-c", "import torch")
    return {"help": ours, "import_torch": torch, "ratio": ours / torch}


def _median_seconds(*arguments: str) -> float:
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return median(seconds_of(run) for _ in range(3))
