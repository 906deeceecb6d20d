"""The ASGI app. It logs nothing, so that no text can reach a log."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from raysst.core.errors import InputError
from raysst.serve.answers import Answer, Batcher
from raysst.serve.guard import Guard
from raysst.serve.metrics import CLIENT_LEFT, Metrics
from raysst.serve.pages import add_page
from raysst.serve.schema import (
    MOST_BYTES,
    Body,
    Parameters,
    Score,
    columns_of,
    question_in,
    refuse_misplaced,
)

# Seconds. A server that is stopping waits for the bodies under way, so they must end.
_LONGEST_PAUSE, _LONGEST_UPLOAD = 5, 30


def app_for(batcher: Batcher, guard: Guard, replica: str = "") -> FastAPI:
    (predictor := batcher.predictor).prepare()
    about = {"title": "raysst", "summary": "Text classification"}
    app: FastAPI = FastAPIOffline(**about, redoc_url=None, static_url="/docs/files")
    metrics, public = Metrics(replica), ["/health", "/docs", "/docs/files/*", "/openapi.json"]
    app.add_middleware(guard.around, public=public + add_page(app, "try"))
    # This only declares the token. The guard checks it.
    token = [Depends(HTTPBearer(auto_error=False, description="RAYSST_TOKEN, if that is set."))]
    app.add_middleware(metrics.around)

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    # FastAPI would read a body of any size, and echo it in an error, so the route reads its own.
    @app.post(
        "/", response_model=list[list[Score]], dependencies=token, openapi_extra=_documented_body()
    )
    async def classify(request: Request) -> Response:
        """For each row, its classes, the likeliest first."""
        try:
            question = question_in(await _content(request), predictor)
            refuse_misplaced(request.query_params, "The URL")
            answers = await _while_connected(request, batcher.answers(question))
        except InputError as error:
            raise HTTPException(400, str(error)) from None
        except ClientDisconnect:
            return Response(status_code=CLIENT_LEFT)
        metrics.count(answers)
        return JSONResponse(answers)

    @app.get("/model", dependencies=token)
    async def describe() -> dict[str, list[str]]:
        """Its classes, and the columns of a row."""
        return {"labels": list(predictor.target.names), "columns": columns_of(predictor)}

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response, dependencies=token)
    async def report() -> Response:
        """For Prometheus."""
        return metrics.report()

    return app


async def _content(request: Request) -> bytes:
    content, stated = bytearray(), request.headers.get("content-length", "")
    too_large = HTTPException(413, f"A request may have {MOST_BYTES:,} bytes. Send fewer rows.")
    if stated.isdecimal() and int(stated) > MOST_BYTES:
        raise too_large
    try:
        async with asyncio.timeout(_LONGEST_UPLOAD), asyncio.timeout(_LONGEST_PAUSE) as pause:
            async for part in request.stream():
                content += part
                if len(content) > MOST_BYTES:
                    raise too_large
                pause.reschedule(asyncio.get_running_loop().time() + _LONGEST_PAUSE)
    except TimeoutError:
        slow = f"The body paused for {_LONGEST_PAUSE} seconds, or took over {_LONGEST_UPLOAD}."
        raise HTTPException(408, slow, {"Connection": "close"}) from None
    return bytes(content)


async def _while_connected(
    request: Request, work: Coroutine[Any, Any, list[Answer]]
) -> list[Answer]:
    """After the body, ASGI has one message left to give: that the client is gone."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


def _documented_body() -> dict[str, Any]:
    schema = Body.model_json_schema()
    del schema["$defs"]
    schema["properties"]["parameters"] = Parameters.model_json_schema()
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
