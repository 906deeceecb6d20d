"""Numbered trials on Ray Tune. The caller stores each result, so Tune's pickles are not kept."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ray import tune

from raysst.core.storage import StoragePath
from raysst.engine.session import environment

_QUIET = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new reporter prints a banner at any verbosity
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Ctrl-C must not pass for a finished experiment
}

Ended = Callable[[int, dict[str, Any], str], None]
"""Told of a trial that has ended for good: its number, its last report and any error."""


class _Ends(tune.Callback):
    ended: Ended  # on the class, because Tune pickles a callback with the experiment

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        _Ends.ended(trial.config["number"], trial.last_result, "")

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **_: Any) -> None:
        # `get_error` reads the stored copy, which Tune may not have made yet.
        error = Path(trial.error_file).read_text() if trial.error_file else ""
        why = last_line(error) or "The trial ended with no result."
        _Ends.ended(trial.config["number"], trial.last_result, why)


def run_trials(
    trainable: Any,
    numbers: Sequence[int],
    out: StoragePath,
    ended: Ended,
    callbacks: Sequence[tune.Callback] = (),
    **options: Any,
) -> None:
    """`trainable` finds its "number" in its config. `options` are those of `TuneConfig`.

    A trial that fails is tried once more.
    """
    _Ends.ended = ended
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    (out / "tune").remove()
    with environment(_QUIET):
        tune.Tuner(
            trainable,
            param_space={"number": tune.grid_search(list(numbers))},
            tune_config=tune.TuneConfig(trial_dirname_creator=lambda t: t.trial_id, **options),
            run_config=tune.RunConfig(
                name="tune",
                storage_path=out.path,
                storage_filesystem=out.filesystem,
                verbose=0,
                callbacks=[_Ends(), *callbacks],
                failure_config=tune.FailureConfig(max_failures=1),
            ),
        ).fit()
    (out / "tune").remove()


def last_line(error: object) -> str:
    return str(error).strip().splitlines()[-1] if error else ""
