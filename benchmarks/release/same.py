"""Whether every method gives a release's probabilities, bit for bit. Exits 1 if one does not."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.release import ROOT, checked_out, python_in
from tests import topics
from tests.tiny import save_tiny_encoder


def differences(commit: str, folder: Path) -> dict[str, float]:
    pool = topics.table(150, 1)
    topics.table(45, 0).to_csv(folder / "labeled.csv", index=False)
    pool.drop(columns="label").to_csv(folder / "unlabeled.csv", index=False)
    topics.corrupted(pool).to_csv(folder / "noisy.csv", index=False)
    topics.table(60, 2).to_csv(folder / "test.csv", index=False)
    save_tiny_encoder(folder / "model", topics.WORDS)
    script = Path(__file__).with_name("predictions.py")
    with checked_out(commit) as release:
        python_in(release, script, folder, "release")
    python_in(ROOT, script, folder, "now")
    before, now = (np.load(folder / f"{tree}.npz") for tree in ("release", "now"))
    return {k: float(np.abs(now[k] - before[k.replace(", ray", ", local")]).max()) for k in now}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    os.environ.update(RAYSST_CACHE="", OMP_NUM_THREADS="1", RAY_worker_niceness="0")
    with tempfile.TemporaryDirectory() as scratch:
        found = differences(parser.parse_args().commit, Path(scratch))
    for name, difference in found.items():
        print(f"{name}: {f'differs by {difference:.2g}' if difference else 'the same'}")
    sys.exit(any(found.values()))
