"""How a model is trained. Every command, trial and benchmark comes through `fit`.

`Context` checkpoints each step, announces it, and places it on the members. A frozen run, WCT
and a trial are this same recipe, with steps that do less.
"""

from raysst.data.task import Task
from raysst.evaluate.evaluation import Evaluation
from raysst.evaluate.fitted import Fitted
from raysst.train.context import Context
from raysst.train.splits import Split
from raysst.train.tuning import Encoders, averaged


def train(folds: list[Split], run: Context) -> list[Encoders]:
    """Each fold's encoders, from the rows that it may learn. The folds train side by side."""
    tuned = run.tune(folds)  # on the labeled rows
    guesses = run.guess(tuned, folds)  # the committee labels a part of the pool
    students = run.teach(tuned, folds, guesses)  # a new encoder learns those labels too
    return list(map(Encoders, tuned, students))


def fit(task: Task, run: Context) -> Evaluation:
    """The folds' encoders are cross-validated, and their mean ships."""
    splits = run.survey(task)
    encoders = train(splits.folds, run)
    held = run.validate(encoders, splits.folds)
    shipped = run.finish(averaged(encoders), splits.final)
    return Evaluation(Fitted.of(shipped, held, splits.whole, splits.rows_are), task, run.settings)
