"""From the models that were validated to the one that ships.

Cross-validation scores models that have learned fewer labels and less of the pool. Both kinds also
answer for pool rows that neither has learned. There the shipped model is calibrated, so that it
gives the others' answers just the chance of being right that validation found. The same
probabilities then say how much it gains where it answers otherwise.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.neighbors import NearestNeighbors

from raysst.core.arrays import Array, State
from raysst.core.labels import MANY_CLASSES, counts, same
from raysst.core.settings import COMMITTEE
from raysst.core.target import Target
from raysst.evaluate.fitted import Fitted
from raysst.evaluate.scores import Gain, expected_by_class
from raysst.members.committee import abstaining
from raysst.methods.calibration import fit_temperature

_TRUSTED = 0.6  # of the gain that a model sees in itself: the others' answers tell something too
_RARE = 3  # labeled rows of a class
_NEIGHBOURS, _ERR_ALIKE = 5, 1.4  # an exponent, as neighbours are often wrong together
_BLANK = 10  # rows whose logits say nothing, and whose probabilities are thus the shares


@dataclass(frozen=True)
class Estimate:
    """Calibrated logits are `logits / temperature + shift`."""

    temperature: float
    shift: Array  # (classes,) undoes the class balancing
    target: Target  # decides as the model did before
    gain: Gain  # over the validated models
    validated: "Estimate | None" = None  # for those, whose logits have a scale of their own

    @classmethod
    def of(cls, temperature: float, logits: Array, shares: Array, target: Target) -> "Estimate":
        """So that each class's mean probability, on the rows of these logits, is its share."""
        # Where few rows are in doubt, one of them could ask for any shift. Blank rows hold it.
        rows = np.vstack([logits.mean(0) / temperature, np.zeros((_BLANK, len(target)), "f")])
        shift = target.shift_to(shares, rows)
        return cls(temperature, shift, target.shifted(shift), Gain.none(target))

    def head(self, head: State) -> State:
        return {"weight": head["weight"] / self.temperature, "bias": self.logits(head["bias"])}

    def logits(self, logits: Array) -> Array:
        return np.asarray(logits / self.temperature + self.shift, np.float32)

    def probabilities(self, logits: Array) -> Array:
        """From (members, n, classes) to (n, classes)."""
        return self.target.ensemble(self.logits(abstaining(logits)))

    def decided(self, logits: Array) -> Array:
        return self.target.decide(self.probabilities(logits))


def estimate_for(name: str, fitted: Fitted, weights: Array) -> Estimate:
    """`weights` are the validation rows'."""
    held, target, model = fitted.held, fitted.whole.target, fitted.shipped.models[name]
    if not held.rows:
        return _unvalidated(name, fitted)
    read = held.read_by(name)
    probed, shipped = map(abstaining, (held.on_probed[name][:, read], model.on(held.probed[read])))
    ours, theirs = (target.decide(target.ensemble(logits)) for logits in (shipped, probed))
    labels, logits = held.rows.labels, held.logits[name]
    # Where the models are right, the pool tells the shares better than a few labels do.
    counted = (weights @ target.encode(labels) + 0.5) / (weights.sum() + 0.5 * len(target))
    validated = Estimate.of(
        fit_temperature(logits, labels, target, weights), logits, counted, target
    )
    shares = validated.probabilities(probed).mean(0)
    decided = target.decide(target.ensemble(logits))
    right = weights @ same(decided, labels)

    def chance(own: Estimate) -> float:
        truth = own.probabilities(shipped)
        each = [target.chance_of(answers, truth).mean() for answers in (theirs, ours)]
        return float(np.average(each, weights=[_TRUSTED, 1 - _TRUSTED]))

    estimate = _matching(
        (right + 0.5) / (weights.sum() + 1),
        lambda temperature: Estimate.of(temperature, shipped, shares, target),
        chance,
        validated.temperature / 2,
    )
    truth = estimate.probabilities(shipped)
    gain = Gain.expected(truth, ours, theirs, target).times(_TRUSTED)
    if not fitted.shipped.held.rows and len(target) < MANY_CLASSES:
        # The fold that scores a rare class has hardly learned it, so the pool must stand in.
        measured = expected_by_class(target.encode(labels), decided, target, weights)
        rare, own = counts(labels, len(target)) <= _RARE, expected_by_class(truth, ours, target)
        gain = replace(gain, by_class=np.where(rare, own - measured, gain.by_class))
    return replace(estimate, gain=gain, validated=validated)


def agreement(fitted: Fitted) -> float:
    """The share of unlearned pool rows on which the method and its baseline agree."""
    target, rows = fitted.whole.target, fitted.shipped.held.probed
    models = [own for name, own in fitted.shipped.models.items() if name != COMMITTEE]
    if len(models) == 1:
        return 0.5
    ours, theirs = (target.decide(target.ensemble(own.on(rows))) for own in (models[0], models[-1]))
    return float(same(ours, theirs).mean())


def _unvalidated(name: str, fitted: Fitted) -> Estimate:
    """With no label to go by: a model whose classes cut through the pool's clusters errs more."""
    target, logits = fitted.whole.target, fitted.shipped.models[name].on(fitted.shipped.held.probed)
    plain = Estimate(1.0, np.zeros(len(target), "f"), target, Gain.none(target))
    return _matching(
        _coherence(fitted) ** _ERR_ALIKE,
        lambda temperature: replace(plain, temperature=temperature),
        lambda own: target.confidence(own.probabilities(logits)).mean(),
        1.0,
    )


def _coherence(fitted: Fitted) -> float:
    """The share of a pool row's nearest neighbours that get its answer from the method."""
    shipped, target = fitted.shipped, fitted.whole.target
    if len(shipped.sample) <= _NEIGHBOURS:
        return 0.0
    answers = target.decide(target.ensemble(next(iter(shipped.models.values())).on(shipped.sample)))
    search = NearestNeighbors(n_neighbors=_NEIGHBOURS, metric="cosine")
    _, nearest = search.fit(shipped.pretrained - shipped.pretrained.mean(0)).kneighbors()
    return float(np.mean([same(answers, answers[others]) for others in nearest.T]))


def _matching(
    accuracy: float,
    at: Callable[[float], Estimate],
    chance: Callable[[Estimate], float],
    least: float,
) -> Estimate:
    """The estimate at the temperature whose `chance` is nearest to that accuracy.

    If by chance the models agree less often than that, nothing but `least` stops it at certainty.
    """
    best = minimize_scalar(
        lambda log: (chance(at(np.exp(log))) - accuracy) ** 2,
        bounds=(np.log(least), 3),
        method="bounded",
    )
    return at(float(np.exp(best.x)))
