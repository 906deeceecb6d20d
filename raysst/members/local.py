"""A committee in one process, for a machine without Ray. It gives the same results."""

from collections.abc import Mapping, Sequence

import torch

from raysst.core.arrays import Array, State
from raysst.core.settings import Settings
from raysst.core.target import Target
from raysst.members.committee import Committee, Done
from raysst.members.features import Features
from raysst.members.lesson import Lesson, Trace
from raysst.members.member import Head, Learner, Network
from raysst.members.worker import Worker
from raysst.predict.devices import best_device
from raysst.predict.tokens import Corpus, TokenizerSpec


class LocalCommittee(Committee):
    """Members take turns."""

    def __init__(
        self,
        corpus: Corpus,
        target: Target,
        settings: Settings,
        features: Mapping[str, Features] | None = None,
    ) -> None:
        super().__init__(corpus, target, features or {})
        if settings.threads:
            torch.set_num_threads(settings.threads)
        device = best_device(settings.gpus != 0)
        self.workers = [Worker(corpus, target, settings, device) for _ in settings.encoders]
        self.learners: list[Learner] = []

    def reset(self, seeds: Mapping[int, int | None]) -> None:
        for k, seed in seeds.items():
            self.learners[k].reset(seed)

    def embed(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        return {k: self.learners[k].embed(rows[k]) for k in rows}

    def snapshot(self, members: Sequence[int], with_optimizer: bool = False) -> list[State]:
        return [self.learners[k].state(with_optimizer) for k in members]

    def restore(self, states: Mapping[int, State]) -> None:
        for k, state in states.items():
            self.learners[k].load(state)

    def _learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]:
        return {k: self.learners[k].learn(lesson) for k, lesson in lessons.items()}

    def _score(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        return {k: self.learners[k].score(rows[k]) for k in rows}

    def _encode(self, head: Head, spans: Sequence[Array], kept: int, done: Done) -> Features:
        worker, encoded = self.workers[0], []
        worker.hold(head.featurizer)
        for at, span in enumerate(spans):
            encoded.append(worker.encode(span, head.tapped, at < kept, head.ships))
            done((at + 1) / len(spans))
        if not head.ships:
            worker.release()
        return Features.of(spans, encoded, lambda span: span, head.featurizer.width)

    def _share(self, features: Features, tokenizer: TokenizerSpec) -> None:
        for worker in self.workers:
            worker.share(features, tokenizer)

    def _seat(self, features: Sequence[Features | None]) -> None:
        self.learners = []
        for k, member in enumerate(self.members):
            worker = self.workers[k % len(self.workers)]
            if isinstance(member, Network):
                worker.hold(member.featurizer)
            self.learners.append(member.learner(worker, features[k]))
