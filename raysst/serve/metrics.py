"""What a server has answered, for Prometheus."""

import time
from typing import Any

import prometheus_client as prometheus
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from raysst.serve.answers import Answer

CLIENT_LEFT = 499  # nginx's status for it


class Metrics:
    def __init__(self, replica: str) -> None:
        """`replica` keeps apart the metrics of several servers that share an address."""
        self._registry = prometheus.CollectorRegistry()
        self._own = {"replica": replica} if replica else {}

        def metric(kind: Any, name: str, meaning: str, *labels: str) -> Any:
            return kind(f"raysst_{name}", meaning, [*labels, *self._own], registry=self._registry)

        self._requests = metric(prometheus.Counter, "requests", "By HTTP status.", "status")
        self._seconds = metric(prometheus.Histogram, "request_seconds", "Latency.", "status")
        self._rows = metric(prometheus.Counter, "rows", "Unanswered under precision.", "answered")
        self._classes = metric(prometheus.Counter, "predictions", "By class.", "label")

    def around(self, app: ASGIApp) -> ASGIApp:
        """Counts and times each POST."""

        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            began, status = time.monotonic(), CLIENT_LEFT  # Ray Serve cancels such a request

            async def sending(message: Message) -> None:
                nonlocal status
                status = message.get("status", status)
                await send(message)

            try:
                await app(scope, receive, sending)
            except Exception:
                status = 500
                raise
            finally:
                if scope.get("method") == "POST":
                    seconds = time.monotonic() - began
                    self._requests.labels(status=status, **self._own).inc()
                    self._seconds.labels(status=status, **self._own).observe(seconds)

        return timed

    def count(self, answers: list[Answer]) -> None:
        for first, *_ in answers:
            self._rows.labels(answered=str(bool(first["label"])).lower(), **self._own).inc()
            for label in filter(None, first.get("predicted", [first["label"]])):
                self._classes.labels(label=label, **self._own).inc()

    def report(self) -> Response:
        content = prometheus.generate_latest(self._registry)
        return Response(content, media_type=prometheus.CONTENT_TYPE_LATEST)
