"""From a checked task to a judged model. Every command, trial and benchmark trains through `fit`.

It surveys the pool and splits the labeled rows. For each split it tunes the encoder, runs the
method's rounds, and trains the baseline. The last split is that of the models that ship.

With a student, each split has two passes. In the first, the committee labels rows that the
teachers have read. In the second, the encoder learns those labels, and the rounds run on it.
With no labeled row, the first pass has nothing to tune on, and keeps the pretrained encoder.

The last split tunes nothing if there are folds: in each pass, it takes the mean of their encoders.
"""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.progress import Monitor, Stage
from raysst.core.settings import JOINT, Settings
from raysst.data.task import Task
from raysst.evaluate.evaluation import Evaluation
from raysst.evaluate.fitted import Fitted, FittedModel, has_student, pool_sample, teachers_sample
from raysst.evaluate.validation import ENCODERS, Split, Validation, validation_for, with_scored_pool
from raysst.members.committee import Committee, Model
from raysst.methods.length import Lengths
from raysst.methods.survey import surveyed
from raysst.predict.predictor import Classifier
from raysst.train.checkpoints import Checkpoints
from raysst.train.splits import Trained, Trainer
from raysst.train.tuning import Tuned, averaged, heads_on, tune


def fit(
    task: Task,
    settings: Settings,
    committee: Committee,
    monitor: Monitor | None = None,
    checkpoints: Checkpoints | None = None,
    trial: Split | None = None,
) -> Evaluation:
    """`committee` has the members to start from, as `members_for` gives them.

    A `trial` trains the method alone, on that split alone. It has held-out logits, but no verdict.
    """
    monitor, checkpoints = monitor or Monitor(), checkpoints or Checkpoints()

    lengths = _lengths(task, settings, committee, monitor, checkpoints) if task.long else None

    def survey(_: Checkpoints) -> Problem:
        monitor.announce(Stage("comparing the labeled rows with the pool", 0))
        problem = trial.problem if trial else with_scored_pool(task.problem, settings)
        return surveyed(problem, committee, settings)

    whole = checkpoints.keep("survey", survey)
    if trial:
        learned = trial.learned[~np.isin(trial.learned.rows, whole.extra.rows)]
        validation = Validation([Split(whole, learned, trial.held)], "held-out rows")
    else:
        validation = validation_for(whole, task.scored.get("dev"), settings, True, task.long)
    fitting = _Fitting(task, whole, validation, settings, committee, lengths, alone=bool(trial))
    return Evaluation(fitting.run(monitor, checkpoints), task, settings)


def _lengths(
    task: Task, settings: Settings, committee: Committee, monitor: Monitor, checkpoints: Checkpoints
) -> Lengths:
    """Frozen members are left reading as all the labeled rows choose, which most folds will too."""
    monitor.announce(Stage("choosing how much of a text to read", 0))
    members = committee.members
    lengths = checkpoints.keep("lengths", lambda _: Lengths.of(task.problem, committee, settings))
    if settings.frozen:
        chunks = lengths.chunks(Labeled.empty(), task.target, settings.seed)
        members = [member.reading(chunks) for member in members]
        monitor.announce(Stage(f"encoding {task.size:,} texts", 0))
    committee.seat(members)
    return lengths


