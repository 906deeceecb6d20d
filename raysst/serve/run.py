"""Where the app listens, and for whom."""

import ipaddress
import os
import signal
import socket
from collections.abc import Callable
from dataclasses import dataclass

import uvicorn

from raysst.core.errors import InputError
from raysst.runs.saved import SavedModel
from raysst.serve.app import app_for, digest_of

_MOST_CONNECTIONS = 1000
_GRACE = 60  # seconds, for the requests under way to finish


@dataclass(frozen=True)
class Listening:
    host: str
    port: int
    token_digest: bytes | None

    @classmethod
    def checked(cls, host: str, port: int, no_token: bool) -> "Listening":
        token = os.environ.get("RAYSST_TOKEN", "").strip()
        try:
            loopback = host == "localhost" or ipaddress.ip_address(host).is_loopback
        except ValueError:
            loopback = False
        if not (loopback or token or no_token):
            raise InputError(
                f'Other machines may reach "{host}". Set RAYSST_TOKEN to a secret that clients '
                "must send, or add --no-token to answer anyone."
            )
        return cls(host, port, digest_of(os.fsencode(token)) if token else None)

    def url(self, port: int) -> str:
        return f"http://[{self.host}]:{port}" if ":" in self.host else f"http://{self.host}:{port}"


def serve(
    saved: SavedModel, listening: Listening, address: str | None, ready: Callable[[str], None]
) -> None:
    """Until SIGTERM or SIGINT. `ready` gets the URL."""
    if address or os.environ.get("RAY_ADDRESS"):
        from raysst.serve.cluster import serve_on_ray

        return serve_on_ray(saved, listening, address, ready)
    family = socket.AF_INET6 if ":" in listening.host else socket.AF_INET
    try:
        listener = socket.create_server((listening.host, listening.port), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen: {error}. Name another --host or --port.") from error
    with listener:
        # asyncio sets this only on sockets of its own. Without it, each answer waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            app_for(saved, listening.token_digest),
            log_level="error",
            access_log=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=_GRACE,
        )
        server = uvicorn.Server(config)
        for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises it again as it ends
            signal.signal(number, server.handle_exit)
        ready(listening.url(listener.getsockname()[1]))
        return server.run([listener])
