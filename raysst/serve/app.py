"""The ASGI app. It logs nothing, so that no text can reach a log."""

import hashlib
import hmac
import time
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from raysst.core.errors import InputError
from raysst.runs.saved import SavedModel
from raysst.serve.answers import Answer, Batcher
from raysst.serve.schema import MOST_BYTES, Body, Parameters, Score, question_in


def digest_of(token: bytes) -> bytes:
    """Only this reaches a server, so a cluster stores no token."""
    return hashlib.sha256(token).digest()


def app_for(saved: SavedModel, token_digest: bytes | None, replica: str = "") -> FastAPI:
    """`replica` keeps apart the metrics of several that share an address."""
    saved.predictor.prepare()
    app = FastAPI(title="raysst", summary="Text classification", redoc_url=None)
    batcher, metrics = Batcher(saved), _Metrics(replica)

    def authorize(request: Request) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        sent = digest_of(token.strip().encode("latin-1"))
        if token_digest and not (
            scheme.lower() == "bearer" and hmac.compare_digest(sent, token_digest)
        ):
            wanted = "Send the server's token, as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, wanted, {"WWW-Authenticate": "Bearer"})

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    # FastAPI would read a body of any size, and echo it in an error, so the route reads its own.
    @app.post("/", response_model=list[list[Score]], openapi_extra=_documented_body())
    async def classify(request: Request) -> Response:
        """For each row, its classes, the likeliest first."""
        began, status = time.monotonic(), 500
        try:
            authorize(request)
            answers = await batcher.answers(question_in(await _content(request), saved))
            metrics.count(answers)
            response: Response = JSONResponse(answers)
            status = 200
        except (InputError, HTTPException) as error:
            refusal = error if isinstance(error, HTTPException) else HTTPException(400, str(error))
            response, status = await refuse(request, refusal), refusal.status_code
        finally:
            metrics.time(status, time.monotonic() - began)
        return response

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def report(request: Request) -> Response:
        """For Prometheus."""
        authorize(request)
        content = prometheus.generate_latest(metrics.registry)
        return Response(content, media_type=prometheus.CONTENT_TYPE_LATEST)

    return app


async def _content(request: Request) -> bytes:
    content, stated = bytearray(), request.headers.get("content-length", "")
    too_large = HTTPException(413, f"A request may have {MOST_BYTES:,} bytes. Send fewer rows.")
    if stated.isdecimal() and int(stated) > MOST_BYTES:
        raise too_large
    try:
        async for part in request.stream():
            content += part
            if len(content) > MOST_BYTES:
                raise too_large
    except ClientDisconnect:
        raise InputError("The body was cut off.") from None
    return bytes(content)


def _documented_body() -> dict[str, Any]:
    schema = Body.model_json_schema()
    del schema["$defs"]
    schema["properties"]["parameters"] = Parameters.model_json_schema()
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


class _Metrics:
    def __init__(self, replica: str) -> None:
        self.registry = prometheus.CollectorRegistry()
        self._own = {"replica": replica} if replica else {}

        def metric(kind: Any, name: str, meaning: str, *labels: str) -> Any:
            return kind(f"raysst_{name}", meaning, [*labels, *self._own], registry=self.registry)

        self._requests = metric(prometheus.Counter, "requests", "By HTTP status.", "status")
        self._seconds = metric(prometheus.Histogram, "request_seconds", "Latency.", "status")
        self._rows = metric(prometheus.Counter, "rows", "Unanswered under precision.", "answered")
        self._classes = metric(prometheus.Counter, "predictions", "By class.", "label")

    def time(self, status: int, seconds: float) -> None:
        self._requests.labels(status=status, **self._own).inc()
        self._seconds.labels(status=status, **self._own).observe(seconds)

    def count(self, answers: list[Answer]) -> None:
        for first, *_ in answers:
            self._rows.labels(answered=str(bool(first["label"])).lower(), **self._own).inc()
            for label in filter(None, first.get("predicted", [first["label"]])):
                self._classes.labels(label=label, **self._own).inc()
