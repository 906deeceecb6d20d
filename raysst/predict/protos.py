"""The few messages of onnx.proto that a graph needs, as protobuf's bytes.

The onnx package would write them, but takes a second to import, and 24 MB of a service.
"""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

from raysst.core.arrays import State

_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
_ATTRIBUTES = {float: (2, 1), int: (3, 2), list: (8, 7)}  # each kind's field, and its type


def node(operator: str, inputs: list[str], output: str, attributes: Mapping[str, Any]) -> bytes:
    domain, _, kind = operator.rpartition(".")
    each = ((name, value, *_ATTRIBUTES[type(value)]) for name, value in attributes.items())
    written = [_message({1: name, field: value, 20: code}) for name, value, field, code in each]
    return _message({1: inputs, 2: output, 4: kind, 5: written, 7: domain})


def model(
    nodes: list[bytes],
    inputs: Mapping[str, str],
    output: str,
    weights: State,
    opsets: Mapping[str, int],
) -> bytes:
    """`inputs` has their types. It only names its weights, which saves copying them in and out."""
    named = [
        _message({1: list(array.shape), 2: _TYPES[array.dtype.name], 8: name, 13: where, 14: 1})
        for name, array in weights.items()
        for where in [_message({1: "location", 2: name})]
    ]
    ends = {11: _typed(inputs.items()), 12: _typed([(output, "float32")])}
    graph = _message({1: nodes, 2: "stage", 5: named, **ends})
    versions = [_message({1: domain, 2: version}) for domain, version in opsets.items()]
    return _message({1: 9, 7: graph, 8: versions})


def _typed(tensors: Iterable[tuple[str, str]]) -> list[bytes]:
    return [_message({1: k, 2: _message({1: _message({1: _TYPES[kind]})})}) for k, kind in tensors]


def _message(fields: Mapping[int, Any]) -> bytes:
    """By field number. A list is a repeated field."""
    parts = []
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value)]
            elif isinstance(value, float):
                parts += [_varint(number << 3 | 5), struct.pack("<f", value)]
            else:
                content = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(content)), content]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
