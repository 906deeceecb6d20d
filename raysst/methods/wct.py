"""Weighted co-training (Sadat and Caragea 2024).

Members form a ring: each trains on the weights of the next. With `cross_fit`, the noisy rows are
dealt into one fold a member, and a fold's weights go from the member that never trains on it to
all the others. The last epoch then trains on every row and records nothing.
"""

from dataclasses import dataclass, replace

import numpy as np

from raysst.methods import lessons
from raysst.methods.calibration import fit_temperature
from raysst.methods.committee import Committee, Stage
from raysst.methods.history import History, minmax, raw_weights
from raysst.methods.noise import noise_matrix, posterior
from raysst.methods.problem import NO_LABEL, Labeled, Problem, generator
from raysst.methods.settings import WctSettings
from raysst.model.lesson import Array, Lesson, Schedule, State, softmax


@dataclass(frozen=True)
class WctOutcome:
    model: list[State]  # before the closing stage
    histories: list[History]  # one a member, over the pool's rows
    weights: Array  # (n,) the members' mean weight on each given label
    stopped: str


def prepare(problem: Problem, committee: Committee, settings: WctSettings) -> WctOutcome:
    """Steps 1 and 2: learn the clean rows, then co-train on the noisy ones."""
    members = range(settings.classifiers)
    clean, unseen = _set_aside(problem, settings)
    histories = _learn_clean(problem, clean, unseen, committee, settings)

    lessons.start_afresh(committee, clean, problem.classes, settings, "co-training")
    if settings.frozen and not settings.mix_clean:  # a fresh head has seen no clean row
        unseen = dict.fromkeys(members, problem.labeled)
    stopping = _Stopping(problem.steering, settings)
    stopped = "the last epoch ended"
    for epoch in range(settings.pool_epochs):
        committee.announce(
            Stage("co-training", (epoch + 1) / (settings.pool_epochs + 1), epoch + 1)
        )
        traces = committee.learn(
            {k: _noisy_lesson(problem, clean[k], histories, k, epoch, settings) for k in members}
        )
        latest = []
        if not settings.cross_fits:
            seen = {
                k: np.log(traces[k].probabilities[: len(problem.pool)] + 1e-12) for k in members
            }
            beliefs = _beliefs(problem, seen, unseen, committee, settings)
            latest = [_record(problem, beliefs[k], settings) for k in members]
        elif epoch < settings.pool_epochs - 1:
            latest = _observe(problem, unseen, committee, settings)
        if epoch == 0 and latest:
            # The history restarts from step 1's last epoch. Corrected labels outgrow even that.
            histories = [] if settings.correct else [own.last_epoch() for own in histories]
        histories = _extend(histories, latest) if latest else histories
        problem.on_round()
        out_of_patience = stopping.check(committee)
        committee.checkpoint(members)
        committee.announce(_progress(histories, epoch, settings))
        if out_of_patience:
            stopped = f"no gain on the steering rows for {settings.patience} epochs"
            break

    weights = [member_weights(problem.pool, histories, k, 0, settings) for k in members]
    model = stopping.best or committee.snapshot(members)
    return WctOutcome(model, histories, np.mean(weights, axis=0), stopped)


def close(
    outcome: WctOutcome, labeled: Labeled, classes: int, committee: Committee, settings: WctSettings
) -> list[State]:
    """Step 3: each member fine-tunes on its clean rows."""
    committee.restore(dict(enumerate(outcome.model)))
    committee.learn(
        {
            k: lessons.closing_lesson(
                own, classes, settings, lessons.draw_seed(settings, k, "close")
            )
            for k, own in clean_shares(labeled, settings).items()
        }
    )
    model = committee.snapshot(range(settings.classifiers))
    if settings.frozen:  # heads on one encoder average into one head: a single model to serve
        return [{name: np.mean([state[name] for state in model], axis=0) for name in model[0]}]
    return model


