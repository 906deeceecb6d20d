"""Clients that leave, idle or stall, over real sockets."""

import json
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import requests

from raysst.core.storage import StoragePath
from raysst.runs.saved import SavedModel
from raysst.serve.answers import Batcher
from raysst.serve.app import app_for
from raysst.serve.guard import Guard
from raysst.serve.listener import Listener
from tests.runner import serving

RUN = Path(__file__).parents[1] / "stored/format-2/rst"
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def link_to(url):
    return socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=60)


def posted(**body):
    content = json.dumps(body).encode()
    return b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (
        len(content),
        content,
    )


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_rows_of_clients_that_have_left_are_neither_counted_nor_computed(monkeypatch):
    batcher, explained, held = (
        Batcher(SavedModel.open(StoragePath.of(RUN)).predictor),
        [],
        threading.Event(),
    )

    def because(predictor, texts, *_):
        explained.extend(texts)
        held.wait(60)
        return [""] * len(texts)

    def clients(url):
        try:
            with ExitStack() as stack:
                for _ in range(4):
                    request = posted(inputs=["bread"] * 16, parameters={"explain": True})
                    stack.enter_context(link_to(url)).sendall(request)
                until(lambda: batcher.waiting == 1024 and explained)
                assert requests.post(url, json={"inputs": "goal"}).status_code == 503
            until(lambda: batcher.waiting == 0)
            held.set()
            assert requests.post(url, json={"inputs": "goal"}).ok
            assert 'requests_total{status="499"} 4' in requests.get(f"{url}/metrics").text
        finally:
            held.set()
            os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr("raysst.serve.answers.because", because)
    handlers, running = {k: signal.getsignal(k) for k in (signal.SIGTERM, signal.SIGINT)}, []
    with ThreadPoolExecutor(1) as thread, ExitStack() as stack:
        for number, handler in handlers.items():
            stack.callback(signal.signal, number, handler)
        app = app_for(batcher, Guard())
        Listener("127.0.0.1", 0).run(app, lambda url: running.append(thread.submit(clients, url)))
        running[0].result()
    assert explained == ["bread"]


def test_idle_connections_make_room_and_half_a_body_does_not_hold_up_sigterm():
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    with serving(RUN, "--port=0", preexec_fn=few_files) as server, ExitStack() as stack:
        for number in range(200):
            idle = stack.enter_context(link_to(server.url))
            if number % 2:
                idle.sendall(HEALTH)
                assert b" 200 " in idle.recv(999)
        foreign = requests.post(server.url, json={"inputs": "a"}, headers={"Host": "site.example"})
        assert foreign.status_code == 403

        kept, stalled, last = (stack.enter_context(link_to(server.url)) for _ in range(3))
        kept.sendall(HEALTH)
        until(lambda: b'"ok"' in kept.recv(999))
        stalled.sendall(posted(inputs="bread")[:-5])
        assert b" 408 " in stalled.recv(999)
        kept.sendall(HEALTH)  # by now, uvicorn's usual keep-alive would have ended
        assert b" 200 " in kept.recv(999)

        last.sendall(posted(inputs="bread")[:-5])
        assert requests.get(f"{server.url}/health").ok
        server.terminate()
        assert b" 408 " in last.recv(999)
        assert (server.stdout.read(), server.wait()) == ("", 0)


SERVED = """
import sys
from raysst.core.storage import StoragePath
from raysst.runs.saved import SavedModel
from raysst.serve.run import Batcher, Guard, app_for

app_for(Batcher(SavedModel.open(StoragePath.of(sys.argv[1])).predictor.running(True, 0)), Guard())
print(*{"torch", "ray", "transformers", "uvicorn"} & set(sys.modules))
"""


def test_serving_on_a_cpu_imports_neither_torch_nor_ray():
    assert subprocess.check_output([sys.executable, "-c", SERVED, RUN]).split() == [b"uvicorn"]
