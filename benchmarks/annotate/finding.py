"""How much must be read to find 95% of a class, from its description alone."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import raysst
from benchmarks.names import classes_of
from benchmarks.tasks import Case

_CLASS, _COLUMNS, _TURN = "include", ["title", "abstract"], 10


def find(case: Case, model: str) -> dict[str, float]:
    """It reads on until it is told that it may stop, and has 95%."""
    pool, wanted = case.table("pool"), (case.table("pool-gold")["label"] == _CLASS).sum()
    given = {"classes": classes_of(case), "text_column": _COLUMNS, "seed": case.seed}
    hits, figures = list[bool](), {}
    with (
        tempfile.TemporaryDirectory() as out,
        raysst.annotate(pool, out, find=_CLASS, model=model, **given) as project,
    ):
        while (not figures or sum(hits) < 0.95 * wanted) and len(rows := project.next(_TURN)):
            project.label(answers := case.true_labels(rows["id"]))
            hits += list(answers == _CLASS)
            if not figures and project.status()["stop"]:
                figures = {"stop": 100 * len(hits) / len(pool), "recall": 100 * sum(hits) / wanted}
    return figures | {"read": _read(hits, wanted, len(pool))}


def asreview(case: Case, python: str) -> dict[str, float]:
    """It gets the description as a relevant record, and learns after as many rows as raysst."""
    rows = case.table("pool").merge(case.table("pool-gold"), on="id")
    rows["included"] = (rows["label"] == _CLASS).astype(int)
    asked = {"rows": rows[[*_COLUMNS, "included"]].to_dict("list"), "seed": case.seed}
    asked |= {"description": classes_of(case)[_CLASS], "turn": _TURN}
    script = [python, str(Path(__file__).with_name("with_asreview.py"))]
    said = subprocess.run(script, input=json.dumps(asked), text=True, stdout=subprocess.PIPE)
    said.check_returncode()
    return {"read": _read(json.loads(said.stdout), rows["included"].sum(), len(rows))}


def _read(hits: list[bool], wanted: int, rows: int) -> float:
    return 100 * (int(np.searchsorted(np.cumsum(hits), 0.95 * wanted)) + 1) / rows
