"""Claiming an output folder, so that no work is overwritten or resumed with other inputs."""

import json
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from filelock import FileLock, Timeout

from raysst.core.errors import InputError, StorageError
from raysst.core.settings import Settings
from raysst.core.storage import StoragePath
from raysst.data.task import Task
from raysst.predict.featurizer import Pretrained
from raysst.train.migrations import FORMAT, format_of, migrated
from raysst.train.plan import Plan, by_key, preset_settings, with_values

ONLY_WHERE = ("engine", "gpus", "threads", "wait_minutes", "revision")  # a resume may change these
_LOCK = ".lock"


def identity_of(settings: Settings, task: Task, pretrained: Pretrained) -> dict[str, Any]:
    """All that decides a result. A marker file holds it for as long as the work is unfinished."""
    chosen = {k: v for k, v in by_key(settings).items() if k not in ONLY_WHERE}
    contents: dict[str, Any] = {
        "data": task.fingerprint(),
        "model": pretrained.featurizer.fingerprint,
    }
    contents |= {"teacher": [teacher.fingerprint for teacher in pretrained.teachers]}
    return {"format": FORMAT, "family": settings.family} | chosen | contents


def written_in(marker: StoragePath) -> int:
    """The format of the work that a marker marks. With no marker, the present one."""
    return format_of(json.loads(marker.read()), marker) if marker.exists() else FORMAT


def as_begun(plan: Plan, marker: StoragePath) -> Plan:
    """Trials of an earlier format had other defaults. They keep each setting that is not named."""
    if written_in(marker) == FORMAT:
        return plan
    begun = migrated(json.loads(marker.read()), plan.settings.family, marker)
    del begun["model"]  # its fingerprint
    if begun["tuning"] == "none" and "frozen" in plan.named:
        del begun["tuning"]
    if begun["teacher"]:  # their fingerprints. If the command names none, they were the preset's
        begun["teacher"] = list(preset_settings(plan.settings.family, plan.preset).teacher)
    unnamed = by_key(plan.settings).keys() - plan.named
    unnamed |= set() if plan.own_teachers else {"teacher"}  # a comparison dropped a preset's too
    kept = {key: value for key, value in begun.items() if key in unnamed}
    reading = replace(plan.reading, sorted_as_text=True)
    plan = replace(plan, settings=with_values(plan.settings, kept), reading=reading)
    if written_in(marker) >= 3:
        return plan
    return replace(plan, reading=replace(plan.reading, multi_label=False), own_model=True)


def check_unclaimed(
    out: StoragePath, marker: StoragePath, kind: str, resume: bool, finished: bool
) -> None:
    """Refuse all but an empty folder or, with `resume`, unfinished work that `marker` marks."""
    if marker.exists():
        if finished:
            raise InputError(f"{out} holds a finished {kind}. Name another --out.")
        if not resume:
            raise InputError(
                f"{out} holds an unfinished {kind}. Add --resume, or name another --out."
            )
    elif out.exists() and (not out.is_folder() or set(out.files()) - {_LOCK}):
        raise InputError(f"{out} is not an empty folder. Name another --out.")


def claim(out: StoragePath, marker: StoragePath, identity: Mapping[str, Any]) -> None:
    """Note what decides the work in `out`, which must be what it began with."""
    if not marker.exists():
        marker.write(json.dumps(identity).encode())
    elif changed := _changes(marker, identity):
        raise InputError(
            f"Cannot resume {out}: it began with other data or settings. "
            f"Changed: {', '.join(changed)}. Put them back, or name another --out."
        )


def _changes(marker: StoragePath, now: Mapping[str, Any]) -> list[str]:
    before, now = json.loads(marker.read()), json.loads(json.dumps(now))
    if "family" in now:
        family = before.get("family", before["method"])
        before = migrated(before, family, marker) | {"family": family, "format": now["format"]}
    return [
        key if key in ("data", "model", "teacher") else f"{key} ({before.get(key)}, now {now[key]})"
        for key in now
        if before.get(key) != now[key]
    ]


@contextmanager
def exclusive(out: StoragePath) -> Iterator[Callable[[], None]]:
    """Keep other processes out of a folder. Yields a check that it is still this one's.

    A local lock dies with its process. An object store has none: there the last to start has the
    folder, and an earlier process stops at its next check.
    """
    lock, busy = (
        out / _LOCK,
        f"Another raysst is working in {out}. Wait for it, or name another --out.",
    )
    if not out.is_local:
        lock.write(token := uuid.uuid4().bytes)

        def check() -> None:
            if not lock.exists() or lock.read() != token:
                raise InputError(busy)

        yield check
        lock.remove()
        return
    try:
        held = FileLock(lock.path).acquire(blocking=False)
    except Timeout as error:
        raise InputError(busy) from error
    except OSError as error:
        raise StorageError(f"Cannot write {out}: {error}") from error
    with held:
        try:
            yield lambda: None
        finally:
            with suppress(OSError):  # Windows keeps a file that is open
                os.unlink(lock.path)
