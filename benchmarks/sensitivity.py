"""A frozen sweep of ag-news, one setting at a time, scored on a fifth of the pool."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.large import news_folder
from raysst.cli import main

VARIED = {
    "lambda": "0,0.15,0.3,0.6,0.9",
    "temperature": "1,2,4,8",
    "classifiers": "1,2,3,4",
    "sample": "0.3,0.5,0.7,0.9,1",
}

if __name__ == "__main__":
    news = news_folder(__doc__)
    pool = pd.read_csv(news / "pool.csv")
    dev = pool.sample(frac=0.2, random_state=0).merge(pd.read_csv(news / "pool-gold.csv"), on="id")
    with tempfile.TemporaryDirectory() as scratch:
        # raysst itself keeps the dev texts out of the pool.
        dev.to_csv(Path(scratch, "dev.csv"), index=False)
        tables = [f"--labeled={news}/labeled-0.csv", f"--unlabeled={news}/pool.csv"]
        tables.append(f"--config={Path(__file__).with_name('minilm.yaml')}")
        tables += ["--set=pool_c=0.3", "--set=closing_c=0.5", "--set=pool_share=0.9"]
        search = ["--search=axes", "--no-asha", *(f"--vary={k}={v}" for k, v in VARIED.items())]
        out = "--out=results/sensitivity"
        main(["sweep", "--frozen", *tables, f"--dev={scratch}/dev.csv", *search, out])
