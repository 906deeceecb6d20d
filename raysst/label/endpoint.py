"""Asking about many texts: side by side, as fast as the server allows, through its faults."""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from raysst.core.errors import RaysstError
from raysst.core.storage import without_secrets
from raysst.label.client import UNREACHED, Client, Fault
from raysst.label.pace import Pace
from raysst.label.prompt import Prompt

log = logging.getLogger("raysst")

Keep = Callable[[int, str, tuple[int, int]], None]  # a key, a label, and tokens read and written

_RETRIES, _TIMEOUT = 4, 300.0  # of a row, and of a request in seconds
_BUSY = (408, 429, 503, 504, 529)
_CUT = re.compile("length|error|abort|insufficient")  # a `finish_reason`


class EndpointError(RaysstError):
    """The server will not go on."""


@dataclass
class _Row:
    key: int
    messages: list[dict[str, str]]
    options: dict[str, Any]  # of its request. A server may lack any
    tries: int = 0


class Endpoint:
    """`proven` says that the server has answered these questions before."""

    def __init__(self, url: str, model: str, prompt: Prompt, most: int, proven: bool) -> None:
        self._client, self._pace = Client(url, _TIMEOUT), Pace(most, _TIMEOUT)
        self._shown, self._model, self._prompt = without_secrets(url), model, prompt
        self._options = {"response_format": prompt.response_format, "temperature": 0}
        self._proven, self._failures, self.fault = proven, 0, Fault(200, "")
        self._again, self._refused = list[_Row](), list[int]()
        self._probe: _Row | None = None  # a harmless text: are the rows at fault, or the server?

    def ask(self, texts: Iterator[tuple[int, str, str]], keep: Keep) -> None:
        """`texts` has keys, texts and their pairs. One that gets no reply is not kept."""
        rows = (_Row(key, self._prompt.messages(*text), self._options) for key, *text in texts)
        asyncio.run(self._ask(rows, keep))
        if not self._proven:
            raise EndpointError(f"{self._shown} answered no row: {self.fault.said}")

    async def _ask(self, rows: Iterator[_Row], keep: Keep) -> None:
        running = set[asyncio.Task[None]]()
        async with self._client.session:
            try:
                while True:
                    pause, width = self._pace.pause_left, 1 if self._probe else self._pace.width
                    if not pause and len(running) < width and (row := self._next(rows)):
                        running.add(asyncio.create_task(self._try(row, len(running) + 1, keep)))
                    elif running:
                        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                        await asyncio.gather(*done)
                        running -= done
                    elif pause:
                        await asyncio.sleep(pause)
                    else:
                        return
            except Exception:  # the requests under way are paid for
                await asyncio.gather(*running, return_exceptions=True)
                raise

    def _next(self, rows: Iterator[_Row]) -> _Row | None:
        return self._probe or (self._again.pop() if self._again else next(rows, None))

    async def _try(self, row: _Row, at_once: int, keep: Keep) -> None:
        began, probing = time.monotonic(), row is self._probe
        body = {"model": self._model, "messages": row.messages, **row.options}
        reply = await self._client.ask(body)
        if not isinstance(reply, Fault):
            self._pace.answered(time.monotonic() - began, at_once)
            # A refused option is given up only once a request has succeeded without it.
            self._options = {k: v for k, v in self._options.items() if k in row.options}
            why = reply.finish_reason
            cut = _CUT.search(why)
            label = self._prompt.label_in(reply.content, not cut and why != "content_filter")
            if label or not cut:
                self._proven, self._failures, self._probe = True, 0, None
                if not probing:
                    keep(row.key, label, reply.tokens)
            else:
                self._failed(row, Fault(200, f'Its reply is cut short (finish_reason "{why}").'))
        elif reply.of_the_text or not await self._worth_another_try(row, reply):
            self._failed(row, reply)
        elif not probing:
            self._again.append(row)
        while self._proven and self._refused:  # until then, the prompt may be what is refused
            keep(self._refused.pop(), "", (0, 0))

    async def _worth_another_try(self, row: _Row, fault: Fault) -> bool:
        status = fault.status
        if status in (401, 402, 404, 405, 407) or 300 <= status < 400:
            raise self._stop(fault)
        if status in _BUSY:
            self._pace.halve()
        if status == 429:
            self._pause(fault.wait or min(2**self._pace.pauses / 2, 16), fault)
            return True
        if (status in (UNREACHED, 200, 408, 409) or status >= 500) and row.tries < _RETRIES:
            row.tries += 1
            if fault.wait:
                self._pause(fault.wait, fault)
            else:
                await asyncio.sleep(2**row.tries / 4)
            return True
        # Servers differ in how they say that they lack an option.
        if row.options and (status in (400, 422, 501) or (status == 500 and not self._proven)):
            lacking = max(row.options, key=lambda key: key in fault.said)  # or else the first
            row.options = {key: value for key, value in row.options.items() if key != lacking}
            return True
        return False

    def _pause(self, seconds: float, fault: Fault) -> None:
        news = seconds >= self._pace.pause_left + 5
        if not self._pace.pause(seconds):
            raise self._stop(fault, f" It asks for a wait of {seconds:,.0f} s." * bool(fault.wait))
        if news:
            log.warning(f"Waiting {seconds:,.0f} s, because {self._shown} says: {fault.said}")

    def _failed(self, row: _Row, fault: Fault) -> None:
        if row is self._probe:
            if fault.status == self.fault.status:
                raise self._stop(fault)
            self._failures, self._probe = 0, None
            return
        self._failures, self.fault = self._failures + 1, fault
        patience = 1 if fault.status in (UNREACHED, 403) else 8 if self._proven else 2
        if fault.of_the_text:
            self._refused.append(row.key)
        if self._failures >= (100 if fault.of_the_text else patience):
            self._probe = _Row(0, self._prompt.messages("Hello.", ""), self._options)

    def _stop(self, fault: Fault, advice: str = "") -> EndpointError:
        if fault.status == UNREACHED:
            return EndpointError(f"Cannot reach {self._shown}.")
        if fault.status in (*range(300, 401), 404, 405) and not fault.of_the_text:
            advice = " Check --model, and that --endpoint ends in /v1."
        return EndpointError(f"{self._shown} stops the job: {fault.said}{advice}")
