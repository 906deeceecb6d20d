"""An address, and any ASGI app served at it from this process."""

import asyncio
import signal
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from raysst.core.errors import InputError

# Seconds. A load balancer that reuses a connection as it closes answers 502, so this outlasts
# their own limits, of which Google Cloud's 600 is the longest.
KEEP_ALIVE = 620
GRACE = 60  # seconds, for the requests under way to finish
_MOST_FILES = 10_240  # macOS allows no more


@dataclass(frozen=True)
class Listener:
    host: str
    port: int

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}"

    def run(self, app: ASGIApp, ready: Callable[[str], None]) -> None:
        """Until SIGTERM or SIGINT. `ready` gets the URL."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            bound = socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            raise InputError(f"Cannot listen: {error}. Name another --host or --port.") from error
        with bound:
            # asyncio sets this only on sockets of its own. Without it, each answer waits 40 ms.
            bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            config = uvicorn.Config(
                app,
                http=_closing_idle_connections(_file_limit() // 2),
                log_level="error",
                access_log=False,
                timeout_keep_alive=KEEP_ALIVE,
                timeout_graceful_shutdown=GRACE,
            )
            server = uvicorn.Server(config)
            for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises it again as it ends
                signal.signal(number, server.handle_exit)
            ready(replace(self, port=bound.getsockname()[1]).url)
            server.run([bound])


def _file_limit() -> int:
    """How many files and sockets to have open at most. It raises the usual 256 or 1,024."""
    if sys.platform == "win32":
        return _MOST_FILES
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, most), hard))
    return most


def _closing_idle_connections(most: int) -> type[asyncio.Protocol]:
    """Past `most` connections, a new one takes the place of the one that is idle the longest.

    uvicorn's own limit would refuse the new one, and it never closes one that sends no request.
    """
    base: Any = AutoHTTPProtocol

    class Connection(base):
        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            self.last_heard = time.monotonic()
            if len(self.connections) >= most:
                idle = [other for other in self.connections if other.is_idle()]
                if idle:
                    min(idle, key=lambda other: other.last_heard).transport.close()
            super().connection_made(transport)

        def data_received(self, data: bytes) -> None:
            self.last_heard = time.monotonic()
            super().data_received(data)

        def is_idle(self) -> bool:
            answered = self.cycle is None or self.cycle.response_complete
            return answered and not self.transport.is_closing()

    return Connection