def distill(
    model: list[State], problem: Problem, committee: Committee, settings: WctSettings
) -> list[State]:
    """One member of the ensemble learns the ensemble's outputs on all the rows."""
    rows = np.concatenate([problem.labeled.rows, problem.pool.rows])
    targets = lessons.ensemble(lessons.score_model(committee, model, rows), settings.temperature)
    rate = settings.learning_rate * settings.closing_rate
    schedule = Schedule(rate, 1, settings.batch_size, settings.pool_c)
    seed = lessons.draw_seed(settings, "distill")
    lesson = Lesson(rows, targets, np.ones(len(rows)), schedule, seed, settings.temperature)
    committee.learn({0: lesson})
    return committee.snapshot([0])


def clean_shares(labeled: Labeled, settings: WctSettings) -> dict[int, Labeled]:
    """Each member's clean rows. A class with too few rows to share goes whole to every member."""
    count = settings.classifiers
    if not settings.split_clean:
        return dict.fromkeys(range(count), labeled)
    folds = labeled.folds(count, generator(settings.seed, "clean shares"))
    scarce = np.bincount(labeled.labels)[labeled.labels] < max(2, count)
    return {member: labeled[(folds == member) | scarce] for member in range(count)}


def member_weights(
    pool: Labeled, histories: list[History], member: int, epoch: int, settings: WctSettings
) -> Array:
    """The weight that `member` puts on each given label: c - v for even members, c + v for odd."""
    labeled = pool.labels != NO_LABEL
    if settings.weights == "none":
        return np.where(labeled, 1.0, 0.0)
    sign: Array | int = 0
    if settings.weights == "opposed":
        sign = 1 if member % 2 else -1
    elif settings.weights == "random":
        sign = generator(settings.seed, member, epoch, "sign").choice([-1, 1], labeled.sum())
    raw = raw_weights(histories[_peer(member, settings)].given[labeled], sign)
    weights = np.zeros(len(pool))
    # Corrected histories hold the chance that a label is right, which needs no rescaling.
    weights[labeled] = np.clip(raw, 0, 1) if settings.correct else minmax(raw)
    return weights


def _peer(member: int, settings: WctSettings) -> int:
    return (member + 1) % settings.classifiers if settings.exchange else member


def _folds(problem: Problem, settings: WctSettings) -> Array:
    order = generator(settings.seed, "noisy folds").permutation(len(problem.pool))
    return order % settings.classifiers


def _set_aside(
    problem: Problem, settings: WctSettings
) -> tuple[dict[int, Labeled], dict[int, Labeled]]:
    """The clean rows that each member learns before step 3, and those that calibrate it.

    The noise model takes a member's probabilities at their word. An overconfident member would
    have its own mistakes counted as noise.
    """
    clean, unseen = clean_shares(problem.labeled, settings), {}
    for member, own in clean.items():
        if settings.correct and not settings.split_clean:
            clean[member], _ = own.split(0.25, generator(settings.seed, member, "calibration"))
        unseen[member] = problem.labeled[~np.isin(problem.labeled.rows, clean[member].rows)]
    return clean, unseen


