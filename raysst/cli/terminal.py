"""Results to standard output, progress to standard error. A user's text is never markup."""

import logging
import math
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from raysst.methods.progress import Listener, Stage


def say(text: str, stream: TextIO | None = None) -> None:
    """Print, with control characters shown and not obeyed."""
    shown = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
    print(shown, file=stream or sys.stdout, flush=True)


def table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def results(metrics: Mapping[str, Any], out: object) -> None:
    say(metrics["verdict"]["sentence"])
    if metrics["scores"]:
        say(f"\n{metrics['scores_describe']}")
        rows = [
            [
                name + " (kept)" * (name == metrics["kept"]),
                points(own["macro_f1"]),
                points(own["accuracy"]),
            ]
            for name, own in metrics["scores"].items()
        ]
        table([["", "macro-F1", "accuracy"], *rows])
    say(f"\n{metrics['shares']['sentence']}")
    if "noise" in metrics:
        share = metrics["noise"]["wrong_share"]
        say(f"\nAn estimated {share:.0%} of the noisy labels are wrong; audit.csv has those first.")
    say(f"\nThe model, audit.csv and report.html are in {out}")


def comparison(rows: Sequence[Mapping[Any, Any]], scored_on: str, out: object) -> None:
    def figure(mean: float, spread: float = math.nan, sign: str = "") -> str:
        shown = "" if math.isnan(mean) else f"{100 * mean:{sign}.1f}"
        return shown if math.isnan(spread) else f"{shown} ± {points(spread)}"

    cells = [
        [
            row["method"],
            figure(row["macro_f1"], row["spread"]) or "failed",
            figure(row["difference"], row["difference_spread"], "+"),
            figure(row["accuracy"]),
            f"{row['seconds']:.1f}" if row["finished"] else "",
            f"{row['finished']}, {row['failed']} failed" if row["failed"] else row["finished"],
        ]
        for row in rows
    ]
    table([["method", "macro-F1", "over labels-only", "accuracy", "seconds", "seeds"], *cells])
    say(f"\nMeasured on {scored_on}: the mean and standard deviation over seeds.")
    if any(row["failed"] for row in rows):
        say("trials.csv has the errors. Add --resume to run the failed trials again.")
    say(f"compare.csv and compare.svg are in {out}")


def points(score: float) -> str:
    return f"{100 * score:.1f}"


class Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}", sys.stderr)


@contextmanager
def progress() -> Iterator["Listener"]:
    """A bar on a terminal; elsewhere, such as in a job's log, a line for each stage."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    start = time.monotonic()
    began: tuple[float, float] | None = None  # when training began, and from what share
    last = ""
    columns = (BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    on_terminal = sys.stderr.isatty()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not on_terminal
    ) as bar:
        task = bar.add_task("reading the tables", total=1)

        def listen(stage: "Stage") -> None:
            nonlocal began, last
            now, line = time.monotonic(), _describe(stage)
            repeated, last = line == last, line
            if began is None and (stage.done or stage.round):
                began = (now, stage.done)
            if began and stage.done > began[1] + 0.05:
                left = (now - began[0]) * (1 - stage.done) / (stage.done - began[1])
                line += f" (about {timedelta(seconds=round(left))} left)"
            if on_terminal:
                bar.update(task, completed=stage.done, description=line)
            elif not repeated:
                say(f"[{timedelta(seconds=round(now - start))}] {line}", sys.stderr)

        yield listen


def _describe(stage: "Stage") -> str:
    line = f"{stage.name}, round {stage.round}" if stage.round else stage.name
    if "pseudo_labels" in stage.figures:
        line += f", {stage.figures['pseudo_labels']:,.0f} pseudo-labels"
    if "agreement" in stage.figures:
        line += f", {stage.figures['agreement']:.0%} agreement"
    return line
