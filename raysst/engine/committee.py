"""The committee as Ray actors."""

import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count, cycle
from typing import Any

import numpy as np
import ray
from ray import exceptions

from raysst.data.blocks import Blocks
from raysst.engine.coordinator import Coordinator, Exchange
from raysst.engine.member import Member
from raysst.engine.placement import Placement, wait_for
from raysst.errors import RaysstError, WorkerLostError
from raysst.methods.committee import Stage
from raysst.methods.settings import Settings
from raysst.model.encoder import Encoder
from raysst.model.lesson import Array, Lesson, State, Trace
from raysst.model.tokens import SPAN, spans

_LOSSES = (
    exceptions.RayActorError,
    exceptions.ObjectLostError,
    exceptions.WorkerCrashedError,
    exceptions.NodeDiedError,
    exceptions.OutOfMemoryError,
)


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn Ray's many words for "something died" into one, and unwrap raysst's own errors."""
    try:
        yield
    except exceptions.RayError as error:
        cause: BaseException = error
        while isinstance(cause, exceptions.RayTaskError):
            cause = cause.cause
        if isinstance(cause, _LOSSES):
            raise WorkerLostError(str(cause).strip()) from error
        if isinstance(cause, RaysstError):
            raise cause from None
        raise


class RayCommittee:
    """One named actor a member, a coordinator, and scorers where the cluster has room."""

    def __init__(self, classes: int, settings: Settings, placement: Placement) -> None:
        self.classes, self.settings, self.placement = classes, settings, placement
        self.namespace = f"raysst-{uuid.uuid4().hex[:8]}"
        self.blocks = Blocks.empty()
        self.members: list[Any] = []
        self.scorers: list[Any] = []
        self._names: dict[Any, str] = {}
        self.coordinator = self._actor(Coordinator, "coordinator", {"num_cpus": 0}, self.namespace)
        self._exchange = Exchange(self.coordinator, "driver")
        self._scorers_ready: list[Any] = []
        self._nodes: list[str] = []
        self._stage = Stage("starting", 0)
        self._serial = count()

    @classmethod
    @contextmanager
    def open(
        cls,
        encoder: Encoder,
        read: Callable[[], Blocks],
        classes: int,
        settings: Settings,
        placement: Placement,
    ) -> Iterator["RayCommittee"]:
        """Start the actors while `read` fetches the rows, and end them whatever happens."""
        committee = cls(classes, settings, placement)
        try:
            with plain_errors():
                committee._start(encoder, read)
                yield committee
        finally:
            committee.dismiss()
            ray.kill(committee.coordinator)

    def dismiss(self) -> None:
        """End the members and the scorers."""
        for actor in (*self.members, *self.scorers):
            ray.kill(actor)

    def encode(self, blocks: Blocks) -> list[Any]:
        """Encode every row once, for frozen members. Returns each span's features by reference."""
        jobs = [(self._key("features"), rows) for rows in blocks.spans()]
        keys, queue = [key for key, _ in jobs], deque(jobs)
        workers = [*self.members, *self._live_scorers()]
        self._use_threads(range(len(self.members)), workers)
        _drain([(worker, queue) for worker in workers], self._caller("encode"))
        ray.get([member.use_features.remote(keys) for member in self.members])
        return self._exchange.references(keys)

    def reset(self, seeds: Mapping[int, int | None]) -> None:
        ray.get([self.members[member].reset.remote(seed) for member, seed in seeds.items()])

    def learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]:
        self._use_threads(list(lessons))
        call, calls = self._caller("learn"), []
        for member, lesson in lessons.items():
            key = self._exchange.post(self._key(f"lesson/{member}"), lesson)
            calls.append(call(self.members[member], key, self._key(f"trace/{member}")))
        return dict(zip(lessons, self._exchange.take(_gather(calls)), strict=True))

    def score(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        jobs = {
            member: [(self._key(f"scores/{member}"), part) for part in self._parts(own)]
            for member, own in rows.items()
        }
        queues = {member: deque(own) for member, own in jobs.items()}
        helpers = self._enlist([member for member, own in jobs.items() if len(own) > 1])
        self._use_threads(list(rows), [scorer for scorer, _ in helpers])
        workers = [*((self.members[member], member) for member in rows), *helpers]
        _drain([(actor, queues[member]) for actor, member in workers], self._caller("score"))
        empty = np.empty((0, self.classes), np.float32)
        return {
            member: np.concatenate([empty, *self._exchange.take([key for key, _ in own])])
            for member, own in jobs.items()
        }

    def snapshot(self, members: Sequence[int], with_optimizer: bool = False) -> list[State]:
        return self._exchange.take(self._post_states(members, with_optimizer))

    def restore(self, states: Mapping[int, State]) -> None:
        keys = {k: self._exchange.post(self._key(f"state/{k}"), own) for k, own in states.items()}
        self._load([(self.members[member], key) for member, key in keys.items()])

    def announce(self, stage: Stage) -> None:
        self._stage = stage
        self._exchange.gauge(round=stage.round, **stage.figures)

    def checkpoint(self, members: Sequence[int] = ()) -> None:
        """Checkpoints are the run folder's business."""

    def _start(self, encoder: Encoder, read: Callable[[], Blocks]) -> None:
        share, settings = self.placement.share, self.settings
        shared = (ray.put(encoder), self.classes, settings.mode)

        def start(name: str) -> Any:
            return self._actor(Member, name, share.options, name, self.coordinator, *shared)

        self.members += [start(f"member-{k}") for k in range(settings.classifiers)]
        self.blocks = blocks = read()
        stored = ray.put(blocks)

        def ready_call(actor: Any) -> Any:
            actor.use_blocks.remote(stored)
            return actor.whereabouts.remote()

        ready = [ready_call(member) for member in self.members]
        wait_for(ready, share, settings.wait_minutes)
        self._nodes = [node for node, _ in ray.get(ready)]
        # Ray may place an actor on a node whose death it has not yet seen. Find out before a round.
        ray.get(self.coordinator.ledger.remote())
        # Scorers come second, so they never take a member's place, and nothing waits for them.
        useful = len(blocks.block_of) // (2 * SPAN)
        self.scorers += [start(f"scorer-{k}") for k in range(min(self.placement.scorers, useful))]
        self._scorers_ready = [ready_call(scorer) for scorer in self.scorers]

    def _actor(self, kind: type, name: str, options: dict[str, float], *arguments: Any) -> Any:
        named = ray.remote(kind).options(name=name, namespace=self.namespace, **options)
        actor = named.remote(*arguments)
        self._names[actor] = name
        return actor

    def _key(self, kind: str) -> str:
        return f"{kind}/{next(self._serial)}"

    def _caller(self, method: str) -> Callable[..., Any]:
        """Calls whose task name shows the actor, the round and the stage in the dashboard."""
        stage = self._stage
        doing = f"round {stage.round}, {stage.name}" if stage.round else stage.name

        def call(actor: Any, *arguments: Any) -> Any:
            named = getattr(actor, method).options(name=f"{self._names[actor]}: {doing}")
            return named.remote(*arguments)

        return call

    def _parts(self, rows: Array) -> list[Array]:
        """A head scores so fast that sharing the work out would only add calls."""
        return [rows] if self.settings.frozen else spans(rows)

    def _live_scorers(self) -> list[Any]:
        ready = ray.wait(self._scorers_ready, num_returns=len(self.scorers), timeout=0)[0]
        return [s for s, up in zip(self.scorers, self._scorers_ready, strict=True) if up in ready]

    def _enlist(self, members: list[int]) -> list[tuple[Any, int]]:
        """Deal the scorers out to members, and give each its member's weights."""
        helpers = list(zip(self._live_scorers(), cycle(members)))
        helped = sorted({member for _, member in helpers})
        keys = dict(zip(helped, self._post_states(helped, False), strict=True))
        self._load([(scorer, keys[member]) for scorer, member in helpers])
        return helpers

    def _post_states(self, members: Sequence[int], with_optimizer: bool) -> list[str]:
        keys = {member: self._key(f"state/{member}") for member in members}
        return _gather([self.members[k].snapshot.remote(keys[k], with_optimizer) for k in keys])

    def _load(self, states: list[tuple[Any, str]]) -> None:
        _gather([actor.restore.remote(key) for actor, key in states])
        self.coordinator.forget.remote(list({key for _, key in states}))

    def _use_threads(self, active: Sequence[int], helpers: Sequence[Any] = ()) -> None:
        """Working members borrow the cores of idle ones on their node, unless `threads` is set.

        With scorers, all keep their own: a row's score must not depend on who computes it.
        """
        threads, cpus = self.placement.threads, self.placement.share.cpus
        present, busy = Counter(self._nodes), Counter(self._nodes[member] for member in active)
        for member in active:
            node = self._nodes[member]
            borrowed = round(cpus * present[node]) // busy[node]
            fixed = self.settings.threads or self.scorers
            self.members[member].use_threads.remote(threads if fixed else max(threads, borrowed))
        for helper in helpers:
            helper.use_threads.remote(threads)


def _gather(calls: list[Any]) -> list[Any]:
    """`ray.get`, but a failure surfaces at once, and not after the calls before it."""
    pending = calls
    while pending:
        done, pending = ray.wait(pending)
        ray.get(done)
    results: list[Any] = ray.get(calls)
    return results


def _drain(workers: list[tuple[Any, deque[Any]]], call: Callable[..., Any]) -> None:
    """Each worker takes jobs from its queue, which others may share, until all are done."""
    running = {call(actor, *queue.popleft()): (actor, queue) for actor, queue in workers if queue}
    while running:
        [done], _ = ray.wait(list(running))
        ray.get(done)
        actor, queue = running.pop(done)
        if queue:
            running[call(actor, *queue.popleft())] = actor, queue
