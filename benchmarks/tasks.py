"""The public tasks: a folder each, laid out as docs/benchmarks.md describes."""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import roc_auc_score

from raysst.cli.flags import assignments
from raysst.config import Plan, resolve

TASKS = {
    "rst": ["ag-news", "ade", "amazon", "banking77", "dynasent", "trec", "yelp"],
    "wct": ["ag-news", "banking77", "dynasent", "trec", "yelp"],
}


@dataclass(frozen=True)
class Case:
    """One method on one labeled set of one task."""

    folder: Path
    method: str
    labeled_set: int
    settings: Mapping[str, Any]

    @property
    def name(self) -> dict[str, Any]:
        where = {"task": self.folder.name, "set": self.labeled_set}
        return where | {"method": self.method, "settings": self.settings}

    def plan(self, **more: Any) -> Plan:
        role, pool = ("noisy", "noisy.csv") if self.method == "wct" else ("unlabeled", "pool.csv")
        files = {"labeled": f"labeled-{self.labeled_set}.csv", role: pool, "test": "test.csv"}
        tables = {role: self.folder / name for role, name in files.items()}
        return resolve(self.method, {**tables, **self.settings, **more})

    def points(self, scores: Mapping[str, Any]) -> float:
        if self.folder.name == "ade":
            return 100 * float(scores["per_class"]["adverse"]["f1"])
        return 100 * float(scores["macro_f1"])

    def auroc(self, ids: pd.Series, confidence: Any) -> float:
        """How well low confidence finds the wrong labels."""
        noisy, gold = (
            pd.read_csv(self.folder / name, dtype=str, na_filter=False).set_index("id")["label"]
            for name in ("noisy.csv", "pool-gold.csv")
        )
        return 100 * float(roc_auc_score(noisy[ids] != gold[ids], -confidence))


def cases(description: str | None) -> Iterator[Case]:
    """The cases that the command line asks for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds the tasks")
    parser.add_argument("method", choices=list(TASKS))
    parser.add_argument("--tasks", nargs="+", help="default: all that the method applies to")
    parser.add_argument("--labeled-sets", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--frozen", action="store_true")
    parser.add_argument("--set", action="append", metavar="KEY=VALUE")
    flags = parser.parse_args()
    settings = {"frozen": flags.frozen, **assignments("--set", flags.set)}
    for task in flags.tasks or TASKS[flags.method]:
        for labeled_set in flags.labeled_sets:
            yield Case(flags.data / task, flags.method, labeled_set, settings)
