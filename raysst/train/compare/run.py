"""A comparison, from its plan to its table. Each trial's result is a file, which a resume keeps."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from raysst.core.errors import ClusterError, InputError
from raysst.core.progress import Listener, Stage
from raysst.core.storage import StoragePath
from raysst.data.task import Task
from raysst.train.claim import as_begun, check_unclaimed, claim, exclusive, identity_of
from raysst.train.compare.entries import entries_for
from raysst.train.plan import Plan
from raysst.train.run import load_inputs
from raysst.train.tracking import tracked
from raysst.train.trials import (
    check_plan,
    count_held_out,
    shared_by_trials,
    store_result,
    stored_result,
)

log = logging.getLogger("raysst")

MOST_SEEDS = 100


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame
    results: list[dict[str, Any]]  # one a trial
    scored_on: str


def compare(
    plan: Plan,
    methods: Sequence[str],
    seeds: int,
    out: StoragePath,
    drift: bool = False,
    resume: bool = False,
    address: str | None = None,
    listener: Listener = lambda _: None,
) -> Comparison:
    check_plan(plan, "comparison")
    if not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"--seeds is how many seeds to run: from 1 to {MOST_SEEDS}, not {seeds}.")
    marker = out / "compare.json"
    plan = as_begun(plan, marker)
    begun = json.loads(marker.read())["methods"] if resume and marker.exists() else []
    entries = entries_for(plan, methods or begun, begun)
    finished = (out / "compare.csv").exists() and not resume
    check_unclaimed(out, marker, "comparison", resume, finished)
    views = {view for entry in entries for view in entry.method.needs_views}
    plan, task, pretrained, _ = load_inputs(plan, views)
    entries = entries_for(
        plan, methods or begun, begun, task.target
    )  # the texts may choose settings
    cells = [(at, plan.settings.seed + n) for n in range(seeds) for at in range(len(entries))]
    results = {(at, seed): stored_result(out, f"{at}-{seed}") for at, seed in cells}
    pending = [cell for cell in cells if not results[cell]]
    scored_on = _scored_on(task, plan)
    asked = {"methods": [entry.name for entry in entries], "seeds": seeds, "drift": drift}

    from raysst.train.compare.table import write_tables
    from raysst.train.compare.trial import run_comparison

    def keep(number: int, result: dict[str, Any]) -> None:
        still_ours()
        cell = cells[number]
        results[cell] = {"method": entries[cell[0]].name, "seed": cell[1], **result}
        store_result(out, f"{cell[0]}-{cell[1]}", results[cell])
        done = sum(bool(result) for result in results.values())
        name = f"{entries[cell[0]].name}, seed {cell[1]}"
        listener(Stage(f"trial {done} of {len(cells)}: {name}", done / len(cells)))
        if "error" in result:
            log.warning("%s failed: %s", name, result["error"])

    with exclusive(out) as still_ours, tracked(plan, "compare", out) as tracker:
        check_unclaimed(out, marker, "comparison", resume, finished=False)
        claim(out, marker, identity_of(plan.settings, task, pretrained) | asked)
        (out / "config.yaml").write(plan.to_yaml().encode())
        if pending:
            trials = {
                cells.index((at, seed)): replace(entries[at].settings, seed=seed)
                for at, seed in pending
            }
            with shared_by_trials(task, pretrained, plan.settings, address, listener) as shared:
                run_comparison(trials, shared, drift, out, keep)
        ordered = [results[cell] for cell in sorted(cells)]
        if all("error" in result for result in ordered):
            raise ClusterError(
                f"No trial finished: {ordered[0]['error']}\nFix that, and add --resume."
            )
        table = write_tables(ordered, task.target, out)
        figures = table.set_index("method").select_dtypes("number").stack().dropna()
        tracker.log({f"{method}/{key}": value for (method, key), value in figures.items()})
        return Comparison(table, ordered, scored_on)


def _scored_on(task: Task, plan: Plan) -> str:
    for role in ("test", "dev"):
        if role in task.scored:
            return f"{len(task.scored[role]):,} {role} rows"
    held = count_held_out(task, None, plan.settings, "score the methods")
    return f"{held:,} labeled rows that each seed holds out"
