"""The page's server on a large pool that is encoded, as a whole command."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import requests

import raysst
from benchmarks.measure import peak_memory
from benchmarks.names import classes_of
from benchmarks.tasks import Case


def at_scale(case: Case, rows: int) -> dict[str, float]:
    """A row is one of the task's texts, and three words of others. 400 rows are labeled."""
    gold, rng = case.table("pool").merge(case.table("pool-gold")), np.random.default_rng(0)
    words, pool = (
        gold["text"].str.split().explode(),
        gold.sample(rows, replace=True, random_state=0),
    )
    pool["text"] += [" " + " ".join(more) for more in rng.choice(words.unique(), (rows, 3))]
    pool["id"] = list(map(str, range(rows)))
    truth = pool.set_index("id")["label"]
    with tempfile.TemporaryDirectory() as scratch:
        pool[["id", "text"]].to_csv(table := Path(scratch, "pool.csv"), index=False)
        with raysst.annotate(
            table, Path(scratch, "out"), classes=list(classes_of(case))
        ) as project:
            for _ in range(4):
                project.label(truth[project.next(100)["id"]])
        with peak_memory() as peaks, _server(table, Path(scratch, "out")) as (ask, restart):
            nexts, models = [], []
            for turn in range(11):
                for _ in range(5):
                    began = time.perf_counter()
                    row = ask("next", who="a")
                    nexts.append(time.perf_counter() - began)
                    ask("answer", id=row["id"], label=[truth[row["id"]]])
                began = time.perf_counter()
                while ask("status")["learned"] < 405 + 5 * turn:
                    asked = time.perf_counter()
                    ask("next", who="a")  # while the model learns
                    nexts.append(time.perf_counter() - asked)
                    time.sleep(0.1)
                models.append(time.perf_counter() - began)
    median, slow = 1000 * np.percentile(nexts, [50, 95])
    times = {"restart": restart, "first_model": models[0], "model": float(np.median(models[1:]))}
    return times | {"next_ms": median, "next_ms_95": slow, "gib": peaks["children_gib"]}


@contextmanager
def _server(table: Path, out: Path) -> Iterator[tuple[Any, float]]:
    """A function that asks it, and the seconds to its first text."""
    command = [sys.executable, "-m", "raysst", "annotate", str(table), f"--out={out}", "--port=0"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, session = server.stdout.readline().split()[-1], requests.Session()

            def ask(path: str, **body: Any) -> Any:
                return session.request("POST" if body else "GET", f"{url}/{path}", json=body).json()

            ask("next", who="a")
            yield ask, time.perf_counter() - began
        finally:
            server.terminate()
