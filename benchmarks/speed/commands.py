"""Whole commands, each in a new process, from its start to its exit."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.measure import peak_memory
from benchmarks.speed.published import estimated_seconds
from benchmarks.tasks import PLAIN, Case

SETFIT_STEPS = 64
BARE_RAY = "import torch\nfrom raysst.engine.session import session\nwith session('local'): pass"


def _python(*arguments: str, cache: Path | str = "") -> tuple[float, str]:
    """The seconds that a process took, and all that it printed."""
    environment, start = os.environ | {"RAYSST_CACHE": str(cache)}, time.perf_counter()
    ended = subprocess.run(
        [sys.executable, *arguments], env=environment, text=True, capture_output=True
    )
    if ended.returncode:
        raise RuntimeError(ended.stderr)
    return time.perf_counter() - start, ended.stderr + ended.stdout


def _profile(printed: str, seconds: float) -> dict[str, int]:
    """Seconds by stage, from a run's lines of progress."""
    lines = re.findall(r"^\[([\d:]+)\] (?:round \d+\W+)?([a-z -]+)", printed, re.MULTILINE)
    starts = [0, *(pd.Timedelta(at).total_seconds() for at, _ in lines), seconds]
    names = ["loading", *(name.strip() for _, name in lines)]
    return pd.Series(np.diff(starts), names).groupby(level=0, sort=False).sum().round().to_dict()


@contextmanager
def _runs(case: Case) -> Iterator[Any]:
    """A function that runs `raysst rst` on the case's tables. Its first run finds no cache."""
    with tempfile.TemporaryDirectory() as scratch:
        tables = []
        for role, table in case.tables().items():
            table.to_csv(Path(scratch, f"{role}.csv"), index=False)
            tables.append(f"--{role}={scratch}/{role}.csv")

        def run(cache: str, **settings: Any) -> dict[str, float]:
            out = Path(tempfile.mkdtemp(dir=scratch))
            flags = [f"--set={key}={value}" for key, value in {**case.settings, **settings}.items()]
            command = ["-m", "raysst", "rst", *tables, f"--out={out}", *flags]
            with peak_memory() as peaks:
                seconds, printed = _python(*command, cache=Path(scratch, cache))
            scores = json.loads((out / "metrics.json").read_text())["scores"]
            points = {name: case.points(own) for name, own in scores.items()}
            print(cache, _profile(printed, seconds), flush=True)
            return {"seconds": seconds, "gib": peaks["children_gib"], **points}

        yield run


def _named(**runs: dict[str, float]) -> dict[str, float]:
    [flat] = pd.json_normalize(runs, sep="_").to_dict("records")
    return flat


def against_setfit(case: Case) -> dict[str, float]:
    command = ["-m", "benchmarks.set_fit", *case.flags, f"--steps={SETFIT_STEPS}"]
    seconds, printed = _python(*command)
    setfit = {"seconds": seconds, "points": json.loads(printed.splitlines()[-1])["points"]}
    with _runs(case) as run:
        frozen = run("cache", frozen=True)
    return _named(setfit=setfit, frozen=frozen) | {"ratio": frozen["seconds"] / seconds}


def default_rst(case: Case) -> dict[str, float]:
    published = estimated_seconds(case)
    with _runs(case) as run:
        plain, default = (
            run(name, tuning="every-round", **own)
            for name, own in (("plain", PLAIN), ("default", {}))
        )
    return _named(default=default, plain=plain, published={"seconds": published}) | {
        "to_plain": default["seconds"] / plain["seconds"],
        "published_to_default": published / default["seconds"],
    }


def second_frozen_run(case: Case) -> dict[str, float]:
    with _runs(case) as run:
        first, second = (run("cache", frozen=True)["seconds"] for _ in range(2))
    bare = _median_seconds("-c", BARE_RAY)
    return {"first": first, "second": second, "bare": bare, "ratio": second / bare}


def help_page(_: Case) -> dict[str, float]:
    ours, torch = _median_seconds("-m", "raysst", "--help"), _median_seconds("-c", "import torch")
    return {"help": ours, "import_torch": torch, "ratio": ours / torch}


def _median_seconds(*arguments: str) -> float:
    return median(_python(*arguments)[0] for _ in range(3))
