"""Whom an app answers. Any ASGI app takes it: `app.add_middleware(guard.around, public=[...])`."""

import hashlib
import hmac
import ipaddress
import os
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from raysst.core.errors import InputError


@dataclass(frozen=True)
class Guard:
    """Answers whoever has the token. With no token, programs on this machine, and its own pages.

    Any web page can reach loopback through its visitor's browser. The browser then names that
    page in `Origin`, or in `Host` if the page's domain was pointed here (DNS rebinding).
    """

    token_digest: bytes | None = None  # only this reaches a server, so a cluster stores no token
    any_host: bool = False

    @classmethod
    def for_host(cls, host: str, no_token: bool) -> "Guard":
        """From the flags --host and --no-token, and $RAYSST_TOKEN."""
        if token := os.environ.get("RAYSST_TOKEN", "").strip():
            return cls(hashlib.sha256(os.fsencode(token)).digest())
        if not (no_token or _is_loopback(host)):
            raise InputError(
                f'Other machines may reach "{host}". Set RAYSST_TOKEN to a secret that clients '
                "must send, or add --no-token to answer anyone."
            )
        return cls(any_host=no_token)

    def around(self, app: ASGIApp, public: Collection[str] = ()) -> ASGIApp:
        """To read the `public` paths needs no token. One that ends in `/*` is a folder."""

        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            refusal = None
            if scope["type"] != "lifespan":
                paths = scope["path"], f"{scope['path'].rpartition('/')[0]}/*"
                reads = scope.get("method") in ("GET", "HEAD") and any(k in public for k in paths)
                refusal = self._refusal(Headers(scope=scope), reads)
            await (refusal or app)(scope, receive, send)

        return guarded

    def _refusal(self, headers: Headers, public: bool) -> JSONResponse | None:
        if self.token_digest:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            sent = hashlib.sha256(token.strip().encode("latin-1")).digest()
            known = scheme.lower() == "bearer" and hmac.compare_digest(sent, self.token_digest)
            if known or public:
                return None
            wanted = "Send the server's token, as `Authorization: Bearer TOKEN`."
            return JSONResponse({"error": wanted}, 401, {"WWW-Authenticate": "Bearer"})
        host = headers.get("host", "localhost").lower()  # a browser always sends one
        if not (self.any_host or _is_loopback(_name_in(host))):
            cause = "The Host is not localhost. Start the server with RAYSST_TOKEN or --no-token."
        elif headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            cause = "The Origin is another site. Start the server with RAYSST_TOKEN."
        else:
            return None
        return JSONResponse({"error": cause}, 403)


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
