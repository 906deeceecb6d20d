"""A real task from text that is already installed: which library is this docstring from?"""

import ast
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from raysst.core.storage import StoragePath

LIBRARIES = ("matplotlib", "pandas", "sklearn", "torch")
_EACH = {"labeled": 25, "test": 150, "unlabeled": 500}  # rows of each library


def write_demo(folder: StoragePath) -> dict[str, StoragePath]:
    """Write the tables that do not exist yet. noisy.csv has a fifth of its labels changed."""
    rng = np.random.default_rng(0)
    roles = np.repeat(list(_EACH), list(_EACH.values()))
    parts = []
    for library in LIBRARIES:
        texts = _summaries(library, len(roles), rng)
        parts.append(pd.DataFrame({"text": texts, "label": library, "role": roles[: len(texts)]}))
    rows = pd.concat(parts).drop_duplicates("text").sample(frac=1, random_state=0)
    tables = {role: group[["text", "label"]] for role, group in rows.groupby("role")}

    pool = tables["unlabeled"].assign(id=lambda table: np.arange(len(table)) + 1)
    codes = pd.Index(LIBRARIES).get_indexer(pool["label"])
    shifts = rng.integers(1, len(LIBRARIES), len(pool)) * (rng.random(len(pool)) < 0.2)
    tables["unlabeled"] = pool[["id", "text"]]
    tables["noisy"] = tables["unlabeled"].assign(
        label=np.take(LIBRARIES, codes + shifts, mode="wrap")
    )

    places = {str(role): folder / f"{role}.csv" for role in tables}
    for role, place in places.items():
        if not place.exists():
            place.write(tables[role].to_csv(index=False).encode())
    return places


def _summaries(library: str, count: int, rng: np.random.Generator) -> list[str]:
    """First sentences of docstrings, found without importing the library."""
    spec = find_spec(library)
    assert spec is not None and spec.origin is not None
    root = Path(spec.origin).parent
    files = sorted(path for path in root.rglob("*.py") if "test" not in str(path.relative_to(root)))
    found: set[str] = set()
    for index in rng.permutation(len(files)):
        for node in ast.walk(ast.parse(files[index].read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                paragraph = " ".join((ast.get_docstring(node) or "").split("\n\n")[0].split())
                sentence = re.split(r"(?<=\.) ", paragraph)[0]
                if 6 <= len(sentence.split()) <= 40 and library not in sentence.lower():
                    found.add(sentence)
        if len(found) >= 2 * count:
            break
    return [str(text) for text in rng.permutation(sorted(found))[:count]]
