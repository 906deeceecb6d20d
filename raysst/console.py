"""Lines and progress, for a terminal, a notebook or a log. A user's text is printed literally."""

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from raysst.core.progress import Listener, Stage


def say(text: str, stream: TextIO | None = None) -> None:
    """Print, escaping control characters and those that the stream cannot encode."""
    shown = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(shown.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def progress(in_logs: bool = True) -> Iterator["Listener"]:
    """A bar on a terminal, and one changing line in a notebook. A log gets a line a stage."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    start = time.monotonic()
    marks: list[tuple[float, float]] = []
    last = ""
    columns = (BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    console = Console(stderr=True)
    on_terminal = sys.stderr.isatty() and not console.is_jupyter
    with Progress(*columns, console=console, transient=True, disable=not on_terminal) as bar:
        task = bar.add_task("reading the tables", total=1)

        def listen(stage: "Stage") -> None:
            nonlocal last
            now, line = time.monotonic(), _describe(stage)
            repeated, last = line == last, line
            marks.extend([(now, stage.done)] * bool(stage.done))
            if left := time_left(marks):
                line += f" (about {timedelta(seconds=left)} left)"
            if on_terminal:
                bar.update(task, completed=stage.done, description=line)
            elif console.is_jupyter:
                print(f"\r{stage.done:4.0%} {line:100}", end="", flush=True)
            elif in_logs and not repeated:
                say(f"[{timedelta(seconds=round(now - start))}] {line}", sys.stderr)

        yield listen
    if console.is_jupyter:
        print(f"\r{'':105}\r", end="", flush=True)


def time_left(marks: Sequence[tuple[float, float]]) -> int | None:
    """In seconds, from the times at which each share of the work was done.

    The first third of the time does not count: cached or resumed work takes none.
    """
    if not marks:
        return None
    (first, _), (now, done) = marks[0], marks[-1]
    then, before = next(mark for mark in marks if mark[0] >= first + (now - first) / 3)
    enough = done > before + 0.02 and now > then + 2
    return round((now - then) * (1 - done) / (done - before)) if enough else None


def _describe(stage: "Stage") -> str:
    line = f"{stage.name}, round {stage.round}" if stage.round else stage.name
    if "pseudo_labels" in stage.figures:
        line += f", {stage.figures['pseudo_labels']:,.0f} pseudo-labels"
    if "agreement" in stage.figures:
        line += f", {stage.figures['agreement']:.0%} agreement"
    return line
