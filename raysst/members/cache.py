"""Features kept on disk between runs, so that a text is encoded once for each encoder."""

import contextlib
import hashlib
import os
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from raysst.core.arrays import Array
from raysst.predict.tokens import Tokens, lengths_of

LIMIT_BYTES = 2 << 30


def cached(
    encode: Callable[[], tuple[Array, Array]], tokens: Tokens, encoder_key: str
) -> tuple[Array, Array]:
    """`encode()`, from the cache if it is there and intact. A failing disk only costs time.

    The folder is $RAYSST_CACHE, else ~/.cache/raysst. An empty value turns the cache off.
    """
    location = os.environ.get("RAYSST_CACHE", "~/.cache/raysst")
    if not location:
        return encode()
    digest = hashlib.sha256(encoder_key.encode())
    digest.update(lengths_of(tokens).tobytes() + np.concatenate(tokens).tobytes())
    path = Path(location).expanduser() / "features" / f"{digest.hexdigest()}.npz"
    # A zip's checksum catches a damaged entry.
    with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        with path.open("rb") as file:
            stored = np.load(file)
            found = stored["features"], stored["inner"]
        path.touch()
        return found
    found = encode()
    with contextlib.suppress(OSError):
        _store(path, *found)
    return found


def _store(path: Path, features: Array, inner: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            np.savez(file, features=features, inner=inner)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    entries = [(entry.stat(), entry) for entry in path.parent.iterdir()]
    used = 0
    for stat, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        used += stat.st_size
        if used > LIMIT_BYTES:
            entry.unlink(missing_ok=True)
