"""WCT's plain rival: one classifier on the clean and noisy rows together, for as many epochs."""

import time
from dataclasses import replace

import numpy as np

from benchmarks.measure import record
from benchmarks.tasks import Case, cases
from raysst.methods.baselines.labels_only import labels_only
from raysst.methods.lessons import score_model
from raysst.methods.problem import Labeled
from raysst.methods.settings import WctSettings
from raysst.runs.scores import scores_of
from raysst.workflow.engines import cluster_for, open_committee
from raysst.workflow.train import load_inputs


def measure(case: Case) -> None:
    plan, task, pretrained, _ = load_inputs(case.plan())
    assert isinstance(plan.settings, WctSettings)
    settings = replace(plan.settings, epochs=plan.settings.pool_epochs)
    clean, test, pool = task.known["labeled"], task.known["test"], task.usable
    both = Labeled(np.append(clean.rows, pool.rows), np.append(clean.labels, pool.labels))
    with cluster_for(settings, None), open_committee(task, pretrained, settings) as (members, _):
        start = time.perf_counter()
        model = labels_only(members, both, len(task.classes), settings)
        seconds = (time.perf_counter() - start) / settings.epochs
        predicted = score_model(members, model, test.rows)[0].argmax(1)
    points = case.points(scores_of(test.labels, predicted, task.classes.names))
    record("unweighted", **case.name, unweighted=points, member_epoch_seconds=seconds)


if __name__ == "__main__":
    for case in cases(__doc__):
        measure(case)
