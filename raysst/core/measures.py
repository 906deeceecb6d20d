"""The names of the scores, as people read them."""

from collections.abc import Mapping
from typing import Any

MEASURES = {
    "kappa": "kappa",
    "mean_error": "mean error",
    "macro_f1": "macro-F1",
    "micro_f1": "micro-F1",
    "accuracy": "accuracy",
    "average_precision": "average precision",
    "auroc": "AUROC",
}


def measures(scores: Mapping[str, Any]) -> dict[str, str]:
    return {key: name for key, name in MEASURES.items() if key in scores}


def points(score: float, key: str = "") -> str:
    """Out of 100, but a mean error is in levels."""
    return f"{score:.2f}" if key == "mean_error" else f"{100 * score:.1f}"
