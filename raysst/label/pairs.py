"""Documents in, a table of noisily labeled sentence pairs out, as a Ray Data job."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from raysst.core.errors import InputError
from raysst.core.storage import StoragePath
from raysst.data.columns import ReadOptions, listing
from raysst.data.records import Reader
from raysst.data.sources import Part, Source, parts_of
from raysst.data.writers import check_target, escaping_formulas, write_table
from raysst.label.phrases import NEUTRAL, PairRules


@dataclass(frozen=True)
class PairCounts:
    found: dict[str, int]
    written: dict[str, int]


def _documents(part: Part, reading: ReadOptions, number: int) -> Iterator[pd.Series]:
    """Texts by name: a .txt file is one document, and so is each row of a table."""
    if part.suffix == ".txt":
        yield pd.Series({f"{number}": part.text(reading)})
    else:
        for records in Reader(reading, ("text",)).records(part):
            yield records["text"].rename(lambda row: f"{number}.{row}")


def label_pairs(
    source: Source,
    out: StoragePath,
    reading: ReadOptions,
    phrases: Mapping[str, Sequence[str]],
    seed: int,
    balance: bool = True,
    address: str | None = None,
) -> PairCounts:
    check_target(out)
    parts, rules = parts_of(source, "documents", reading), PairRules(phrases, seed)
    next(_documents(parts[0], reading, 1), None)  # a wrong column shows before Ray starts

    from raysst.engine.session import session
    from raysst.engine.shards import batches_of, read_parts

    def read(index: int) -> Iterator[pa.Table]:
        for texts in _documents(parts[index], reading, index + 1):
            if len(texts):
                yield pa.table({"name": texts.index.tolist(), "text": texts.tolist()})

    with session(address):
        documents = read_parts(parts, read).materialize()
        count = documents.count()
        documents = documents.repartition(max(1, min(count, 256)))
        pairs = documents.flat_map(lambda row: list(rules.pairs_in(row["name"], row["text"])))
        pairs = pairs.materialize()
        draws: dict[str, list[float]] = {label: [] for label in (*phrases, NEUTRAL)}
        with batches_of(pairs, batch_size=8192) as batches:
            for batch in batches:
                for label, draw in zip(batch["label"], batch["draw"], strict=True):
                    draws[label].append(draw)
        missing = [label for label, found in draws.items() if not found]
        if len(missing) >= len(draws) - 1 or (balance and missing):
            raise InputError(
                f"The documents hold no pair for: {listing(missing)}. "
                "Add documents, name other --phrases, or use --no-balance."
            )
        fewest = min(map(len, draws.values()))
        cuts = {k: np.sort(found)[fewest - 1] if balance else 1.0 for k, found in draws.items()}
        written: Counter[str] = Counter()

        def frames(shuffled: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            for frame in shuffled:
                kept = frame[frame["draw"] <= frame["label"].map(cuts)]
                written.update(kept["label"])
                yield kept[["id", "text", "text_pair", "label"]].astype("string")

        with batches_of(pairs.sort("draw"), batch_size=8192, batch_format="pandas") as shuffled:
            write_table(escaping_formulas(frames(shuffled), out), out)
    return PairCounts({k: len(found) for k, found in draws.items()}, {k: written[k] for k in draws})
