"""Run each case's draws, and print the table. A draw that results/ holds is not run again."""

import argparse
import json
import logging
import os
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from benchmarks.honesty.cases import CASES, CORRECTED
from benchmarks.honesty.features import cached_encoder
from benchmarks.honesty.measures import Figures, corrected, measured, trained

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder that holds the tasks")
parser.add_argument("--corrected", action="store_true", help="the cases for corrected.csv")
parser.add_argument("--cases", nargs="*", choices=[*CASES, *CORRECTED], metavar="CASE")
parser.add_argument("--draws", type=int, default=50)
parser.add_argument("--tuned", action="store_true", help="the default run, not a frozen one")
parser.add_argument("--held-out", action="store_true", help="score pool rows, not the test")
flags = parser.parse_args()
os.environ["RAYSST_CACHE"] = ""
logging.getLogger("raysst").setLevel(logging.ERROR)
cases = CORRECTED if flags.corrected else CASES


def figures_of(name: str, seed: int, model: str | None) -> Figures:
    draw = cases[name].draw(flags.data, seed)
    settings: dict[str, object] = {"engine": "local", "threads": 1, "seed": seed}
    settings |= {} if flags.tuned else {"model": model, "frozen": True}
    # The report's plots and the checks of the texts would take as long as the training.
    with (
        tempfile.TemporaryDirectory() as out,
        patch("raysst.train.results.report", return_value=""),
        patch("raysst.train.run.warnings_about", side_effect=lambda *_: []),
    ):
        run = trained(cases[name].method, draw, out=out if flags.corrected else None, **settings)
        if flags.corrected:
            return corrected(run, draw)
    return measured(run, draw, draw.spare if flags.held_out else draw.test)


kind = "corrected" if flags.corrected else "honesty-held-out" if flags.held_out else "honesty"
results = Path("results", f"{kind}{'-tuned' * flags.tuned}.jsonl")
results.parent.mkdir(exist_ok=True)
with nullcontext() if flags.tuned else cached_encoder(results.parent / "features") as model:
    results.touch()
    done = {(row["case"], row["seed"]) for row in map(json.loads, results.read_text().splitlines())}
    for seed in range(flags.draws):
        for name in (name for name in flags.cases or cases if (name, seed) not in done):
            row = {"case": name, "seed": seed, **figures_of(name, seed, model)}
            with results.open("a") as file:
                print(json.dumps(row), file=file)

table = pd.read_json(results, lines=True).drop(columns="seed").set_index("case") * 100
draws = table.groupby("case", sort=False)
means = draws.mean().assign(draws=draws.size())
print(
    (means.assign(least=draws["mended"].min()) if flags.corrected else means.T)
    .round(1)
    .to_string(na_rep="")
)
