"""The models of one split, on the members as they are seated: the method's, and its baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from raysst.core.problem import Labeled, Problem
from raysst.core.progress import Monitor, Stage
from raysst.core.settings import COMMITTEE, DS, LABELS_ONLY, Settings
from raysst.evaluate.fitted import Outcome
from raysst.members.committee import Committee, Model
from raysst.methods.baselines.supervised import as_they_are, side_by_side
from raysst.methods.forms import form_for
from raysst.methods.method import Method
from raysst.methods.names import by_names
from raysst.methods.registry import METHODS
from raysst.train.checkpoints import Checkpoints
from raysst.train.rounds import run_rounds
from raysst.train.splits import Split


@dataclass(frozen=True)
class Trained:
    """Models by name, for each set of labeled rows that they were finished on."""

    each: list[dict[str, Model]]
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Trainer:
    committee: Committee
    settings: Settings
    split: Split
    monitor: Monitor

    def guesses(self, checkpoints: Checkpoints) -> tuple[Labeled, Outcome]:
        """The committee's labels for the pool."""
        method, state, outcome = self._rounds(checkpoints)
        return method.guesses(state, self.committee), outcome

    def method(self, sets: list[Labeled], checkpoints: Checkpoints) -> Trained:
        """The rounds run once, whatever the sets."""
        (method, state, outcome), each = self._rounds(checkpoints), []
        self.monitor.announce(Stage(f"the final fit on {len(sets[-1]):,} labeled rows", 0.9))
        for rows in sets:
            model = method.finish(state, rows, self.committee)
            derived = method.derived(state, model, rows, self.committee)
            each.append({self.settings.method: model} | derived)
        uncut = {self.settings.method, COMMITTEE} if method.learns_thresholds else set()
        return Trained([self._cut(models, uncut) for models in each], outcome)

    def baseline(self, sets: list[Labeled], _: Checkpoints) -> Trained:
        """What the method has to beat."""
        committee, settings, problem = self.committee, self.settings, self.split.problem
        name = baseline_for(self.split)
        self.monitor.announce(Stage(f"training {name}", 0))
        if self.split.learned:
            models = [[state] for state in side_by_side(committee, sets, settings)]
        elif problem.noisy:
            models = [as_they_are(committee, problem, settings)]
        else:
            models = [by_names(committee, [0], problem)]
        return Trained([self._cut({name: model}, set()) for model in models])

    def _rounds(self, checkpoints: Checkpoints) -> tuple[Method[Any, Any], Any, Outcome]:
        problem = self.split.problem
        problem = replace(problem, labeled=problem.labeled + problem.extra)
        method = METHODS[self.settings.method](problem, self.settings)
        rounds = partial(run_rounds, method, self.committee, self.monitor.part(0, 0.9))
        state = checkpoints.keep("rounds", rounds)
        return method, state, Outcome(method.problem, method.audit(state), state.stopped)

    def _cut(self, models: dict[str, Model], uncut: set[str]) -> dict[str, Model]:
        form, settings = form_for(self.split.problem), self.settings
        for name in models.keys() - uncut if settings.align else ():
            models[name] = form.with_thresholds(models[name], self.committee, settings.seed)
        return models


Training = Callable[[Trainer, list[Labeled], Checkpoints], Trained]


def baseline_for(split: Split) -> str:
    problem: Problem = split.problem
    return DS if problem.noisy and not split.learned else LABELS_ONLY
