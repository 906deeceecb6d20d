"""Tune's own callback for MLflow, with each trial as a child run."""

from collections.abc import Mapping
from typing import Any

from ray.air.integrations.mlflow import MLflowLoggerCallback


def _optional(method: str) -> Any:
    """An error in a callback would end the sweep."""

    def call(self: "ChildRuns", *arguments: Any, **keywords: Any) -> None:
        if (tracker := ChildRuns.tracker).run:
            with tracker.guarded():
                getattr(MLflowLoggerCallback, method)(self, *arguments, **keywords)

    return call


class ChildRuns(MLflowLoggerCallback):
    tracker: Any  # on the class, because Tune pickles a callback with the experiment

    def __init__(self, tracker: Any, values: Mapping[int, Mapping[str, Any]]) -> None:
        """`values` has the settings that each trial varies, by its number."""
        super().__init__(
            experiment_name=tracker.experiment, tags={"mlflow.parentRunId": tracker.run}
        )
        ChildRuns.tracker, self._values = tracker, values

    def log_trial_start(self, trial: Any) -> None:
        if self.tracker.run:
            with self.tracker.guarded():
                super().log_trial_start(trial)
                values = dict(self._values[trial.config["number"]])
                self.mlflow_util.log_params(values, self._trial_runs[trial])

    setup = _optional("setup")
    log_trial_result = _optional("log_trial_result")
    log_trial_end = _optional("log_trial_end")