def _learn_clean(
    problem: Problem,
    clean: dict[int, Labeled],
    unseen: dict[int, Labeled],
    committee: Committee,
    settings: WctSettings,
) -> list[History]:
    """Step 1."""
    committee.announce(Stage("learning the clean rows", 0.0))
    lessons.start_afresh(committee, clean, problem.classes, settings, "clean")
    parts = settings.records
    histories: list[History] = []
    for part in range(parts):
        course = {}
        for member, own in clean.items():
            seed = lessons.draw_seed(settings, member, part, "clean")
            whole = lessons.labeled_lesson(own, problem.classes, settings, seed)
            epochs, start, stop = -(-settings.epochs // parts), part / parts, (part + 1) / parts
            schedule = replace(whole.schedule, epochs=epochs, start=start, stop=stop)
            course[member] = replace(whole, schedule=schedule)
        committee.learn(course)
        histories = _extend(histories, _observe(problem, unseen, committee, settings))
        committee.checkpoint(list(clean) if part < parts - 1 else ())
    return histories


def _observe(
    problem: Problem, unseen: dict[int, Labeled], committee: Committee, settings: WctSettings
) -> list[History]:
    """One record for each member, in evaluation mode."""
    members, rows = range(settings.classifiers), problem.pool.rows
    if not settings.cross_fits:
        logits = committee.score(dict.fromkeys(members, rows))
        beliefs = _beliefs(problem, logits, unseen, committee, settings)
        return [_record(problem, beliefs[member], settings) for member in members]
    folds = _folds(problem, settings)
    logits = committee.score({member: rows[folds == member] for member in members})
    belief = np.empty((len(rows), problem.classes), np.float32)
    for member, own in _beliefs(problem, logits, unseen, committee, settings).items():
        belief[folds == member] = own
    return [_record(problem, belief, settings)] * len(members)


def _beliefs(
    problem: Problem,
    logits: dict[int, Array],
    unseen: dict[int, Labeled],
    committee: Committee,
    settings: WctSettings,
) -> dict[int, Array]:
    if settings.correct:
        for k, own in committee.score({k: unseen[k].rows for k in logits}).items():
            logits[k] = logits[k] / fit_temperature(own[None], unseen[k].labels)
    if settings.align:
        shares = problem.labeled.shares(problem.classes)
        logits = {member: lessons.align(own, shares) for member, own in logits.items()}
    return {member: softmax(own) for member, own in logits.items()}


def _record(problem: Problem, belief: Array, settings: WctSettings) -> History:
    given = problem.pool.labels
    if settings.correct:
        belief = posterior(belief, given, noise_matrix(belief, given, settings.noise_prior))
    return History.begin(belief, given)


def _extend(histories: list[History], latest: list[History]) -> list[History]:
    return [old + new for old, new in zip(histories, latest, strict=True)] if histories else latest


def _noisy_lesson(
    problem: Problem,
    clean: Labeled,
    histories: list[History],
    member: int,
    epoch: int,
    settings: WctSettings,
) -> Lesson:
    rows, targets = problem.pool.rows, lessons.one_hot(problem.pool.labels, problem.classes)
    weights = member_weights(problem.pool, histories, member, epoch, settings)
    if settings.correct:  # what the weight takes from the given label goes to the peer's belief
        others = (histories[_peer(member, settings)].belief + 1e-12) * (1 - targets)
        others /= others.sum(1, keepdims=True)
        targets = (weights[:, None] * targets + (1 - weights[:, None]) * others).astype(np.float32)
        weights = np.ones(len(rows))
    if settings.cross_fits and epoch < settings.pool_epochs - 1:
        own = _folds(problem, settings) != member
        rows, targets, weights = rows[own], targets[own], weights[own]
    if settings.mix_clean:
        rows = np.concatenate([rows, clean.rows])
        targets = np.concatenate([targets, lessons.one_hot(clean.labels, problem.classes)])
        weights = np.concatenate([weights, np.ones(len(clean))])
    start, stop = epoch / settings.pool_epochs, (epoch + 1) / settings.pool_epochs
    c = lessons.scaled_c(settings.pool_c, problem.classes)
    return Lesson(
        rows,
        targets,
        weights * lessons.class_weights(targets, settings),
        Schedule(settings.learning_rate, 1, settings.batch_size, c, start, stop),
        lessons.draw_seed(settings, member, epoch, "noisy"),
    )


def _progress(histories: list[History], epoch: int, settings: WctSettings) -> Stage:
    done = (epoch + 2) / (settings.pool_epochs + 1)
    figures = {"agreement": float(np.mean([history.agreed[:, -1] for history in histories]))}
    return Stage("weights exchanged", done, epoch + 1, figures)


class _Stopping:
    """Keeps the epoch at which the ensemble scored best on the steering rows."""

    def __init__(self, steering: Labeled | None, settings: WctSettings) -> None:
        self.steering, self.settings = steering, settings
        self.best: list[State] = []
        self._score, self._waited = -1.0, 0

    def check(self, committee: Committee) -> bool:
        """Score the members as they stand. True once patience has run out."""
        count, patience = self.settings.classifiers, self.settings.patience
        if patience is None or not self.steering:
            return False
        probabilities = lessons.ensemble(lessons.score_all(committee, count, self.steering.rows))
        score = lessons.macro_f1(self.steering.labels, probabilities.argmax(1))
        self._waited += 1
        if score > self._score:
            self.best, self._score, self._waited = committee.snapshot(range(count)), score, 0
        return self._waited >= patience
