"""How time and memory grow with the rows, the sources and the labels. The encoder is tiny."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks.large import news_folder, pool_of, tiny_encoder
from benchmarks.measure import peak_memory, raysst_command, record, seconds_of


def run(method: str, table: pd.DataFrame, flags: list[Any], scratch: Path, **name: Any) -> None:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    table.to_parquet(folder / "pool.parquet")
    pool = ("--noisy" if method == "wct" else "--unlabeled", folder / "pool.parquet")
    command = (method, *pool, *flags, "--out", folder / "run")
    with peak_memory() as peaks:
        seconds = seconds_of(lambda: raysst_command(*command))
    record("scale", method=method, **name, seconds=seconds, gib=peaks["children_gib"])


def main(news: Path, scratch: Path) -> None:
    os.environ["RAYSST_CACHE"] = ""
    rng, bank = np.random.default_rng(0), news.with_name("banking77")
    flags = ["--labeled", news / "random-0.csv", "--model", tiny_encoder(news, scratch / "news")]
    for rows in (20_000, 200_000):
        run("rst", pd.concat(pool_of(news, rows)), flags, scratch, rows=rows)

    ids = np.repeat(np.arange(20_000), 5)
    votes = pd.concat(pool_of(news, 20_000, "noisy")).iloc[ids]
    votes["source"] = (ids + np.tile(rng.choice(1000, 5, replace=False), 20_000)) % 1000
    votes["label"] = votes["label"].mask(
        rng.random(len(ids)) < 0.2, rng.permutation(votes["label"])
    )
    run("wct", votes, flags, scratch, rows=20_000, sources=1000)

    flags = ["--labeled", bank / "random-0.csv", "--model", tiny_encoder(bank, scratch / "bank")]
    for rows in (20_000, 200_000):
        run("wct", pd.concat(pool_of(bank, rows, "noisy")), flags, scratch, rows=rows)

    rows = _tagged(news, 100_000, 500)
    flags = ["--model", scratch / "news" / "tiny"]
    for role, part in {"labeled": rows[:2000], "dev": rows[2000:3000]}.items():
        part.to_parquet(scratch / f"{role}.parquet")
        flags += [f"--{role}", scratch / f"{role}.parquet"]
    run("rst", rows.drop(columns="label"), flags, scratch, rows=len(rows), labels=500)
    run("wct", rows, flags, scratch, rows=len(rows), labels=500)


def _tagged(news: Path, rows: int, labels: int) -> pd.DataFrame:
    """A row's labels are those of some common words that it holds."""
    table = pd.concat(pool_of(news, rows), ignore_index=True)
    words = CountVectorizer(max_features=labels, stop_words="english", token_pattern="[a-z]{5,}")
    held, names = words.fit_transform(table["text"]).tolil().rows, words.get_feature_names_out()
    return table.assign(label=[list(names[row]) or ["none"] for row in held])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(news_folder(__doc__), Path(folder))
