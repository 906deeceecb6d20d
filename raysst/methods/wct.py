"""Weighted co-training (Sadat and Caragea 2024).

Members form a ring: each trains on the weights of the next. With `cross_fit`, the noisy rows are
dealt into one fold a member, and a fold's weights go from the member that never trains on it to
all the others. The last epoch then trains on every row and records nothing.

A teacher stands in for each member in turn: it learns that member's lesson afresh, and judges the
same rows. Their two beliefs are averaged.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.labels import counts, given, strata
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import generator
from raysst.core.settings import COMMITTEE, DISTILLED, WctSettings
from raysst.members.committee import Committee, Model
from raysst.members.lesson import Lesson, Schedule, Trace
from raysst.methods import lessons
from raysst.methods.baselines.supervised import side_by_side
from raysst.methods.calibration import align
from raysst.methods.forms import form_for
from raysst.methods.history import GivenLabels, History, extended
from raysst.methods.method import Method, Rounds
from raysst.methods.noise import withheld
from raysst.methods.stopping import Best

_ROWS_FOR_ALL = 30  # clean ones a class, at which labels-only's share would reach 1


@dataclass(frozen=True, kw_only=True)
class WctState(Rounds):
    histories: list[History]  # one a member, over the pool's rows
    best: Best = field(default_factory=Best)
    by_clean_rows: Array | None = None


class Wct(Method[WctSettings, WctState]):
    family = "wct"
    needs_noisy = True
    needs_clean = False
    several = True
    stops_early = True
    keeps_members = True
    doing = ("co-training", "weights exchanged")

    def __init__(self, problem: Problem, settings: WctSettings) -> None:
        self.policy = form_for(problem).weighting(settings)
        super().__init__(problem, settings := self.policy.settings)
        self._members, labeled = range(settings.classifiers), problem.labeled
        shares = clean_shares(labeled, settings)
        self._clean = {k: self.policy.learned(shares[k], k) for k in shares}
        self._unseen = {k: labeled[~np.isin(labeled.rows, self._clean[k].rows)] for k in shares}
        order = generator(settings.seed, "noisy folds").permutation(len(problem.pool))
        self._folds = problem.pool.by_group(order) % settings.classifiers
        self._withheld = withheld(problem.pool, settings)

    def start(self, committee: Committee) -> WctState:
        """Step 1: each member learns its clean rows, and records the noisy ones."""
        settings = self.settings
        if not self.problem.labeled:
            return self._start_without_clean_rows(committee)
        lessons.reinitialize(committee, self._clean, settings, "clean")
        histories: list[History] = []
        for part in range(settings.records):
            committee.learn(course := {k: self._clean_lesson(k, part) for k in self._members})
            histories = extended(histories, self._observe(committee, self._unseen, course))
        lessons.reinitialize(committee, self._clean, settings, "co-training")
        return WctState(histories=histories)

    def step(self, state: WctState, committee: Committee) -> WctState:
        """Step 2, one epoch at a time."""
        epoch, histories = state.round, state.histories
        # Each member takes its weights from the other's history,
        course = {k: self._noisy_lesson(histories, k, epoch) for k in self._members}
        # learns the noisy rows on mean(w * CE),
        traces = committee.learn(course)
        # and records its probability of each given label.
        if latest := self._record_epoch(course, traces, epoch, committee):
            earlier = histories if epoch else self.policy.carried_over(histories)
            histories = extended(earlier, latest)
        # Training stops once the ensemble no longer gains on the validation rows.
        return self._stopping(replace(state, round=epoch + 1, histories=histories), committee)

    def conclude(self, state: WctState, committee: Committee) -> WctState:
        """On a tuned encoder, a head that learns the clean rows alone joins the audit."""
        problem, settings = self.problem, self.settings
        if not state.best.model:
            state = replace(state, best=Best(committee.snapshot(self._members)))
        trusted = self.policy.trusts_clean_head and problem.labeled
        if settings.tuning != "once" or not trusted or problem.votes:
            return state
        clean = side_by_side(committee, [problem.labeled], settings)
        belief = self.target.ensemble(committee.score_model(clean, problem.pool.rows))
        return replace(state, by_clean_rows=self.target.likelihood(problem.pool.labels, belief))

    def finish(self, state: WctState, labeled: Labeled, committee: Committee) -> Model:
        """Step 3: each member fine-tunes on its clean rows."""
        target, settings = self.target, self.settings
        if not labeled:
            return lessons.merged(state.best.model, committee)
        share = self._labels_only_share(labeled, committee)
        clean = side_by_side(committee, [labeled], settings) if share else []
        committee.restore(dict(enumerate(state.best.model)))
        seeds = [self.seed(k, "close") for k in self._members]
        shares = clean_shares(labeled, settings).items()
        committee.learn(
            {k: lessons.final_fit_lesson(rows, target, settings, seeds[k]) for k, rows in shares}
        )
        model = lessons.merged(committee.snapshot(self._members), committee)
        if not share:
            return model
        return [{key: (1 - share) * own + share * clean[0][key] for key, own in model[0].items()}]

    def _labels_only_share(self, labeled: Labeled, committee: Committee) -> float:
        """Of the finished head.

        Step 3 hardly moves a head that already fits the clean rows, so a labeler's consistent
        mistakes would stay. A head that never saw those is as good as its rows a class.
        """
        problem, sizes = self.problem, counts(labeled.labels, self.problem.classes)
        if problem.votes or not (self.policy.trusts_clean_head and committee.only_heads):
            return 0.0
        if problem.lacks_a_class or not sizes.all():
            return 0.0
        return min(1 / 3, float(sizes.mean()) / _ROWS_FOR_ALL)

    def derived(
        self, state: WctState, model: Model, labeled: Labeled, committee: Committee
    ) -> dict[str, Model]:
        models, settings, teachers = {}, self.settings, committee.teachers
        if settings.distill:
            models[DISTILLED] = self._distilled(model, labeled, committee)
        if teachers:
            _teach(self._noisy_lesson(state.histories, 0, settings.pool_epochs - 1), committee)
            final = lessons.final_fit_lesson(labeled, self.target, settings, self.seed("close"))
            committee.learn(dict.fromkeys(teachers, final))
            models[COMMITTEE] = model + committee.model_of(teachers)[len(model) :]
        return models

    def _distilled(self, model: Model, labeled: Labeled, committee: Committee) -> Model:
        """One member learns the ensemble's outputs on all the rows."""
        settings = self.settings
        rows = np.concatenate([labeled.rows, self.problem.pool.rows])
        logits = committee.score_model(model, rows)
        targets = self.target.ensemble(logits, settings.temperature)
        rate = settings.learning_rate * settings.closing_rate
        schedule = Schedule(rate, 1, settings.batch_size, settings.pool_c)
        seed = self.seed("distill")
        lesson = Lesson(rows, targets, np.ones(len(rows)), schedule, seed, settings.temperature)
        committee.learn({0: lesson})
        return committee.snapshot([0])

    def audit(self, state: WctState) -> GivenLabels:
        weights = [self.weights(state.histories, k, 0) for k in self._members]
        unlearned = self.problem.pool.rows[self._withheld]
        truth = self.policy.truth(np.mean([each.belief for each in state.histories], axis=0))
        weight = np.mean(weights, axis=0)
        return GivenLabels(state.histories, weight, truth, unlearned, state.by_clean_rows)

    def guesses(self, state: WctState, committee: Committee) -> Labeled:
        corrected = self.target.decide(self.audit(state).truth)
        return Labeled(self.problem.pool.rows, corrected)[~self._withheld]

    def progress(self, state: WctState) -> float:
        return (state.round + 1) / (self.settings.pool_epochs + 1)

    def figures(self, state: WctState) -> Mapping[str, float]:
        return {"agreement": float(np.mean([each.agreed[:, -1] for each in state.histories]))}

    def weights(self, histories: list[History], member: int, epoch: int) -> Array:
        return self.policy.weights(histories[self._peer(member)], member, epoch)

    def _start_without_clean_rows(self, committee: Committee) -> WctState:
        """Each member learns the given labels of the rows that it will not judge."""
        pool, target, settings = self.problem.pool, self.target, self.settings
        usable = given(pool.labels) & ~self._withheld
        noisy = {k: pool[usable & (self._folds != k)] for k in self._members}
        balance = settings.balance and self.policy.balances_given_labels
        plain = replace(settings, epochs=1, balance=balance)
        lessons.reinitialize(committee, noisy, plain, "clean")
        seeds = [self.seed(k, "clean") for k in self._members]
        course = {k: lessons.labeled_lesson(noisy[k], target, plain, seeds[k]) for k in noisy}
        committee.learn(course)
        histories = self._observe(committee, self._unseen, course)
        lessons.reinitialize(committee, noisy, settings, "co-training")
        return WctState(histories=histories)

    def _peer(self, member: int) -> int:
        return (member + 1) % len(self._members) if self.settings.exchange else member

    def _clean_lesson(self, member: int, part: int) -> Lesson:
        settings, parts = self.settings, self.settings.records
        seed = self.seed(member, part, "clean")
        whole = lessons.labeled_lesson(self._clean[member], self.target, settings, seed)
        epochs, start, stop = -(-settings.epochs // parts), part / parts, (part + 1) / parts
        schedule = replace(whole.schedule, epochs=epochs, start=start, stop=stop)
        return replace(whole, schedule=schedule)

    def _noisy_lesson(self, histories: list[History], member: int, epoch: int) -> Lesson:
        settings, target, rows = self.settings, self.target, self.problem.pool.rows
        weights = self.weights(histories, member, epoch)
        targets, weights = self.policy.targets(weights, histories[self._peer(member)])
        learned = ~self._withheld
        if settings.cross_fits and epoch < settings.pool_epochs - 1:
            learned &= self._folds != member
        rows, targets, weights = rows[learned], targets[learned], weights[learned]
        if settings.mix_clean:
            clean = self._clean[member]
            rows = np.concatenate([rows, clean.rows])
            targets = np.concatenate([targets, target.encode(clean.labels)])
            weights = np.concatenate([weights, np.ones(len(clean))])
        start, stop = epoch / settings.pool_epochs, (epoch + 1) / settings.pool_epochs
        c = target.scaled_c(settings.pool_c)
        return Lesson(
            rows,
            targets,
            lessons.class_weights(targets, target, settings, weights),
            Schedule(settings.learning_rate, 1, settings.batch_size, c, start, stop),
            self.seed(member, epoch, "noisy"),
        )

    def _record_epoch(
        self,
        course: Mapping[int, Lesson],
        traces: Mapping[int, Trace],
        epoch: int,
        committee: Committee,
    ) -> list[History]:
        settings, unseen = self.settings, self._unseen
        if not settings.mix_clean:  # a fresh head has seen no clean row
            heads = [k for k in self._members if committee.members[k].is_head]
            unseen = unseen | dict.fromkeys(heads, self.problem.labeled)
        if settings.cross_fits:
            last = epoch == settings.pool_epochs - 1
            return [] if last else self._observe(committee, unseen, course)
        seen = self._as_trained(traces, committee)
        return list(map(self.policy.record, self._beliefs(seen, unseen, course, committee)))

    def _as_trained(self, traces: Mapping[int, Trace], committee: Committee) -> dict[int, Array]:
        """Each row's logits from its training pass. Withheld rows have none, and are scored."""
        rows, withheld = self.problem.pool.rows, self._withheld
        scored = committee.score(dict.fromkeys(traces if withheld.any() else (), rows[withheld]))
        seen = {k: np.empty((len(rows), self.problem.classes), np.float32) for k in traces}
        for member, logits in seen.items():
            logits[~withheld] = self.target.logits(
                traces[member].probabilities[: (~withheld).sum()]
            )
            logits[withheld] = scored.get(member, 0)
        return seen

    def _observe(
        self, committee: Committee, unseen: Mapping[int, Labeled], course: Mapping[int, Lesson]
    ) -> list[History]:
        """One record for each member, in evaluation mode."""
        rows = self.problem.pool.rows
        if not self.settings.cross_fits:
            logits = committee.score(dict.fromkeys(self._members, rows))
            return list(map(self.policy.record, self._beliefs(logits, unseen, course, committee)))
        logits = committee.score({k: rows[self._folds == k] for k in self._members})
        belief = np.empty((len(rows), self.problem.classes), np.float32)
        for member, part in enumerate(self._beliefs(logits, unseen, course, committee)):
            belief[self._folds == member] = part
        return [self.policy.record(belief)] * len(self._members)

    def _beliefs(
        self,
        logits: dict[int, Array],
        unseen: Mapping[int, Labeled],
        course: Mapping[int, Lesson],
        committee: Committee,
    ) -> list[Array]:
        """Each member's, about the rows that it judges. `course` is what they have just learned."""
        beliefs, teachers = self._calibrated(logits, unseen, committee), committee.teachers
        for k in self._members if teachers else ():
            rows = self.problem.pool.rows
            rows = rows[self._folds == k] if self.settings.cross_fits else rows
            shown = committee.read_by(teachers, rows)
            _teach(course[k], committee)
            scores = committee.score(dict.fromkeys(teachers, rows[shown]))
            theirs = self._calibrated(scores, dict.fromkeys(teachers, unseen[k]), committee)
            beliefs[k][shown] = np.mean([beliefs[k][shown], *theirs.values()], axis=0)
        return [beliefs[member] for member in self._members]

    def _calibrated(
        self, logits: dict[int, Array], unseen: Mapping[int, Labeled], committee: Committee
    ) -> dict[int, Array]:
        logits = self.policy.calibrated(logits, unseen, committee)
        stated = self.problem.stated  # noisy labels alone would give their own mistakes' shares
        known = self.problem.labeled or (stated and stated.source == "given")
        if self.settings.align and known:
            logits = {k: align(logits[k], self.problem.shares, self.target) for k in logits}
        return {k: self.target.probabilities(logits[k]) for k in logits}

    def _stopping(self, state: WctState, committee: Committee) -> WctState:
        patience, rows = self.settings.patience, self.problem.stopping_rows
        if patience is not None and rows:
            best = state.best.challenged(committee, len(self._members), rows)
            state = replace(state, best=best)
            if best.waited >= patience:
                return replace(state, stopped=f"no gain in validation for {patience} epochs")
        if state.round == self.settings.pool_epochs:
            return replace(state, stopped="the last epoch ended")
        return state


def _teach(lesson: Lesson, committee: Committee) -> None:
    """The teachers start afresh, and catch up with a member that has just learned this lesson."""
    whole = replace(lesson, schedule=replace(lesson.schedule, start=0.0))
    committee.reset(dict.fromkeys(committee.teachers))
    committee.learn(dict.fromkeys(committee.teachers, whole))


def clean_shares(labeled: Labeled, settings: WctSettings) -> dict[int, Labeled]:
    """Each member's clean rows. A class with too few rows to share goes whole to every member."""
    count = settings.classifiers
    if not settings.split_clean:
        return dict.fromkeys(range(count), labeled)
    folds = labeled.folds(count, generator(settings.seed, "clean shares"))
    _, classes, sizes = np.unique(strata(labeled.labels), return_inverse=True, return_counts=True)
    scarce = sizes[classes] < max(2, count)
    return {member: labeled[(folds == member) | scarce] for member in range(count)}
