"""The committee as Ray actors."""

import logging
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, cycle, islice
from typing import Any

import numpy as np
import ray

from raysst.core.arrays import Array, State
from raysst.core.progress import Stage
from raysst.core.settings import Settings
from raysst.core.target import Target
from raysst.data.blocks import Blocks
from raysst.engine.actors import Actors, kept_actors
from raysst.engine.coordinator import Coordinator, Exchange, fetch
from raysst.engine.member import MemberActor
from raysst.engine.placement import Placement, wait_for
from raysst.engine.session import plain_errors
from raysst.members.committee import Committee, Done
from raysst.members.features import Features
from raysst.members.lesson import Lesson, Trace
from raysst.members.member import Head, Member, Network
from raysst.predict.tokens import SPAN, TokenizerSpec, spans

log = logging.getLogger("raysst")


class RayCommittee(Committee):
    """One named actor a member, a coordinator, and scorers where the cluster has room."""

    def __init__(
        self,
        actors: Actors,
        read: Callable[[], Blocks],
        target: Target,
        settings: Settings,
        placement: Placement,
        features: Mapping[str, Features] | None = None,
    ) -> None:
        """Starts the actors while `read` fetches the rows."""
        self.settings, self.placement = settings, placement
        self._named, self._stage = actors, Stage("starting", 0)
        self._threads: dict[Any, int] = {}  # that each actor was last given
        # A survivor's last post may arrive late, so no key repeats an earlier committee's.
        self._serial = (f"{run}-{number}" for run in [uuid.uuid4().hex[:8]] for number in count())
        names = [f"member-{k}-{encoder}" for k, encoder in enumerate(settings.encoders)]
        actors.keep_only(["coordinator", *names])
        actors.forget_the_lost()
        share = placement.share
        self.coordinator = actors.named(Coordinator, "coordinator", {"num_cpus": 0})
        self._exchange = Exchange(self.coordinator, "driver")
        self.actors = [
            actors.named(
                MemberActor,
                name,
                share.options if k < settings.classifiers else placement.for_teachers,
            )
            for k, name in enumerate(names)
        ]
        self.blocks = read()
        super().__init__(self.blocks, target, features or {})
        self._given = self.coordinator, ray.put(self.blocks), target, settings
        ready = [actor.take_up.remote(*self._given) for actor in self.actors]
        wait_for(ready, share, settings.wait_minutes)
        ray.get(ready)
        places = ray.get([actor.whereabouts.remote() for actor in self.actors])
        self._nodes = [node for node, _, _ in places]
        self._present = Counter(self._nodes[: settings.classifiers])
        self.devices = f"{share.gpus:g} GPU each"
        if any(device == "cpu" for _, _, device in places[: settings.classifiers]):
            self._work_on_cpus()
        # Ray may place an actor on a node whose death it has not yet seen. Find out before a round.
        ray.get(self.coordinator.begin.remote(actors.namespace))
        # Scorers come second, so they never take a member's place, and nothing waits for them.
        useful = min(placement.scorers, len(self.blocks.block_of) // (2 * SPAN))
        self.scorers = [
            actors.named(MemberActor, f"scorer-{k}", share.options) for k in range(useful)
        ]
        self._scorers_ready = [scorer.take_up.remote(*self._given) for scorer in self.scorers]

    @classmethod
    @contextmanager
    def open(
        cls,
        read: Callable[[], Blocks],
        target: Target,
        settings: Settings,
        placement: Placement,
        features: Mapping[str, Features] | None = None,
    ) -> Iterator["RayCommittee"]:
        """The actors end with the block whatever happens, unless `kept_actors` encloses it."""
        with kept_actors() as actors, plain_errors():
            yield cls(actors, read, target, settings, placement, features)

    def reset(self, seeds: Mapping[int, int | None]) -> None:
        ray.get([self.actors[member].reset.remote(seed) for member, seed in seeds.items()])

    def _learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]:
        self._use_threads(list(lessons))
        call, keys = self._caller("learn"), self._posted("lesson", lessons)
        calls = [call(self.actors[k], keys[k], self._key(f"trace/{k}")) for k in lessons]
        return dict(zip(lessons, self._exchange.take(_gather(calls)), strict=True))

    def _score(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        jobs = {
            # A head scores so fast that sharing the work out would only add calls.
            k: [(self._key(f"scores/{k}"), part) for part in parts]
            for k in rows
            for parts in [[rows[k]] if self.members[k].is_head else spans(rows[k])]
        }
        queues = {member: deque(jobs[member]) for member in jobs}
        helpers = self._enlist([k for k in self.alike if len(jobs.get(k, ())) > 1])
        self._use_threads(list(rows), [scorer for scorer, _ in helpers])
        workers = [*((self.actors[member], member) for member in rows), *helpers]
        _drain([(actor, queues[member]) for actor, member in workers], self._caller("score"))
        found = iter(self._exchange.take([key for own in jobs.values() for key, _ in own]))
        empty = np.empty((0, len(self.target)), np.float32)
        return {k: np.concatenate([empty, *islice(found, len(jobs[k]))]) for k in jobs}

    def embed(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        self._use_threads(list(rows))
        call = self._caller("embed")
        calls = [call(self.actors[k], self._key(f"features/{k}"), rows[k]) for k in rows]
        return dict(zip(rows, self._exchange.take(_gather(calls)), strict=True))

    def snapshot(self, members: Sequence[int], with_optimizer: bool = False) -> list[State]:
        return self._exchange.take(self._post_states(members, with_optimizer))

    def restore(self, states: Mapping[int, State]) -> None:
        self._load([(self.actors[k], key) for k, key in self._posted("state", states).items()])

    def announce(self, stage: Stage) -> None:
        """Tell the dashboard what the coming calls are for."""
        self._stage = stage
        self._exchange.gauge(round=stage.round, **stage.figures)

    def _encode(self, head: Head, spans: Sequence[Array], kept: int, done: Done) -> Features:
        """The members that ship share the work, whoever it is for, and the scorers help."""
        members, helpers = range(self.settings.classifiers), self._live_scorers()
        workers, stored = [*self.actors[: len(members)], *helpers], ray.put(head.featurizer)
        jobs = [
            (self._key("features"), span, np.intersect1d(span, head.tapped), at < kept, head.ships)
            for at, span in enumerate(spans)
        ]
        queue, ended = deque(jobs), count(1)
        self._use_threads(members, helpers)
        _gather([worker.hold.remote(stored) for worker in workers])
        call = self._caller("encode")
        _drain([(each, queue) for each in workers], call, lambda: done(next(ended) / len(jobs)))
        _gather([worker.release.remote() for worker in workers if not head.ships])
        handles = self._exchange.hand_over([job[0] for job in jobs])
        return Features.of(spans, handles, fetch, head.featurizer.width)

    def _share(self, features: Features, tokenizer: TokenizerSpec) -> None:
        for actor in (*self.actors, *self.scorers):
            actor.share.remote(features, tokenizer)

    def _seat(self, features: Sequence[Features | None]) -> None:
        for k in range(len(self.actors), len(self.members)):  # a teacher that no setting names
            actor = self._named.named(MemberActor, f"member-{k}", self.placement.for_teachers)
            actor.take_up.remote(*self._given)
            self.actors.append(actor)
            self._nodes.append(ray.get(actor.whereabouts.remote())[0])
        networks = {each: ray.put(each.featurizer) for each in {*self.members} if not each.is_head}

        def seat(actor: Any, member: Member, known: Features | None) -> Any:
            if isinstance(member, Network):
                actor.hold.remote(networks[member])
            return actor.seat.remote(replace(member, featurizer=None), known)

        # Nothing waits for the scorers, as an actor keeps its calls' order.
        for scorer in () if self.members[0].is_head else self.scorers:
            seat(scorer, self.members[0], None)
        _gather(list(map(seat, self.actors, self.members, features)))

    def _work_on_cpus(self) -> None:
        if self.placement.share.gpus:
            log.warning("Ray gave the members GPUs that torch cannot use, so they use the CPUs.")
            cpus = {node["NodeID"]: node["Resources"].get("CPU", 1) for node in ray.nodes()}
            each = min(cpus[node] / count for node, count in self._present.items())
            self.placement = replace(
                self.placement, threads=self.settings.threads or max(1, int(each))
            )
        threads = self.placement.threads
        self.devices = f"{threads} CPU thread{'s' * (threads > 1)} each"

    def _key(self, kind: str) -> str:
        return f"{kind}/{next(self._serial)}"

    def _posted(self, kind: str, values: Mapping[int, Any]) -> dict[int, str]:
        """The key of each member's value."""
        keys = {k: self._key(f"{kind}/{k}") for k in values}
        self._exchange.post({keys[k]: values[k] for k in values})
        return keys

    def _caller(self, method: str) -> Callable[..., Any]:
        """Calls whose task name shows the actor, the round and the stage in the dashboard."""
        stage = self._stage
        doing = f"round {stage.round}, {stage.name}" if stage.round else stage.name

        def call(actor: Any, *arguments: Any) -> Any:
            named = getattr(actor, method).options(name=f"{self._named.name_of(actor)}: {doing}")
            return named.remote(*arguments)

        return call

    def _live_scorers(self) -> list[Any]:
        ready = ray.wait(self._scorers_ready, num_returns=len(self.scorers), timeout=0)[0]
        return [s for s, up in zip(self.scorers, self._scorers_ready, strict=True) if up in ready]

    def _enlist(self, members: list[int]) -> list[tuple[Any, int]]:
        """Deal the scorers, which are like the first member, out to members, with their weights."""
        helpers = list(zip(self._live_scorers(), cycle(members)))
        helped = sorted({member for _, member in helpers})
        keys = dict(zip(helped, self._post_states(helped, False), strict=True))
        self._load([(scorer, keys[member]) for scorer, member in helpers])
        return helpers

    def _post_states(self, members: Sequence[int], with_optimizer: bool) -> list[str]:
        keys = {member: self._key(f"state/{member}") for member in members}
        return _gather([self.actors[k].snapshot.remote(keys[k], with_optimizer) for k in keys])

    def _load(self, states: list[tuple[Any, str]]) -> None:
        _gather([actor.restore.remote(key) for actor, key in states])
        self.coordinator.forget.remote(list({key for _, key in states}))

    def _use_threads(self, active: Sequence[int], helpers: Sequence[Any] = ()) -> None:
        """Working members borrow the cores of idle ones on their node, unless `threads` is set.

        With scorers, all keep their own: a row's score must not depend on who computes it.
        """
        threads, cpus = self.placement.threads, self.placement.share.cpus
        busy = Counter(self._nodes[member] for member in active)
        wanted = dict.fromkeys(helpers, threads)
        for member in active:
            node = self._nodes[member]
            borrowed = round(cpus * self._present[node]) // busy[node]
            fixed = self.settings.threads or self.scorers
            wanted[self.actors[member]] = threads if fixed else max(threads, borrowed)
        for actor, number in wanted.items() - self._threads.items():
            actor.use_threads.remote(number)
        self._threads |= wanted


def _gather(calls: list[Any]) -> list[Any]:
    """`ray.get`, but a failure surfaces at once, and not after the calls before it."""
    pending = calls
    while pending:
        done, pending = ray.wait(pending)
        ray.get(done)
    results: list[Any] = ray.get(calls)
    return results


def _drain(
    workers: list[tuple[Any, deque[Any]]],
    call: Callable[..., Any],
    ended: Callable[[], None] = lambda: None,
) -> None:
    """Each worker takes jobs from its queue, which others may share, until all are done."""
    running = {call(actor, *queue.popleft()): (actor, queue) for actor, queue in workers if queue}
    while running:
        [done], _ = ray.wait(list(running))
        ray.get(done)
        actor, queue = running.pop(done)
        if queue:
            running[call(actor, *queue.popleft())] = actor, queue
        ended()
