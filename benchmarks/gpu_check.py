"""Check a real GPU in five minutes, from the source tree, with no Ray and no network.

It trains RST and WCT with each tuning, and with several labels a row. With tuning=once, RST takes
the default path: a teacher, students, and shared lower layers. It compares each saved model's
predictions on the GPU with the CPU's, and times `benchmarks.gpu`. A failed step stops no other.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd
import torch

import raysst
from benchmarks import gpu
from raysst.cli import main as command
from raysst.predict.devices import best_device
from tests import topics
from tests.tiny import save_tiny_encoder

TUNINGS = ("none", "once", "every-round")
COMPARED = 256  # rows
EXACT, FAST = 1e-3, 0.1  # the most by which a probability may differ from the CPU's


def made_up_tables(several: bool = False) -> dict[str, pd.DataFrame]:
    table, noisy = (topics.tagged, topics.flipped) if several else (topics.table, topics.corrupted)
    pool = table(600, 1)
    return {
        "labeled": table(90, 0).drop(columns="id"),
        "unlabeled": pool.drop(columns="label"),
        "noisy": noisy(pool),
        "test": table(COMPARED, 2),
    }


def tables_in(folder: Path) -> dict[str, pd.DataFrame]:
    roles = ("labeled", "unlabeled", "noisy", "test")
    return {role: pd.read_csv(folder / f"{role}.csv", dtype=str, na_filter=False) for role in roles}


def train(method: str, tables: dict[str, pd.DataFrame], out: Path, **settings: str) -> str:
    unused = "noisy" if method == "rst" else "unlabeled"
    used = {role: table for role, table in tables.items() if role != unused}
    run = getattr(raysst, method)(**used, **settings, out=out, engine="local")
    score = run.metrics["scores"][method]["macro_f1"]
    assert score > 1.2 / len(run.labels), f"macro-F1 {score:.3f} is no better than a guess"
    return f"macro-F1 {score:.3f}"


def predicted(run: Path, texts: Path, *flags: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "predicted.parquet")
        try:
            command(["predict", str(run), str(texts), f"--out={out}", "--probabilities", *flags])
        except SystemExit as ended:
            assert not ended.code, f"predict exited with {ended.code}"
        return pd.read_parquet(out)


def compare(run: Path, texts: Path) -> str:
    expected = predicted(run, texts, "--gpus=0")
    exact, fast = predicted(run, texts), predicted(run, texts, "--fast")
    names = expected.filter(regex="^p_").columns
    gaps = [float((found[names] - expected[names]).abs().max(axis=None)) for found in (exact, fast)]
    changed = int((fast["predicted"].map(str) != expected["predicted"].map(str)).sum())
    found = f"differs by {gaps[0]:.1e}; fast by {gaps[1]:.1e}, in {changed} labels"
    assert gaps[0] < EXACT and gaps[1] < FAST and changed <= len(fast) // 100, found
    return found


def timed(path: str, folder: Path, rows: int) -> str:
    if not folder.exists():
        gpu.save_random_bert(folder)
    figures = gpu.measure(path, str(folder), rows)
    return ", ".join(f"{name} {value:,.2f}" for name, value in figures.items())


def device_name() -> str:
    device = best_device()
    assert device.type != "cpu", "raysst finds no GPU that this torch can use"
    name = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    return f"{name}, torch {torch.__version__}"


def attempt(name: str, work: Callable[[], str]) -> dict[str, object]:
    start = time.perf_counter()
    try:
        result, found = "ok", work()
    except Exception as error:
        traceback.print_exc()
        result, found = "FAILED", f"{type(error).__name__}: {error}".splitlines()[0][:120]
    row = {"step": name, "result": result, "seconds": round(time.perf_counter() - start)}
    print(*row.values(), found, sep="  ", file=sys.stderr, flush=True)
    return row | {"found": found}


def check(flags: argparse.Namespace, scratch: Path) -> pd.DataFrame:
    one, several = tables_in(flags.data) if flags.data else made_up_tables(), made_up_tables(True)
    words = [text for table in (*one.values(), *several.values()) for text in table["text"]]
    model = flags.model or str(save_tiny_encoder(scratch / "encoder", words, width=128, layers=6))
    teacher = flags.teacher or str(save_tiny_encoder(scratch / "teacher", words[::-1], width=192))
    cases = [(f"tuning={tuning}", tuning, one) for tuning in flags.tunings]
    steps: dict[str, Callable[[], str]] = {"device": device_name}
    for case, tuning, tables in [*cases, ("several labels", "once", several)]:
        texts = scratch / f"{case}.parquet"
        tables["test"].drop(columns="label").head(COMPARED).to_parquet(texts)
        for method in ("rst", "wct"):
            name, out = f"{method}, {case}", scratch / f"{method}, {case}"
            taught = {"teacher": teacher} if (method, tuning) == ("rst", "once") else {}
            settings = {"model": model, "tuning": tuning} | taught
            steps[f"{name}: train"] = partial(train, method, tables, out, **settings)
            steps[f"{name}: predict"] = partial(compare, out, texts)
    for path in flags.paths:
        steps[f"speed, {path}"] = partial(timed, path, scratch / "bert", flags.rows)
    return pd.DataFrame([attempt(name, work) for name, work in steps.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="An encoder's folder. Default: a small random one.")
    parser.add_argument("--teacher", help="RST's teacher, likewise.")
    parser.add_argument(
        "--data",
        type=Path,
        help="A folder with labeled.csv, unlabeled.csv, noisy.csv and test.csv. Default: made up.",
    )
    parser.add_argument("--tunings", nargs="*", choices=TUNINGS, default=TUNINGS)
    parser.add_argument("--paths", nargs="*", choices=list(gpu.PATHS), default=["plain", "default"])
    parser.add_argument("--rows", type=int, default=4096, help="That each of --paths is timed on.")
    given = parser.parse_args()
    os.environ["RAYSST_CACHE"] = ""
    # A GPU machine's image may hold a torch from before this function.
    vars(torch.cpu).setdefault("get_capabilities", dict)
    with tempfile.TemporaryDirectory() as folder:
        table = check(given, Path(folder))
    print(table.to_string(index=False))
    sys.exit(int((table["result"] != "ok").any()))
