"""One run: check everything, train, survive what dies, and fill the run folder."""

import json
import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from raysst.core.errors import EARLIER, ClusterError, InputError, StorageError, WorkerLostError
from raysst.core.progress import Listener, Monitor, Stage
from raysst.core.settings import Settings
from raysst.core.storage import StoragePath, local_model
from raysst.data.loading import read_task, require_pool
from raysst.data.task import Task
from raysst.methods.registry import METHODS, require_form
from raysst.predict.featurizer import Pretrained, load_pretrained
from raysst.runs.folder import RunFolder
from raysst.runs.teachers import opened_teacher
from raysst.train.checkpoints import Checkpoints
from raysst.train.choices import for_language, for_length, warnings_about
from raysst.train.claim import claim, exclusive, identity_of, written_in
from raysst.train.lineage import learned_by
from raysst.train.migrations import FORMAT
from raysst.train.plan import Plan, resolve
from raysst.train.tracking import tracked
from raysst.train.views import with_views

log = logging.getLogger("raysst")

_ATTEMPTS = 4  # from one checkpoint
_STARTED_OVER = "started over"


def load_inputs(
    plan: Plan, views: Collection[str] = ()
) -> tuple[Plan, Task, Pretrained, list[str]]:
    """Every check that needs no Ray. The plan comes back with the models' revisions and length."""
    task = read_task(plan.inputs, plan.reading, plan.settings)
    require_pool(task)
    require_form(plan.settings.method, task.target)
    plan, task = for_language(plan, task)
    settings = plan.settings
    task = with_views(task, plan.reading, {*views, *METHODS[settings.method].needs_views})
    own_length = "max_tokens" not in plan.named
    with local_model(settings.model) as name:
        model = load_pretrained(
            name, settings.revision, settings.pooling, settings.max_tokens, own_length
        )
        task = replace(task, learned=learned_by(settings.model, name, model.featurizer.config))
    if task.pairs and model.featurizer.recipe.prompt:
        raise InputError(
            "The encoder has a prompt, which is for single texts. Add --set pooling=mean."
        )
    # A frozen sentence encoder reads a pair as one text, and sees little of their relation.
    plan = plan.without_default_teachers() if task.pairs else plan
    plan, task, chunking = for_length(plan, task, model.featurizer.tokenizer)
    model = replace(model, featurizer=model.featurizer.cutting(chunking))
    settings, task, model = _with_teachers(plan.settings, task, model)
    warnings = warnings_about(plan, task, model.featurizer.tokenizer)
    if len(task.seen):
        warnings.append(
            "Rows that score nothing, as an encoder may have learned them in an earlier run: "
            f"{len(task.seen):,}. For a score, add new labeled rows, or give --dev or --test."
        )
    for warning in warnings:
        log.warning(warning)
    settings = replace(
        settings, revision=model.revision, max_tokens=model.featurizer.tokenizer.max_tokens
    )
    return replace(plan, settings=settings), task, model, warnings


def _with_teachers(
    settings: Settings, task: Task, model: Pretrained
) -> tuple[Settings, Task, Pretrained]:
    """A teacher from an earlier run may have learned some of the rows, just as the model may."""
    pinned, teachers, learned = [], [], task.learned
    chunking = model.featurizer.tokenizer.chunking
    try:
        for name in settings.teacher:
            with opened_teacher(name, model.featurizer.tokenizer.max_tokens) as opened:
                with_revision, folder, teacher = opened
                learned |= learned_by(name, folder, teacher.featurizer.config)
            if task.pairs and teacher.featurizer.recipe.prompt:
                raise InputError(f'"{name}" has a prompt, which is for single texts.')
            pinned.append(with_revision)
            teachers.append(teacher.featurizer.cutting(chunking).reading(1))
    except InputError as error:
        raise InputError(f"{error}\nTo train with no teacher, add --teacher none.") from error
    task = replace(task, learned=learned) if teachers else task
    return replace(settings, teacher=tuple(pinned)), task, replace(model, teachers=teachers)


