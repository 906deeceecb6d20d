"""How many requests a server gets at a time, and when it gets none."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

_LONGEST_PAUSE = 120  # seconds
_PAUSES, _PAUSED = 60, 180  # the most with no answer between them, and their seconds in all


class Pace:
    def __init__(self, most: int, timeout: float) -> None:
        self._most, self._timeout = most, timeout
        self._allowed, self._timely = float(most), 1.0  # by the server's refusals, and its delay
        self._alone = self._slowed = self._until = self._paused = 0.0
        self.pauses = 0

    @property
    def width(self) -> int:
        return min(int(self._allowed), math.ceil(self._timely))

    @property
    def pause_left(self) -> float:
        return max(0, self._until - time.monotonic())

    def answered(self, seconds: float, at_once: int) -> None:
        """Ollama queues requests and sends no 429, so its delay grows with their number."""
        self._alone = seconds if at_once == 1 else self._alone
        bearable = min(max(4 * self._alone, self._timeout / 30), self._timeout / 2)
        self._timely = at_once * bearable / max(seconds, 1e-3)  # Little's law
        self._allowed = min(self._most, self._allowed + 1 / self._allowed)
        self.pauses, self._paused = 0, 0

    def halve(self) -> None:
        """At most once a second, because requests that are sent together fail together."""
        if time.monotonic() > self._slowed + 1:
            self._allowed, self._timely = max(1, self._allowed / 2), max(1, self._timely / 2)
            self._slowed = time.monotonic()

    def pause(self, seconds: float) -> bool:
        """Hold back every request. False if the wait is too long to sit through."""
        self.pauses += not self.pause_left
        self._paused += max(0, seconds - self.pause_left)
        self._until = max(self._until, time.monotonic() + seconds)
        return seconds <= _LONGEST_PAUSE and self.pauses <= _PAUSES and self._paused <= _PAUSED


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that a reply asks to wait, or 0."""
    for name, unit in ("retry-after-ms", 1e-3), ("retry-after", 1):
        with suppress(KeyError, ValueError):
            return max(0, float(headers[name]) * unit)
    with suppress(KeyError, ValueError):
        return max(0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0
