"""Making a project, or opening one again with the same command."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from raysst.core.errors import InputError
from raysst.core.storage import StoragePath, is_uri, without_secrets
from raysst.data.columns import ReadOptions, header_key, listing
from raysst.data.labels import Classes
from raysst.data.sources import Source, is_location, rereadable, stored_as
from raysst.project.classes import OTHER, ClassList
from raysst.project.intake import Intake
from raysst.project.learner import Learner
from raysst.project.project import Project
from raysst.project.rows import Rows
from raysst.project.store import Store, check_place
from raysst.project.vectors import ENCODER_KEYS, Vectors, chosen_encoder
from raysst.runs.config import key_of
from raysst.train.plan import Plan, resolve

_COLUMN_KEYS = ("text_column", "pair_column", "label_column", "id_column", "encoding")


def open_project(
    pool: Source,
    place: StoragePath,
    labeled: Source,
    noisy: Source,
    find: str | None,
    given: Mapping[str, Any],
) -> Project:
    """`given` has the classes, the columns and any settings. What it leaves out stays as it was."""
    pool, labeled, noisy = map(rereadable, (pool, labeled, noisy))
    given = {key_of(key): value for key, value in given.items() if value is not None}
    store = Store(place) if check_place(place) else None
    before: dict[str, Any] = store.fact("given", {}) if store else {}
    has_noise = noisy is not None or bool(store and store.fact("noisy"))
    # The plan only settles settings: any table will do for each of its roles.
    tables = {"labeled": pool} | ({"noisy": pool} if has_noise else {})
    plan = resolve(None, before | given | tables | {"frozen": True})
    intake = Intake.read(pool, labeled, noisy, plan.reading)
    plan = replace(plan, reading=intake.reading)
    now = _lasting(plan, {*before, *given})
    _check_unchanged(before, now, place)
    if find is not None:
        _check_find(find, intake, store)
    featurizer, encoder = None, store and store.fact("encoder")
    if not encoder or any(before.get(key) != now.get(key) for key in ENCODER_KEYS):
        encoder, featurizer = chosen_encoder(plan, intake.texts)
    store = store or Store(place)
    with store.transaction():
        intake.store_in(store)
        if find is not None and not (classes := ClassList(store)).name_of(find):
            classes.include(dict.fromkeys([find.strip(), *[OTHER] * (not classes.several)], ""))
        if encoder != store.fact("encoder"):
            for table in ("spans", "wordings", "models"):
                store.write(f"DELETE FROM {table}")
        store.note(given=now, encoder=encoder, noisy=has_noise)
    rows = Rows.of(store, plan.settings.seed, exact_copies=find is not None)
    vectors = Vectors(store, rows, plan.settings, featurizer)
    learner = Learner(store, rows, vectors, plan.settings, find)
    return Project(learner, plan.reading, _command(plan, now, pool, noisy, place))


def _lasting(plan: Plan, named: set[str]) -> dict[str, Any]:
    """What the project remembers, as JSON."""
    reading, settings = plan.reading.as_given(), vars(plan.settings) | {"preset": plan.preset}
    values = {key: reading[key] for key in _COLUMN_KEYS}
    values |= {"multi_label": bool(plan.reading.multi_label), "seed": plan.settings.seed}
    values |= {key: settings[key] for key in ENCODER_KEYS if key in named}
    return values | ({"model": without_secrets(m)} if is_uri(m := values.get("model", "")) else {})


def _check_unchanged(before: Mapping[str, Any], now: Mapping[str, Any], place: StoragePath) -> None:
    for key in ("text_column", "pair_column", "id_column", "multi_label", "seed"):
        if key in before and header_key(before[key]) != header_key(now[key]):
            raise InputError(
                f"{place} began with {key}={before[key]}, not {now[key]}. Leave that out, or name "
                f"another --out, and give it --labeled {place}."
            )


def _check_find(find: str, intake: Intake, store: Store | None) -> None:
    """Only a project with no classes takes its first from `find`."""
    names = [*intake.reading.classes, *(intake.labels.classes.names if intake.labels else ())]
    known = store and ClassList(store)
    names = list(dict.fromkeys([*names, *(known.described if known else ())]))
    named = Classes(names).code_of(find) >= 0 or (known and known.name_of(find))
    if not find.strip() or (names and not named):
        raise InputError(f'--find names no class: "{find}". The classes are {listing(names)}.')


def _command(
    plan: Plan, given: Mapping[str, Any], pool: Source, noisy: Source, place: StoragePath
) -> str:
    """That trains the full model."""

    def flags(name: str, source: Source) -> list[str]:
        stored = [str(source)] if is_location(source) and not is_uri(str(source)) else None
        found = stored or stored_as(source) or f"{name.upper()}.csv"
        return [f"--{name}={each}" for each in ([found] if isinstance(found, str) else found)]

    words = [
        "raysst",
        "rst" if noisy is None else "wct",
        f"--labeled={place}",
        f"--classes={place}",
    ]
    words += ([] if noisy is None else flags("noisy", noisy)) + flags("unlabeled", pool)
    usual = ReadOptions().as_given()
    for key in (*_COLUMN_KEYS, "model"):
        if (value := given.get(key)) != usual.get(key):
            each = value if isinstance(value, list) else [value]
            words += [f"--{key.replace('_', '-')}={one}" for one in each]
    return shlex.join([*words, *["--multi-label"] * bool(plan.reading.multi_label), "--out=run"])
