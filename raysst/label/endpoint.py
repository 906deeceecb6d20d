"""Asking an OpenAI-compatible server: side by side, as fast as it allows, through its faults."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import openai

from raysst.core.errors import InputError, RaysstError
from raysst.core.storage import without_secrets
from raysst.label.prompt import Prompt

Row = tuple[int, str, str]  # a key, a text, and its pair or ""
Options = dict[str, Any]  # of a request. A server may lack any

_RETRIES, _TIMEOUT = 4, 300.0  # the client's own, and its seconds
_WAITS = 12  # times that a row may use up those retries on 429, which is about 90 s
_DOWN = (502, 503, 504)
_FAILURES = 8  # rows in a run with no reply. So many are no fault of their texts


class EndpointError(RaysstError):
    """The server will not go on."""


class _NoReply(Exception):
    def __init__(self, why: str, refused: bool = False) -> None:
        super().__init__(why)
        self.refused = refused  # as a bad request, so that asking again would not help


@dataclass(frozen=True)
class Answer:
    label: str
    tokens: tuple[int, int] = (0, 0)  # read and written


class Endpoint:
    """`proven` says that the server has answered these questions before."""

    def __init__(self, url: str, model: str, prompt: Prompt, most: int, proven: bool) -> None:
        self._url, self._model, self._prompt, self._most = url, model, prompt, most
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("OPENAI_API_KEY holds a character that no key has. Set it again.")
        self._options: Options = {"response_format": prompt.response_format, "temperature": 0}
        self._proven, self._answered, self._failures, self.trouble = proven, False, 0, ""
        self._width, self._slowed = float(most), 0.0

    def ask(self, rows: Iterator[Row], keep: Callable[[int, Answer], None]) -> None:
        """Hand each answer to `keep` as it comes. A row that gets no reply is left out."""
        asyncio.run(self._ask(rows, keep))

    async def _ask(self, rows: Iterator[Row], keep: Callable[[int, Answer], None]) -> None:
        # A redirect would take the texts to a host that the user has not named.
        http = openai.DefaultAsyncHttpxClient(
            follow_redirects=False, event_hooks={"response": [self._pace]}
        )
        client = openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._key or "none",
            max_retries=_RETRIES,
            timeout=openai.Timeout(_TIMEOUT, connect=10),
            http_client=http,
        )
        running = set[asyncio.Task[None]]()

        async def one(key: int, text: str, pair: str) -> None:
            try:
                keep(key, await self._answer(client, self._prompt.messages(text, pair)))
                self._answered, self._proven, self._failures = True, True, 0
            except _NoReply as failure:
                self._failed(failure)
                if failure.refused and self._answered:
                    keep(key, Answer(""))

        async def make_room(size: Callable[[], float]) -> None:
            while len(running) > int(size()):
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                running.difference_update(done)
                for outcome in await asyncio.gather(*done, return_exceptions=True):
                    if outcome:
                        raise outcome

        async with client:
            try:
                for row in rows:
                    running.add(asyncio.create_task(one(*row)))
                    # Rows go alone until one has shown what the server accepts.
                    await make_room(lambda: self._width - 1 if self._answered else 0)
                await make_room(lambda: 0)
            except Exception:  # the requests under way are paid for
                await asyncio.gather(*running, return_exceptions=True)
                raise
        if not self._proven:
            raise EndpointError(f"{self._shown} answered no row: {self.trouble}")

    async def _pace(self, response: Any) -> None:
        """Halve the requests under way at a 429, at most once a second. Add them back slowly."""
        if response.status_code != 429:
            self._width = min(self._most, self._width + 1 / self._width)
        elif time.monotonic() > self._slowed + 1:
            self._width, self._slowed = max(1, self._width / 2), time.monotonic()

    async def _answer(self, client: openai.AsyncOpenAI, messages: list[dict[str, str]]) -> Answer:
        options, waits, junk = self._options, 0, 0
        while True:
            try:
                body = {"model": self._model, "messages": messages, **options}
                answer = self._read(
                    await client.post("/chat/completions", body=body, cast_to=object)
                )
            except openai.APIStatusError as error:
                waits += error.status_code == 429
                if error.status_code in _DOWN and not await _is_up(client):
                    raise EndpointError(f"{self._shown} is down: {self._said(error)}") from None
                options = self._after(error, options, waits)
            except openai.APIConnectionError as error:
                if not await _is_up(client):
                    raise EndpointError(f"Cannot reach {self._shown}.") from None
                raise _NoReply(error.message) from None
            except (ValueError, LookupError, TypeError, AttributeError):
                if (junk := junk + 1) > 2:
                    raise _NoReply("Its reply is no chat completion.") from None
            else:
                # A refused option is given up only once a request has succeeded without it.
                self._options = {k: v for k, v in self._options.items() if k in options}
                return answer

    def _read(self, reply: Any) -> Answer:
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        whole = choice.get("finish_reason") not in ("length", "content_filter")
        label = self._prompt.label_in(choice["message"].get("content") or "", whole)
        read, written = (int(usage.get(f"{kind}_tokens") or 0) for kind in ("prompt", "completion"))
        return Answer(label, (read, written))

    def _after(self, error: openai.APIStatusError, options: Options, waits: int) -> Options:
        """The options to ask again with, if that could help."""
        status, said = error.status_code, self._said(error)
        if status in (401, 403):  # the server's words may hold a part of the key
            state = "the key in OPENAI_API_KEY" if self._key else "to answer without OPENAI_API_KEY"
            raise EndpointError(f"{self._shown} refuses {state} (HTTP {status}).") from None
        if status == 429 and waits < _WAITS and error.code != "insufficient_quota":
            return options
        # Servers differ in how they say that they lack an option.
        if options and (status in (400, 422, 501) or (status == 500 and not self._answered)):
            lacking = next((key for key in options if key in said), next(iter(options)))
            return {key: value for key, value in options.items() if key != lacking}
        unknown = not self._answered and (self._model in said or error.code == "model_not_found")
        if status < 400 or status in (402, 404, 405, 429) or (unknown and "length" not in said):
            advice = " Check --model, and that --endpoint ends in /v1." * (status not in (402, 429))
            raise EndpointError(f"{self._shown} says: {said}{advice}") from None
        raise _NoReply(said, refused=status < 500 and status != 408) from None

    def _failed(self, failure: _NoReply) -> None:
        self._failures, self.trouble = self._failures + 1, str(failure)
        if self._failures >= (_FAILURES if self._proven else 2):
            raise EndpointError(
                f"{self._shown} fails on one row after another: {failure}"
            ) from None

    def _said(self, error: openai.APIStatusError) -> str:
        body = error.body
        words = str(
            (body.get("message") or body.get("detail") or body) if isinstance(body, dict) else body
        )
        words = words.replace(self._key, "[key]") if self._key else words
        return f"{' '.join(words.split())[:300]} (HTTP {error.status_code})."

    @property
    def _shown(self) -> str:
        return without_secrets(self._url)


async def _is_up(client: openai.AsyncOpenAI) -> bool:
    """Tells an outage from a row that breaks the server. The list of models costs nothing."""
    try:
        await client.with_options(max_retries=0, timeout=10).get("/models", cast_to=bytes)
    except openai.APIStatusError as error:
        return error.status_code not in _DOWN
    except openai.APIConnectionError:
        return False
    return True
