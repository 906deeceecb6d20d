"""The steps of the recipe in `fit.py`. Here each is checkpointed, announced and given members."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import numpy as np

from raysst.core.arrays import Array, State
from raysst.core.problem import Labeled
from raysst.core.progress import Monitor, Stage
from raysst.core.seeds import generator, spread
from raysst.core.settings import DS, LABELS_ONLY, Settings
from raysst.data.task import Task
from raysst.evaluate.fitted import FittedModel, Held, Outcome, Shipped
from raysst.members.committee import Committee, Model
from raysst.members.member import Member
from raysst.methods.survey import surveyed
from raysst.predict.featurizer import Featurizer
from raysst.train.checkpoints import Checkpoints
from raysst.train.models import Trainer, Training, baseline_for
from raysst.train.samples import LOOKED_AT, Samples
from raysst.train.seating import Seating
from raysst.train.splits import Split, Splits, Trial, splits_for
from raysst.train.tuning import Encoders, tuned_on
from raysst.train.work import parts_of

_REHEARSALS = 2  # of each labeled row, in the one epoch of a student
_SAMPLED = 1000  # pool rows, among which a row's neighbours are found


@dataclass
class Context:
    """For one call of `fit`."""

    committee: Committee
    settings: Settings
    pretrained: Featurizer
    teachers: Sequence[Featurizer | Member] = ()
    monitor: Monitor = field(default_factory=Monitor)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    trial: Trial | None = None

    def survey(self, task: Task) -> Splits:
        """Look at the pool with the pretrained encoder, and split the rows."""
        settings, trial, dev = self.settings, self.trial, task.scored.get("dev")
        problem = trial.problem if trial else task.problem
        if trial:
            dev = trial.held
        elif dev and settings.stops_early:  # a verdict is made once, so it can spare half
            dev, stopping = dev.split(0.5, generator(settings.seed, "verdict"))
            problem = replace(problem, stopping_rows=stopping)
        self._samples = samples = Samples.of(task, problem, settings)
        self._test = Labeled.empty() if trial else task.scored.get("test", Labeled.empty())
        problem, scored = problem.within(samples.encoded), self._test + (dev or Labeled.empty())
        self.seating = seating = Seating(self.committee, settings, self.pretrained, samples)
        first = seating.begin(
            task, problem, scored.rows, self.teachers, self.checkpoints, self.monitor
        )
        self._steps = parts_of(
            self.monitor, problem, samples, first, self.committee.corpus, settings
        )
        seating.read_first(self._steps["survey"])
        self._steps["survey"].announce(Stage("comparing the labeled rows with the pool", 1))
        self._whole = whole = self.checkpoints.keep(
            "survey", lambda _: surveyed(problem, samples.surveyed, seating.embed, settings)
        )
        self._samples = samples.in_scope(whole)
        self._has_student = settings.has_student(whole.has_clean_rows)
        self._audit: Outcome | None = None
        self._learned = (whole.labeled + whole.extra).rows[: 0 if settings.frozen else None]
        return splits_for(whole, dev, samples, settings)

    def tune(self, folds: list[Split]) -> list[State]:
        """An encoder for each fold. With no clean rows, it stays as it is."""
        if not (self.settings.tunes_once and self._whole.has_clean_rows):
            return [{} for _ in folds]
        sets = [fold.problem.labeled + fold.problem.extra for fold in folds]
        return self._tuned("tune", "on the labeled rows", sets, sets, self.settings)

    def guess(self, tuned: list[State], folds: list[Split]) -> list[Labeled]:
        """The committee's labels for each fold's pool, if there is a student to learn them."""

        def guessed(at: int, within: Checkpoints) -> tuple[Labeled, Outcome]:
            split, monitor = folds[at], self._part("guess", at, folds, "labeling the pool")
            if split.problem.noisy:  # a student would confirm its labels, so these are the audit
                split = replace(split, problem=replace(split.problem, pool=self._whole.pool))
            monitor = self.seating.seat(tuned[at], split, self._probed(at, folds), monitor)
            return Trainer(self.committee, self.settings, split, monitor).guesses(within)

        turns = range(len(folds) * self._has_student)
        found = [self.checkpoints.keep(f"guesses-{at}", partial(guessed, at)) for at in turns]
        self._audit = found[0][1] if found and self._whole.noisy else None
        return [labels[np.isin(labels.rows, self._samples.taught)] for labels, _ in found]

    def teach(self, tuned: list[State], folds: list[Split], guesses: list[Labeled]) -> list[State]:
        """Each fold's student, which starts from the pretrained weights."""
        if not guesses:
            return tuned
        labeled = [fold.problem.labeled + fold.problem.extra for fold in folds]
        sets = [sum([own] * _REHEARSALS, more) for own, more in zip(labeled, guesses, strict=True)]
        self._learned = reduce(np.union1d, [self._learned, *(own.rows for own in guesses)])
        probed = labeled if self._whole.has_clean_rows else sets
        one_epoch = replace(self.settings, epochs=1)
        return self._tuned("teach", "on the committee's labels", sets, probed, one_epoch)

    def validate(self, encoders: list[Encoders], folds: list[Split]) -> list[Held]:
        """Each fold's models, on the rows that it holds out."""

        def held(at: int, within: Checkpoints) -> Held:
            monitor = self._part("validate", at, folds, "cross-validating")
            return self._models(encoders[at], folds[at], self._probed(at, folds), monitor, within)[
                0
            ]

        turns = [at for at, fold in enumerate(folds) if fold.held]
        return [self.checkpoints.keep(f"fold-{at}", partial(held, at)) for at in turns]

    def finish(self, encoders: Encoders, final: Split) -> Shipped:
        """The models that ship, and their outputs for the test rows and the pool."""
        samples, within = self._samples, self.checkpoints / "final"
        held, models, outcome = self._models(
            encoders, final, samples.probed, self._steps["finish"], within, ships=True
        )
        if self.settings.tuning == "every-round":
            self._learned = np.union1d(self._learned, final.problem.pool.with_labels().rows)
        self._steps["finish"].announce(Stage("writing the run folder", 1))
        pool = self._whole.within(samples.surveyed).pool.distinct().rows
        pool = spread(np.intersect1d(pool, models[self.settings.method].rows), _SAMPLED, 0)
        rows = self._learned, samples.withheld, pool
        return Shipped(models, self._audit or outcome, held, *rows, self.seating.embed(pool))

    def _models(
        self,
        encoders: Encoders,
        split: Split,
        probed: Array,
        monitor: Monitor,
        checkpoints: Checkpoints,
        ships: bool = False,
    ) -> tuple[Held, dict[str, FittedModel], Outcome]:
        """The method's and its baseline's. Those that ship then learn the held-out rows too."""
        committee, settings, whole = self.committee, self.settings, self._whole
        sets, test = [split.learned + whole.extra], self._test.rows[: None if ships else 0]
        if ships and not self.trial and len(split.learned) < len(whole.labeled):
            sets.append(whole.labeled + whole.extra)
        steps: list[tuple[Training, State, Split]] = [(Trainer.method, encoders.student, split)]
        if not (self.trial or settings.method == LABELS_ONLY):
            apart = self._has_student and baseline_for(split) != DS
            own = self._with_few_rows(split) if apart and ships else split
            steps.append((Trainer.baseline, encoders.tuned if apart else encoders.student, own))
        held, models, outcomes = Held(split.held, {}, probed, {}), dict[str, FittedModel](), []
        for at, (training, encoder, own) in enumerate(steps):
            part = monitor.part(0.9, 1) if at else monitor.part(0, 0.9)
            part = self.seating.seat(encoder, own, np.append(probed, test), part, ships)
            trainer = Trainer(committee, settings, own, part)
            trained = checkpoints.keep(f"models-{at}", partial(training, trainer, sets))
            outcomes.append(trained.outcome)
            for name, model in trained.each[0].items():
                held.logits[name] = committee.score_model(model, split.held.rows)
                held.on_probed[name] = committee.score_model(model, probed)
            if ships:
                part.announce(Stage("scoring the pool", 1))
                looked_at = partial(self._looked_at, test, probed, trained.outcome)
                models |= {name: looked_at(model) for name, model in trained.each[-1].items()}
        assert outcomes[0]
        return held, models, outcomes[0]

    def _with_few_rows(self, split: Split) -> Split:
        """Labels-only learns nothing from the pool, so its own encoder need not read it all."""
        samples = self._samples
        more = spread(samples.taught, max(0, LOOKED_AT - len(samples.probed)), self.settings.seed)
        pool = self._whole.within(np.append(samples.probed, more)).pool
        return replace(split, problem=replace(split.problem, pool=pool))

    def _looked_at(
        self, test: Array, probed: Array, outcome: Outcome | None, model: Model
    ) -> FittedModel:
        """A network encodes each row anew, so it reads the whole pool only for the audit."""
        pool, found = self._whole.pool.rows, self._whole.out_of_scope
        rows = np.union1d(pool, found.flagged) if found else pool
        if not (self.committee.only_heads or (outcome and outcome.findings is None)):
            rows = np.union1d(probed, spread(rows, LOOKED_AT, self.settings.seed))
        return self.seating.looked_at(model, test, np.union1d(rows, probed))

    def _tuned(
        self, step: str, what: str, sets: list[Labeled], probed: list[Labeled], settings: Settings
    ) -> list[State]:
        """In turns of as many as there are members."""
        size, tuned = settings.classifiers, list[State]()

        def turn(own: slice, _: Checkpoints) -> list[State]:
            self._steps[step].announce(Stage(f"tuning encoders {what}", own.start / len(sets)))
            return tuned_on(sets[own], probed[own], self.seating.first, self.committee, settings)

        for at in range(0, len(sets), size):
            tuned += self.checkpoints.keep(f"{step}-{at}", partial(turn, slice(at, at + size)))
        return tuned

    def _probed(self, at: int, folds: list[Split]) -> Array:
        """Between them, the folds score each of those rows once, as they do the labeled ones."""
        return self._samples.probed[at :: len(folds)]

    def _part(self, step: str, at: int, folds: list[Split], doing: str) -> Monitor:
        """A trial is scored only in the rounds of the model that would ship."""
        part = self._steps[step].part(
            at / len(folds), (at + 1) / len(folds), f"{doing}, part {at + 1}"
        )
        return Monitor(part.announce)
