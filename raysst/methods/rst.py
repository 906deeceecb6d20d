"""Robust self-training (Karisani 2023)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.seeds import draw_seed, generator
from raysst.core.settings import COMMITTEE, RstSettings
from raysst.core.target import Target
from raysst.members.committee import Committee, Model, abstaining
from raysst.members.lesson import Lesson, Schedule
from raysst.methods import lessons, selection
from raysst.methods.method import Method, Rounds
from raysst.methods.names import lean_on_names
from raysst.methods.selection import PseudoLabels, Scored

_FEW_A_CLASS = 40  # labeled rows
_NAMES = 0.15  # their weight beside pseudo-labels, which could otherwise drift to any cluster


@dataclass(frozen=True, kw_only=True)
class RstState(Rounds):
    pseudo: PseudoLabels
    agreement: float = 0.0
    distilled: Model = field(default_factory=list)  # the final classifier and the teachers


class Rst(Method[RstSettings, RstState]):
    family = "rst"
    uses_up_pool = True
    several = True
    learns_thresholds = True
    reads_names = True

    def start(self, committee: Committee) -> RstState:
        return RstState(pseudo=PseudoLabels.empty(self.problem.classes))

    def step(self, state: RstState, committee: Committee) -> RstState:
        round_, at = state.round + 1, str(state.round + 1)
        labeled, pseudo = self._samples(state.pseudo, round_, committee)
        # 1. Re-initialise the members.
        lessons.reinitialize(committee, labeled, self.settings, at)
        # 2. Each distils its sample of S, from the newest round to the oldest.
        self._distil(committee, labeled, pseudo, at)
        # 3. Each learns its sample of L, with Eq. 1.
        self._learn_labels(committee, labeled, pseudo, at)
        # 4. Score U. With `reselect`, all of S returns to it first.
        kept = state.pseudo[np.full(len(state.pseudo), not self.settings.reselects)]
        size = self._size_after(state)
        scored, problem = self._score_pool(state, kept, committee)
        # 5. Move the best rows by Eq. 2 to S.
        added = selection.select(scored, kept, size, problem, round_, self.settings)
        return self._after(state, scored, kept + added.dated_by(state.pseudo), size)

    def conclude(self, state: RstState, committee: Committee) -> RstState:
        """One member distils all of S, and so does each teacher."""
        labeled = dict.fromkeys([0, *committee.teachers], self.problem.labeled)
        lessons.reinitialize(committee, labeled, self.settings, "final")
        self._distil(committee, labeled, dict.fromkeys(labeled, state.pseudo), "final")
        return replace(state, distilled=committee.model_of(list(labeled)))

    def finish(self, state: RstState, labeled: Labeled, committee: Committee) -> Model:
        """It then learns all of L with Eq. 1."""
        return self._final_fit([0], state, labeled, committee)

    def derived(
        self, state: RstState, model: Model, labeled: Labeled, committee: Committee
    ) -> dict[str, Model]:
        if not committee.teachers:
            return {}
        return {
            COMMITTEE: model + self._final_fit(committee.teachers, state, labeled, committee)[1:]
        }

    def guesses(self, state: RstState, committee: Committee) -> Labeled:
        rows, target = self.problem.pool.rows, self.target
        model = self._final_fit([0, *committee.teachers], state, self.problem.labeled, committee)
        return Labeled(rows, target.decide(target.ensemble(committee.score_model(model, rows))))

    def audit(self, state: RstState) -> PseudoLabels:
        return state.pseudo

    def progress(self, state: RstState) -> float:
        return 0.375 * (state.round / self.settings.rounds + len(state.pseudo) / self._goal)

    def figures(self, state: RstState) -> Mapping[str, float]:
        return {"pseudo_labels": len(state.pseudo), "agreement": state.agreement}

    @property
    def _goal(self) -> int:
        return selection.goal(len(self.problem.pool), self.settings)

    def _final_fit(
        self, members: list[int], state: RstState, labeled: Labeled, committee: Committee
    ) -> Model:
        committee.restore({k: state.distilled[k] for k in members})
        pseudo = dict.fromkeys(members, state.pseudo)
        self._learn_labels(committee, dict.fromkeys(members, labeled), pseudo, "final")
        return committee.model_of(members)

    def _samples(
        self, pseudo: PseudoLabels, round_: int, committee: Committee
    ) -> tuple[dict[int, Labeled], dict[int, PseudoLabels]]:
        settings, labeled, sampled = self.settings, {}, {}
        for k, member in enumerate(committee.members):
            rng = generator(settings.seed, k, round_, "sample")
            share = settings.sample if member.ships else 1.0  # a teacher is unlike them already
            # Once samples of S tell the members apart, a head loses by missing any label.
            whole = settings.reselects and len(pseudo)
            labeled[k] = self.problem.labeled.sample(1.0 if whole else share, rng)
            order = rng.permutation(len(pseudo))
            sampled[k] = pseudo[np.sort(order[: int(np.ceil(share * len(pseudo)))])]
        return labeled, sampled

    def _distil(
        self,
        committee: Committee,
        labeled: Mapping[int, Labeled],
        pseudo: Mapping[int, PseudoLabels],
        at: str,
    ) -> None:
        target, settings = self.target, self.settings
        taught = [member for member in pseudo if len(pseudo[member]) and not settings.augment]
        committee.learn(
            {k: distillation(pseudo[k], labeled[k], target, settings, k, at) for k in taught}
        )

    def _learn_labels(
        self,
        committee: Committee,
        labeled: Mapping[int, Labeled],
        pseudo: Mapping[int, PseudoLabels],
        at: str,
    ) -> None:
        settings, target = self.settings, self.target

        def lesson(k: int) -> Lesson:
            seed, guessed = self.seed(k, at, "labels"), pseudo[k].hard
            if not guessed:  # nothing for Eq. 1's second term to retain
                return lessons.labeled_lesson(labeled[k], target, settings, seed)
            if weight := settings.augment:
                return lessons.augmented_lesson(labeled[k], guessed, weight, target, settings, seed)
            return lessons.final_fit_lesson(labeled[k], target, settings, seed)

        if self.problem.examples:
            committee.learn({k: lesson(k) for k in labeled})
        if self.problem.names:
            weight = _NAMES if any(map(len, pseudo.values())) else 1.0
            lean_on_names(committee, list(labeled), self.problem, weight)

    def _size_after(self, state: RstState) -> int:
        settings, round_ = self.settings, state.round + 1
        if settings.reselects and settings.step is None:  # no choice is final, so steps are even
            return int(np.ceil(self._goal * round_ / settings.rounds))
        sizes = len(state.pseudo), len(self.problem.labeled), len(self.problem.pool)
        return selection.size_after(round_, *sizes, settings)

    def _score_pool(
        self, state: RstState, pseudo: PseudoLabels, committee: Committee
    ) -> tuple[Scored, Problem]:
        """The scores, and the problem with the class shares to which they are aligned."""
        problem, settings = self.problem, self.settings
        rows = selection.candidates(problem.pool.rows, pseudo, settings, state.round + 1)
        logits = abstaining(committee.score_all(len(committee.members), rows))
        if settings.reselects and state.round and problem.stated and problem.stated.slack:
            shares = problem.stated.towards(self.target.predict(logits.mean(0)))
            problem = replace(problem, stated=shares)
        return Scored(rows, selection.aligned(logits, problem, pseudo, settings)), problem

    def _after(self, state: RstState, scored: Scored, pseudo: PseudoLabels, size: int) -> RstState:
        round_, stopped = state.round + 1, ""
        if len(pseudo) >= self._goal:
            stopped = "the pseudo-labeled set reached its size"
        elif len(pseudo) == len(state.pseudo) < size:
            stopped = "no further row passed the selection"
        elif round_ == self.settings.rounds:
            stopped = "the last round ended"
        agreement = float(selection.unanimous(scored.logits, self.target).mean())
        return RstState(round=round_, stopped=stopped, pseudo=pseudo, agreement=agreement)


def curriculum(rounds: Array, mix: float, rng: np.random.Generator) -> Array:
    """A turn for each row: the newest round first, with a share moved to other rounds' turns."""
    present, turns = np.unique(-rounds, return_inverse=True)
    if len(present) > 1:
        moved = rng.random(len(rounds)) < mix
        turns[moved] = (turns[moved] + rng.integers(1, len(present), moved.sum())) % len(present)
    return turns


