"""From a checked task to a judged model. Every command, trial and benchmark trains through `fit`.

It surveys the pool and splits the labeled rows. For each split it tunes the encoder, runs the
method's rounds, and trains the baseline. The last split is that of the models that ship.

With a student, each split has two passes. In the first, the committee labels rows that the
teachers have read. In the second, the encoder learns those labels, and the rounds run on it.

The last split tunes nothing if there are folds: in each pass, it takes the mean of their encoders.
"""

from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from raysst.core.arrays import Array
from raysst.core.problem import Labeled, Problem
from raysst.core.progress import Monitor, Stage
from raysst.core.seeds import spread
from raysst.core.settings import COMMITTEE, DS, JOINT, LABELS_ONLY, WITH_TEACHERS, Settings
from raysst.data.task import Task
from raysst.evaluate.evaluation import Evaluation
from raysst.evaluate.fitted import Fitted, FittedModel, Outcome, pool_sample, teachers_sample
from raysst.evaluate.validation import ENCODERS, Split, Validation, validation_for, with_scored_pool
from raysst.members.committee import Committee, Model
from raysst.methods.baselines.supervised import as_they_are, side_by_side, teachers_on
from raysst.methods.calibration import thresholds
from raysst.methods.length import Lengths
from raysst.methods.method import Method
from raysst.methods.registry import METHODS
from raysst.methods.survey import surveyed
from raysst.predict.predictor import Classifier
from raysst.train.checkpoints import Checkpoints
from raysst.train.rounds import run_rounds
from raysst.train.tuning import Tuned, averaged, heads_on, tune


