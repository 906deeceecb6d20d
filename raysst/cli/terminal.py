"""Results, as a command prints them. A user's text is printed literally."""

import logging
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from raysst.console import say
from raysst.core.measures import measures, points

_SHOWN = 10  # rows


def table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def results(metrics: Mapping[str, Any], out: object) -> None:
    """The score, the verdict, and what to do next. The report has the rest."""
    verdict, committee = metrics["verdict"], metrics.get("committee", {})
    judged = [
        verdict["contradiction"],
        verdict["sentence"],
        committee.get("better") and committee["sentence"],
    ]
    found = [*metrics["decided"], metrics.get("noise", {}).get("sentence")]
    where = f"The model, audit.csv and report.html are in {out}"
    scored = [metrics["headline"], metrics["scores"] and metrics["scores_describe"]]
    parts = (scored, judged, [metrics["next"]], [*found, where])
    say("\n\n".join("\n".join(filter(None, lines)) for lines in parts))


def evaluation(scores: Mapping[str, Any], /) -> None:
    overall = ", ".join(
        f"{name} {points(scores[key], key)}" for key, name in measures(scores).items()
    )
    skipped = scores["skipped_rows"]
    note = f" ({skipped:,} more lack a text or a label)" if skipped else ""
    if learned := scores["learned_rows"]:
        note += f", of which the model was trained on {learned:,}"
    say(f"{overall} on {scores['rows']:,} rows{note}")
    _unknown_classes("The model", scores)
    rows = [
        [label, *(points(score[key]) for key in ("f1", "precision", "recall")), score["support"]]
        for label, score in scores["per_class"].items()
    ]
    say("")
    table([["class", "F1", "precision", "recall", "rows"], *rows])


def paired(result: Mapping[str, Any], /) -> None:
    say(result["sentence"])
    if "scores" not in result:
        return
    scores, changed = result["scores"], result["changed"]
    for name in scores:
        _unknown_classes(name, scores[name])
    first, second = scores.values()
    shown = {key: name for key, name in measures(first).items() if key in second}
    say("")
    table(
        [["", *shown.values()], *([k, *(points(scores[k][m], m) for m in shown)] for k in scores)]
    )
    if changed:
        say(f"\nRows that changed{', of which --json lists all' * (len(changed) > _SHOWN)}:")
        keys = ("row", "label", "predicted", "against")
        rows = ([*(row[key] for key in keys), _start(row["text"])] for row in changed[:_SHOWN])
        table([["row", "label", *scores, "text"], *rows])


def counts(result: Mapping[str, Any]) -> None:
    parts = {"": (result["rows"], result["shares"])}
    parts |= {group: (result["group_rows"][group], own) for group, own in result["groups"].items()}
    for group, (rows, shares) in parts.items():
        cells = (
            [name, f"{own['share']:.1%}", "{:.1%} to {:.1%}".format(*own["interval"])]
            for name, own in shares.items()
        )
        say(f"{group or 'All'}: {rows:,} rows")
        table([["class", "share", "95% interval"], *cells])
        say("")
    skipped = f" Rows with no text are left out: {result['skipped_rows']:,}."
    say(result["sentence"] + skipped * bool(result["skipped_rows"]))


def drift(result: Mapping[str, Any]) -> None:
    say(f"{result['sentence']}\n\nThe most unfamiliar texts:")
    table([["row", "text"], *([row["row"], _start(row["text"])] for row in result["unfamiliar"])])


def _unknown_classes(model: str, scores: Mapping[str, Any]) -> None:
    if unknown := scores["unknown_classes"]:
        names = ", ".join(f'"{name}" ({rows:,})' for name, rows in unknown.items())
        say(f"{model} lacks these classes, so their rows count as wrong: {names}.")


def _start(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 80 else f"{line[:77]}..."


def comparison(rows: Sequence[Mapping[Any, Any]], scored_on: str, out: object) -> None:
    def figure(mean: float, spread: float = math.nan, sign: str = "") -> str:
        shown = "" if math.isnan(mean) else f"{100 * mean:{sign}.1f}"
        return shown if math.isnan(spread) else f"{shown} ± {points(spread)}"

    ranked = "dev_macro_f1" in rows[0]
    cells = [
        [
            row["method"],
            figure(row["macro_f1"], row["spread"]) or "failed",
            figure(row["difference"], row["difference_spread"], "+"),
            "" if math.isnan(row["p"]) else f"{row['p']:.3f}",
            *([figure(row["dev_macro_f1"])] if ranked else []),
            figure(row["accuracy"]),
            f"{row['seconds']:.1f}" if row["finished"] else "",
            f"{row['finished']}, {row['failed']} failed" if row["failed"] else row["finished"],
        ]
        for row in rows
    ]
    scores = ["macro-F1", "over labels-only", "p", *(["on dev"] if ranked else []), "accuracy"]
    table([["method", *scores, "seconds", "seeds"], *cells])
    say(f"\nMeasured on {scored_on}: the mean and standard deviation over seeds.")
    say("p is the chance of so large a difference on these rows, if there were no true one.")
    if ranked:
        say("The methods are in the order of their macro-F1 on the dev rows.")
    if any(row["failed"] for row in rows):
        say("trials.csv has the errors. Add --resume to run the failed trials again.")
    say(f"compare.csv and compare.svg are in {out}")


class Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Warning: {record.getMessage()}", sys.stderr)
