"""Claiming a run folder, finishing it, and opening it later."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from raysst.errors import InputError
from raysst.methods.settings import PLAIN
from raysst.storage import Place

FORMAT = 1
_OURS = ("model", "distilled", "audit.csv", "audit.parquet", "label-next.csv", "report.html")


class RunFolder:
    def __init__(self, place: Place) -> None:
        self.place = place
        self.checkpoints = place / "checkpoints"
        self.identity = self.checkpoints / "run.json"
        self._metrics = place / "metrics.json"

    def check_free(self, resume: bool) -> None:
        """Refuse a folder in which this run would overwrite something."""
        if self._metrics.exists():
            raise InputError(f"{self.place} holds a finished run. Name another --out.")
        if self.place.exists() and not self.place.is_folder():
            raise InputError(f"{self.place} is a file. Give --out a folder.")
        if not self.identity.exists():
            for name in (*_OURS, "config.yaml"):
                if (self.place / name).exists():
                    raise InputError(f"{self.place} already has a {name}. Name another --out.")
            if any(not name.endswith(".partial") for name in self.checkpoints.files()):
                raise InputError(f"{self.checkpoints} is not raysst's. Name another --out.")
        elif self._has_progress() and not resume:
            raise InputError(
                f"{self.place} holds an unfinished run. Add --resume, or name another --out."
            )

    def begin(self, identity: Mapping[str, Any], config: str) -> None:
        """`identity` is all that decides the result; checkpoints of another one are refused."""
        identity = {"checkpoint format": FORMAT, **identity}
        if self._has_progress():
            check_same(json.loads(self.identity.read()), identity, self.place)
        self.identity.write(json.dumps(identity).encode())
        (self.place / "config.yaml").write(config.encode())

    def finish(self, metrics: Mapping[str, Any]) -> None:
        self._metrics.write(json.dumps({"format": FORMAT, **metrics}, indent=2).encode())
        self.checkpoints.remove()

    def metrics(self) -> dict[str, Any]:
        if not self._metrics.exists():
            unfinished = self.identity.exists()
            fix = "Finish it with --resume." if unfinished else "Name the --out folder of a run."
            raise InputError(f"{self.place} is not a finished run: it has no metrics.json. {fix}")
        try:
            metrics: dict[str, Any] = json.loads(self._metrics.read())
            if metrics["format"] != FORMAT:
                raise InputError("a newer raysst wrote it. Upgrade to read it")
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"Cannot read {self._metrics}: {error}.") from error
        return metrics

    def _has_progress(self) -> bool:
        return any(name.endswith(".answers.npz") for name in self.checkpoints.files())


def check_unclaimed(out: Place, marker: Place, kind: str, resume: bool, finished: bool) -> None:
    """Refuse all but an empty folder or, with `resume`, unfinished work that `marker` marks."""
    if marker.exists():
        if finished:
            raise InputError(f"{out} holds a finished {kind}. Name another --out.")
        if not resume:
            raise InputError(
                f"{out} holds an unfinished {kind}. Add --resume, or name another --out."
            )
    elif out.exists() and (not out.is_folder() or out.files()):
        raise InputError(f"{out} is not an empty folder. Name another --out.")


def claim(out: Place, marker: Place, identity: Mapping[str, Any]) -> None:
    """Note what decides the work in `out`, which must be what it began with."""
    identity = {"format": FORMAT, **identity}
    if marker.exists():
        check_same(json.loads(marker.read()), identity, out)
    marker.write(json.dumps(identity).encode())


def check_same(before: Mapping[str, Any], now: Mapping[str, Any], place: Place) -> None:
    before = {**PLAIN, **before}
    changed = [
        key if key in ("data", "model") else f"{key} ({before[key]}, now {now[key]})"
        for key in now
        if key in before and before[key] != now[key]
    ]
    if changed:
        raise InputError(
            f"Cannot resume {place}: it began with other data or settings. "
            f"Changed: {', '.join(changed)}. Put them back, or name another --out."
        )


@contextmanager
def staged(target: Place) -> Iterator[Path]:
    """A local folder whose files are copied to `target` if the block succeeds."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
        Place.of(folder).copy_files_to(target)


@contextmanager
def fetched(source: Place) -> Iterator[Path]:
    """`source` as a local folder."""
    if source.is_local:
        yield Path(source.path)
    else:
        with tempfile.TemporaryDirectory() as folder:
            source.copy_files_to(Place.of(folder))
            yield Path(folder)
