"""Pretraining, from its flags to a folder that `--model` takes."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from raysst.core.errors import InputError
from raysst.core.progress import Listener, Stage
from raysst.core.seeds import generator
from raysst.core.settings import PretrainSettings
from raysst.core.storage import StoragePath, is_uri, local_model, staged, without_secrets
from raysst.data.columns import ReadOptions
from raysst.data.loading import read_texts, require_pool
from raysst.data.options import read_options_from
from raysst.predict.featurizer import load_pretrained
from raysst.runs.config import key_of
from raysst.runs.folder import FORMAT
from raysst.train.claim import ONLY_WHERE, check_unclaimed, claim, exclusive
from raysst.train.plan import with_values

_LEAST_ROWS = 20
_HELD_OUT = 256  # rows, or a twentieth of a small pool


def pretrain(
    given: Mapping[str, Any],
    out: StoragePath,
    resume: bool = False,
    address: str | None = None,
    listener: Listener = lambda _: None,
) -> dict[str, Any]:
    """Returns what pretraining.json holds."""
    values = {key_of(name): value for name, value in given.items()}
    pool, held = values.pop("unlabeled"), {role: values.pop(role, None) for role in ("dev", "test")}
    reading = read_options_from({key: values.pop(key, None) for key in ReadOptions().as_given()})
    settings = with_values(PretrainSettings(), values)
    checkpoints, record = out / "checkpoints", out / "pretraining.json"
    if record.exists():
        raise InputError(f"{out} holds a finished model. Name another --out.")
    check_unclaimed(out, checkpoints / "run.json", "pretraining", resume, finished=False)
    task = read_texts(pool, held, reading)
    require_pool(task)
    if len(task.usable) < _LEAST_ROWS:
        raise InputError(f"Pretraining needs {_LEAST_ROWS} texts, and has {len(task.usable)}.")

    from raysst.engine.session import session
    from raysst.engine.shards import shard
    from raysst.train.pretrain.masked import MaskedModel
    from raysst.train.pretrain.trainer import fit
    from raysst.train.pretrain.worker import Job

    with local_model(settings.model) as name:
        loaded = load_pretrained(name, settings.revision, "mean", settings.max_tokens)
        model = MaskedModel.load(name, loaded.revision, loaded.tokenizer)
    shown = without_secrets(settings.model) if is_uri(settings.model) else settings.model
    settings = replace(settings, model=shown, revision=loaded.revision)
    identity = {k: v for k, v in asdict(settings).items() if k not in (*ONLY_WHERE, "workers")}
    contents = {"data": task.fingerprint(), "model": loaded.featurizer.fingerprint}
    order = generator(settings.seed, "held out").permutation(task.usable.rows)
    held_out, rows = np.split(order, [min(_HELD_OUT, len(order) // 20)])
    with exclusive(out) as still_ours:
        check_unclaimed(out, checkpoints / "run.json", "pretraining", resume, finished=False)
        claim(out, checkpoints / "run.json", {"format": FORMAT} | identity | contents)
        with session(address):
            listener(Stage("reading and tokenising the pool", 0))
            blocks = shard(task, loaded.featurizer.tokenizer)
            losses = fit(Job(model, blocks, rows, held_out, settings), checkpoints, listener)

        still_ours()
        with staged(out) as folder:
            model.network.save_pretrained(folder)
            # The limit of this training must not become the limit of the runs that use the model.
            model.tokenizer.model_max_length = loaded.most_tokens
            model.tokenizer.save_pretrained(folder)
        facts = {"rows": len(rows), "held_out": len(held_out), "new_head": model.new_head, **losses}
        result = {"format": FORMAT, **facts, "settings": asdict(settings)}
        record.write(json.dumps(result, indent=2).encode())
        checkpoints.remove()
    return result