def train(
    command: str,
    given: Mapping[str, Any],
    out: StoragePath,
    resume: bool = False,
    address: str | None = None,
    listener: Listener = lambda _: None,
) -> Plan:
    """`given` is as for `resolve`. Returns the plan that was carried out."""
    folder = RunFolder(out)
    earlier = resume and written_in(folder.identity) < FORMAT
    marked = resume and folder.identity.exists()
    # The command that began such a run does not name the defaults that it had then.
    from_config = earlier or (marked and _STARTED_OVER in json.loads(folder.identity.read()))
    plan = resolve(command, {"config": out / "config.yaml", **given} if from_config else given)
    plan = replace(plan, reading=replace(plan.reading, sorted_as_text=from_config))
    folder.check_free(resume)
    plan, task, pretrained, warnings = load_inputs(plan)
    with exclusive(out) as still_ours:
        folder.check_free(resume)  # another run may have ended while the tables were read
        _begin(folder, identity_of(plan.settings, task, pretrained), earlier, from_config)
        (out / "config.yaml").write(plan.to_yaml().encode())

        with tracked(plan, plan.command, out) as tracker:

            def listen(stage: Stage) -> None:
                still_ours()
                listener(stage)
                tracker(stage)

            _train(plan, task, pretrained, warnings, folder, address, listen)
            tracker.log_run(folder)
    return plan


def _begin(
    folder: RunFolder, identity: Mapping[str, Any], earlier: bool, from_config: bool
) -> None:
    """Checkpoints are refused unless the run is the one that made them."""
    if folder.has_progress():
        claim(folder.place, folder.identity, identity)
    if earlier:
        log.warning(f"The run {EARLIER}. It starts over, from its config.yaml.")
        for name in folder.checkpoints.files():
            if name.endswith(".npz"):
                (folder.checkpoints / name).remove()
    noted = {_STARTED_OVER: True} if from_config else {}
    folder.identity.write(json.dumps({**identity, **noted}).encode())


def _train(
    plan: Plan,
    task: Task,
    pretrained: Pretrained,
    warnings: list[str],
    folder: RunFolder,
    address: str | None,
    listener: Listener,
) -> None:
    # These load torch and scikit-learn, which a mistake in the input should not wait for.
    from raysst.train.committees import cluster_for, open_committee
    from raysst.train.context import Context
    from raysst.train.fit import fit
    from raysst.train.results import write_results

    settings, losses = plan.settings, list[WorkerLostError]()  # since the last checkpoint
    checkpoints = Checkpoints(folder.checkpoints, on_save=losses.clear)

    def attempt() -> None:
        featurizer = pretrained.featurizer
        with open_committee(task, featurizer.tokenizer, settings, listener) as (committee, blocks):

            def announce(stage: Stage) -> None:
                committee.announce(stage)
                listener(stage)

            if folder.has_progress():
                listener(Stage("resuming from the last checkpoint", 0))
            teachers, monitor = pretrained.teachers, Monitor(announce)
            run = Context(committee, settings, featurizer, teachers, monitor, checkpoints)
            evaluation = fit(task, run)
            config, out = plan.to_yaml(), folder.place
            folder.finish(write_results(evaluation, blocks, pretrained, config, warnings, out))

    listener(Stage("starting", 0))
    with cluster_for(settings, address):
        while True:
            try:
                return attempt()
            except StorageError as error:
                raise StorageError(f"{error}\nMake room, then add --resume.") from error
            except WorkerLostError as error:
                losses.append(error)
                if len(losses) == _ATTEMPTS:
                    raise ClusterError(
                        f"Workers died {_ATTEMPTS} times at one point of the run. "
                        f"Fix the cause, then add --resume. Ray says: {error}"
                    ) from error
                log.warning("A worker was lost. Going on from the last checkpoint.")
