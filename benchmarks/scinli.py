"""WCT on sentence pairs: one clean half of SciNLI, and the other with 15% of its labels changed."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import raysst
from benchmarks.measure import Timeline, peak_memory, record

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the tasks")
    folder = parser.parse_args().data / "scinli"
    noisy = pd.read_csv(folder / "train_2.tsv", sep="\t", dtype=str, na_filter=False)
    codes, names = pd.factorize(noisy["label"])
    rng = np.random.default_rng(0)
    changed = rng.choice(len(noisy), round(0.15 * len(noisy)), replace=False)
    codes[changed] += rng.integers(1, len(names), len(changed))
    with peak_memory() as peaks:
        timeline = Timeline()
        run = raysst.wct(
            folder / "train_1.tsv",
            noisy.assign(label=names[codes % len(names)]),
            test=folder / "test.jsonl",
            config=Path(__file__).with_name("minilm.yaml"),
            text_column="sentence1",
            pair_column="sentence2",
        )
    scores = {name: 100 * own["macro_f1"] for name, own in run.metrics["scores"].items()}
    record("scinli", **scores, verdict=run.verdict, seconds=timeline.now(), **peaks)
