"""`raysst serve` under load. The clients share the machine's cores with the server."""

import asyncio
import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import aiohttp
import psutil

from benchmarks.tasks import Case
from tests.runner import free_port, serving

PEER = """
import sys, uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sentence_transformers import SentenceTransformer
model, app = SentenceTransformer(sys.argv[1], device="cpu"), FastAPI()
class Body(BaseModel):
    inputs: str
@app.post("/")
def classify(body: Body):
    [scores] = model.encode([body.inputs], convert_to_tensor=True).softmax(-1).tolist()
    return [[{"label": str(code), "score": score} for code, score in enumerate(scores)]]
uvicorn.run(app, port=int(sys.argv[2]), access_log=False)
"""
BAD = [
    b"",
    b"{",
    b"\xff\xfe",
    b'{"inputs": null}',
    b'{"inputs": ""}',
    b'{"inputs": "\\ud800"}',
    b'{"inputs": [{"body": 1}]}',
    b'{"inputs": "a", "parameters": {"precision": 7}}',
    b"[" * 2000,
    json.dumps({"inputs": ["a"] * 300}).encode(),
]


def load(url: str, bodies: Sequence[bytes], clients: int) -> tuple[Counter[int], list[float]]:
    """Each client sends its next body when it has its answer. Returns statuses and latencies."""
    waiting, statuses, seconds = iter(bodies), Counter[int](), []

    async def client() -> None:
        async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
            for body in waiting:
                began = time.perf_counter()
                async with session.post(url, data=body) as answer:
                    await answer.read()
                statuses[answer.status] += 1
                seconds.append(time.perf_counter() - began)

    async def together() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(together())
    return statuses, seconds


def side_by_side(case: Case, run: Path) -> dict[str, float]:
    """One text a request."""
    bodies, found = _bodies(case, 400), {}
    for name in ("peer", "serve", "fast"):
        with _server(name, run) as url:
            load(url, bodies[:16], 4)
            found[f"{name}_ms"] = 1000 * median(load(url, bodies[:60], 1)[1])
            began = time.perf_counter()
            assert set(load(url, bodies, 16)[0]) == {200}
            found[f"{name}_rate"] = len(bodies) / (time.perf_counter() - began)
    return found | {
        f"{k}_ratio": found[f"{k}_rate"] / found["peer_rate"] for k in ("serve", "fast")
    }


def soak(case: Case, run: Path) -> dict[str, object]:
    """100,000 requests under `--fast`, a tenth of them bad. Memory is read after each 10,000."""
    bodies, statuses, memory = _bodies(case, 10_000), Counter[int](), []
    bodies[::10] = [*islice(cycle(BAD), 999), b" " * 1_100_000]
    with serving(run, "--port=0", "--fast") as server:
        for _ in range(10):
            statuses += load(server.url, bodies, 32)[0]
            memory.append(round(psutil.Process(server.pid).memory_info().rss / 2**20))
    return {"statuses": statuses, "mib": memory}


def _bodies(case: Case, count: int) -> list[bytes]:
    texts = islice(cycle(case.table("test")["text"]), count)
    return [json.dumps({"inputs": text}).encode() for text in texts]


@contextmanager
def _server(name: str, run: Path) -> Iterator[str]:
    if name != "peer":
        with serving(run, "--port=0", *["--fast"] * (name == "fast")) as server:
            yield server.url
        return
    command = [sys.executable, "-c", PEER, run / "model", str(port := free_port())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as peer:
        try:
            assert any("Uvicorn running" in line for line in peer.stderr or ())
            yield f"http://127.0.0.1:{port}"
        finally:
            peer.terminate()
