"""What an encoder learned in the run that made it."""

import json
from pathlib import Path

import numpy as np
import yaml

from raysst.core.storage import StoragePath, is_uri
from raysst.data.learned import KEY, Learned
from raysst.predict.recipe import MANIFEST
from raysst.runs.folder import LEARNED, RunFolder


def learned_by(model: str, folder: str, config: str) -> Learned:
    """`model` is as the user named it, and `folder` is the same as transformers takes it."""
    run = None
    if is_uri(model) or Path(model).is_dir():
        whole = model.rstrip("/") if is_uri(model) else Path(model).resolve().as_posix()
        run = StoragePath.of(whole.rpartition("/")[0] or "/")
    if KEY in json.loads(config):
        return Learned.of(config, RunFolder(run).hashes(LEARNED) if run else np.empty(0, np.uint64))
    if not run or not Path(folder, MANIFEST).exists():
        return Learned()
    # Formats 1 and 2 kept no record, so only a run that tuned nothing has learned no row.
    stored = yaml.safe_load((run / "config.yaml").read()) if (run / "config.yaml").exists() else {}
    frozen = isinstance(stored, dict) and (stored.get("frozen") or stored.get("tuning") == "none")
    return Learned() if frozen else Learned.anything()
