"""From the settings that an earlier format stored to the present ones."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from raysst.core.errors import InputError
from raysst.core.settings import FAMILIES

FORMAT = 4
"""The format of config files and of unfinished work.

Any change to a default, or to what a checkpoint holds, raises it.
"""

RETIRED = (
    "keep_overlap",
    "by_evidence",
    "paired_rivals",
    "full_rules",
    "shortlist",
    "settle",
    "retune",
)
"""Settings that stored work may still name."""

Values = dict[str, Any]

_GAINED_IN_3: Values = {"teacher": [], "teacher_rows": None, "chunks": 1, "multi_label": False}
_GAINED_IN_4: Values = {"frozen_share": 0.0, "withhold": 0.0}


def _from_1(stored: Values, family: str) -> Values:
    """Work that does not name one of these settings was done before there was a choice."""
    gained = {
        "quick_kernels": False,
        "curriculum": True,
        "augment": None,
        "score": "hybrid",
        "reselect": False,
        "shares": "labeled",
        "class_names": False,
        "withhold": 0.0,
        "weight_decay": 0.0,
        "stage_decay": False,
    }
    known = {field.name for field in fields(FAMILIES[family])}
    tuning = "none" if stored.pop("frozen", False) else "every-round"
    return (
        {key: value for key, value in gained.items() if key in known} | {"tuning": tuning} | stored
    )


def format_of(stored: Mapping[str, Any], where: object) -> int:
    written = stored.get("format", stored.get("checkpoint format"))
    if written not in range(1, FORMAT + 1):
        raise InputError(f"{where} was written by a newer raysst. Upgrade to read it.")
    return int(written)


def migrated(stored: Mapping[str, Any], family: str, where: object) -> Values:
    """A config, or an unfinished work's marker, with every present setting named."""
    values = {k: v for k, v in stored.items() if k not in ("format", "checkpoint format")}
    written = format_of(stored, where)
    values = _from_1(values, family) if written == 1 else values
    values = _GAINED_IN_3 | values if written < 3 else values
    return _GAINED_IN_4 | values if written < 4 else values
