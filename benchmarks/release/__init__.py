"""This tree beside a released commit: the same predictions, and what a run costs."""

import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

ROOT = Path(__file__).parents[2]


@contextmanager
def checked_out(commit: str) -> Iterator[Path]:
    archive = subprocess.check_output(["git", "archive", commit, "raysst"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        yield Path(folder)


def python_in(tree: Path, *arguments: object) -> None:
    """Run Python, and any Ray worker that it starts, with that tree's raysst."""
    command, values = [sys.executable, *map(str, arguments)], {"PYTHONPATH": str(tree)}
    subprocess.run(
        command, cwd=tree, env=os.environ | values, check=True, stdout=subprocess.DEVNULL
    )
