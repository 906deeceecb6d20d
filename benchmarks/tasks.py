"""The public tasks: a folder each, laid out as docs/benchmarks.md describes."""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from raysst.cli.flags import assignments
from raysst.train.plan import Plan, resolve

_NOISY = ["ag-news", "banking77", "crisis", "dynasent", "sms", "trec", "yelp"]
TASKS = {"rst": sorted([*_NOISY, "ade", "amazon", "youtube"]), "wct": _NOISY}
SEVERAL = ["emotions", "intents", "reuters"]  # labels a row
SETS = [f"{kind}-{draw}" for kind in ("random", "balanced") for draw in range(3)]
CUTS = {"ade": 4000, "ag-news": 2000, "amazon": 1200, "banking77": 5000, "yelp": 1200}
"""The pool rows of `--cut`, which also scores 1,000 rows at most."""

_NOISE_SEED = 99  # with the cuts' own, they would keep or drop just the changed rows


@dataclass(frozen=True)
class Case:
    """One method on one labeled set of one task."""

    folder: Path
    method: str
    labeled_set: str  # a table's name, such as "random-0". "start-0" or "draw-0" is only a seed
    settings: Mapping[str, Any]
    pool_rows: int | None = None  # a seeded cut
    scored_rows: int | None = None
    labeled_rows: int | None = None
    held_out: bool = False  # score a fifth of the pool, which training then leaves out

    @property
    def name(self) -> dict[str, Any]:
        where = {"task": self.folder.name, "set": self.labeled_set}
        return where | {"method": self.method, "settings": {**self.settings, **self._cuts}}

    @property
    def seed(self) -> int:
        return int(self.labeled_set.partition("-")[2] or 0)

    @property
    def several(self) -> bool:
        return self.folder.name in SEVERAL

    @property
    def columns(self) -> dict[str, list[str]]:
        return {"text_column": ["title", "body"]} if self.folder.name == "reuters" else {}

    @property
    def _has_table(self) -> bool:
        return not self.labeled_set.startswith(("none", "start", "draw"))

    @property
    def _cuts(self) -> dict[str, Any]:
        keys = ("pool_rows", "scored_rows", "labeled_rows", "held_out")
        return {key: vars(self)[key] for key in keys if vars(self)[key]}

    def table(self, name: str) -> pd.DataFrame:
        if name == "noisy" and self.folder.name == "sms":  # a skewed pool, with a tenth changed
            gold = self.table("pool").merge(self.table("pool-gold"), on="id")
            changed = gold.sample(frac=0.1, random_state=_NOISE_SEED).index
            gold.loc[changed, "label"] = gold["label"].map({"ham": "spam", "spam": "ham"})
            return gold
        if name == "noisy" and self.folder.name == "airline":  # a fifth are drawn anew
            gold = self.table("pool").merge(self.table("pool-gold"), on="id")
            changed = gold.sample(frac=0.2, random_state=_NOISE_SEED).index
            gold.loc[changed, "label"] = (
                gold["label"].sample(len(changed), random_state=1).to_numpy()
            )
            return gold
        if name == "noisy" and self.folder.name in SEVERAL:
            return _flipped(self.table("pool").merge(self.table("pool-gold"), on="id"))
        if name.startswith("random") and self.folder.name == "emotions":  # it has no such sets
            name = name.replace("random", "labeled")
        return pd.read_csv(self.folder / f"{name}.csv", dtype=str, na_filter=False)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables by role."""
        role, pool = ("noisy", "noisy") if self.method == "wct" else ("unlabeled", "pool")
        rows, scored = self.table(pool), self.table("test")
        labeled = self.table(self.labeled_set) if self._has_table else rows[:0]
        if (more := (self.labeled_rows or 0) - len(labeled)) > 0:
            gold = self.table("pool").merge(self.table("pool-gold"), on="id")
            labeled = pd.concat([labeled, _cut(gold[~gold["text"].isin(labeled["text"])], more)])
        if self.held_out:
            gold = self.table("pool").merge(self.table("pool-gold"), on="id")
            scored = gold.sample(frac=0.2, random_state=0)
            rows = rows[~rows["id"].isin(scored["id"])]
            text = self.columns.get("text_column", ["text"])[0]
            scored = scored[~scored[text].isin(labeled[text])]
        tables = {"labeled": _cut(labeled, self.labeled_rows)} if len(labeled) else {}
        return tables | {role: _cut(rows, self.pool_rows), "test": _cut(scored, self.scored_rows)}

    def plan(self, **more: Any) -> Plan:
        return resolve(self.method, {**self.tables(), **self.columns, **self.settings, **more})

    def true_labels(self, ids: pd.Series) -> pd.Series:
        return self.table("pool-gold").set_index("id")["label"][ids]

    def points(self, scores: Mapping[str, Any]) -> float:
        if self.folder.name == "ade":
            return 100 * float(scores["per_class"]["adverse"]["f1"])
        return 100 * float(scores["macro_f1"])


def _flipped(gold: pd.DataFrame) -> pd.DataFrame:
    """Changes a tenth as many labels as there are: half are dropped, and half added."""
    labels, rng = gold["label"].str.get_dummies(","), np.random.default_rng(0)
    present = labels.to_numpy(bool, copy=True)
    for kind in (np.flatnonzero(present), np.flatnonzero(~present)):
        present.flat[rng.choice(kind, labels.to_numpy().sum() // 20, replace=False)] ^= True
    return gold.assign(label=[",".join(labels.columns[row]) or "none" for row in present])


def _cut(table: pd.DataFrame, rows: int | None) -> pd.DataFrame:
    return table if rows is None or rows >= len(table) else table.sample(rows, random_state=0)


def parser_of(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the tasks")
    parser.add_argument("method", choices=list(TASKS))
    parser.add_argument("--tasks", nargs="+", help="default: all that the method applies to")
    parser.add_argument("--labeled-sets", nargs="+", default=SETS)
    parser.add_argument("--frozen", action="store_true")
    parser.add_argument("--teachers", nargs="+", help="in place of the default's")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    parser.add_argument("--pool-rows", type=int, help="cut the pool to this many rows")
    parser.add_argument("--scored-rows", type=int, help="cut the scored table likewise")
    parser.add_argument(
        "--labeled-rows", type=int, help="cut the labeled one, or fill it from the pool"
    )
    parser.add_argument("--cut", action="store_true", help="the cuts that fit two slow cores")
    parser.add_argument("--held-out", action="store_true", help="score pool rows, not the test")
    return parser


def cases(description: str | None) -> Iterator[Case]:
    """The cases that the command line asks for."""
    return cases_in(parser_of(description).parse_args())


def cases_in(flags: argparse.Namespace) -> Iterator[Case]:
    settings = {"frozen": flags.frozen, **assignments("--set", flags.set)}
    settings |= {"teacher": flags.teachers} if flags.teachers else {}
    for task in flags.tasks or TASKS[flags.method]:
        sizes = (CUTS.get(task), 1000) if flags.cut else (flags.pool_rows, flags.scored_rows)
        cuts = (*sizes, flags.labeled_rows, flags.held_out)
        for labeled_set in flags.labeled_sets:
            if "balanced" not in labeled_set or (flags.data / task / "balanced-0.csv").exists():
                yield Case(flags.data / task, flags.method, labeled_set, settings, *cuts)
