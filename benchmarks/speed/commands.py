"""Whole commands, each in a new process, from its start to its exit."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.measure import peak_memory, raysst_command, seconds_of
from benchmarks.tasks import Case


def default_run(case: Case, tree: Path | None = None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        return _cost(case, Path(scratch), "run", "", tree)


def run_and_predict(case: Case, tree: Path | None = None) -> dict[str, float]:
    """Also the seconds that its model takes for the test rows, and its score on them."""
    with tempfile.TemporaryDirectory() as scratch:
        figures = _cost(case, folder := Path(scratch), "run", "", tree)
        for name, flags in {"fast": ["--fast"], "predict": []}.items():
            files = folder / "run", folder / "test.csv", "--out", folder / f"{name}.csv"
            figures[name] = seconds_of(
                partial(raysst_command, "predict", *files, *flags, tree=tree)
            )
        rows = pd.read_csv(folder / "predict.csv", dtype=str, na_filter=False)
    present = rows["label"].unique()
    score = f1_score(rows["label"], rows["predicted"], labels=present, average="macro")
    return figures | {"macro_f1": 100 * float(score)}


def second_frozen_run(case: Case, tree: Path | None = None) -> dict[str, float]:
    """The second has other labels, and finds the pool's features cached."""
    with tempfile.TemporaryDirectory() as scratch:
        first, second = (
            _cost(
                replace(case, labeled_set=name),
                Path(scratch),
                name,
                f"{scratch}/cache",
                tree,
                "--frozen",
            )
            for name in ("random-0", "random-1")
        )
    return second | {"first": first["seconds"]}


def _cost(
    case: Case, folder: Path, out: str, cache: str, tree: Path | None, *more: str
) -> dict[str, float]:
    """The seconds, and the peak memory of all the command's processes. There are no test rows."""
    os.environ["RAYSST_CACHE"] = cache
    flags = [f"--set={key}={value}" for key, value in case.settings.items() if key != "frozen"]
    for role, table in case.tables().items():
        table.to_csv(folder / f"{role}.csv", index=False)
        flags += [f"--{role}={folder}/{role}.csv"] * (role != "test")
    command = partial(raysst_command, case.method, *flags, *more, "--out", folder / out, tree=tree)
    with peak_memory() as peaks:
        return {"seconds": seconds_of(command), "gib": peaks["children_gib"]}


def help_page(_: Case) -> dict[str, float]:
    ours, torch = _median_seconds("-m", "raysst", "--help"), _median_seconds("-c", "import torch")
    return {"help": ours, "import_torch": torch, "ratio": ours / torch}


def _median_seconds(*arguments: str) -> float:
    run = partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)
    return median(seconds_of(run) for _ in range(3))