def rehearsal(labeled: Labeled, target: Target, settings: RstSettings) -> float:
    """A labeled row's weight. Few rows need more to hold their class, and many would be overfit."""
    spread = settings.rehearse * _FEW_A_CLASS * len(target) / len(labeled)
    return min(settings.rehearse, max(1.0, spread))


def distillation(
    pseudo: PseudoLabels,
    labeled: Labeled,
    target: Target,
    settings: RstSettings,
    member: int,
    at: str,
) -> Lesson:
    rng = generator(settings.seed, member, at, "curriculum")
    rows, turns = pseudo.rows, curriculum(pseudo.rounds, settings.mix, rng)
    if not settings.curriculum:
        turns = np.zeros_like(turns)
    sharpened = target.sharpened(pseudo.logits, settings.sharpen)
    targets = target.probabilities(sharpened / settings.temperature)
    weights = np.ones(len(rows))
    if settings.rehearse:
        rows = np.concatenate([rows, labeled.rows])
        turns = np.concatenate([turns, rng.choice(turns, len(labeled))])
        targets = np.concatenate([targets, target.encode(labeled.labels)])
        weights = np.concatenate(
            [weights, np.full(len(labeled), rehearsal(labeled, target, settings))]
        )
    c = target.scaled_c(settings.pool_c)
    return Lesson(
        rows,
        targets,
        lessons.class_weights(targets, target, settings, weights),
        Schedule(settings.learning_rate, settings.pool_epochs, settings.batch_size, c),
        draw_seed(settings.seed, member, at, "distil"),
        temperature=settings.temperature,
        turns=turns,
        turn_decay=settings.stage_decay,
    )
