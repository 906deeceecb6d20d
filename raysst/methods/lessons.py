"""The lessons that the methods share."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled
from raysst.core.seeds import draw_seed
from raysst.core.settings import RstSettings, Settings
from raysst.core.target import Target
from raysst.members.committee import Committee, Model
from raysst.members.lesson import Lesson, Schedule


def class_weights(
    targets: Array, target: Target, settings: Settings, times: Array | None = None
) -> Array:
    """With mean 1, and `times` each row's own. With `balance`, every class sums to the same."""
    weights = np.ones(len(targets), np.float32)
    if settings.balance and len(targets):
        weights = target.balanced_weights(targets).astype(np.float32)
    return weights if times is None else (weights.T * times).T


def labeled_lesson(labeled: Labeled, target: Target, settings: Settings, seed: int) -> Lesson:
    """Plain cross-entropy on labeled rows."""
    targets = target.encode(labeled.labels)
    c = settings.labeled_c or target.scaled_c(1.0)
    schedule = Schedule(settings.learning_rate, settings.epochs, settings.batch_size, c)
    return Lesson(labeled.rows, targets, class_weights(targets, target, settings), schedule, seed)


def augmented_lesson(
    labeled: Labeled,
    pseudo: Labeled,
    weight: float,
    target: Target,
    settings: RstSettings,
    seed: int,
) -> Lesson:
    """Labeled rows and hard pseudo-labels together, for no fewer steps than the labels alone."""
    lesson = labeled_lesson(labeled + pseudo, target, settings, seed)
    share = len(labeled) / len(lesson.rows)
    epochs = max(settings.pool_epochs, int(np.ceil(settings.epochs * share)))
    return replace(
        lesson,
        weights=(lesson.weights.T * np.repeat([1, weight], [len(labeled), len(pseudo)])).T,
        schedule=replace(lesson.schedule, epochs=epochs),
    )


def final_fit_lesson(labeled: Labeled, target: Target, settings: Settings, seed: int) -> Lesson:
    """RST's Eq. 1 on the labeled rows, for a member that has learned from the pool."""
    rate = settings.learning_rate * settings.closing_rate
    c = target.scaled_c(settings.closing_c)
    return replace(
        labeled_lesson(labeled, target, settings, seed),
        schedule=Schedule(rate, settings.closing_epochs, settings.batch_size, c),
        retain=settings.lambda_,
        retain_temperature=settings.temperature,
    )


def probe_lesson(labeled: Labeled, target: Target, settings: Settings) -> Lesson:
    """A head that only starts fine-tuning should fit closely; one that ships must generalise."""
    close = replace(settings, labeled_c=settings.labeled_c or 10.0)
    return replace(labeled_lesson(labeled, target, close, 0), head_only=True)


def reinitialize(
    committee: Committee, labeled: Mapping[int, Labeled], settings: Settings, at: str
) -> None:
    """Reset these members. With `probe`, a network's head is then fitted to its labeled rows."""
    networks = [k for k in labeled if not committee.members[k].is_head]
    random = () if settings.probe else networks
    seeds = {k: draw_seed(settings.seed, k, at, "head") for k in random}
    committee.reset({k: seeds.get(k) for k in labeled})
    if settings.probe and networks:
        committee.learn({k: probe_lesson(labeled[k], committee.target, settings) for k in networks})


def merged(model: Model, committee: Committee) -> Model:
    """Heads on one featurizer average into one head: a single model to serve."""
    if not committee.only_heads:
        return model
    return [{name: np.mean([state[name] for state in model], axis=0) for name in model[0]}]
