"""`raysst predict` beside sentence-transformers on the same folder, each as a whole command."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import pandas as pd
from sklearn.metrics import f1_score

from benchmarks.measure import raysst_command, seconds_of
from benchmarks.tasks import Case

PEER = """
import json, sys, pandas
from sentence_transformers import SentenceTransformer
model, table = SentenceTransformer(sys.argv[1], device="cpu"), pandas.read_csv(sys.argv[2])
favour = json.load(open(f"{sys.argv[1]}/raysst.json")).get("favour") or 1
logits = model.encode(table["text"].tolist(), convert_to_tensor=True)
codes = (logits.softmax(-1).numpy() * favour).argmax(1)
table["predicted"] = [model[0].auto_model.config.id2label[code] for code in codes]
table.to_csv(sys.argv[3], index=False)
"""


def unseen(case: Case) -> pd.DataFrame:
    """The test rows, and the pool's rows that the run was not given."""
    pool = case.table("pool").merge(case.table("pool-gold"), on="id")
    rest = pool[~pool["id"].isin(case.tables()["unlabeled"]["id"])]
    return pd.concat([case.table("test"), rest])[["text", "label"]]


def many_rows(case: Case, run: Path) -> dict[str, float]:
    """A task with fewer rows repeats them. Neither side looks for repeats."""
    new = unseen(case)[:10_000]
    rows = pd.concat([new] * (10_000 // len(new) + 1))[:10_000]
    (ours, fast), (theirs, exact) = _timed(run, rows, "--fast"), _timed(run, rows, None)
    fast, exact = fast[: len(new)], exact[: len(new)]
    scores = [100 * f1_score(new["label"], said, average="macro") for said in (fast, exact)]
    return {
        "fast": ours,
        "peer": theirs,
        "ratio": theirs / ours,
        "rows": len(new),
        "agreement": 100 * float((fast == exact).mean()),
        "points_lost": scores[1] - scores[0],
    }


def one_row(case: Case, run: Path) -> dict[str, float]:
    row = case.table("test")[:1]
    ours, theirs = (median(_timed(run, row, how)[0] for _ in range(3)) for how in ("", None))
    return {"predict": ours, "peer": theirs, "ratio": ours / theirs}


def _timed(run: Path, rows: pd.DataFrame, flag: str | None) -> tuple[float, pd.Series]:
    """The seconds and the predictions. With no `flag`, not even an empty one, the peer's."""
    with tempfile.TemporaryDirectory() as folder:
        source, out = f"{folder}/in.csv", f"{folder}/out.csv"
        rows[["text"]].to_csv(source, index=False)
        peer = [sys.executable, "-c", PEER, run / "model", source, out]
        seconds = seconds_of(
            lambda: (
                subprocess.run(peer, check=True, capture_output=True)
                if flag is None
                else raysst_command("predict", run, source, "--out", out, *flag.split())
            )
        )
        return seconds, pd.read_csv(out, dtype=str)["predicted"]
