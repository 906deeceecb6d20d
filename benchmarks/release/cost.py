"""A whole command's time and peak memory: a release's, and then this tree's, with no cache."""

import json
import os
import tempfile
from pathlib import Path

from benchmarks.measure import peak_memory, record, seconds_of
from benchmarks.release import ROOT, checked_out, python_in
from benchmarks.tasks import Case, cases_in, parser_of


def cost(tree: Path, case: Case, flags: list[str], out: Path, cache: str = "") -> dict[str, float]:
    os.environ["RAYSST_CACHE"] = cache
    with peak_memory() as peaks:
        command = ("-m", "raysst", case.method, *flags, "--out", out)
        seconds = seconds_of(lambda: python_in(tree, *command))
    scores = json.loads((out / "metrics.json").read_text())["scores"]
    points = {name: case.points(own) for name, own in scores.items()}
    return {"seconds": seconds, "gib": peaks["children_gib"], **points}


def saved_flags(case: Case, folder: Path) -> list[str]:
    """Saves the case's tables in `folder`, and gives the flags that run it."""
    flags = [f"--set={key}={value}" for key, value in case.settings.items()]
    for role, table in case.tables().items():
        table.to_csv(folder / f"{role}.csv", index=False)
        flags.append(f"--{role}={folder}/{role}.csv")
    return flags


def measure(case: Case, commit: str, own_defaults: bool, folder: Path) -> None:
    flags = saved_flags(case, folder)
    with checked_out(commit) as release:
        before = cost(release, case, flags, folder / "release")
    record("cost", **case.name, entry=commit, **before)
    flags = flags if own_defaults else [f"--config={folder}/release/config.yaml"]
    now = cost(ROOT, case, flags, folder / "now")
    ratios = {f"{key}_ratio": now[key] / before[key] for key in ("seconds", "gib")}
    record(
        "cost", **case.name, entry="defaults" if own_defaults else "same config", **now, **ratios
    )


if __name__ == "__main__":
    parser = parser_of(__doc__)
    parser.add_argument("--commit", required=True)
    parser.add_argument("--own-defaults", action="store_true", help="not the release's config")
    given = parser.parse_args()
    for case in cases_in(given):
        with tempfile.TemporaryDirectory() as scratch:
            measure(case, given.commit, given.own_defaults, Path(scratch))
