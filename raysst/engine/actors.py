"""Named actors that outlast one committee, since each takes seconds to start."""

import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import ray


class Actors:
    def __init__(self) -> None:
        self.namespace = f"raysst-{uuid.uuid4().hex[:8]}"
        self._started: dict[str, tuple[Any, Mapping[str, Any]]] = {}

    def named(self, kind: type, name: str, options: Mapping[str, Any]) -> Any:
        """The actor of that name and size. It is started unless it is still there."""
        if name in self._started and self._started[name][1] != options:
            self.end([name])
        if name not in self._started:
            named = ray.remote(kind).options(name=name, namespace=self.namespace, **options)
            self._started[name] = named.remote(name), options
        return self._started[name][0]

    def name_of(self, actor: Any) -> str:
        return next(name for name, (handle, _) in self._started.items() if handle is actor)

    def forget_the_lost(self) -> None:
        """An actor that does not answer at once is dead, on a dead node, or busy for no one."""
        calls = {actor.__ray_ready__.remote(): name for name, (actor, _) in self._started.items()}
        answered, silent = ray.wait(list(calls), num_returns=len(calls), timeout=5)
        self.end([calls[call] for call in silent])
        for call in answered:
            try:
                ray.get(call)
            except ray.exceptions.RayError:
                self.end([calls[call]])

    def end(self, names: Collection[str]) -> None:
        for name in names:
            ray.kill(self._started.pop(name)[0])

    def keep_only(self, names: Collection[str] = ()) -> None:
        self.end([name for name in self._started if name not in names])


_kept: ContextVar[Actors | None] = ContextVar("actors", default=None)


@contextmanager
def kept_actors() -> Iterator[Actors]:
    """Committees opened inside share their actors, which end with the outermost such block."""
    if outer := _kept.get():
        yield outer
        return
    actors = Actors()
    token = _kept.set(actors)
    try:
        yield actors
    finally:
        _kept.reset(token)
        actors.keep_only()
