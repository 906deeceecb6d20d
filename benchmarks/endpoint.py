"""`raysst label` on a stand-in that answers in 200 ms: its rate, and its memory as it goes."""

import argparse
import subprocess
import sys
import tempfile
import time

import pandas as pd
import psutil

from benchmarks.measure import record
from tests.stand_in import completion, stand_in


def measure(rows: int, seconds: float, at_once: int, folder: str) -> dict[str, float]:
    texts = [f"Ticket {row}. {'The parcel is late. ' * 10}" for row in range(rows)]
    pd.DataFrame({"text": texts}).to_csv(f"{folder}/pool.csv", index=False)
    with stand_in(lambda *_: completion('{"label": "late"}'), seconds) as server:
        flags = "--classes=late,lost", f"--endpoint={server.url}", f"--concurrency={at_once}"
        command = ["label", f"{folder}/pool.csv", *flags, "--model=m", f"--out={folder}/out.csv"]
        began, memory = time.perf_counter(), {}
        process = psutil.Popen(
            [sys.executable, "-m", "raysst", *command], stdout=subprocess.DEVNULL
        )
        while process.poll() is None:
            if tenth := min(9, 10 * len(server.asked) // rows):
                memory.setdefault(tenth, process.memory_info().rss / 2**20)
            time.sleep(0.2)
    assert process.returncode == 0 and len(server.asked) == rows
    rate = rows / (time.perf_counter() - began)
    return {"rate": rate, "mib_at_a_tenth": memory[min(memory)], "mib_at_nine": memory[max(memory)]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--seconds", type=float, default=0.2, help="that an answer takes")
    parser.add_argument("--at-once", type=int, default=32)
    given = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        record("endpoint", **given, **measure(**given, folder=scratch))
