"""Requests wait in a queue, and those that arrive while the model works make its next batch."""

import asyncio
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException

from raysst.core.arrays import Array, sigmoid, softmax
from raysst.core.labels import given
from raysst.core.target import Target
from raysst.predict.explain import because
from raysst.predict.gate import Gate
from raysst.predict.predictor import Predictor
from raysst.serve.schema import Question

MOST_WAITING = 1024  # rows
_BATCH = 64  # rows
_EXPLAINING = 16  # times the work of a plain row

Answer = list[dict[str, Any]]  # one row's classes, each as a `Score`


@dataclass(frozen=True)
class _Piece:
    """Some rows of a request: few, so that little is computed for a client that has left."""

    question: Question
    gate: Gate
    answers: asyncio.Future[list[Answer]]

    @property
    def kind(self) -> tuple[bool, bool]:
        """`unfamiliar` and `early`, for `Predictor.predict`. A batch has one kind."""
        return self.question.parameters.unfamiliar or self.gate.reads_unfamiliar, self.gate.is_open


class Batcher:
    def __init__(self, predictor: Predictor, most_waiting: float = MOST_WAITING) -> None:
        self.predictor, self._most_waiting, self._queue = predictor, most_waiting, deque[_Piece]()
        self.waiting = 0  # rows of the requests under way
        self._working: asyncio.Task[None] | None = None

    async def answers(self, question: Question) -> list[Answer]:
        """Cancel it, and its rows leave the queue."""
        asked, rows = question.parameters, question.rows
        gate = Gate.of(self.predictor, asked.precision, asked.recall, quiet=True)
        if self.waiting + _size(question) > self._most_waiting:
            full = f"The queue is full: it holds {self._most_waiting:,} rows. Try again shortly."
            raise HTTPException(503, full, {"Retry-After": "1"})
        step, loop = 1 if asked.explain else _BATCH, asyncio.get_running_loop()
        pieces = [
            _Piece(replace(question, rows=rows[at : at + step]), gate, loop.create_future())
            for at in range(0, len(rows), step)
        ]
        self._queue += pieces
        self.waiting += _size(question)
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._work())
        try:
            answered = await asyncio.gather(*(piece.answers for piece in pieces))
        finally:
            self.waiting -= _size(question)
        return [answer for answers in answered for answer in answers]

    async def _work(self) -> None:
        while batch := self._next_batch():
            work = asyncio.ensure_future(asyncio.to_thread(self._answered, batch))
            await asyncio.wait([work])
            for at, piece in enumerate(batch):
                if not piece.answers.cancelled():
                    error, future = work.exception(), piece.answers
                    future.set_exception(error) if error else future.set_result(work.result()[at])

    def _next_batch(self) -> list[_Piece]:
        batch, room = list[_Piece](), _BATCH
        while self._queue:
            piece = self._queue[0]
            if not piece.answers.cancelled():
                room -= _size(piece.question)
                if room < 0 or (batch and piece.kind != batch[0].kind):
                    break
                batch.append(piece)
            self._queue.popleft()
        return batch

    def _answered(self, batch: list[_Piece]) -> list[list[Answer]]:
        rows = [row for piece in batch for row in piece.question.rows]
        outputs = self.predictor.predict(*_texts(rows), *batch[0].kind)
        ends = np.cumsum([len(piece.question.rows) for piece in batch])
        return [
            [] if piece.answers.cancelled() else self._worded(piece, own)
            for piece, own in zip(batch, np.split(outputs, ends[:-1]), strict=True)
        ]

    def _worded(self, piece: _Piece, outputs: Array) -> list[Answer]:
        predictor, asked = self.predictor, piece.question.parameters
        target = predictor.target
        extras = {k: v.tolist() for k, v in piece.gate.further_answers(outputs, target).items()}
        labels, probabilities = piece.gate.labels_for(outputs, target), outputs[:, : len(target)]
        if target.several:
            extras["predicted"] = target.listed(labels)
        if asked.unfamiliar:
            extras["unfamiliar"] = outputs[:, -1].tolist()
        if asked.explain:
            extras["because"] = because(predictor, *_texts(piece.question.rows), outputs)
        answers, confidence = [], target.confidence(probabilities).tolist()
        shown = _scores(probabilities, target, asked.function_to_apply)
        ranks = probabilities + target.encode(labels)  # the answer comes first
        for at, (answered, row) in enumerate(zip(given(labels), ranks, strict=True)):
            likeliest = np.argsort(-row, kind="stable")[: asked.listed]
            scores = [{"label": target.names[k], "score": float(shown[at, k])} for k in likeliest]
            first, *rest = scores if answered else [{"label": "", "score": confidence[at]}]
            answers.append([first | {name: column[at] for name, column in extras.items()}, *rest])
        return answers


def _scores(probabilities: Array, target: Target, function: str | None) -> Array:
    if function in (None, "default", target.function):
        return probabilities
    logits = target.centred(target.logits(probabilities))
    applied = {"none": logits, "sigmoid": sigmoid(logits), "softmax": softmax(logits)}
    return np.asarray(applied[function])


def _size(question: Question) -> int:
    return len(question.rows) * (_EXPLAINING if question.parameters.explain else 1)


def _texts(rows: list[tuple[str, ...]]) -> tuple[list[str], list[str] | None]:
    texts, *pairs = map(list, zip(*rows, strict=True))
    return texts, pairs[0] if pairs else None
