"""Whole runs: test scores, the audit's AUROC, time and memory."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measure import Timeline, peak_memory, record
from benchmarks.tasks import Case, cases
from raysst.storage import Place
from raysst.workflow.train import train


def measure(case: Case) -> None:
    with tempfile.TemporaryDirectory() as out, peak_memory() as peaks:
        timeline = Timeline()
        metrics = train(case.plan(), Place.of(out), listener=timeline)
        figures = {"seconds": timeline.now()}
        audit = pd.read_parquet(Path(out, "audit.parquet")).dropna(subset="confidence")
    scores = {name: case.points(own) for name, own in metrics["scores"].items()}
    if case.method == "wct":
        figures["auroc"] = case.auroc(audit["id"], audit["confidence"])
    if case.method == "wct" and case.plan().settings.tuning == "every-round":
        epochs = max(stage.round for stage, _ in timeline.stages)
        training = timeline.began("training labels-only") - timeline.began("preparing")
        figures["member_epoch_seconds"] = training / epochs / case.plan().settings.classifiers
    kept = {"kept": scores[metrics["kept"]], "verdict": metrics["verdict"]["outcome"]}
    record("quality", **case.name, **scores, **kept, **figures, **peaks)


if __name__ == "__main__":
    for case in cases(__doc__):
        measure(case)
