"""Array types, and small operations on them."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

State = dict[str, Array]
"""A network's tensors by name. Names under `optimizer.` hold AdamW's moments."""


def under(prefix: str, state: State) -> State:
    """The arrays whose names begin with `prefix`, without it."""
    return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}


def digest_of(arrays: Iterable[Array], salt: str = "") -> str:
    digest = hashlib.sha256(salt.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def ungroup(groups: Array) -> Array:
    """The order that returns rows gathered group by group to the order they were asked in."""
    return np.argsort(np.argsort(groups, kind="stable"))


def unit(vectors: Array) -> Array:
    """Each with a length of 1, unless it has none."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12))


# scipy has these three, but it would be half the size of a service.


def softmax(logits: Array) -> Array:
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(odds / odds.sum(-1, keepdims=True))


def sigmoid(logits: Array) -> Array:
    odds = np.exp(-np.abs(logits))
    return np.asarray(np.where(logits >= 0, 1, odds) / (1 + odds))


def entropy_terms(probabilities: Array) -> Array:
    return np.asarray(-probabilities * np.log(np.maximum(probabilities, 1e-30)))