@dataclass(frozen=True)
class Trained:
    """What the rounds on one split gave. A fold hands on no model."""

    held: Labeled
    logits: dict[str, Array]  # of those rows, by each model that did not learn them
    guesses: Labeled = field(default_factory=Labeled.empty)  # the committee's, for the student
    tuned: list[Tuned] = field(default_factory=list)  # a fold's encoder in each pass
    models: dict[str, Model] = field(default_factory=dict)
    outcome: Outcome | None = None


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
        self._kind, self._last = METHODS[settings.method], validation.splits[-1]
        self._test = self._sample = self._read = np.empty(0, np.int64)
        if settings.teacher:
            self._read = teachers_sample(self._last.problem, settings)
        if not alone:
            self._test = task.scored.get("test", Labeled.empty()).rows
            self._sample = np.union1d(pool_sample(self._last.problem, settings), self._read)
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
        settings, learned = self._settings, self._settings.epochs * len(split.learned)
        if settings.has_student:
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
        """With a student, the baselines come from the first pass and the method from the second."""
        if not self._settings.has_student:
            return self._pass(numbers, soups, [], monitor, checkpoints)
        first = self._pass(numbers, soups[:1], [], monitor.part(0, 0.4), checkpoints)
        # Trials are compared round by round, which only their first rounds allow.
        monitor = replace(monitor.part(0.4, 1), after_round=lambda _: None)
        guesses = [result.guesses for result in first]
        second = self._pass(numbers, soups[1:], guesses, monitor, checkpoints / "student")
        return [
            replace(b, logits=a.logits | b.logits, tuned=a.tuned + b.tuned)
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

        def tuning(_: Checkpoints) -> list[Tuned]:
            doing = (
                "the student on the committee's labels"
                if student
                else "the encoder on the labeled rows"
            )
            monitor.announce(Stage(f"tuning {doing}", 0))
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
                    self._shipped(tuned, student, monitor.part(*ends), checkpoints / name)
                )
            else:
                part = monitor.part(ends[0], ends[1], f"cross-validating, part {number + 1}")
                fold = checkpoints.keep(name, partial(self._fold, split, tuned, student, part))
                results.append(replace(fold, tuned=tunings[at : at + self._averages]))
        return results

    def _fold(
        self,
        split: Split,
        tuned: Tuned | None,
        student: bool,
        monitor: Monitor,
        checkpoints: Checkpoints,
    ) -> Trained:
        monitor, parts = self._seated(tuned, split, split.rows, monitor), split.parts or (split,)

        def train(at: int, within: Checkpoints) -> Trained:
            part = monitor.part(at / len(parts), (at + 1) / len(parts))
            return replace(self._train(parts[at], student, part, within), models={}, outcome=None)

        scored = [checkpoints.keep(f"turn-{at}", partial(train, at)) for at in range(len(parts))]
        logits = {k: np.hstack([each.logits[k] for each in scored]) for k in scored[0].logits}
        held = sum((each.held for each in scored), Labeled.empty())
        # The student must not learn from heads that have seen any of its held-out rows.
        return Trained(held, logits, self._guesses(split, student, monitor.part(1, 1), checkpoints))

    def _shipped(
        self, tuned: Tuned | None, student: bool, monitor: Monitor, checkpoints: Checkpoints
    ) -> Trained:
        """The models look at the test rows and the pool while the members hold their encoder."""
        committee, split, sample = self._committee, self._last, self._sample
        read = np.intersect1d(sample, self._read)
        if self._settings.has_student and not student:  # only the student encodes the whole pool
            split, sample = split.within(self._read), read
        rows = reduce(np.union1d, [split.rows, self._test, sample])
        monitor = self._seated(tuned, split, rows, monitor)

        def train(within: Checkpoints) -> Trained:
            guesses = self._guesses(split, student, monitor.part(0, 0.88), within)
            return replace(self._train(self._last, student, monitor, within), guesses=guesses)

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

    def _rounds(
        self, split: Split, monitor: Monitor, checkpoints: Checkpoints
    ) -> tuple[Method[Any, Any], Any]:
        """The method, and its last state."""
        problem = replace(split.problem, labeled=split.problem.labeled + split.problem.extra)
        method = self._kind(problem, self._settings)
        return method, checkpoints.keep(
            "rounds", partial(run_rounds, method, self._committee, monitor)
        )

    def _guesses(
        self, split: Split, student: bool, monitor: Monitor, checkpoints: Checkpoints
    ) -> Labeled:
        """The committee's labels for the split's pool, if a student is still to come."""
        if student or not (self._settings.has_student and self._tunes(split)):
            return Labeled.empty()
        (method, state), committee = self._rounds(split, monitor, checkpoints), self._committee
        labeled, rows, target = method.problem.labeled, split.problem.pool.rows, committee.target
        model = method.finish(state, labeled, committee)
        joint = method.derived(state, model, labeled, committee)[COMMITTEE]
        return Labeled(
            rows, target.decide(target.ensemble(committee.score_model(joint, rows, True)))
        )

    def _train(
        self, split: Split, student: bool, monitor: Monitor, checkpoints: Checkpoints
    ) -> Trained:
        """The rounds run once. The models that ship are then finished on every labeled row too."""
        committee, settings, extra = self._committee, self._settings, split.problem.extra
        sets, outcome = [split.learned + extra], None
        if split is self._last and len(split.learned) < len(self._whole.labeled):
            sets.append(self._whole.labeled + extra)
        each: list[dict[str, Model]] = [{} for _ in sets]
        if student or not settings.has_student:
            method, state = self._rounds(split, monitor.part(0, 0.88), checkpoints)
            monitor.announce(Stage(f"the final fit on {len(sets[-1]):,} labeled rows", 0.88))
            for models, rows in zip(each, sets, strict=True):
                model = models[settings.method] = method.finish(state, rows, committee)
                models |= {} if self._alone else method.derived(state, model, rows, committee)
            outcome = Outcome(method.problem, method.audit(state), state.stopped)
        if not (self._alone or student or settings.method == LABELS_ONLY):
            for models, more in zip(each, self._baselines(split, sets, monitor), strict=True):
                models |= more
        each = [{k: self._cut(model, split, k) for k, model in m.items()} for m in each]
        held = split.held.rows
        logits = {k: committee.score_model(model, held, k in JOINT) for k, model in each[0].items()}
        return Trained(split.held, logits, models=each[-1], outcome=outcome)

    def _cut(self, model: Model, split: Split, name: str) -> Model:
        """With several labels a row, each one's threshold goes into its bias."""
        committee, problem = self._committee, split.problem
        learned = self._kind.learns_thresholds and name in (self._settings.method, COMMITTEE)
        if learned or not (problem.target.several and self._settings.align):
            return model
        if self._settings.teacher:  # the rows that all members can read
            problem = problem.within(self._read)
        most = 20_000 if committee.only_heads else 600
        rows = spread(problem.pool.rows, most, self._settings.seed)
        cuts = thresholds(committee.score_model(model, rows, name in JOINT).mean(0), problem)
        return [state | {"head.bias": state["head.bias"] - cuts} for state in model]

    def _baselines(
        self, split: Split, sets: list[Labeled], monitor: Monitor
    ) -> list[dict[str, Model]]:
        """For each set of labeled rows."""
        committee, settings = self._committee, self._settings
        if not split.learned:
            monitor.announce(Stage("training on the labels as they are", 0.93))
            return [{DS: as_they_are(committee, split.problem, settings)}]
        monitor.announce(Stage("training labels-only", 0.93))
        each = [{LABELS_ONLY: [state]} for state in side_by_side(committee, sets, settings)]
        for models, rows in zip(each, sets if committee.teachers else (), strict=False):
            models[WITH_TEACHERS] = models[LABELS_ONLY] + teachers_on(committee, rows, settings)
        return each
