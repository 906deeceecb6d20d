"""Which rows a model answers, for a precision, and which it flags, for a recall."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.errors import EARLIER, InputError
from raysst.core.labels import NO_LABEL
from raysst.core.target import Target
from raysst.predict.predictor import Predictor
from raysst.predict.renaming import class_named, no_such_class

log = logging.getLogger("raysst")

Wanted = str | Mapping[str, float]
"""A class and its recall: CLASS=R, or a dict of one."""


@dataclass(frozen=True)
class Gate:
    confidence: float = 0.0  # at least
    unfamiliar: float = np.inf  # at most
    flags: tuple[int, float] | None = None  # a class, and the least probability of it

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        precision: float | None,
        recall: Wanted | None = None,
        quiet: bool = False,
    ) -> "Gate":
        gate = cls() if precision is None else _for_precision(predictor, precision, quiet)
        return gate if recall is None else replace(gate, flags=_flags(predictor, recall, quiet))

    @property
    def reads_unfamiliar(self) -> bool:
        return self.unfamiliar < np.inf

    @property
    def is_open(self) -> bool:
        """If not, no row may exit early: a threshold holds for the last layer's probabilities."""
        return self == Gate()

    def labels_for(self, outputs: Array, target: Target) -> Array:
        """Each row's labels. A row of NaN, or one held back, has none."""
        probabilities = outputs[:, : len(target)]
        answered = target.confidence(probabilities).astype(float) >= self.confidence
        if self.reads_unfamiliar:
            answered &= outputs[:, -1] <= self.unfamiliar
        return np.where(answered, target.decide(probabilities).T, NO_LABEL).T

    def further_answers(self, outputs: Array, target: Target) -> dict[str, Array]:
        """The target's own, and `flagged`."""
        columns = target.further_answers(outputs[:, : len(target)].astype(float))
        if self.flags:
            columns["flagged"] = outputs[:, self.flags[0]].astype(float) >= self.flags[1]
        return columns


def require_novelty(predictor: Predictor) -> None:
    if predictor.novelty is None:
        raise _lacking("summary of its training texts to find unfamiliar ones by")


def _for_precision(predictor: Predictor, precision: float, quiet: bool) -> Gate:
    if not 0 < precision < 1:
        raise InputError(f"A precision lies between 0 and 1, such as 0.95, not {precision:g}.")
    risk, novelty, renaming = predictor.risk, predictor.novelty, predictor.renaming
    if risk is None or novelty is None:
        raise _lacking("held-out rows to set a precision by")
    if found := risk.threshold(precision):
        # Merging lifts rows over the threshold that were not counted, so they must be sure enough.
        least = precision if renaming and renaming.merges else 0.0
        return Gate(max(found[0], least), novelty.most_answered)
    if not quiet:
        log.warning(f"No row is answered. {risk.shortfall(precision)}")
    return Gate(np.inf)


def _flags(predictor: Predictor, wanted: Wanted, quiet: bool) -> tuple[int, float]:
    names = predictor.target.names
    try:
        [(spelling, share)] = (
            wanted.items() if isinstance(wanted, Mapping) else [wanted.rsplit("=", 1)]
        )
        recall = float(share)
    except (ValueError, TypeError, AttributeError):
        raise InputError("--recall takes one class and a share of it, such as spam=0.95.") from None
    if not 0 < recall < 1:
        raise InputError(f"A recall lies between 0 and 1, such as 0.95, not {recall:g}.")
    if (name := class_named(spelling, names)) is None:
        raise no_such_class("--recall", spelling, names)
    if predictor.recall is None:
        raise _lacking("held-out rows to set a recall by")
    # A merged class is at least as likely as each of its parts, so their thresholds hold for it.
    codes = np.flatnonzero(
        np.array(predictor.renaming.names if predictor.renaming else names) == name
    )
    least = predictor.recall.threshold(codes, recall)
    if least is None and not quiet:
        log.warning(f"Every row is flagged. {predictor.recall.shortfall(codes, recall)}")
    return names.index(name), least or 0.0


def _lacking(what: str) -> InputError:
    return InputError(f"The model {EARLIER}, which stored no {what}. Train again.")
