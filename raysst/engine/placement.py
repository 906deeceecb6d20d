"""What each member asks the cluster for, and waiting for it."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import ray

from raysst.core.errors import ClusterError

log = logging.getLogger("raysst")

_MOST_CPUS = 8  # one classifier gains little from more; further cores score the pool


@dataclass(frozen=True)
class Share:
    """A node's size, or one actor's part of it."""

    cpus: float
    gpus: float = 0.0

    @property
    def options(self) -> dict[str, float]:
        return {"num_cpus": self.cpus, "num_gpus": self.gpus}

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU" + (f" and {self.gpus:g} GPU" if self.gpus else "")

    def times_in(self, node: "Share") -> int:
        """How many actors of this share fit on a node. A fraction never spans two units."""
        needs = [(self.cpus, node.cpus), (self.gpus, node.gpus)]
        return min(
            int(have // need) if need >= 1 else int(have) * int(1 / need + 1e-9)
            for need, have in needs
            if need
        )


@dataclass(frozen=True)
class Placement:
    share: Share  # of each member and each scorer
    threads: int
    scorers: int = 0  # actors that only score, on what the members leave free

    @property
    def for_teachers(self) -> dict[str, Any]:
        """A teacher reserves nothing: the other members encode its rows, and it is only a head."""
        nodes = [
            n["NodeID"] for n in ray.nodes() if n["Alive"] and _size(n["Resources"]) != Share(0)
        ]
        return {"num_cpus": 0, "label_selector": {"ray.io/node-id": f"in({','.join(nodes)})"}}


@dataclass(frozen=True)
class Capacity:
    alive: Sequence[Share]

    @classmethod
    def of_cluster(cls) -> "Capacity":
        return cls([_size(node["Resources"]) for node in ray.nodes() if node["Alive"]])

    @property
    def cpus(self) -> int:
        return int(sum(node.cpus for node in self.alive))

    @property
    def gpus(self) -> int:
        return int(sum(node.gpus for node in self.alive))


def _size(resources: Any) -> Share:
    return Share(resources.get("CPU", 0), resources.get("GPU", 0))


def place(capacity: Capacity, members: int, gpus: int | None, threads: int | None) -> Placement:
    """A whole GPU each where there are enough, else shared GPUs, else a split of the CPUs."""
    possible = capacity.gpus
    if gpus is not None and gpus > possible:
        raise ClusterError(
            f"The run asks for {gpus} GPU, and the cluster can have at most {possible}. "
            "Add GPU nodes, or lower --gpus."
        )
    used = possible if gpus is None else gpus
    if used:
        # No CPU is reserved, so a node's GPUs are never left idle for want of one.
        share, room = Share(0, _fraction(used, members)), used - members
    else:
        nodes = [node for node in capacity.alive if node.cpus >= 1]
        if not nodes:
            raise ClusterError(
                "No node of the cluster offers a CPU, and none was added. Add a worker."
            )
        sizes = [Share(cpus) for cpus in range(threads or _MOST_CPUS, 0, -1)]
        fitting = (size for size in sizes if sum(map(size.times_in, nodes)) >= members)
        share = next(fitting, Share(_fraction(int(sum(n.cpus for n in nodes)), members)))
        room = len(nodes) * 1000
    whole = max(share.cpus, share.gpus) >= 1
    spare = min(room, sum(map(share.times_in, capacity.alive)) - members) if whole else 0
    return Placement(share, threads or max(1, int(share.cpus)), max(0, spare))


def _fraction(units: int, members: int) -> float:
    """Rounded down, so that the fractions on one unit never sum to more than it."""
    return math.floor(100 / math.ceil(members / units)) / 100


def wait_for(ready: list[Any], share: Share, minutes: float) -> None:
    """Wait until actors are up, saying what for. `ready` holds a first call to each."""
    start, said = time.monotonic(), 0
    while pending := ray.wait(ready, num_returns=len(ready), timeout=1)[1]:
        waited = time.monotonic() - start
        free = _size(ray.available_resources())
        what = (
            f"{len(pending)} of {len(ready)} actors, each with {share}; the cluster has {free} free"
        )
        if waited > 60 * minutes:
            raise ClusterError(
                f"After {minutes:g} minutes there is no room for {what}. "
                "Add nodes, end other jobs, or wait longer with --set wait_minutes=N."
            )
        if waited > 20 + 60 * said:
            log.warning("Waiting for %s.", what)
            said += 1
