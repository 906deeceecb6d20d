"""Clocks, memory, and a results file that grows as figures come."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil


def record(name: str, **figures: Any) -> None:
    """Print one result, and add it to results/NAME.jsonl."""
    line = json.dumps({k: round(v, 2) if isinstance(v, float) else v for k, v in figures.items()})
    Path("results").mkdir(exist_ok=True)
    with Path("results", f"{name}.jsonl").open("a") as file:
        print(line, file=file)
    print(line, flush=True)


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def matmul_rate(device: Any = "cpu", dtype: Any = None) -> float:
    """Operations a second in a product of two square matrices, by raysst's kernel: best of five."""
    import torch

    from raysst.predict import kernels

    side = 2048 if str(device) == "cpu" else 8192
    square = torch.randn(side, side, device=device, dtype=dtype)
    layer = torch.nn.Linear(side, side, device=device, dtype=dtype)
    quick = str(device) == "cpu" and kernels.has_onednn(dtype)
    product = kernels.onednn_linear(layer, dtype) if quick else layer
    with torch.inference_mode():
        return 2 * side**3 / min(seconds_of(lambda: product(square)[0, 0].item()) for _ in range(5))


@contextmanager
def peak_memory() -> Iterator[dict[str, float]]:
    """Peaks in GiB, read each second: of this process, of its descendants, and of them all.

    Processes are summed by proportional size, so shared pages count once. Linux only.
    """
    peaks = dict.fromkeys(("driver_gib", "children_gib", "all_gib"), 0.0)
    done, driver = threading.Event(), psutil.Process()

    def watch() -> None:
        while not done.wait(1):
            total = 0
            for process in driver.children(recursive=True):
                with suppress(psutil.Error):
                    total += process.memory_full_info().pss
            peaks["children_gib"] = max(peaks["children_gib"], total / 2**30)
            total += driver.memory_full_info().pss
            peaks["all_gib"] = max(peaks["all_gib"], total / 2**30)
            peaks["driver_gib"] = max(peaks["driver_gib"], driver.memory_info().rss / 2**30)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()


def raysst_command(*arguments: object, tree: Path | None = None) -> None:
    """A whole command, in a new process. `tree` is another checkout to take raysst from."""
    command = [sys.executable, "-m", "raysst", *map(str, arguments)]
    environment = os.environ | ({"PYTHONPATH": str(tree.absolute())} if tree else {})
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, cwd=tree, env=environment)
