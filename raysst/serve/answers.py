"""Requests wait in a queue, and those that arrive while the model works make its next batch."""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

from raysst.core.arrays import Array
from raysst.core.labels import given
from raysst.core.target import AnyOf
from raysst.predict.explain import because
from raysst.runs.saved import Gate, SavedModel
from raysst.serve.schema import Question

MOST_WAITING = 1024  # rows
_BATCH = 64  # rows, unless one request has more
_EXPLAINING = 16  # times the work of a plain row

Answer = list[dict[str, Any]]  # one row's classes, each as a `Score`


@dataclass(frozen=True)
class _Waiting:
    question: Question
    gate: Gate
    answers: asyncio.Future[list[Answer]]

    @property
    def kind(self) -> tuple[bool, bool]:
        """`unfamiliar` and `early`, for `Predictor.predict`. A batch has one kind."""
        return self.question.parameters.unfamiliar or self.gate.reads_unfamiliar, self.gate.is_open

    @property
    def size(self) -> int:
        return len(self.question.rows) * (_EXPLAINING if self.question.parameters.explain else 1)


class Batcher:
    def __init__(self, saved: SavedModel) -> None:
        self._saved, self._queue, self._size = saved, deque[_Waiting](), 0
        self._working: asyncio.Task[None] | None = None

    async def answers(self, question: Question) -> list[Answer]:
        gate = self._saved.gate(question.parameters.precision, quiet=True)
        waiting = _Waiting(question, gate, asyncio.get_running_loop().create_future())
        if self._size + waiting.size > MOST_WAITING:
            full = f"The queue is full: it holds {MOST_WAITING:,} rows. Try again shortly."
            raise HTTPException(503, full, {"Retry-After": "1"})
        self._queue.append(waiting)
        self._size += waiting.size
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        return await waiting.answers

    async def _work(self) -> None:
        while self._queue:
            batch = [self._queue.popleft()]
            size = batch[0].size
            while self._queue and self._queue[0].kind == batch[0].kind:
                if size + self._queue[0].size > _BATCH:
                    break
                batch.append(self._queue.popleft())
                size += batch[-1].size
            work = asyncio.ensure_future(asyncio.to_thread(self._answered, batch))
            await asyncio.wait([work])
            self._size -= size
            for at, waiting in enumerate(batch):
                if not waiting.answers.done():  # its client may have left
                    error, future = work.exception(), waiting.answers
                    future.set_exception(error) if error else future.set_result(work.result()[at])

    def _answered(self, batch: list[_Waiting]) -> list[list[Answer]]:
        rows = [row for waiting in batch for row in waiting.question.rows]
        outputs = self._saved.predictor.predict(*_texts(rows), *batch[0].kind)
        ends = np.cumsum([len(waiting.question.rows) for waiting in batch])
        return list(map(self._worded, batch, np.split(outputs, ends[:-1])))

    def _worded(self, waiting: _Waiting, outputs: Array) -> list[Answer]:
        predictor, asked = self._saved.predictor, waiting.question.parameters
        target, extras = predictor.target, dict[str, list[Any]]()
        labels, probabilities = waiting.gate.labels_for(outputs, target), outputs[:, : len(target)]
        if isinstance(target, AnyOf):
            extras["predicted"] = target.listed(labels)
        if asked.unfamiliar:
            extras["unfamiliar"] = outputs[:, -1].tolist()
        if asked.explain:
            extras["because"] = because(predictor, *_texts(waiting.question.rows), outputs)
        answers, confidence = [], target.confidence(probabilities).tolist()
        for at, (answered, row) in enumerate(zip(given(labels), probabilities, strict=True)):
            likeliest = np.argsort(-row, kind="stable")[: asked.top_k]
            scores = [
                {"label": target.names[code], "score": float(row[code])} for code in likeliest
            ]
            first, *rest = scores if answered else [{"label": "", "score": confidence[at]}]
            answers.append([first | {name: column[at] for name, column in extras.items()}, *rest])
        return answers


def _texts(rows: list[tuple[str, ...]]) -> tuple[list[str], list[str] | None]:
    texts, *pairs = map(list, zip(*rows, strict=True))
    return texts, pairs[0] if pairs else None
