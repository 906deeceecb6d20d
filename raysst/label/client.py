"""One request to an OpenAI-compatible server, and its reply or its fault."""

import os
import re
import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai

from raysst.core.errors import InputError
from raysst.label.pace import retry_after

UNREACHED = 0  # in place of an HTTP status
# Providers share no status for these: each may be a 400, as a lacking option is.
_SPENT = re.compile("insufficient_quota|credit balance is too low|(specified|workspace) API usage")
_OF_THE_TEXT = re.compile(
    "content_filter|content_policy_violation|content management policy|moderation|was flagged"
    "|context.(length|size|window)|prompt is too long"
)


@dataclass(frozen=True)
class Reply:
    content: str
    finish_reason: str
    tokens: tuple[int, int]  # read and written


@dataclass(frozen=True)
class Fault:
    status: int
    said: str
    wait: float = 0  # the seconds of Retry-After
    of_the_text: bool = False  # it is filtered or too long, so asking again would not help


class Client:
    def __init__(self, url: str, timeout: float) -> None:
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError("OPENAI_API_KEY holds a character that no key has. Set it again.")
        base, _, query = url.partition("?")
        try:
            # A proxy or a redirect would take the texts to a host that the user has not named.
            direct: dict[str, Any] = {}
            if is_this_machine(urlsplit(base).hostname or ""):
                direct = {"trust_env": False, "verify": ssl.create_default_context()}
            self.session = openai.AsyncOpenAI(
                base_url=base.removesuffix("/chat/completions"),
                default_query=dict(parse_qsl(query, keep_blank_values=True)),
                api_key=self._key or "none",
                max_retries=0,
                timeout=openai.Timeout(timeout, connect=10),
                http_client=openai.DefaultAsyncHttpxClient(follow_redirects=False, **direct),
            )
        except Exception as error:  # a bad URL, a lacking package and a bad proxy share no type
            raise InputError(
                f"Cannot use --endpoint, or the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY: "
                f"{str(error).rstrip('.')}. A proxy begins with http://, https:// or socks5://."
            ) from None

    async def ask(self, body: Mapping[str, Any]) -> Reply | Fault:
        try:
            reply: Any = await self.session.post("/chat/completions", body=body, cast_to=object)
            choice, usage = (reply.get("choices") or [{}])[0], reply.get("usage") or {}
            if error := reply.get("error") or choice.get("error"):  # OpenRouter's, inside a 200
                code: Any = error.get("code") if isinstance(error, dict) else None
                return self._fault(code if code in range(400, 600) else 500, error, {})
            content = choice["message"].get("content") or ""
            if not isinstance(content, str):  # Mistral's parts, of which some are thoughts
                content = "".join(part["text"] for part in content if part["type"] == "text")
            tokens = int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)
            return Reply(content, str(choice.get("finish_reason")), tokens)
        except openai.APIStatusError as error:
            return self._fault(error.status_code, error.body, error.response.headers)
        except openai.APIConnectionError as error:
            late = type(error.__cause__).__name__ == "ReadTimeout"  # of httpx or httpx2
            return Fault(408 if late else UNREACHED, error.message)
        except (ValueError, LookupError, TypeError, AttributeError):
            return Fault(200, "Its reply is no chat completion.")

    def _fault(self, status: int, body: Any, headers: Mapping[str, str]) -> Fault:
        of_the_text = status in (400, 403, 413, 422) and bool(_OF_THE_TEXT.search(str(body)))
        words = str(
            (body.get("message") or body.get("detail") or body) if isinstance(body, dict) else body
        )
        words = words.replace(self._key, "[key]") if self._key else words
        if status in (401, 403) and not of_the_text:  # its words may hold a part of the key
            what = "the key in OPENAI_API_KEY" if self._key else "to answer without OPENAI_API_KEY"
            words = f"It refuses {what}" + ", or the text" * (status == 403)
        said = f"{' '.join(words.split())[:300]} (HTTP {status})."
        spent = not of_the_text and _SPENT.search(str(body))
        return Fault(402 if spent else status, said, retry_after(headers), of_the_text)


def is_this_machine(host: str) -> bool:
    """Servers print 0.0.0.0 as their address, and a request to it stays on the machine too."""
    try:
        found = [ip_address(entry[4][0]) for entry in socket.getaddrinfo(host, None)]
    except OSError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return any(address.is_loopback or address.is_unspecified for address in found)
