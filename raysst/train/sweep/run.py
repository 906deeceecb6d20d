"""A sweep, from its plan to trials.csv, its plots and best.yaml."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from raysst.core.errors import ClusterError
from raysst.core.progress import Listener, Stage
from raysst.core.settings import Settings
from raysst.core.storage import StoragePath
from raysst.train.claim import as_begun, check_unclaimed, claim, exclusive, identity_of, written_in
from raysst.train.migrations import RETIRED
from raysst.train.plan import Plan, by_key, with_values
from raysst.train.run import load_inputs
from raysst.train.sweep.results import migrate_results, ranked, result_of
from raysst.train.sweep.space import candidates, check_effect, space_of
from raysst.train.tracking import tracked
from raysst.train.trials import (
    check_plan,
    count_held_out,
    shared_by_trials,
    store_result,
    stored_result,
)

log = logging.getLogger("raysst")


@dataclass(frozen=True)
class Search:
    vary: Mapping[str, Sequence[Any]]
    kind: str = "random"
    trials: int | None = None
    asha: bool = True


def sweep(
    plan: Plan,
    search: Search,
    out: StoragePath,
    resume: bool = False,
    address: str | None = None,
    listener: Listener = lambda _: None,
) -> pd.DataFrame:
    """Returns the trials, best first."""
    check_plan(plan, "sweep")
    marker = out / "sweep.json"
    plan = as_begun(plan, marker)
    plan, values = _trials(plan, search, marker)
    check_unclaimed(out, marker, "sweep", resume, (out / "best.yaml").exists())
    plan, task, pretrained, _ = load_inputs(plan)
    settings = plan.settings
    count_held_out(task, task.scored.get("dev"), settings, "rank the trials")
    identity = identity_of(settings, task, pretrained)

    from raysst.train.sweep.trial import run_sweep

    def ended(number: int, report: dict[str, Any], error: str) -> None:
        still_ours()
        results[number] = result_of(report, error)
        store_result(out, number, results[number])
        tried = ", ".join(f"{key}={value}" for key, value in values[number].items())
        name = f"trial {len(results)} of {len(values)}: {tried}"
        listener(Stage(name, len(results) / len(values)))

    with exclusive(out) as still_ours, tracked(plan, "sweep", out) as tracker:
        check_unclaimed(out, marker, "sweep", resume, (out / "best.yaml").exists())
        claim(out, marker, identity | {"trials": values, "asha": search.asha})
        if written_in(marker) < 3 and not (out / "trials").exists():
            migrate_results(out, values)
        results = {k: found for k in range(len(values)) if (found := stored_result(out, k))}
        pending = {k: _with(settings, values[k]) for k in range(len(values)) if k not in results}
        callbacks = []
        if tracker.run:
            from raysst.engine.child_runs import ChildRuns

            callbacks.append(ChildRuns(tracker, dict(enumerate(values))))
        if pending:
            with shared_by_trials(task, pretrained, settings, address, listener) as shared:
                run_sweep(pending, settings, shared, search.asha, out, ended, callbacks)
        still_ours()
        _write(trials := ranked(values, results), values, plan, search, out)
        tracker.log({"macro_f1": trials["macro_f1"].iloc[0]})
    return trials


def _trials(plan: Plan, search: Search, marker: StoragePath) -> tuple[Plan, list[dict[str, Any]]]:
    """The plan that they share, and each one's values."""
    if written_in(marker) < 3:  # another sampler drew them
        return plan, json.loads(marker.read())["trials"]
    space = space_of(plan.settings, search.vary)
    idle = plan.settings.idle & set(space)
    if idle and "tuning" not in plan.named and plan.settings.tuning == "once":
        log.warning("The trials use tuning=every-round, since only that reads %s.", min(idle))
        plan = replace(plan, settings=replace(plan.settings, tuning="every-round"))
        plan = plan.without_default_teachers()
    check_effect(plan.settings, space)
    return plan, candidates(plan.settings, space, search.kind, search.trials)


def _with(settings: Settings, values: Mapping[str, Any]) -> Settings:
    return with_values(settings, {k: v for k, v in values.items() if k not in RETIRED})


def _write(
    trials: pd.DataFrame, values: list[dict[str, Any]], plan: Plan, search: Search, out: StoragePath
) -> None:
    from raysst.evaluate.plots import sensitivity

    (out / "trials.csv").write(trials.to_csv(index=False).encode())
    finished = trials[trials["status"] == "finished"]
    if finished.empty:
        raise ClusterError(f"No trial finished. {out / 'trials.csv'} has their errors.")
    centre = by_key(plan.settings)
    for key in values[0]:
        shown = finished
        if search.kind == "axes":
            others = [
                all(v == centre.get(k) for k, v in tried.items() if k != key) for tried in values
            ]
            shown = finished[[others[index] for index in finished.index]]
        plot = sensitivity(key, shown[key], shown["macro_f1"], finished["macro_f1"])
        (out / f"{key}.svg").write(plot)
    best = _with(plan.settings, values[finished.index[0]])
    (out / "best.yaml").write(replace(plan, settings=best).to_yaml().encode())