class _Fitting:
    def __init__(
        self,
        task: Task,
        whole: Problem,
        validation: Validation,
        settings: Settings,
        committee: Committee,
        lengths: Lengths | None,
        alone: bool,
    ) -> None:
        self._lengths, self._first_features = lengths, committee.features
        self._whole, self._validation, self._settings = whole, validation, settings
        self._committee, self._first_members, self._alone = committee, committee.members, alone
        self._last = validation.splits[-1]
        self._test = self._sample = self._read = np.empty(0, np.int64)
        if settings.teacher:
            self._read = teachers_sample(self._last.problem, settings)
        if not alone:
            self._test = task.scored.get("test", Labeled.empty()).rows
            self._sample = np.union1d(pool_sample(self._last.problem, settings), self._read)
        self._has_student = has_student(whole, settings)
        self._models: dict[str, FittedModel] = {}
        self._pool: Array | None = None
        self._averages = len(validation.splits) > ENCODERS  # the folds' encoders, for the model

    def run(self, monitor: Monitor, checkpoints: Checkpoints) -> Fitted:
        """Folds go in batches, since alike members tune their encoders side by side."""
        splits, size = self._validation.splits, min(map(len, self._committee.groups))
        if self._committee.teachers:
            monitor = self._teachers_shown(monitor)
        marks = np.cumsum([0, *map(self._work, splits)])
        marks = 0.95 * marks / marks[-1]
        results, last = list[Trained](), len(splits) - 1
        for first in range(0, last, size):
            stop = min(first + size, last)
            train = partial(
                self._batch, range(first, stop), [], monitor.part(marks[first], marks[stop])
            )
            results += checkpoints.keep(f"splits-{first}", train)
        # Between them, the folds' encoders have learned every row, so their mean serves for all.
        passes = zip(*(result.tuned for result in results), strict=True)
        soups = list(map(averaged, passes))
        results = [replace(result, tuned=[]) for result in results]
        part = monitor.part(marks[last], marks[-1])
        results += self._batch(range(last, last + 1), soups, part, checkpoints / "last")
        outcome, scored = results[-1].outcome, [result for result in results if result.held]
        assert outcome is not None
        models = {k: self._models[k] for k in [self._settings.method, *self._models]}
        none = {
            k: np.empty((len(v.classifiers), 0, self._whole.classes), "f")
            for k, v in models.items()
        }
        return Fitted(
            models,
            self._whole,
            outcome,
            sum((result.held for result in scored), Labeled.empty()),
            self._validation.rows_are,
            {k: np.hstack([each.logits[k] for each in scored] or [none[k]]) for k in models},
            self._pool,
        )

    def _work(self, split: Split) -> int:
        """Roughly, in rows encoded. Learning a row takes four times as long."""
        learned = self._settings.epochs * len(split.learned)
        if self._has_student:
            learned += len(split.within(self._read).rows) + len(split.learned)
        return len(split.rows) + 4 * learned * self._tunes(split)

    def _tunes(self, split: Split) -> bool:
        """Whether it tunes encoders of its own. The last split may take the folds' mean."""
        return self._settings.tuning == "once" and not (split is self._last and self._averages)

    def _teachers_shown(self, monitor: Monitor) -> Monitor:
        """Returns the monitor of what follows."""
        each = [split.within(self._read).rows for split in self._validation.splits]
        rows = reduce(np.union1d, [*each, self._test, self._read])
        monitor.announce(Stage(f"the teachers encode {len(rows):,} texts", 0))
        self._committee.show_teachers(rows)
        return monitor.part(0.25, 1)

    def _batch(
        self, numbers: range, soups: list[Tuned], monitor: Monitor, checkpoints: Checkpoints
    ) -> list[Trained]:
        """The first pass gives labels-only, and audits the noisy labels that a student learns."""
        if not self._has_student:
            return self._pass(numbers, soups, [], monitor, checkpoints)
        first = self._pass(numbers, soups[:1], [], monitor.part(0, 0.4), checkpoints)
        # Trials are compared round by round, which only their first rounds allow.
        monitor = replace(monitor.part(0.4, 1), after_round=lambda _: None)
        guesses = [result.guesses for result in first]
        second = self._pass(numbers, soups[1:], guesses, monitor, checkpoints / "student")
        return [
            replace(
                b,
                logits=a.logits | b.logits,
                tuned=a.tuned + b.tuned,
                outcome=a.outcome or b.outcome,
            )
            for a, b in zip(first, second, strict=True)
        ]

    def _pass(
        self,
        numbers: range,
        tunings: list[Tuned],
        guesses: list[Labeled],
        monitor: Monitor,
        checkpoints: Checkpoints,
    ) -> list[Trained]:
        """With `guesses`, it is the student's. With no `tunings`, it makes its own."""
        splits, student = [self._validation.splits[at] for at in numbers], bool(guesses)
        is_last = student or not self._has_student
        trainer = Trainer(
            self._committee, self._settings, self._read, self._alone, is_last, student
        )

        def tuning(_: Checkpoints) -> list[Tuned]:
            if student or self._whole.has_clean_rows:
                who = (
                    "student on the committee's labels"
                    if student
                    else "encoder on the labeled rows"
                )
                monitor.announce(Stage(f"tuning the {who}", 0))
            self._committee.seat(self._first_members, self._last.rows)
            problems = [split.problem for split in splits]
            return tune(self._committee, problems, self._settings, guesses)

        tunes = self._settings.tuning == "once" and not tunings
        tunings = checkpoints.keep("tuning", tuning) if tunes else tunings
        marks, results = np.linspace(0.45 * tunes, 1, len(splits) + 1), []
        for at, (number, split) in enumerate(zip(numbers, splits, strict=True)):
            tuned, name, ends = (
                tunings[at] if tunings else None,
                f"split-{number}",
                marks[at : at + 2],
            )
            if split is self._last:
                results.append(
                    self._shipped(tuned, trainer, monitor.part(*ends), checkpoints / name)
                )
            else:
                part = monitor.part(ends[0], ends[1], f"cross-validating, part {number + 1}")
                fold = checkpoints.keep(name, partial(self._fold, split, tuned, trainer, part))
                results.append(replace(fold, tuned=tunings[at : at + self._averages]))
        return results

    def _fold(
        self,
        split: Split,
        tuned: Tuned | None,
        trainer: Trainer,
        monitor: Monitor,
        checkpoints: Checkpoints,
    ) -> Trained:
        monitor, parts = self._seated(tuned, split, split.rows, monitor), split.parts or (split,)

        def train(at: int, within: Checkpoints) -> Trained:
            part = monitor.part(at / len(parts), (at + 1) / len(parts))
            return replace(trainer.train(parts[at], None, part, within), models={}, outcome=None)

        scored = [checkpoints.keep(f"turn-{at}", partial(train, at)) for at in range(len(parts))]
        logits = {k: np.hstack([each.logits[k] for each in scored]) for k in scored[0].logits}
        held = sum((each.held for each in scored), Labeled.empty())
        if trainer.is_last:
            return Trained(held, logits)
        # The student must not learn from heads that have seen any of its held-out rows.
        return Trained(held, logits, trainer.findings(split, monitor.part(1, 1), checkpoints)[0])

    def _shipped(
        self, tuned: Tuned | None, trainer: Trainer, monitor: Monitor, checkpoints: Checkpoints
    ) -> Trained:
        """The models look at the test rows and the pool while the members hold their encoder."""
        committee, split, sample = self._committee, self._last, self._sample
        read, audits = np.intersect1d(sample, self._read), split.problem.noisy and not self._alone
        if not (trainer.is_last or audits):  # only the student encodes the whole pool
            split, sample = split.within(self._read), read
        rows = reduce(np.union1d, [split.rows, self._test, sample])
        monitor = self._seated(tuned, split, rows, monitor)

        def train(within: Checkpoints) -> Trained:
            if trainer.is_last or not (audits or self._tunes(self._last)):
                return trainer.train(self._last, self._whole.labeled, monitor, within)
            guesses, outcome = trainer.findings(split, monitor.part(0, 0.88), within)
            trained = trainer.train(self._last, self._whole.labeled, monitor, within)
            return replace(trained, guesses=guesses, outcome=outcome if audits else None)

        trained = checkpoints.keep("models", train)
        if len(self._test):
            monitor.announce(Stage("scoring the test rows", 1))
        for name, model in trained.models.items():
            joint = name in JOINT
            self._models[name] = self._looked_at(model, joint, read if joint else sample)
        if trained.outcome and trained.outcome.findings is None and not self._alone:
            pool = trained.outcome.problem.pool
            self._pool = committee.score_model(trained.models[self._settings.method], pool.rows)
        return trained

    def _looked_at(self, model: Model, joint: bool, sample: Array) -> FittedModel:
        committee = self._committee
        seats = committee.seats_of(model, joint)
        test = committee.score_model(model, self._test, joint)
        features = committee.embed(dict.fromkeys(seats, sample))
        featurizers = dict(enumerate(m.featurizer for m in committee.members)) | committee.teachers
        classifiers = [
            Classifier.of(featurizers[k], state) for k, state in zip(seats, model, strict=True)
        ]
        heads = zip(seats, (classifier.head for classifier in classifiers), strict=True)
        logits = [features[k] @ head["weight"].T + head["bias"] for k, head in heads]
        return FittedModel(classifiers, test, sample, np.stack(logits), features[0])

    def _seated(self, tuned: Tuned | None, split: Split, rows: Array, monitor: Monitor) -> Monitor:
        """Seat members that read as the split chooses. Returns the monitor of what follows."""
        committee, settings, chunks = self._committee, self._settings, self._settings.chunks or 1
        if self._lengths:
            chunks = self._lengths.chunks(split.held, committee.target, settings.seed)
        if tuned is None:
            if self._lengths:
                committee.features |= self._first_features
                committee.seat([member.reading(chunks) for member in self._first_members], rows)
            return monitor
        monitor.announce(Stage(f"encoding {len(rows):,} texts", 0))
        committee.seat(
            [head.reading(chunks) for head in heads_on(self._first_members, tuned)], rows
        )
        return monitor.part(0.9, 1)
