"""The actor that holds one member. Arrays reach it and leave it through the coordinator."""

import ctypes
import gc
import os
import platform
import time
from typing import Any

import ray

from raysst.core.arrays import Array
from raysst.core.settings import Settings
from raysst.core.target import Target
from raysst.data.blocks import Blocks
from raysst.engine.coordinator import Exchange
from raysst.members.features import Features
from raysst.members.member import Member
from raysst.predict.featurizer import Featurizer
from raysst.predict.tokens import TokenizerSpec


def _return_freed_memory() -> None:
    """glibc keeps it for this process, while the members take turns at needing most."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class MemberActor:
    def __init__(self, name: str) -> None:
        # oneDNN and torch each keep kernels for 1,024 shapes, and few batches have the same one.
        for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(cache, "32")
        gc.set_threshold(100_000)  # or scanning what the imports create takes a second
        import raysst.members.worker  # noqa: F401 (torch loads while the driver reads the rows)

        self._name = name

    def __repr__(self) -> str:
        return self._name

    def take_up(self, coordinator: Any, blocks: Blocks, target: Target, settings: Settings) -> None:
        """Join a committee, on the GPU that Ray gave this actor, if any."""
        from raysst.members.worker import Worker
        from raysst.predict.devices import best_device

        self._exchange = Exchange(coordinator, self._name)
        self._worker = Worker(blocks, target, settings, best_device(bool(ray.get_gpu_ids())))

    def whereabouts(self) -> tuple[str, list[Any], str]:
        """Its node, the GPUs that Ray gave it, and the kind of device that torch could use."""
        node = ray.get_runtime_context().get_node_id()
        return node, list(ray.get_gpu_ids()), self._worker.device.type

    def use_threads(self, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)

    def hold(self, featurizer: Featurizer) -> None:
        self._worker.hold(featurizer)

    def release(self) -> None:
        self._worker.release()
        _return_freed_memory()

    def share(self, features: Features, tokenizer: TokenizerSpec) -> None:
        self._worker.share(features, tokenizer)

    def encode(self, key: str, rows: Array, tapped: Array, keep: bool, ships: bool) -> str:
        return self._post(key, self._worker.encode(rows, tapped, keep, ships))

    def seat(self, member: Member, features: Features | None) -> None:
        self._learner, self._is_head = member.learner(self._worker, features), member.is_head
        _return_freed_memory()

    def reset(self, seed: int | None) -> None:
        self._learner.reset(seed)

    def learn(self, lesson_key: str, trace_key: str) -> str:
        [lesson] = self._exchange.take([lesson_key])
        start = time.perf_counter()
        trace = self._learner.learn(lesson)
        epochs = 1 if self._is_head or lesson.head_only else lesson.schedule.epochs
        rate = len(lesson.rows) * epochs / (time.perf_counter() - start)
        return self._post(trace_key, trace, loss=trace.loss, rows_per_second=rate)

    def score(self, key: str, rows: Array) -> str:
        start = time.perf_counter()
        logits = self._learner.score(rows)
        return self._post(key, logits, rows_per_second=len(rows) / (time.perf_counter() - start))

    def embed(self, key: str, rows: Array) -> str:
        return self._post(key, self._learner.embed(rows))

    def snapshot(self, key: str, with_optimizer: bool) -> str:
        return self._post(key, self._learner.state(with_optimizer))

    def restore(self, key: str) -> None:
        self._learner.load(self._exchange.read(key))

    def _post(self, key: str, value: Any, **figures: float) -> str:
        self._exchange.post({key: value}, **figures)
        return key
