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


@contextmanager
def stand_in(reply, seconds=0.0):
    """`reply` takes a row's text and the request's body. Yields `url`, `asked` and `at_once`."""
    seen, running = SimpleNamespace(asked=[], at_once=[]), set()

    async def chat(request):
        body = await request.json() | {"key": request.headers["authorization"]}
        seen.asked.append(text := json.loads(body["messages"][-1]["content"])["text"])
        running.add(id(request))
        seen.at_once.append(len(running))
        await asyncio.sleep(seconds)
        running.discard(id(request))
        answer = reply(text, body)
        return await answer if asyncio.iscoroutine(answer) else answer

    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_post("/v1/chat/completions", chat)
    runner, listener = (
        web.AppRunner(app, handler_cancellation=True),
        socket.create_server(("127.0.0.1", 0)),
    )
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, listener).start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    seen.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
    try:
        yield seen
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
