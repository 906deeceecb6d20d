"""What a model predicts: how labels are encoded, learned, decided and scored."""

from collections.abc import Mapping
from typing import Any

from raysst.core.target.any_of import AnyOf
from raysst.core.target.base import Target
from raysst.core.target.one_of import OneOf
from raysst.core.target.ordered import Ordered

__all__ = ["AnyOf", "OneOf", "Ordered", "Target", "target_from"]


def target_from(stored: Mapping[str, Any]) -> Target:
    names, favour = tuple(stored["labels"]), stored.get("favour")
    if stored.get("multi_label"):
        return AnyOf(names, stored["none"])
    return (Ordered if stored.get("ordered") else OneOf)(names, favour and tuple(favour))
