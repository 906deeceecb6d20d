"""The actor that holds one classifier. Arrays reach it and leave it through the coordinator."""

import time
from typing import Any

import ray

from raysst.data.blocks import Blocks
from raysst.engine.coordinator import Exchange
from raysst.model.encoder import Encoder
from raysst.model.lesson import Array, Mode


class Member:
    def __init__(
        self, name: str, coordinator: Any, encoder: Encoder, classes: int, mode: Mode
    ) -> None:
        from raysst.model.learner import Learner  # torch loads in the actor, once

        self._exchange = Exchange(coordinator, name)
        self._blocks = Blocks.empty()
        self._learner = Learner(encoder, self._blocks, classes, mode)

    def __repr__(self) -> str:
        return self._exchange.name

    def whereabouts(self) -> tuple[str, list[Any]]:
        """Its node and its GPUs."""
        return ray.get_runtime_context().get_node_id(), list(ray.get_gpu_ids())

    def use_blocks(self, blocks: Blocks) -> None:
        self._learner.corpus = self._blocks = blocks

    def use_threads(self, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)

    def encode(self, key: str, rows: Array) -> str:
        return self._exchange.post(key, self._learner.encode(rows))

    def use_features(self, keys: list[str]) -> None:
        self._learner.corpus = self._blocks.with_features(self._exchange.references(keys))

    def reset(self, seed: int | None) -> None:
        self._learner.reset(seed)

    def learn(self, lesson_key: str, trace_key: str) -> str:
        [lesson] = self._exchange.take([lesson_key])
        start = time.perf_counter()
        trace = self._learner.learn(lesson)
        passes = 1 if self._learner.frozen or lesson.head_only else lesson.schedule.epochs
        rate = passes * len(lesson.rows) / (time.perf_counter() - start)
        self._exchange.gauge(loss=trace.loss, rows_per_second=rate)
        return self._exchange.post(trace_key, trace)

    def score(self, key: str, rows: Array) -> str:
        start = time.perf_counter()
        logits = self._learner.score(rows)
        self._exchange.gauge(rows_per_second=len(rows) / (time.perf_counter() - start))
        return self._exchange.post(key, logits)

    def snapshot(self, key: str, with_optimizer: bool) -> str:
        return self._exchange.post(key, self._learner.snapshot(with_optimizer))

    def restore(self, key: str) -> None:
        self._learner.restore(self._exchange.read(key))
