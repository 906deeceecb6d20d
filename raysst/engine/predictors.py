"""Prediction on a cluster: one actor a GPU, or a few cores, with the rows kept in order."""

from collections import deque
from collections.abc import Generator, Iterable
from typing import Any, TypeVar

import ray

from raysst.engine.committee import plain_errors
from raysst.engine.growth import capacity_for
from raysst.engine.placement import place, wait_for
from raysst.methods.settings import Settings
from raysst.model.lesson import Array

T = TypeVar("T")


class Predictor:
    """The classifier comes with each call: Ray logs an error if a constructor takes a reference."""

    def __init__(self, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self._classifier: Any = None

    def ready(self, stored: list[Any]) -> None:
        """Returns once the actor has its place and its model."""
        if self._classifier is None:
            [self._classifier] = ray.get(stored)

    def predict(self, stored: list[Any], *arguments: Any) -> Array:
        self.ready(stored)
        predicted: Array = self._classifier.predict(*arguments)
        return predicted


def predict_on_cluster(
    classifier: Any, jobs: Iterable[tuple[T, tuple[Any, ...]]]
) -> Generator[tuple[T, Array], None, None]:
    """For each tag and arguments of `predict`, the tag and the result. Few jobs are in flight."""
    placement = place(capacity_for(1, None, Settings.wait_minutes), 1, None, None)
    kind: Any = ray.remote(max_restarts=3, max_task_retries=3, **placement.share.options)(Predictor)
    stored = [ray.put(classifier)]
    actors = [kind.remote(placement.threads)]
    flying: deque[tuple[T, Any]] = deque()
    try:
        with plain_errors():
            wait_for([actors[0].ready.remote(stored)], placement.share, Settings.wait_minutes)
            actors += [kind.remote(placement.threads) for _ in range(placement.scorers)]
            ready = {actor.ready.remote(stored): actor for actor in actors[1:]}
            for index, (tag, texts) in enumerate(jobs):
                up = ray.wait(list(ready), num_returns=len(ready), timeout=0)[0]
                workers = [actors[0], *(ready[call] for call in up)]
                flying.append((tag, workers[index % len(workers)].predict.remote(stored, *texts)))
                if len(flying) > 2 * len(workers):
                    tag, call = flying.popleft()
                    yield tag, ray.get(call)
            for tag, call in flying:
                yield tag, ray.get(call)
    finally:
        for actor in actors:
            ray.kill(actor)
