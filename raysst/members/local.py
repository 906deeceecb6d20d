"""A committee in one process, for a machine without Ray. It gives the same results."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from raysst.core.arrays import Array, State
from raysst.core.settings import Settings
from raysst.core.target import Target
from raysst.members.committee import Committee
from raysst.members.encoding import RowEncoder
from raysst.members.features import Features
from raysst.members.learners import HeadLearner, new_learner
from raysst.members.lesson import Lesson, Trace
from raysst.predict.devices import best_device
from raysst.predict.featurizer import Featurizer
from raysst.predict.tokens import Corpus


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
        self.encoders = [RowEncoder(corpus, settings, device) for _ in settings.encoders]
        self.learners: dict[int, HeadLearner] = {}

    def reset(self, seeds: Mapping[int, int | None]) -> None:
        for k, seed in seeds.items():
            self.learners[k].reset(seed)

    def learn(self, lessons: Mapping[int, Lesson]) -> dict[int, Trace]:
        return {k: self.learners[k].learn(lesson) for k, lesson in lessons.items()}

    def score(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        return {k: self.learners[k].score(rows[k]) for k in rows}

    def embed(self, rows: Mapping[int, Array]) -> dict[int, Array]:
        return {k: self.learners[k].embed(rows[k]) for k in rows}

    def snapshot(self, members: Sequence[int], with_optimizer: bool = False) -> list[State]:
        return [self.learners[k].state(with_optimizer) for k in members]

    def restore(self, states: Mapping[int, State]) -> None:
        for k, state in states.items():
            self.learners[k].load(state)

    def _hold(self, featurizers: Mapping[int, Featurizer]) -> None:
        for k, featurizer in featurizers.items():
            self.encoders[k].use(featurizer)

    def _encode(self, groups: Sequence[Sequence[int]], spans: Sequence[Array]) -> list[Features]:
        encoded = (list(map(self.encoders[first], spans)) for first, *_ in groups)
        return [Features.of(spans, arrays, np.asarray) for arrays in encoded]

    def _begin(self, features: Mapping[int, Features | None]) -> None:
        for k, known in features.items():
            self.learners[k] = new_learner(self.encoders[k], known, self.target)
            if k in self.teachers:
                self.encoders[k].release()
