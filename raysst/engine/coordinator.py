"""The actor that owns what members exchange. An object dies with its owner; members may die."""

from collections import deque
from typing import Any

import ray
from ray.util.metrics import Gauge

_GAUGES = {
    "round": "The round of RST, or the epoch of WCT",
    "pseudo_labels": "Rows pseudo-labeled so far",
    "agreement": "RST: rows on which members agree. WCT: given labels that they agree with",
    "loss": "A member's mean loss in its last lesson",
    "rows_per_second": "A member's rate in its last lesson or scoring",
}


class Coordinator:
    def __init__(self, name: str) -> None:
        self._name, self._run = name, ""
        self._objects: dict[str, Any] = {}
        self._ledger: deque[tuple[str, str, str]] = deque(maxlen=10_000)
        self._gauges = {
            name: Gauge(f"raysst_{name}", description, tag_keys=("run", "member"))
            for name, description in _GAUGES.items()
        }

    def __repr__(self) -> str:
        return self._name

    def begin(self, run: str) -> None:
        """Forget an earlier committee's exchanges."""
        self._run = run
        self._objects.clear()
        self._ledger.clear()

    def post(self, sender: str, values: dict[str, Any], figures: dict[str, float]) -> None:
        self._objects |= {key: ray.put(value) for key, value in values.items()}
        self._ledger.extend((sender, "post", key) for key in values)
        self.gauge(sender, figures)

    def lookup(self, reader: str, keys: list[str], last: bool) -> list[Any]:
        """References, so that each array goes from the object store straight to its reader.

        After the `last` lookup, a value lasts only as long as someone holds its reference.
        """
        self._ledger.extend((reader, "read", key) for key in keys)
        return [self._objects.pop(key) if last else self._objects[key] for key in keys]

    def forget(self, keys: list[str]) -> None:
        for key in keys:
            del self._objects[key]

    def ledger(self) -> list[tuple[str, str, str]]:
        """The latest exchanges, as (who, "post" or "read", key)."""
        return list(self._ledger)

    def gauge(self, member: str, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._gauges[name].set(float(value), {"run": self._run, "member": member})


def fetch(handle: Any) -> Any:
    """`ray.get` under a name that pickles by reference."""
    return ray.get(handle)


class Exchange:
    """One party's end of the coordinator."""

    def __init__(self, coordinator: Any, name: str) -> None:
        self.coordinator, self.name = coordinator, name

    def post(self, values: dict[str, Any], **figures: float) -> None:
        """The figures go to the dashboard in the same call, as a round on heads is mostly calls."""
        ray.get(self.coordinator.post.remote(self.name, values, figures))

    def read(self, key: str) -> Any:
        [reference] = ray.get(self.coordinator.lookup.remote(self.name, [key], False))
        return ray.get(reference)

    def hand_over(self, keys: list[str]) -> list[Any]:
        """References to values that the coordinator then forgets."""
        references: list[Any] = ray.get(self.coordinator.lookup.remote(self.name, keys, True))
        return references

    def take(self, keys: list[str]) -> list[Any]:
        """Read values for the last time."""
        values: list[Any] = ray.get(self.hand_over(keys))
        return values

    def gauge(self, **figures: float) -> None:
        self.coordinator.gauge.remote(self.name, figures)
