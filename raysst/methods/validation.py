"""Which labeled rows a method learns, which stop it early, and which score it."""

from dataclasses import dataclass, replace

from raysst.methods.problem import Labeled, Problem, generator
from raysst.methods.settings import Settings

_STEERING_SHARE = 0.15


@dataclass(frozen=True)
class Split:
    problem: Problem  # what the rounds see
    learned: Labeled  # what the finished model learns: the problem's rows, and any that steered
    held: Labeled  # neither learned nor steering


@dataclass(frozen=True)
class Validation:
    splits: list[Split]  # the last one's rounds are those of the model that ships
    rows_are: str


def validation_for(
    whole: Problem, given: Labeled | None, settings: Settings, verdict: bool = False
) -> Validation:
    """`given` holds rows that the user set apart. With none, some labeled rows are held out.

    A `verdict` is made once, so it may cross-validate, and may spare half of `given` to steer.
    """
    labeled, rng = whole.labeled, generator(settings.seed, "verdict")

    def split(learned: Labeled, held: Labeled) -> Split:
        if not settings.stops_early:
            return Split(replace(whole, labeled=learned), learned, held)
        kept, steering = learned.split(_STEERING_SHARE, generator(settings.seed, "steering"))
        return Split(replace(whole, labeled=kept, steering=steering), learned, held)

    if given is not None and verdict and settings.stops_early:
        held, steering = given.split(0.5, rng)
        return Validation([Split(replace(whole, steering=steering), labeled, held)], "dev rows")
    if given is not None:
        return Validation([split(labeled, given)], "dev rows")
    if not verdict or settings.tuning == "every-round":
        return Validation([split(*labeled.split(settings.holdout, rng))], "held-out labeled rows")
    folds = labeled.folds(settings.folds, rng)
    splits = [split(labeled[folds != k], labeled[folds == k]) for k in range(folds.max() + 1)]
    return Validation([*splits, split(labeled, Labeled.empty())], "cross-validated labeled rows")
