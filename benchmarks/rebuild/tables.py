"""A source's rows as the tables of a task. Every draw is seeded."""

import numpy as np
import pandas as pd

TEST_SHARE, CHANGED_SHARE = 0.3, 0.15


def tables_of(rows: pd.DataFrame, labeled_rows: int) -> dict[str, pd.DataFrame]:
    pool, test = _pool_and_test(rows)
    given = pool["noisy"] if "noisy" in pool else _changed(pool["label"])
    tables = {
        "pool": pool[["id", "text"]],
        "pool-gold": pool[["id", "label"]],
        "noisy": pool[["id", "text"]].assign(label=given).dropna(),
        "test": test[["text", "label"]],
    }
    if "votes" in pool:
        cast = [(r.id, r.text, *vote) for r in pool.itertuples() for vote in r.votes.items()]
        tables["votes"] = pd.DataFrame(cast, columns=["id", "text", "source", "label"])
    for seed in range(3):
        drawn = _labeled_sets(pool[["id", "text", "label"]], labeled_rows, seed)
        tables |= {f"{kind}-{seed}": own for kind, own in drawn.items()}
    return tables


def _pool_and_test(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each text stands once. One that is in both of the publisher's splits is a test row."""
    rows = rows.dropna(subset=["text", "label"]).sample(frac=1, random_state=0)
    rows = rows.assign(text=rows["text"].str.split().str.join(" ")).query("text != ''")
    if "test" not in rows:
        rows = rows.drop_duplicates("text")
        rows = rows.assign(test=np.arange(len(rows)) < TEST_SHARE * len(rows))
    rows = rows.sort_values("test", kind="stable").drop_duplicates("text", keep="last")
    pool = rows[~rows["test"]].reset_index(drop=True)
    return pool.assign(id=pool.index.map("p{:05}".format)), rows[rows["test"]]


def _changed(labels: pd.Series) -> pd.Series:
    """A share of the labels becomes another class, at random."""
    rng, (codes, names) = np.random.default_rng(0), labels.factorize(sort=True)
    moved = rng.permutation(len(codes)) < CHANGED_SHARE * len(codes)
    return pd.Series(names[(codes + moved * rng.integers(1, len(names), len(codes))) % len(names)])


def _labeled_sets(pool: pd.DataFrame, size: int, seed: int) -> dict[str, pd.DataFrame]:
    """Every class has a row in each."""
    pool = pool.sample(frac=1, random_state=seed + 1)
    place, shares = pool.groupby("label").cumcount(), pool["label"].value_counts(normalize=True)
    return {
        "random": pool[(np.arange(len(pool)) < size) | (place == 0)],
        "balanced": pool[place < max(1, size // len(shares))],
        "labeled": pool[place < pool["label"].map((size * shares).round().clip(lower=1))],
    }
