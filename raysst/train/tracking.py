"""A run, a sweep or a comparison in MLflow. No text is sent, and no failure there ends the work."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from raysst.core.measures import measures
from raysst.core.progress import Stage
from raysst.core.storage import StoragePath
from raysst.runs.folder import RunFolder
from raysst.train.plan import Plan, by_key

log = logging.getLogger("raysst")

# By itself, MLflow would try a server that is down for minutes, and report its use to its makers.
_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


class Tracker:
    """A listener. It does nothing until it is started, and nothing more once a call has failed."""

    def __init__(self) -> None:
        self._client: Any = None
        self.run, self.experiment, self._step = "", "", 0

    def start(self, plan: Plan, kind: str, name: str) -> None:
        for variable, value in _DEFAULTS.items():
            os.environ.setdefault(variable, value)
        with self.guarded():
            from mlflow import MlflowClient
            from mlflow.entities import Param

            client, wanted = MlflowClient(), os.environ.get("MLFLOW_EXPERIMENT_NAME") or "raysst"
            if number := os.environ.get("MLFLOW_EXPERIMENT_ID"):
                wanted = client.get_experiment(number).name
            found = client.get_experiment_by_name(wanted)
            experiment = found.experiment_id if found else client.create_experiment(wanted)
            run = client.create_run(experiment, tags={"raysst.command": kind}, run_name=name)
            self._client, self.experiment, self.run = client, wanted, run.info.run_id
            stored = yaml.safe_load(plan.to_yaml())  # which has no secrets
            named = ("preset", "ordered", *by_key(plan.settings))
            client.log_batch(self.run, params=[Param(key, str(stored[key])) for key in named])

    def __call__(self, stage: Stage) -> None:
        if stage.figures:
            self._step += 1
            self.log({"round": stage.round, **stage.figures}, self._step)

    def log(self, figures: Mapping[str, float], step: int = 0) -> None:
        with self.guarded():
            for name, value in figures.items() if self.run else ():
                key = re.sub(r"[^\w./-]", "_", name.replace("+", "-plus"))
                self._client.log_metric(self.run, key, value, step=step)

    def log_run(self, folder: RunFolder) -> None:
        """Each model's scores under its name, the kept one's also by themselves, and that model."""
        if not self.run:
            return
        metrics = folder.metrics()
        for name, scores in metrics["scores"].items():
            figures = {key: scores[key] for key in measures(scores)}
            for key, (low, high) in scores["interval"].items():
                figures |= {f"{key}_low": low, f"{key}_high": high}
            self.log({f"{name}/{key}": value for key, value in figures.items()})
            self.log(figures if name == metrics["kept"] else {})
        with self.guarded(), tempfile.TemporaryDirectory() as scratch:
            if self.run:
                for key in ("kept", "scored_on", "scores_measure"):
                    self._client.set_tag(self.run, f"raysst.{key}", metrics[key])
                self._client.log_artifacts(self.run, _packed(folder.place, Path(scratch)), "model")

    def end(self, status: str) -> None:
        with self.guarded():
            if self.run:
                self._client.set_terminated(self.run, status)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each store and transport has its own
            self.run, cause = "", re.sub(r"://[^/@\s]*@", "://", str(error).partition("\n")[0])
            log.warning(
                f"The work goes on, but is not tracked from here. MLflow says: {cause[:300]}"
            )


@contextmanager
def tracked(plan: Plan, kind: str, out: StoragePath) -> Iterator[Tracker]:
    tracker, status = Tracker(), "FAILED"
    if plan.track:
        tracker.start(plan, kind, out.name)
    try:
        yield tracker
        status = "FINISHED"
    finally:
        tracker.end(status)


def _packed(run: StoragePath, scratch: Path) -> str:
    """With raysst's code, so that it loads wherever its requirements are installed."""
    from mlflow.pyfunc import save_model

    from raysst.runs.saved import SavedModel
    from raysst.runs.service import PACKAGE, copy_model, requirements_of

    predictor, model = SavedModel.open(run).predictor, scratch / "model"
    copy_model(run, None, predictor, model)
    code = shutil.copytree(
        PACKAGE, scratch / "raysst", ignore=shutil.ignore_patterns("__pycache__")
    )
    save_model(
        packed := str(scratch / "packed"),
        loader_module="raysst.serve.pyfunc",
        data_path=str(model),
        code_paths=[str(code)],
        pip_requirements=requirements_of(predictor, model, "pandas"),
    )
    return packed
