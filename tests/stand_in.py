"""An OpenAI-compatible server on loopback, for faults that a real one cannot be made to show."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

from aiohttp import web


def completion(content, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 10, "completion_tokens": 2}
    return web.json_response({"choices": [choice], "usage": usage})


def failure(status, message="No.", code=None):
    error = {"error": {"message": message, "code": code}}
    return web.json_response(error, status=status, headers={"retry-after-ms": "1"})


def limited(wait, status=429):
    error = {"error": {"message": "Rate limit reached.", "code": "rate_limit_exceeded"}}
    return web.json_response(error, status=status, headers={"Retry-After": str(wait)})


def openrouter(code, message, status=None, **metadata):
    """Once the model has begun to work, the status is 200 whatever the code."""
    error = {"code": code, "message": message, "metadata": metadata}
    return web.json_response({"error": error}, status=status or code)


def moderated(text):
    message = 'm requires moderation on OpenAI. Your input was flagged for "violence".'
    return openrouter(403, message, reasons=["violence"], flagged_input=text[:100])


def azure_filtered(_):
    error = {"message": "The response was filtered", "param": "prompt", "code": "content_filter"}
    return web.json_response({"error": error | {"type": None, "status": 400}}, status=400)


def anthropic(message):
    error = {"type": "invalid_request_error", "message": message}
    return web.json_response({"type": "error", "error": error}, status=400)


@contextmanager
def stand_in(reply, seconds=0.0, parallel=1000):
    """`reply` takes a row's text and the request's body. Yields `url`, `asked` and `at_once`.

    Requests beyond `parallel` wait in a queue, as Ollama's do. It also takes requests as a proxy
    does, and answers them itself.
    """
    seen, running = SimpleNamespace(asked=[], at_once=[]), set()
    slots = asyncio.Semaphore(parallel)

    async def chat(request):
        body = await request.json() | {"key": request.headers["authorization"]}
        body["query"] = dict(request.query)
        seen.asked.append(text := json.loads(body["messages"][-1]["content"])["text"])
        running.add(id(request))
        seen.at_once.append(len(running))
        try:
            async with slots:
                await asyncio.sleep(seconds)
        finally:
            running.discard(id(request))
        answer = reply(text, body)
        return await answer if asyncio.iscoroutine(answer) else answer

    async def socks(reader, writer):
        """SOCKS 5 (RFC 1928). Whatever host is named, it connects to this server."""
        await reader.read(257)
        writer.write(b"\5\0")
        await reader.read(262)
        writer.write(b"\5\0\0\1" + bytes(6))
        answers, requests = await asyncio.open_connection(*listener.getsockname())
        await asyncio.gather(relay(reader, requests), relay(answers, writer))

    async def relay(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_post("/v1/chat/completions", chat)
    runner, listener = (
        web.AppRunner(app, handler_cancellation=True),
        socket.create_server(("127.0.0.1", 0)),
    )
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, listener).start())
    proxy = loop.run_until_complete(asyncio.start_server(socks, "127.0.0.1", 0))
    seen.socks = f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
    (thread := threading.Thread(target=loop.run_forever)).start()
    seen.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    try:
        yield seen
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        proxy.close()
        loop.close()
