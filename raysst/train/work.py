"""How long each step of the recipe will take, so that the time left is true.

Work is counted in tokens through the whole encoder.
"""

import numpy as np

from raysst.core.problem import Problem
from raysst.core.progress import Monitor
from raysst.core.seeds import spread
from raysst.core.settings import Settings
from raysst.members.layers import layers_of
from raysst.members.member import Head
from raysst.members.worker import teachers_take_8_bits
from raysst.predict.devices import best_device
from raysst.predict.featurizer import Featurizer
from raysst.predict.tokens import Corpus, lengths_of
from raysst.train.samples import Samples
from raysst.train.splits import ENCODERS

_LEARNING = 4.5  # times as long as encoding
_ROUNDED = 0.5  # a teacher's 8 bits against more
_ROUNDS, _WRITING = 12_000, 60_000  # a method's rounds on heads, and the run's folder


def parts_of(
    monitor: Monitor,
    problem: Problem,
    samples: Samples,
    heads: list[Head],
    corpus: Corpus,
    settings: Settings,
) -> dict[str, Monitor]:
    """A part of the monitor for each step. `heads` read first: the teachers, and then the model."""
    model, labeled, taught = heads[-1].featurizer, len(problem.labeled), len(samples.taught)
    tokens = lengths_of(corpus.tokens(spread(heads[-1].rows, 100, 0), model.tokenizer)).mean()
    frozen, depth = layers_of(model, settings)
    upper, student = tokens * (1 - frozen / depth), settings.has_student(problem.has_clean_rows)
    fold = ENCODERS * (labeled + _ROUNDS / upper) + taught + len(samples.probed)
    whole = tokens * (len(problem.pool) + 2 * labeled + 3 * len(corpus.scored)) - upper * taught
    rounded = teachers_take_8_bits(settings, best_device())
    first = [
        len(k.rows) * _size(k.featurizer) * _ROUNDED ** (rounded and not k.ships) for k in heads
    ]
    work = {
        "survey": tokens * sum(first) / _size(model),
        "tune": upper * _LEARNING * settings.epochs * (ENCODERS - 1) * labeled,
        "guess": upper * fold * student,
        "teach": upper * _LEARNING * (taught + 2 * (ENCODERS - 1) * labeled) * student,
        "validate": upper * fold,
        "finish": whole + 3 * _ROUNDS,
    }
    if not settings.tunes_once:
        rounds = 3 * _ROUNDS if settings.frozen else 20 * whole
        work |= {
            "tune": 0,
            "validate": settings.folds * _ROUNDS * settings.frozen,
            "finish": rounds,
        }
    ends = np.cumsum([0, *work.values()]) / (sum(work.values()) + _WRITING)
    return {step: monitor.part(*ends[at : at + 2]) for at, step in enumerate(work)}


def _size(featurizer: Featurizer) -> int:
    return sum(array.size for name, array in featurizer.weights.items() if "embed" not in name)
