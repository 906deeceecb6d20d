"""Large pools and a tiny encoder, made from ag-news, for benchmarks that time all but the model."""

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


def tiny_encoder(news: Path, scratch: Path) -> Path:
    return save_tiny_encoder(scratch / "tiny", pd.read_csv(news / "pool.csv")["text"].tolist())


def pool_of(news: Path, rows: int) -> Iterator[pd.DataFrame]:
    """Distinct rows, 50,000 at a time: the pool's texts over and over, each with its number."""
    texts = pd.read_csv(news / "pool.csv")["text"]
    for start in range(0, rows, 50_000):
        ids = pd.Series(np.arange(start, min(rows, start + 50_000)))
        repeated = texts.take(ids % len(texts)).reset_index(drop=True)
        yield pd.DataFrame({"id": ids, "text": repeated + " " + ids.astype(str)})
