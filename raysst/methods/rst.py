"""Robust self-training (Karisani 2023)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from raysst.methods import lessons, selection
from raysst.methods.committee import Committee, Stage
from raysst.methods.problem import Labeled, Problem, generator
from raysst.methods.selection import PseudoLabels, Scored
from raysst.methods.settings import RstSettings
from raysst.model.lesson import Array, Lesson, Schedule, State, softmax


@dataclass(frozen=True)
class RstOutcome:
    model: list[State]  # before the closing stage
    pseudo: PseudoLabels
    stopped: str  # why the rounds ended


def prepare(problem: Problem, committee: Committee, settings: RstSettings) -> RstOutcome:
    """Everything but the closing stage: grow S round by round, then distil all of it."""
    pseudo, stopped = grow(problem, committee, settings)
    last = int(pseudo.rounds.max(initial=0))
    committee.announce(Stage("distilling the final classifier", 0.75, last))
    _distil(committee, {0: problem.labeled}, {0: pseudo}, problem.classes, settings, "final")
    return RstOutcome(committee.snapshot([0]), pseudo, stopped)


def close(
    outcome: RstOutcome, labeled: Labeled, classes: int, committee: Committee, settings: RstSettings
) -> list[State]:
    """The final classifier learns all of L with Eq. 1."""
    committee.restore({0: outcome.model[0]})
    _learn_labels(committee, {0: labeled}, {0: outcome.pseudo}, classes, settings, "final")
    return committee.snapshot([0])


def grow(problem: Problem, committee: Committee, settings: RstSettings) -> tuple[PseudoLabels, str]:
    pseudo = PseudoLabels.empty(problem.classes)
    pool, shares = problem.pool.rows, problem.labeled.shares(problem.classes)
    goal = selection.goal(len(problem.pool), settings)
    scored: Scored | None = None  # all candidates, when they were last scored
    round_ = 0
    while (round_ := round_ + 1) <= settings.rounds:
        done = 0.375 * ((round_ - 1) / settings.rounds + len(pseudo) / goal)
        committee.announce(Stage("training", done, round_))
        _train_members(problem, pseudo, committee, settings, round_)
        problem.on_round()

        committee.announce(Stage("scoring the pool", done, round_))
        size = selection.size_after(
            round_, len(pseudo), len(problem.labeled), len(problem.pool), settings
        )
        best = selection.shortlist(scored, pseudo, size, shares, round_, settings)
        rows = best if len(best) else selection.candidates(pool, pseudo, settings, round_)
        logits = lessons.score_all(committee, settings.classifiers, rows)
        logits = selection.aligned(logits, problem, pseudo, settings)

        added = selection.select(rows, logits, pseudo, size, shares, round_, settings)
        pseudo += added
        figures = {"pseudo_labels": len(pseudo), "agreement": selection.unanimous(logits).mean()}
        committee.checkpoint()
        committee.announce(Stage("selected", done, round_, figures))
        if len(pseudo) >= goal:
            return pseudo, "the pseudo-labeled set reached its size"
        if len(added) == 0 and size > len(pseudo):
            return pseudo, "no further row passed the selection"
        if not len(best):
            before, scored = scored, Scored(rows, logits)
            if before and settings.settle and scored.changed_since(before) < settings.settle:
                settings = replace(settings, rounds=min(settings.rounds, round_ + 1))
    return pseudo, "the last round ended"


def curriculum(rounds: Array, mix: float, rng: np.random.Generator) -> Array:
    """A stage for each row: the newest round first, with a share moved to other rounds' stages."""
    present, stages = np.unique(-rounds, return_inverse=True)
    if len(present) > 1:
        moved = rng.random(len(rounds)) < mix
        stages[moved] = (stages[moved] + rng.integers(1, len(present), moved.sum())) % len(present)
    return stages


def _train_members(
    problem: Problem, pseudo: PseudoLabels, committee: Committee, settings: RstSettings, round_: int
) -> None:
    labeled, sampled = {}, {}
    for member in range(settings.classifiers):
        rng = generator(settings.seed, member, round_, "sample")
        labeled[member] = problem.labeled.sample(settings.sample, rng)
        order = rng.permutation(len(pseudo))
        sampled[member] = pseudo[np.sort(order[: int(np.ceil(settings.sample * len(pseudo)))])]
    _distil(committee, labeled, sampled, problem.classes, settings, str(round_))
    _learn_labels(committee, labeled, sampled, problem.classes, settings, str(round_))


def _distil(
    committee: Committee,
    labeled: Mapping[int, Labeled],
    pseudo: Mapping[int, PseudoLabels],
    classes: int,
    settings: RstSettings,
    at: str,
) -> None:
    lessons.start_afresh(committee, labeled, classes, settings, at)
    taught = [member for member in pseudo if len(pseudo[member]) and not settings.augment]
    committee.learn({k: _distillation(pseudo[k], labeled[k], settings, (k, at)) for k in taught})


def _distillation(
    pseudo: PseudoLabels, labeled: Labeled, settings: RstSettings, where: Sequence[int | str]
) -> Lesson:
    rng = generator(settings.seed, *where, "curriculum")
    rows, stages = pseudo.rows, curriculum(pseudo.rounds, settings.mix, rng)
    if not settings.curriculum:
        stages = np.zeros_like(stages)
    targets = softmax(pseudo.logits * settings.sharpen / settings.temperature)
    weights = np.ones(len(rows))
    if settings.rehearse:
        rows = np.concatenate([rows, labeled.rows])
        stages = np.concatenate([stages, rng.choice(stages, len(labeled))])
        targets = np.concatenate([targets, lessons.one_hot(labeled.labels, targets.shape[1])])
        weights = np.concatenate([weights, np.full(len(labeled), settings.rehearse)])
    c = lessons.scaled_c(settings.pool_c, targets.shape[1])
    return Lesson(
        rows,
        targets,
        weights * lessons.class_weights(targets, settings),
        Schedule(settings.learning_rate, settings.pool_epochs, settings.batch_size, c),
        lessons.draw_seed(settings, *where, "distil"),
        temperature=settings.temperature,
        stages=stages,
    )


def _learn_labels(
    committee: Committee,
    labeled: Mapping[int, Labeled],
    pseudo: Mapping[int, PseudoLabels],
    classes: int,
    settings: RstSettings,
    at: str,
) -> None:
    def lesson(member: int, own: Labeled) -> Lesson:
        seed, guessed = lessons.draw_seed(settings, member, at, "labels"), pseudo[member].hard
        if not guessed:  # nothing for Eq. 1's second term to retain
            return lessons.labeled_lesson(own, classes, settings, seed)
        if settings.augment:
            return lessons.augmented_lesson(own, guessed, settings.augment, classes, settings, seed)
        return lessons.closing_lesson(own, classes, settings, seed)

    committee.learn({member: lesson(member, own) for member, own in labeled.items()})
