"""A model's scores, each with its 95% interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from raysst.core.arrays import Array
from raysst.core.labels import same
from raysst.core.seeds import generator
from raysst.core.target import Target

_DRAWS = 1000
_SHARES = ("macro_f1", "micro_f1", "accuracy")
_MEASURES = ("precision", "recall", "f1")


@dataclass(frozen=True)
class Gain:
    """What one model's scores have over another's."""

    by_class: Array  # (3, classes) precision, recall and F1
    micro_f1: float
    accuracy: float

    @classmethod
    def expected(cls, truth: Array, ours: Array, theirs: Array, target: Target) -> "Gain":
        """Of our labels over theirs, if `truth` holds the rows' true probabilities."""
        each, before = (expected_by_class(truth, own, target) for own in (ours, theirs))
        said, had = target.encode(ours), target.encode(theirs)
        micro, micro_before = (2 * (truth * own).sum() / (truth + own).sum() for own in (said, had))
        right, right_before = (target.chance_of(own, truth).mean() for own in (ours, theirs))
        return cls(each - before, float(micro - micro_before), float(right - right_before))

    def times(self, share: float) -> "Gain":
        return Gain(share * self.by_class, share * self.micro_f1, share * self.accuracy)

    @classmethod
    def none(cls, target: Target) -> "Gain":
        return cls(np.zeros((3, len(target))), 0.0, 0.0)


def expected_by_class(
    truth: Array, labels: Array, target: Target, weights: Array | None = None
) -> Array:
    """Precision, recall and F1, (3, classes), if `truth` holds the rows' true probabilities."""
    said = target.encode(labels)
    hits, answers, true = (np.average(own, 0, weights) for own in (truth * said, said, truth))
    return np.asarray(hits / np.array([answers, true, (answers + true) / 2]).clip(1e-12))


def scores_of(
    labels: Array, predicted: Array, weights: Array, target: Target, gain: Gain, seed: int
) -> dict[str, Any]:
    """As metrics.json holds them: measured on these weighted rows, and moved by the `gain`."""
    measured = target.scores(labels, predicted, weights)
    scores, codes = dict(measured), {name: code for code, name in enumerate(target.names)}
    scores["per_class"] = {
        name: own
        | {
            key: _share(own[key] + more)
            for key, more in zip(_MEASURES, gain.by_class[:, codes[name]], strict=True)
        }
        for name, own in measured["per_class"].items()
    }
    scores["macro_f1"] = float(np.mean([own["f1"] for own in scores["per_class"].values()] or 0))
    for key in scores.keys() & {"micro_f1", "accuracy"}:
        scores[key] = _share(scores[key] + getattr(gain, key))
    intervals = {}
    for key, (low, high) in _intervals(labels, predicted, weights, target, seed).items():
        if key in scores:  # the gain is an estimate too: it may be nothing, or three times as large
            moved, at = scores[key] - measured[key], measured[key]
            below, above = np.hypot([max(at - low, 0), max(high - at, 0)], [moved, 2 * moved])
            ends = float(scores[key] - below), float(scores[key] + above)
            intervals[key] = list(map(_share, ends) if key in _SHARES else ends)
    return scores | {"interval": intervals}


def _intervals(
    labels: Array, predicted: Array, weights: Array, target: Target, seed: int
) -> dict[str, tuple[float, float]]:
    """A Bayesian bootstrap. Each bound is drawn with one more row that speaks against it.

    For accuracy that is Clopper and Pearson's interval. For macro-F1, a class with few rows is in
    doubt whatever they show, so every class also gets half a row that is right or wrong by chance.
    """
    cells = np.column_stack([labels, predicted, weights])
    _, first, counts = np.unique(cells, True, axis=0, return_counts=True)
    true, said = (sparse.csr_array(target.encode(own[first])) for own in (labels, predicted))
    rng, present = generator(seed, "scores"), np.flatnonzero(true.sum(0))
    worth = weights[first] / weights.mean()
    mass = rng.gamma(counts, size=(_DRAWS, len(counts))) * worth
    hits, either = ((mass @ own)[:, present] for own in (true * said, true + said))
    right, extra = mass @ same(labels, predicted)[first], rng.exponential(size=_DRAWS)
    seen = 2 * hits.mean(0) / either.mean(0)
    luck = rng.gamma(0.5, size=hits.shape)
    lucky = 2 * luck * (rng.random(hits.shape) < 0.5)
    each = (2 * hits + lucky) / (either + 2 * luck)
    macro = (each - each.mean(0) + seen).mean(1) if len(present) else np.array([0.0, 1.0])
    one = extra / (either.mean(1) if len(present) else 1) / max(len(present), 1)

    def bounds(part: Array, whole: Array) -> tuple[Array, Array]:
        return part / (whole + extra), (part + extra) / (whole + extra)

    drawn = {
        "macro_f1": (macro - one * macro, macro + one * (1 - macro))
        if len(present)
        else (macro, macro),
        "micro_f1": bounds(hits.sum(1), either.sum(1) / 2),
        "accuracy": bounds(right, mass.sum(1)),
    }
    further = target.further_scores(labels[first], predicted[first], mass)
    drawn |= {key: (draws, draws) for key, draws in further.items()}
    return {
        key: (float(np.percentile(lows, 2.5)), float(np.percentile(highs, 97.5)))
        for key, (lows, highs) in drawn.items()
    }


def _share(value: float) -> float:
    return float(np.clip(value, 0, 1))
