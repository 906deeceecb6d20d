"""The rows of a comparison, and the settings that each runs with."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from raysst.core.errors import InputError
from raysst.core.settings import FAMILIES, LABELS_ONLY, Settings
from raysst.core.target import Target
from raysst.methods.method import Method
from raysst.methods.registry import METHODS, fitted_to, require_form, require_names_suffice
from raysst.runs.config import key_of
from raysst.train.migrations import RETIRED
from raysst.train.plan import SHARED_BY_TRIALS, Plan, method_named, preset_settings, with_values
from raysst.train.views import offered

log = logging.getLogger("raysst")


@dataclass(frozen=True)
class Entry:
    name: str
    settings: Settings

    @property
    def method(self) -> type[Method[Any, Any]]:
        return METHODS[self.settings.method]


def entries_for(
    plan: Plan, names: Sequence[str], begun: Collection[str] = (), target: Target | None = None
) -> list[Entry]:
    """Labels-only, then each of `names`: a method, with any of its own settings as `:KEY=VALUE`.

    With no names, all the methods made for the plan's kind of pool, if it names what they need.
    An entry that a stored comparison has `begun` may name a setting that was since removed.
    """
    if plan.settings.method != plan.command:
        raise InputError(f"A comparison takes its methods as --methods {plan.settings.method}.")
    if not names:
        views = offered(plan.reading)
        usable = [name for name, kind in METHODS.items() if views.issuperset(kind.needs_views)]
        names = [name for name in usable if METHODS[name].needs_noisy == plan.inputs.noisy]
        names = [name for name in names if target is None or METHODS[name].accepts(target)]
        names = [
            name for name in names if METHODS[name].reads_names or plan.inputs.labeled is not None
        ]
    entries = [_entry(plan, name, name in begun) for name in (LABELS_ONLY, *names)]
    if target is not None:
        for entry in entries:
            _check(entry, target)
    return list({entry.name: entry for entry in entries}.values())


def _check(entry: Entry, target: Target) -> None:
    name, settings = entry.name, entry.settings
    require_form(settings.method, target)
    for key in (change.partition("=")[0] for change in name.split(":")[1:]):
        if key_of(key) in settings.idle:
            log.warning("In %s, %s has no effect with tuning=%s.", name, key, settings.tuning)


def _entry(plan: Plan, text: str, begun: bool) -> Entry:
    written, *changes = (part.strip() for part in text.split(":"))
    name = method_named(written, plan.inputs.noisy)
    method, values = METHODS[name], {"method": name}
    if plan.inputs.labeled is None:
        require_names_suffice(name)
    settings = _settings(plan, method.family or plan.command)
    settings = settings if name in FAMILIES else replace(settings, teacher=())
    for change in changes:
        key, equals, value = change.partition("=")
        if not equals:
            raise InputError(f'Write a setting of {name} as {name}:KEY=VALUE, not "{text}".')
        if key_of(key) in (*SHARED_BY_TRIALS, "seed", "threads"):
            raise InputError(f"All trials share {key}. Run one comparison for each value of it.")
        if not (begun and key_of(key) in RETIRED):
            values[key] = value
    return Entry(":".join([name, *changes]), fitted_to(with_values(settings, values)))


def _settings(plan: Plan, family: str) -> Settings:
    """The plan's settings. The other paper's methods keep its encoder and what the user changed."""
    if family == plan.command:
        return plan.settings
    usual, other = (preset_settings(k, plan.preset) for k in (plan.command, family))
    given, preset = vars(plan.settings), vars(usual)
    names = [field.name for field in fields(Settings)]
    kept = {n: given[n] for n in names if n in SHARED_BY_TRIALS or given[n] != preset[n]}
    return replace(other, **kept)
