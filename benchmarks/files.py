"""`check` against pandas on a million rows, and the memory of `predict` as its input grows."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.large import news_folder, pool_of, tiny_encoder
from benchmarks.measure import record

# Linux hands a parent's peak memory down through fork, so a small process does the measuring.
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments: object) -> tuple[float, float]:
    """A command's seconds and its peak memory in GiB."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _MEASURED, sys.executable, *map(str, arguments)]
    kibibytes = int(subprocess.check_output(command))
    return time.perf_counter() - start, kibibytes / 2**20


def main(news: Path, scratch: Path) -> None:
    os.environ["RAYSST_CACHE"] = ""
    small, large, run = scratch / "small.csv", scratch / "large.csv", scratch / "run"
    for path, rows in ((small, 100_000), (large, 1_000_000)):
        for index, frame in enumerate(pool_of(news, rows)):
            frame.to_csv(path, mode="a", header=index == 0, index=False)
    given = ("--labeled", news / "labeled-0.csv", "--model", tiny_encoder(news, scratch))

    commands = (
        ("-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", large),
        ("-m", "raysst", "check", *given, "--unlabeled", large),
    )
    turns = [[python(*command)[0] for command in commands] for _ in range(5)]
    pandas, check = map(median, zip(*turns, strict=True))
    record("files", pandas_seconds=pandas, check_seconds=check, ratio=check / pandas)

    quickly = ("--unlabeled", news / "pool.csv", "--frozen", "--set", "engine=local")
    python("-m", "raysst", "rst", *given, *quickly, "--out", run)
    (_, few), (seconds, many) = (
        python("-m", "raysst", "predict", run, path, "--out", f"{path}.out.csv")
        for path in (small, large)
    )
    record("files", small_gib=few, large_gib=many, ratio=many / few, large_seconds=seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(news_folder(__doc__), Path(folder))
