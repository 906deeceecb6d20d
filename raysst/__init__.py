"""Text classifiers from a few labels and a lot of unlabeled or noisily labeled text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from raysst.core.errors import ClusterError, InputError, RaysstError

if TYPE_CHECKING:
    from raysst.api import Run, annotate, load, rst, wct
    from raysst.estimator import TextClassifier
    from raysst.project.project import Project

__all__ = [
    "ClusterError",
    "InputError",
    "Project",
    "RaysstError",
    "Run",
    "TextClassifier",
    "annotate",
    "load",
    "rst",
    "wct",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import raysst` stays instant."""
    if name not in __all__:
        raise AttributeError(f"module 'raysst' has no attribute {name!r}")
    home = {"TextClassifier": "estimator", "Project": "project.project"}.get(name, "api")
    return getattr(import_module(f"raysst.{home}"), name)


def __dir__() -> list[str]:
    return __all__
