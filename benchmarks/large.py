"""Large pools and a tiny encoder, for benchmarks that time all but the model."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from tests.tiny import save_tiny_encoder


def news_folder(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the tasks")
    return Path(parser.parse_args().data, "ag-news")


def tiny_encoder(task: Path, scratch: Path) -> Path:
    return save_tiny_encoder(scratch / "tiny", pd.read_csv(task / "pool.csv")["text"].tolist())


def pool_of(task: Path, rows: int, name: str = "pool") -> Iterator[pd.DataFrame]:
    """Distinct rows, 50,000 at a time: a table's own over and over, each text with its number."""
    table = pd.read_csv(task / f"{name}.csv")
    for start in range(0, rows, 50_000):
        ids = pd.Series(np.arange(start, min(rows, start + 50_000)))
        repeated = table.take(ids % len(table)).reset_index(drop=True)
        yield repeated.assign(id=ids, text=repeated["text"] + " " + ids.astype(str))
