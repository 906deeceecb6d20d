"""The methods that can be compared, and the settings that each runs with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from raysst.config import SHARED_BY_TRIALS, Plan, key_of, preset_settings, with_values
from raysst.errors import InputError
from raysst.methods.baselines.co_teaching import co_teaching, co_teaching_plus
from raysst.methods.baselines.co_training import co_training
from raysst.methods.baselines.dbst import dbst
from raysst.methods.baselines.ds import ds
from raysst.methods.baselines.labels_only import labels_only
from raysst.methods.baselines.mutual_learning import mutual_learning
from raysst.methods.baselines.self_training import self_training
from raysst.methods.baselines.simple_ft import simple_ft
from raysst.methods.baselines.tri_training import tri_training
from raysst.methods.baselines.ups import ups
from raysst.methods.committee import Committee
from raysst.methods.problem import Problem
from raysst.methods.settings import Settings
from raysst.model.lesson import State
from raysst.runs.verdict import LABELS_ONLY
from raysst.workflow.contest import prepare


@dataclass(frozen=True)
class Method:
    train: Callable[[Problem, Committee, Any], list[State]]
    settings_of: str  # "rst" or "wct"
    needs_noisy: bool = False
    members: int | None = None  # None: as `classifiers` says


def _labels_only(problem: Problem, committee: Committee, settings: Settings) -> list[State]:
    return labels_only(committee, problem.labeled, problem.classes, settings)


def _whole(problem: Problem, committee: Committee, settings: Settings) -> list[State]:
    _, close = prepare(problem, committee, settings)
    return close(problem.labeled)


METHODS = {
    LABELS_ONLY: Method(_labels_only, "", members=1),
    "self-training": Method(self_training, "rst", members=1),
    "tri-training": Method(tri_training, "rst", members=3),
    "co-training": Method(co_training, "rst", members=2),
    "mutual-learning": Method(mutual_learning, "rst", members=2),
    "ups": Method(ups, "rst", members=2),
    "rst": Method(_whole, "rst"),
    "ds": Method(ds, "wct", True, members=1),
    "simple-ft": Method(simple_ft, "wct", True, members=1),
    "dbst": Method(dbst, "rst", True, members=1),
    "co-teaching": Method(co_teaching, "wct", True, members=2),
    "co-teaching+": Method(co_teaching_plus, "wct", True, members=2),
    "wct": Method(_whole, "wct", True),
}


@dataclass(frozen=True)
class Entry:
    """One row of the table."""

    name: str
    method: Method
    settings: Settings


def entries_for(plan: Plan, names: Sequence[str]) -> list[Entry]:
    """Labels-only, then each of `names`: a method, with any of its own settings as `:KEY=VALUE`.

    With no names, all the methods made for the plan's kind of pool.
    """
    if not names:
        names = [name for name, own in METHODS.items() if own.needs_noisy == plan.inputs.noisy]
    entries = [_entry(plan, name) for name in (LABELS_ONLY, *names)]
    return list({entry.name: entry for entry in entries}.values())


def _entry(plan: Plan, text: str) -> Entry:
    written, *changes = (part.strip() for part in text.split(":"))
    name = written.lower().replace("_", "-")
    if name not in METHODS:
        raise InputError(f'There is no method "{written}". Choose from: {", ".join(METHODS)}.')
    method = METHODS[name]
    if method.needs_noisy and not plan.inputs.noisy:
        usable = ", ".join(key for key, own in METHODS.items() if not own.needs_noisy)
        raise InputError(f"{name} needs noisy labels. Give --noisy, or choose from: {usable}.")
    values = {}
    for change in changes:
        key, equals, value = change.partition("=")
        if not equals:
            raise InputError(f'Write a setting of {name} as {name}:KEY=VALUE, not "{text}".')
        if key_of(key) in (*SHARED_BY_TRIALS, "seed", "threads"):
            raise InputError(f"All trials share {key}. Run one comparison for each value of it.")
        values[key] = value
    settings = with_values(_settings(plan, method.settings_of or plan.settings.method), values)
    settings = replace(settings, classifiers=method.members or settings.classifiers)
    return Entry(":".join([name, *changes]), method, settings)


def _settings(plan: Plan, kind: str) -> Settings:
    """The plan's settings. The other paper's methods keep its encoder and what the user changed."""
    if kind == plan.settings.method:
        return plan.settings
    given, preset = vars(plan.settings), vars(preset_settings(plan.settings.method, plan.preset))
    names = [field.name for field in fields(Settings)]
    kept = {n: given[n] for n in names if n in SHARED_BY_TRIALS or given[n] != preset[n]}
    return replace(preset_settings(kind, plan.preset), **kept)
