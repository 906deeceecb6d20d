"""Failures that the user can fix. The command line prints them as one message and exits 2."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

EARLIER = "is from an earlier raysst"


class RaysstError(Exception):
    """The base of every error that raysst raises on purpose."""


class InputError(RaysstError, ValueError):
    """A file, column, setting or model cannot be used as given."""


class ClusterError(RaysstError):
    """The cluster cannot be reached, or cannot supply what the run needs."""


class WorkerLostError(ClusterError):
    """An actor or a node died. The run can go on from its last checkpoint."""


class StorageError(RaysstError):
    """A result cannot be written."""


_FLAGS = (
    "labeled|unlabeled|noisy|dev|test|out|model|encoding|shares|gpus|address|preset|config|frozen|"
    r"teacher|use|reference|resume|classes|abstain|multi-label|single-label|\w+-columns?|"
    "label-separator|empty-list|find|ordered|rename|recall|by|every|track"
)


@contextmanager
def worded_for_python() -> Iterator[None]:
    """Messages are written for the command line. Inside, their flags become keywords."""

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = _without_flags(record.getMessage()), ()
        return True

    log = logging.getLogger("raysst")
    log.addFilter(reword)
    try:
        yield
    except RaysstError as error:
        error.args = (_without_flags(str(error)),)
        raise
    finally:
        log.removeFilter(reword)


def _without_flags(message: str) -> str:
    def keyword(found: re.Match[str]) -> str:
        name, value = found[1].replace("-", "_"), found[2] or ""
        if name in ("resume", "frozen", "multi_label", "single_label", "ordered", "track"):
            return f"{name}=True{value}"
        if value and (name.endswith(("_column", "encoding", "teacher", "list")) or "/" in value):
            return f'{name}="{value[1:]}"'
        return f"`{name}`{value}"

    message = re.sub(r'--label-separator (".+?")', r"label_separator=\1", message)
    message = re.sub(rf"(?<![\w\"-])--({_FLAGS})\b( (?!or )[\w/-]+)?", keyword, message)
    return re.sub(r"`raysst (rst|wct)`", r"`raysst.\1`", message.replace("--set ", ""))
