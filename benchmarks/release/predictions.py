"""Every method's probabilities on a small task, by whichever raysst is imported.

The release writes its configs, and the later tree runs from those, as a user's stored work would.
"""

import itertools
import json
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import raysst
from raysst.compare import run, trial, tuner
from raysst.config import resolve
from raysst.engine.session import session
from raysst.storage import Place

POOLS = {"rst": "unlabeled", "wct": "noisy"}
# The published rate would teach so small an encoder nothing, and no row would be selected.
PAPER = {"preset": "paper", "learning_rate": 3e-3}


def trials(arguments: dict[str, Any], methods: list[str], out: Path) -> dict[str, Any]:
    """What `raysst compare` scores, with its trials run in this process."""
    found = {}

    def in_turn(entries: Any, cells: Any, data: Any, drift: bool, _: Any, keep: Any) -> None:
        for cell in cells:
            with patch.object(trial, "ensemble", wraps=trial.ensemble) as seen:
                keep(cell, trial.run_trial(entries[cell[0]], cell[1], data, drift))
            found[entries[cell[0]].name] = trial.ensemble(*seen.call_args.args)

    with patch.object(tuner, "run_trials", in_turn):
        run.compare(resolve(None, arguments | {"engine": "ray"}), methods, 1, Place.of(out))
    return found


def main(folder: Path, tree: str) -> None:
    found, later = {}, tree != "release"
    for method, frozen, paper in itertools.product(POOLS, (True, False), (False, True)):
        name = f"{method} {'frozen' if frozen else 'fine-tuned'} {'paper' if paper else 'default'}"
        arguments = {role: folder / f"{role}.csv" for role in ("labeled", POOLS[method], "test")}
        arguments |= {"model": folder / "model", "frozen": frozen, "threads": 1}
        arguments |= (PAPER if paper else {}) | ({"rounds": 3} if method == "rst" else {})
        if later:
            arguments = {"config": folder / "release" / name / "local" / "config.yaml"}
        for engine in ("local", "ray")[: 1 + later]:
            out = folder / tree / name / engine
            model = getattr(raysst, method)(out=out, **arguments | {"engine": engine})
            found[f"{name}: run, {engine}"] = model.predict_proba(folder / "test.csv")
        begun = folder / "release" / name / "compare" / "compare.json"
        methods = json.loads(begun.read_text())["methods"] if later else []
        compared = trials(arguments, methods, folder / tree / name / "compare")
        found |= {f"{name}: {entry}": own for entry, own in compared.items()}
    np.savez(folder / f"{tree}.npz", **found)


if __name__ == "__main__":
    with session("local"):
        main(Path(sys.argv[1]), sys.argv[2])
